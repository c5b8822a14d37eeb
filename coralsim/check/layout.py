"""What a program declares about its memory: the bytes that come with a value, and the bounds of its stack."""

from collections.abc import Iterable

from coralsim.config import Config
from coralsim.machine.calls import STACK_TOPS, UNUSED_SECTIONS, declared_stack_top
from coralsim.program import Program

Range = tuple[int, int]  # a start and an end

_ONLY_RESERVED = (".stack", ".noinit", *UNUSED_SECTIONS)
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


def stack_bounds(program: Program, config: Config) -> Range | None:
    """A stack with no stated bottom reaches down to the label before its top, or else to the data."""
    top, bottom, size = (_first_of(program, names) for names in (_STACK_TOPS, _STACK_BOTTOMS, _STACK_SIZES))
    if top is None:
        return next(
            ((each.address, each.address + each.size) for each in program.sections if each.name == ".stack"), None
        )
    if bottom is not None and bottom != top:
        return min(bottom, top), max(bottom, top)  # some call the top the start, as the stack grows from there
    if size:
        return top - size, top
    if (holder := program.section_at(top - 1)) is not None:
        label = None if holder.name == ".stack" else program.symbol_at(top - 1)
        return holder.address if label is None else label[0].address, top
    return _down_to_the_data(program, config, top)


def end_of_data_below(program: Program, config: Config, bottom: int) -> int:
    """How far below its bottom a stack could grow without meeting anything that the program came with."""
    region = config.region_at(bottom)
    taken = [each for each in program.sections if each.name not in UNUSED_SECTIONS] or program.segments
    ends = (min(each.address + each.size, bottom) for each in taken if each.address < bottom)
    return max([region.start if region else bottom, *ends])


def stack_bounds_in_call(program: Program, config: Config, pointer: int, arguments: Iterable[Range]) -> Range | None:
    """A call begins with `pointer` in sp, on a stack of its own if need be. Its arrays may lie in the stack's way."""
    has_own = declared_stack_top(program) is None
    bounds = _down_to_the_data(program, config, pointer) if has_own else stack_bounds(program, config)
    return bounds and (max([bounds[0], *(end for _, end in arguments if end <= pointer)]), bounds[1])


def _first_of(program: Program, names: Iterable[str]) -> int | None:
    return next((symbol.address for name in names if (symbol := program.find_symbol(name))), None)


def _down_to_the_data(program: Program, config: Config, top: int) -> Range | None:
    region = config.region_at(top - 1)
    ends = (each.address + each.size for each in program.sections if each.name not in UNUSED_SECTIONS)
    return region and (max([region.start, *(end for end in ends if end <= top)]), top)
