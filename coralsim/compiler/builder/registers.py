"""Gives each virtual register a real one. Nothing is spilled: a kernel that needs too many is simply not offered."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from coralsim.compiler.builder.values import Float, Group, Instruction, Region, Scalar, Value, Vector

_VECTOR_REGISTERS = 32
# All but zero, ra, sp, gp, tp, and s10 and s11, which hold the job and the table of jobs.
_SCALAR_REGISTERS = (*range(5, 26), *range(28, 32))
# Those that a function need not keep.
_FLOAT_REGISTERS = (*range(8), *range(10, 18), *range(28, 32))
_LOOP_WEIGHT = 8
_MOST_TRIES = 2000

Owner = Scalar | Group
# When each register of an owner is in use: two bits for each instruction, its reading and then its writing.
Times = dict[Owner, list[int]]


class OutOfRegisters(Exception):
    """The routine needs more registers than the core has. `are_vectors` says which kind."""

    def __init__(self, are_vectors: bool) -> None:
        super().__init__("vector registers" if are_vectors else "scalar registers")
        self.are_vectors = are_vectors


def allocate(code: Sequence[Instruction]) -> dict[Owner, int]:
    times = _times(code)
    placed = _place_groups({owner: each for owner, each in times.items() if isinstance(owner, Group)})
    # The core takes a vector destination for the scalar register of the same number, and waits for that.
    shadowed: Counter[int] = Counter()
    heat: Counter[Scalar] = Counter()
    for each in code:
        if each.arguments and isinstance(first := each.arguments[0], Vector):
            shadowed[placed[first.group] + first.first] += _LOOP_WEIGHT**each.depth
        heat.update({value: _LOOP_WEIGHT**each.depth for value in each.writes if isinstance(value, Scalar)})
    scalars = {owner: each[0] for owner, each in times.items() if isinstance(owner, Scalar)}
    orders: list[Callable[[Scalar], int]] = [lambda each: -heat[each], lambda each: scalars[each] & -scalars[each]]
    for kind, registers in (Float, _FLOAT_REGISTERS), (Scalar, sorted(_SCALAR_REGISTERS, key=shadowed.__getitem__)):
        tries = ({each: scalars[each] for each in sorted(scalars, key=order) if type(each) is kind} for order in orders)
        if not (found := next(filter(None, (_place_scalars(each, registers) for each in tries)), None)):
            raise OutOfRegisters(False)
        placed |= found
    return placed


def hold_fields(whole: Region, registers: dict[Owner, int]) -> None:
    """The registers that are left over keep the fields that loops load most often, from the start of the routine."""
    code = whole.instructions()
    heat: Counter[str] = Counter()
    sources: dict[Value, set[str]] = defaultdict(set)
    for each in code:
        heat[each.field] += _LOOP_WEIGHT**each.depth * bool(each.field and each.depth > 1)
        for value in each.writes:
            sources[value].add(each.field)
    used = {register for owner, register in registers.items() if type(owner) is Scalar}
    spare = [register for register in _SCALAR_REGISTERS if register not in used]
    held = {name: Scalar(name, register) for (name, _), register in zip((+heat).most_common(), spare, strict=False)}
    registers |= {each: each.fixed or 0 for each in held.values()}

    def without_loads(region: Region) -> None:
        items: list[Instruction | Region] = []
        for item in region.items:
            if isinstance(item, Region):
                without_loads(item)
            elif item.field in held:
                (value,), kept = item.writes, held[item.field]
                assert isinstance(value, Scalar)
                if sources[value] == {item.field}:
                    registers[value] = registers[kept]
                    continue
                item = Instruction("mv      {}, {}", (value, kept), (value,), (kept,), section=item.section)
            items.append(item)
        region.items = items

    without_loads(whole)
    loads = {each.field: each for each in code if each.field in held}
    first = whole.items[0]
    assert isinstance(first, Region)
    first.items[:0] = [
        replace(each, arguments=(held[name], *each.arguments[1:]), writes=(held[name],)) for name, each in loads.items()
    ]


def _times(code: Sequence[Instruction]) -> Times:
    firsts: dict[Owner, int] = {}
    units: list[tuple[Owner, int]] = []

    def bits(values: Sequence[Value]) -> int:
        found = 0
        for value in values:
            owner, size = (value.group, value.group.registers) if isinstance(value, Vector) else (value, 1)
            if owner not in firsts:
                firsts[owner] = len(units)
                units.extend((owner, index) for index in range(size))
            found |= ((1 << value.registers) - 1 << value.first if isinstance(value, Vector) else 1) << firsts[owner]
        return found

    reads, writes = [bits(each.reads) for each in code], [bits(each.writes) for each in code]
    places = {each.label: index for index, each in enumerate(code) if each.label}
    before, after = [0] * (len(code) + 1), [0] * len(code)
    previous = None
    while previous != before:
        previous = before.copy()
        for index in reversed(range(len(code))):
            each = code[index]
            after[index] = before[index + 1] * each.falls_through | (before[places[each.target]] if each.target else 0)
            before[index] = after[index] & ~writes[index] | reads[index]
    moments = [
        live
        for index, each in enumerate(code)
        for live in (before[index], after[index] | writes[index] | bits(each.apart))
    ]
    times: Times = {owner: [0] * (owner.registers if isinstance(owner, Group) else 1) for owner in firsts}
    for moment, (earlier, live) in enumerate(zip([0, *moments], [*moments, 0], strict=True)):
        for unit in _ones(earlier ^ live):
            owner, index = units[unit]
            times[owner][index] += -(1 << moment) if live >> unit & 1 else 1 << moment
    return times


def _ones(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1


def _place_groups(times: dict[Group, list[int]]) -> dict[Owner, int]:
    """The largest first, from the top down, so that v0 stays free for masks. It backs up when one does not fit."""
    groups = sorted(times, key=lambda each: (each.fixed is None, -each.registers, min(t & -t for t in times[each])))
    busy = [0] * _VECTOR_REGISTERS

    def starts(group: Group) -> Iterator[int]:
        size = 1 << (group.registers - 1).bit_length()
        seen = set()
        for start in range(_VECTOR_REGISTERS - size, -1, -size) if group.fixed is None else [group.fixed]:
            taken = tuple(busy[start : start + group.registers])
            if taken not in seen and not any(map(int.__and__, taken, times[group])):
                seen.add(taken)
                yield start

    def toggle(group: Group, start: int) -> None:
        for index, each in enumerate(times[group], start):
            busy[index] ^= each

    placed: list[int] = []
    choices: list[Iterator[int]] = []
    for _ in range(len(groups) + _MOST_TRIES):
        if len(placed) == len(groups):
            return dict(zip(groups, placed, strict=True))
        if len(choices) == len(placed):
            choices.append(starts(groups[len(placed)]))
        if (start := next(choices[-1], None)) is not None:
            toggle(groups[len(placed)], start)
            placed.append(start)
        elif placed:
            choices.pop()
            toggle(groups[len(placed) - 1], placed.pop())
        else:
            break
    raise OutOfRegisters(True)


def _place_scalars(times: dict[Scalar, int], registers: Sequence[int]) -> dict[Owner, int] | None:
    busy = [0] * 32
    for scalar, each in times.items():
        if scalar.fixed is not None:
            busy[scalar.fixed] |= each
    placed: dict[Owner, int] = {Scalar(): 0}
    for scalar, each in times.items():
        register = scalar.fixed
        if register is None and (register := next((r for r in registers if not busy[r] & each), None)) is None:
            return None
        busy[register] |= each
        placed[scalar] = register
    return placed
