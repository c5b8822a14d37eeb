"""The kernel that calls a user's function."""

from collections.abc import Iterator

from coralsim.compiler.graph import External, Layer
from coralsim.compiler.jobs import CYCLES_PER_JOB, HEADER_BYTES, Address, Job, Routine, address_of
from coralsim.compiler.stages import Stage
from coralsim.compiler.targets import Target

MOST_POINTERS = 8
_FIELDS = ("t0", *(f"a{index}" for index in range(MOST_POINTERS)))
# The builder has no stack, and the function keeps to C's convention, under which it may leave any rounding mode.
_LINES = (
    "addi sp, sp, -16",
    "sw ra, 0(sp)",
    *(f"lw {name}, {HEADER_BYTES + 4 * index}(s10)" for index, name in enumerate(_FIELDS)),
    "jalr t0",
    "csrwi vxrm, 0",
    "lw ra, 0(sp)",
    "addi sp, sp, 16",
    "ret",
)
_CALL = Routine("call", "A function of your own.", _LINES, _FIELDS, 4 * len(_LINES))


def offer(layer: Layer, target: Target) -> Iterator[Stage]:
    if isinstance(layer, External) and all(each.is_dense for each in layer.reads + layer.writes):
        pointers = [Address.of(each) if each else 0 for each in (*layer.inputs, *layer.outputs)]
        job = Job(_CALL, (address_of(layer.function), *pointers, *[0] * (MOST_POINTERS - len(pointers))))
        yield Stage(f"your {layer.function}", (1,), (1,), (), lambda _: CYCLES_PER_JOB, lambda *_: [job], (_CALL,))
