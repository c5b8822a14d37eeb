"""The ways into generated code: the start of a whole program, or a C function."""

from collections.abc import Callable, Mapping, Sequence

from coralsim.compiler.builder import Builder, Scalar
from coralsim.compiler.emission.text import body_of, function_lines
from coralsim.compiler.graph import End
from coralsim.compiler.sizes import round_up
from coralsim.compiler.targets import Target
from coralsim.config import Region
from coralsim.errors import CoralsimError

MOST_ARGUMENTS = 127
"""As many as every C compiler takes. Those after the first eight come on the stack."""
_IN_REGISTERS = 8
_CALLER_STACK = 1024
_HALT = ".word 0x08000073 # mpause"
_SAVED = ("ra", *(f"s{number}" for number in range(12)))
# After those, the frame has the rounding mode, whether it is a reset, the arguments, and the engines' registers.
_ROUNDING, _IS_RESET, _ARGUMENTS = (4 * (len(_SAVED) + index) for index in range(3))
_STACK = Scalar("sp", 2)

Functions = dict[str, list[str]]
Ends = Sequence[tuple[str, End]]
"""Each with its place in the arena."""


def frame_bytes(target: Target) -> int:
    return round_up(_ARGUMENTS + 4 * _IN_REGISTERS + 4 * len(target.kept_csrs), 16)


def _stack_set_up(target: Target) -> list[str]:
    return [f"li sp, {target.config.dtcm.end:#x}"]


def program_entry(target: Target, has_stack: bool) -> Functions:
    start = [*_stack_set_up(target) * has_stack, *target.switch_on]
    return {"_start": [*start, "la s11, jobs.all", "j steps.all", "call.done:", _HALT]}


def function_entry(target: Target, name: str, inputs: Ends, outputs: Ends, reset: int | None) -> Functions:
    """`reset` is the offset in the table of the steps that reset state."""

    def saved_at(index: int) -> int:
        return _ARGUMENTS + 4 * index if index < _IN_REGISTERS else frame_bytes(target) + 4 * (index - _IN_REGISTERS)

    def copies(ends: Ends, first: int, source: str, destination: str) -> list[str]:
        return [
            line
            for index, (place, end) in enumerate(ends, first)
            if end.tensor.size
            for line in (
                f"lw {source}, {saved_at(index)}(sp)",
                f"la {destination}, {place}",
                f"li a2, {end.tensor.nbytes}",
                "jal call.copy",
            )
        ]

    def engines(label: str, action: Callable[[Builder, Scalar], None]) -> list[str]:
        build = Builder(label, "")
        action(build, build.add(_STACK, _ARGUMENTS + 4 * _IN_REGISTERS))
        return body_of(build.finish().routine, label)[:-1]

    frame, count = frame_bytes(target), len(inputs) + len(outputs)
    enter = [
        f"addi sp, sp, -{frame}",
        *(f"sw {register}, {4 * index}(sp)" for index, register in enumerate(_SAVED)),
        *(f"sw a{index}, {saved_at(index)}(sp)" for index in range(min(count, _IN_REGISTERS))),
        f"sw t1, {_IS_RESET}(sp)",
        *target.switch_on,
        "csrrwi t0, frm, 0",
        f"sw t0, {_ROUNDING}(sp)",
        *engines("save", target.save_state),
        f"lw t1, {_IS_RESET}(sp)",
        f"la s11, jobs.all+{reset or 0}",
        "bnez t1, steps.all",
    ]
    leave = [
        *engines("restore", target.restore_state),
        f"lw t0, {_ROUNDING}(sp)",
        "csrw frm, t0",
        *(f"lw {register}, {4 * index}(sp)" for index, register in enumerate(_SAVED)),
        f"addi sp, sp, {frame}",
        "ret",
    ]
    call = ["li t1, 0", "call.begin:", *enter, *copies(inputs, 0, "a0", "a1"), "la s11, jobs.all", "j steps.all"]
    call += ["call.done:", f"lw t1, {_IS_RESET}(sp)", "bnez t1, 1f", *copies(outputs, len(inputs), "a1", "a0"), "1:"]
    resets = ["ret"] if reset is None else ["li t1, 1", "j call.begin"]
    return {name: call + leave, f"{name}_reset": resets, "call.copy": body_of(target.core.subroutine(0), "call.copy")}


def caller(target: Target, name: str, ends: Mapping[str, End], taken: Mapping[Region, int]) -> list[str]:
    """The least program that calls a function. Its buffers are in the nearest memory that has room."""
    in_registers, on_stack = [*ends][:_IN_REGISTERS], [*ends][_IN_REGISTERS:]
    call = [f"addi sp, sp, -{round_up(4 * len(on_stack), 16)}"] * bool(on_stack)
    for index, symbol in enumerate(on_stack):
        call += [f"la t0, {symbol}", f"sw t0, {4 * index}(sp)"]
    call += [f"la a{index}, {symbol}" for index, symbol in enumerate(in_registers)] + [f"jal {name}"]
    lines = [*function_lines("_start", [*_stack_set_up(target), *call, _HALT], is_global=True)]
    config, size = target.config, sum(end.tensor.nbytes + 16 for end in ends.values()) + _CALLER_STACK
    rooms = {config.dtcm: config.dtcm.size // 4} | {each: each.size - taken[each] for each in config.regions[2:]}
    if not (region := next((each for each, room in rooms.items() if size <= room), None)):
        raise CoralsimError(
            f"no memory of {config.preset} has {size:,} bytes left for the inputs and outputs of {name}"
        )
    lines.append(f'    .section {region.sections[0]}, "aw", @progbits')
    for symbol, end in ends.items():
        lines += ["    .balign 16", f"    .size {symbol}, {end.tensor.nbytes}", f"{symbol}: .zero {end.tensor.nbytes}"]
    return [*lines, "    .text"]
