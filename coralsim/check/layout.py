"""What a program declares about its memory: the bytes that come with a value, and the bounds of its stack."""

from collections.abc import Iterable

from coralsim.config import Config
from coralsim.machine.calls import STACK_TOPS
from coralsim.program import Program

Range = tuple[int, int]  # a start and an end

_ONLY_RESERVED = (".stack", ".heap", "._heap", ".noinit")
_STACK_TOPS = (*STACK_TOPS, "__stack_end", "_stack_end", "stack_top", "stack_end")
_STACK_BOTTOMS = (
    *("__stack_start__", "__stack_start", "_stack_start", "stack_start"),
    *("__stack_bottom", "_stack_bottom", "stack_bottom", "__stack_limit"),
)
_STACK_SIZES = ("__stack_size", "_stack_size")


def loaded_ranges(program: Program) -> list[Range]:
    """Zero-filled sections count, but for those that only set room aside."""
    if not program.sections:
        return [(each.address, each.address + each.size) for each in program.segments]
    return [
        (each.address, each.address + each.size)
        for each in program.sections
        if not (each.zero_filled and each.name.startswith(_ONLY_RESERVED))
    ]


def stack_bounds(program: Program, config: Config, arguments: Iterable[Range], call_top: int | None) -> Range | None:
    """A stack with no stated bottom reaches down to the data, or to the `arguments` of a call.

    `call_top` is that of the stack which a call has been given.
    """

    def first_of(names: Iterable[str]) -> int | None:
        return next((symbol.address for name in names if (symbol := program.find_symbol(name))), None)

    top, bottom, size = first_of(_STACK_TOPS), first_of(_STACK_BOTTOMS), first_of(_STACK_SIZES)
    section = next((each for each in program.sections if each.name == ".stack"), None)
    if top is None and section is not None:
        top = section.address + section.size
    if top is not None and bottom is not None and top != bottom:
        bottom, top = sorted((bottom, top))  # some call the top the start, as the stack grows from there
    elif top is not None and size:
        bottom = top - size
    else:
        bottom = None
    if call_top is not None and not (
        top is not None and 0 <= top - call_top < 16 + _stacked_bytes(arguments, call_top)
    ):
        top, bottom = call_top + _stacked_bytes(arguments, call_top), None
    if top is None or (region := config.region_at(top - 1)) is None:
        return None
    if bottom is not None:
        return bottom, top
    if (holder := program.section_at(top - 1)) is not None:
        label = None if holder.name == ".stack" else program.symbol_at(top - 1)
        return holder.address if label is None else label[0].address, top
    ends = [each.address + each.size for each in program.sections if each.name not in (".heap", "._heap")]
    ends += [end for start, end in arguments if start != call_top]
    return max([region.start, *(end for end in ends if end <= top)]), top


def _stacked_bytes(arguments: Iterable[Range], pointer: int) -> int:
    return next((end - start for start, end in arguments if start == pointer), 0)
