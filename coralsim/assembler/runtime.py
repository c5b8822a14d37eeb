"""What a linker script and a start-up file would add: well-known symbols, the GOT, a halt, and a caller for main."""

from functools import partial

from coralsim.assembler.expressions import Binary, Expression
from coralsim.assembler.forms import word
from coralsim.assembler.placement import GOT, HALT, OutputSection
from coralsim.assembler.sections import InputSection, Location
from coralsim.assembler.symbols import Scope
from coralsim.config import Config
from coralsim.isa.table import find_row
from coralsim.resources import FIRMWARE

RESULT_SOURCE = ".section .noinit; .balign 4; _ret: .zero 4; .type _ret, @object; .size _ret, 4"

_GLOBAL_POINTER_OFFSET = 0x800
# The names of upstream's linker script, by the section whose start and end they mark.
_BOUNDS = {
    ".data": (("__data_start", "__data_start__"), ("__data_end__", "_edata")),
    ".bss": (("__bss_start", "__bss_start__"), ("__bss_end", "__bss_end__")),
    ".tdata": (("__tdata_start",), ("__tdata_end",)),
    ".init_array": (("__init_array_start", "__init_array_start__"), ("__init_array_end", "__init_array_end__")),
    ".fini_array": (("__fini_array_start", "__fini_array_start__"), ("__fini_array_end", "__fini_array_end__")),
    **{
        name: ((f"__{name[1:]}_start__",), (f"__{name[1:]}_end__",))
        for name in (".extdata", ".extbss", ".ddr_data", ".ddr_bss")
    },
}
_STACK_TOPS = ("__stack_end__", "__stack_top", "_stack_top")
_DATA_ENDS = ("_end", "__heap_start", "__heap_start__")
_GLOBAL_POINTERS = ("__global_pointer$", "_global_pointer")


def needs_startup(scope: Scope) -> bool:
    """Compiler output with a `main`, which expects a stack and a caller."""
    return not scope.is_defined("_start") and scope.is_defined("main") and scope.symbols["main"].kind == "function"


def startup_source() -> str:
    """It is for the C preprocessor."""
    return "#define OWN_ASSEMBLER\n" + (FIRMWARE / "runtime" / "start.S").read_text(encoding="utf-8")


def is_wanted(scope: Scope, name: str) -> bool:
    return name in scope.symbols and not scope.is_defined(name)


def provide_symbols(scope: Scope, outputs: list[OutputSection], config: Config) -> None:
    """Defines those of the linker's names that the program uses and leaves undefined."""
    by_name = {output.name: output for output in outputs}

    def provide(names: tuple[str, ...], definition: Expression | Location) -> None:
        for name in names:
            if is_wanted(scope, name):
                scope.symbols[name].definition = definition

    def start_of(*names: str) -> Location | int:
        found = next((by_name[name] for name in names if name in by_name), None)
        return config.dtcm.start if found is None else Location(found.inputs[0].fragments[0], 0)

    def end_of(output: OutputSection | None) -> Location | int:
        return config.dtcm.start if output is None else _end(output.inputs[-1])

    scope.thread_base.definition = start_of(".tdata", ".tbss")
    provide(("__tdata_start",), scope.thread_base.definition)
    for name, (starts, ends) in _BOUNDS.items():
        provide(starts, start_of(name))
        provide(ends, end_of(by_name.get(name)))
    for section in scope.output.sections.values():
        provide((section.name,), Location(section.fragments[0], 0))
    provide(_STACK_TOPS, config.dtcm.end)
    provide(_GLOBAL_POINTERS, config.dtcm.start + _GLOBAL_POINTER_OFFSET)
    provide(_DATA_ENDS, end_of(next((output for output in reversed(outputs) if output.region is config.dtcm), None)))


def build_got(scope: Scope) -> None:
    def render(value: Expression, _address: int) -> bytes:
        return (scope.evaluate(value) % (1 << 32)).to_bytes(4, "little")

    output = scope.output
    if scope.got:
        output.switch(output.open(GOT, "aw"))
        # Linkers reserve the first word.
        output.emit(bytes(4))
    for (target, thread_local), entry in scope.got.items():
        entry.definition = output.here()
        output.line, output.statement = entry.line or output.line, ""
        output.emit_later(bytes(4), partial(render, Binary("-", target, scope.thread_base) if thread_local else target))


def add_halt(scope: Scope, text: OutputSection) -> None:
    """Follows the code with `mpause` only if execution can get there, so that nothing else moves without need."""
    last = next((section for section in reversed(text.inputs) if not section.is_empty), text.inputs[0])
    ends = {_end(section) for section in text.inputs[text.inputs.index(last) :]}
    is_target = any(label.definition in ends and (label.is_used or label.name == "_start") for label in scope.labels)
    if is_target or _falls_through(bytes(last.fragments[-1].data[-4:])):
        output = scope.output
        output.switch(output.open(HALT, "ax"))
        output.section.alignment = 4
        output.emit(word("mpause").to_bytes(4, "little"))


def _end(section: InputSection) -> Location:
    return Location(section.fragments[-1], len(section.fragments[-1].data))


def _falls_through(last_bytes: bytes) -> bool:
    last_word = int.from_bytes(last_bytes, "little")
    row = find_row(last_word)
    if row is None or len(last_bytes) < 4:
        return True
    is_jump = row.mnemonic in ("jal", "jalr") and row.decode(last_word)[0] == 0
    return not (is_jump or row.mnemonic in ("mpause", "ebreak", "mret"))
