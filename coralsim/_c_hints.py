"""What the build tells the C compiler about mypyc's output, which mypyc has no way to say.

Its error handling makes even a one-line function look too big to inline. The list is what every simulated instruction
passes through, where the calls would cost as much as the work.
"""

import re
from pathlib import Path

# A module, then its functions and methods.
INLINED = {
    "check.live.claims": ("Claims.find",),
    "check.live.initialized": ("_word_for", "_bits_for"),
    "check.live.ownership": ("Ownership.forbids",),
    "check.live.interrupts": ("Interrupts.concerns",),
    "check.live.knowledge": ("Knowledge.is_following",),
    "check.live.stack": ("Stack.concerns",),
    "core.bits": ("signed", "put_word"),
    "core.hart": ("Hart.execute", "Hart.read_x", "Hart.write_x", "Hart.read_f", "Hart.write_f"),
    "core.decoder": ("DecodeCache.at",),
    "core.integer": ("Arithmetic.execute", "_compute"),
    "core.control": ("Branch.execute", "Jump.execute"),
    "core.access": ("Load.execute", "Store.execute"),
    "core.floating": ("FloatArithmetic._compute",),
    "memory.memory": ("_translate", "Memory.load", "Memory.store"),
    "memory.pages": ("Pages.get", "Pages.put"),
    "machine.runner": ("Runner._report",),
    "profile.recording.recorder": ("Recorder._charge_held", "Recorder._count", "Recorder._spend"),
    "profile.recording.ledger": ("Ledger.defer", "Ledger._reach", "Ledger._enter", "Ledger._enter_steady"),
    "profile.recording.excerpt": ("Excerpt.add_stall",),
    "profile.recording.sites": ("Site.count_bytes", "Sites.at"),
    "timing.pipeline": ("Pipeline.wait", "Pipeline.dispatch", "Pipeline._report"),
    "timing.planner": ("Planner.key",),
}
# The bodies of modules and the wrappers for calls from Python. Optimising them would lengthen the build by a third.
_COLD = r"CPyDef_\w+___top_level__|CPyPy_\w+"


def _c_name(module: str, function: str) -> str:
    """mypyc joins the parts with three underscores, and keeps a package's name only where it needs it."""
    package, name = module.split(".")[-2:]
    return f"CPyDef_(?:{package}___)?{name}___{function.replace('.', '___')}"


def add_hints(generated: Path) -> None:
    """Edit a C file that mypyc wrote. A name that is not there costs speed, and nothing else."""
    inlined = "|".join(_c_name(module, function) for module, functions in INLINED.items() for function in functions)
    original = text = generated.read_text(encoding="utf-8")
    for names, hint in ((inlined, "__attribute__((always_inline)) inline"), (_COLD, '__attribute__((optimize("O0")))')):
        text = re.sub(rf"^(?=\w+ \*?(?:{names})\(.*\{{$)", f"{hint} ", text, flags=re.MULTILINE)
    if text != original:
        generated.write_text(text, encoding="utf-8")
