"""What the build tells the C compiler about mypyc's output, which mypyc has no way to say.

Each table holds a module, then its functions and methods. A name that matches nothing fails the build.
"""

import re
from collections.abc import Iterable, Mapping

# mypyc's error handling makes even a one-line function look too big to inline. These are what every simulated
# instruction passes through, where the calls would cost as much as the work.
INLINED = {
    "check.live.claims": ("Claims.find", "Claims.may_have"),
    "check.live.initialized": ("_word_for", "_bits_for"),
    "check.live.ownership": ("Ownership.forbids",),
    "check.live.interrupts": ("Interrupts.concerns",),
    "check.live.knowledge": ("Knowledge.is_following",),
    "check.live.stack": ("Stack.concerns",),
    "core.bits": ("signed", "extended", "put_word"),
    "core.hart": ("Hart.execute", "Hart.read_x", "Hart.write_x", "Hart.read_f", "Hart.write_f"),
    "core.decoder": ("DecodeCache.at",),
    "core.integer": ("Arithmetic.execute", "Arithmetic.result", "compute"),
    "core.control": ("Branch.execute", "Jump.execute", "is_taken", "jump_target"),
    "core.access": ("Load.execute", "Store.execute", "effective_address", "sign_bit_of"),
    "core.floating": ("FloatArithmetic._compute", "FloatArithmetic.try_execute"),
    "core.softfloat": ("multiply_add", "_add_doubles", "_round_double", "_shift_right_rounding"),
    "memory.memory": (
        "_translate",
        "_translate_within",
        "Memory.load",
        "Memory.store",
        "Memory.try_load",
        "Memory.try_store",
        "Memory.is_plain",
        "Memory.region",
        "Memory.try_copy",
        "Memory.peek",
        "Memory.poke",
        "Memory.peek_words",
        "Memory.poke_words",
        "Memory.load_block",
        "Memory.store_block",
        "_is_in_one_page",
    ),
    "memory.pages": ("Pages.get", "Pages.put", "move_bytes"),
    "engines.arbiter": ("Arbiter.claim", "Arbiter.bank_of", "Arbiter.begin_cycle"),
    "engines.dma": ("Dma._act", "Dma._claim"),
    "engines.matrix": ("Matrix._claim", "Matrix._compute", "Matrix._read_row", "Matrix._write_line", "_add_line"),
    "engines.engine": ("Engine.report_access",),
    "machine.errata.differences": ("Differences.is_following",),
    "machine.errata.watch": ("Watch.concerns", "Watch.allows_sprint"),
    "machine.runner": ("Runner._report", "Runner._is_at_breakpoint"),
    "profile.recording.recorder": (
        "Recorder._account_for",
        "Recorder._payer",
        "Recorder._charge_held",
        "Recorder._count",
        "Recorder._spend",
    ),
    "profile.recording.ledger": ("Ledger.defer", "Ledger._reach", "Ledger._enter", "Ledger._enter_steady"),
    "profile.recording.excerpt": ("Excerpt.add_stall",),
    "profile.recording.sites": ("Site.count_bytes", "Sites.at"),
    "core.calls": ("CallStack.depth",),
    "core.code": ("Code.slot", "Code.review"),
    "timing.addresses": ("Addresses.note", "Addresses.bank"),
    "timing.access": ("AccessBuilder.add", "AccessBuilder.add_inactive", "Access.of_row", "Access.of_chunk"),
    "timing.demands": (
        "Demands.key",
        "Demands.access_key",
        "Demands.given_to_contiguous_access",
        "Demands._key_for",
        "configuration_of",
        "_pattern",
    ),
    "timing.pipeline": (
        "CorePipeline.wait",
        "CorePipeline.dispatch",
        "CorePipeline.try_jump",
        "CorePipeline._pass",
        "CorePipeline._report",
    ),
    "timing.buses": ("Buses.target",),
    "timing.memo": ("Memo.find",),
    "timing.run": ("Run.add", "Run.is_at", "Run.has_room"),
    "machine.sprint": ("_write",),
    "timing.lsu": ("Lsu._window",),
    "timing.vector.results": ("Results.request", "PortPair.step"),
    "core.vector.instruction": ("VectorInstruction.usual_plan", "scalar_source"),
    "core.vector.registers": ("element", "put_element"),
    "core.vector.integer": ("_loop", "_by_size", "_keep_selected", "run"),
    "core.vector.fixed_point": ("_add_saturating", "_scale", "_scale_by_size", "_multiply_fractions", "_increment"),
    "core.vector.folds": ("_reduce_integers",),
    "core.vector.floating": ("_multiply_add",),
    "core.vector.arithmetic": ("Elementwise.run", "_compute"),
    "core.vector.transfer": ("VectorAccess.run", "segments_of", "_move_block", "_move_element"),
    "core.vector.decode": ("configure", "_length"),
    "core.vector.state": ("VectorState.configure_with_vlmax",),
    "core.zvt.multiply": ("_stage_row",),
    "engines.footprint": ("Ranges.meets", "Ranges._first_past", "Footprint.forbids"),
    "timing.table": ("Table.find",),
    "timing.tape": ("Queue.at", "Queue.push", "Queue.pop", "Queue.put"),
}
_UNALIGNED = (
    "typedef uint16_t __attribute__((aligned(1), may_alias)) half; "
    "typedef uint32_t __attribute__((aligned(1), may_alias)) word;"
)
# Python has no cheap way to count or reinterpret bits, or to move a few words. Each of these gets this C in place of
# its body, and is inlined.
CASTS = {
    "memory.unchecked": {
        "unchecked_item": "return ((int64_t *)cpy_r_items.items)[cpy_r_index];",
        "unchecked_set": "((int64_t *)cpy_r_items.items)[cpy_r_index] = cpy_r_value; return 1;",
        "unchecked_read": f"{_UNALIGNED} uint8_t *at = cpy_r_data.items + cpy_r_start; "
        "return cpy_r_size == 4 ? *(word *)at : cpy_r_size == 1 ? *at : *(half *)at;",
        "unchecked_write": f"{_UNALIGNED} uint8_t *at = cpy_r_data.items + cpy_r_start; "
        "if (cpy_r_size == 4) *(word *)at = cpy_r_value; else if (cpy_r_size == 1) *at = cpy_r_value; "
        "else *(half *)at = cpy_r_value; return 1;",
        "unchecked_move": "uint8_t *into = cpy_r_into.items + cpy_r_first, *from = cpy_r_source.items + cpy_r_start; "
        "if (cpy_r_size == 16) memmove(into, from, 16); else memmove(into, from, cpy_r_size); return 1;",
        "unchecked_import": "memcpy(cpy_r_into.items + cpy_r_first, PyBytes_AS_STRING(cpy_r_source) + cpy_r_start, "
        "cpy_r_size); return 1;",
    },
    "timing.table": {
        "Table.cell": "return ((int64_t *)((coralsim___timing___table___TableObject *)cpy_r_self)->_cells.items)"
        "[cpy_r_index];",
    },
    "core.bits": {
        "trailing_zeros": "return __builtin_ctzll(cpy_r_value);",
        "significant_bits": "return cpy_r_value ? 64 - __builtin_clzll(cpy_r_value) : 0;",
    },
    "core.softfloat": {
        "_double_of": "union { uint32_t bits; float value; } cast = { cpy_r_a }; return cast.value;",
        "_bits_of": "union { double value; int64_t bits; } cast = { cpy_r_double }; return cast.bits;",
    },
}
# On x86 these get a second copy for hosts with AVX2, as the baseline has no 32-bit SIMD multiplication or minimum.
WIDE = {
    "core.vector.fixed_point": ("run",),
    "core.vector.folds": ("reduce",),
    "core.vector.integer": ("add", "multiply_add", "others"),
    "core.zvt.multiply": ("_accumulate_integers", "_stage"),
    "engines.matrix": ("_multiply", "_widen"),
}
# These never run in a loop, in whichever module. `*` stands for any letters.
COLD = (
    "__top_level__", "restore*", "describe*", "explain*", "trap_*", "_trap_*",
)  # fmt: skip


class UnmatchedHint(Exception):
    pass


def c_names(table: Mapping[str, Iterable[str]], modules: Mapping[str, str]) -> dict[str, str]:
    """The C name of each `module.function` of a table. `modules` gives the module of each C name."""
    found = {}
    for module, functions in table.items():
        candidates = [name for name, home in modules.items() if home == module]
        for function in functions:
            # mypyc joins the parts with three underscores, and keeps a package's name only where it needs it.
            ending = f"_{module.rpartition('.')[2]}___{function.replace('.', '___')}"
            name = next((name for name in candidates if name.endswith(ending)), None)
            if name is None:
                raise UnmatchedHint(
                    f"coralsim/_c_hints.py names {module}.{function}, but nothing compiled is called so"
                )
            found[f"{module}.{function}"] = name
    return found


def cold_names(names: Iterable[str]) -> set[str]:
    listed, cold = list(names), set()
    for hint in COLD:
        pattern = re.compile(f"[^_]___{hint.replace('*', '[a-z_]*')}$")
        matches = {name for name in listed if pattern.search(name)}
        if not matches:
            raise UnmatchedHint(f"coralsim/_c_hints.py calls {hint} cold, but nothing compiled is called so")
        cold |= matches
    return cold
