"""Puts in the instructions that set the vector length and type, and no more of them than are needed."""

from collections.abc import Iterable, Sequence

from coralsim.compiler.builder.values import Instruction, Label, Region, Scalar, Setting
from coralsim.isa.table import BY_MNEMONIC

_LONGEST_IMMEDIATE = 31
_GROUPS = {2: "mf4", 4: "mf2", 8: "m1", 16: "m2", 32: "m4", 64: "m8"}

State = Setting | None


def insert_settings(root: Region) -> None:
    """A loop is entered with the setting that it ends with, if its first vector instruction can use that."""
    code = root.instructions()
    agreed: dict[Label, State] = {}
    for label, (start, end, state) in _walk(code, agreed)[1].items():
        first = next((each.setting for each in code[start:end] if each.setting), None)
        is_steady = state and not any(state.length in each.writes for each in code[start:end])
        agreed[label] = state if is_steady and first and _serves(state, first) else None
    _insert(root, _walk(code, agreed)[0])


def _serves(state: State, wanted: Setting) -> bool:
    return state is not None and state[:2] == wanted[:2] and wanted.bits in (None, state.bits)


def _walk(
    code: Sequence[Instruction], agreed: dict[Label, State]
) -> tuple[dict[Instruction, list[Instruction]], dict[Label, tuple[int, int, State]]]:
    """Return what goes before each instruction, and for each loop its bounds and the state at its end."""
    places = {each.label: index for index, each in enumerate(code) if each.label}
    loops = {each.target for index, each in enumerate(code) if each.target and places[each.target] < index}
    added: dict[Instruction, list[Instruction]] = {}
    ends: dict[Label, tuple[int, int, State]] = {}
    arriving: dict[Label, set[State]] = {}
    state: State = None
    for index, each in enumerate(code):
        place = each.label or each.target
        wanted = agreed.get(place) if place else each.setting
        is_reached = not index or code[index - 1].falls_through
        if wanted and is_reached and not _serves(state, wanted):
            wanted = wanted._replace(bits=wanted.bits or _next_bits(code[index:], wanted))
            added[each], state = _setting(state, wanted, each), wanted
        if each.label in loops:
            state = wanted
        elif each.label:
            states = arriving.get(each.label, set()) | ({state} if is_reached else set())
            state = states.pop() if len(states) == 1 else None
        elif each.target and places[each.target] < index:
            ends[each.target] = places[each.target], index, state
        elif each.target:
            arriving.setdefault(each.target, set()).add(state)
        if each.unsettles or (state and state.length in each.writes):
            state = None
    return added, ends


def _next_bits(code: Iterable[Instruction], wanted: Setting) -> int:
    """The element bits that are needed next, so that a load needs no setting of its own."""
    for each in code:
        if each.setting and each.setting[:2] != wanted[:2]:
            break
        if each.setting and each.setting.bits:
            return each.setting.bits
    return 8


def _setting(state: State, wanted: Setting, before: Instruction) -> list[Instruction]:
    length, lanes, bits = wanted
    assert bits
    # The core leaves a tail undisturbed at no cost, and partial results rely on that.
    vtype = f"e{bits}, {_GROUPS[lanes * bits // 16]}, tu, mu"

    def made(text: str, *values: Scalar, writes: bool = False) -> Instruction:
        row = BY_MNEMONIC.get(text.split()[0])
        each = Instruction(text, values, values * writes, values * (not writes), row=row)
        each.depth, each.section = before.depth, before.section
        return each

    if state and state[:2] == wanted[:2]:
        return [made(f"vsetvli zero, zero, {vtype}")]
    if isinstance(length, Scalar):
        return [made(f"vsetvli zero, {{}}, {vtype}", length)]
    if length <= _LONGEST_IMMEDIATE:
        return [made(f"vsetivli zero, {length}, {vtype}")]
    spare = Scalar()
    if length == lanes:
        return [made(f"vsetvli {{}}, zero, {vtype}", spare, writes=True)]
    return [made(f"li {{}}, {length}", spare, writes=True), made(f"vsetvli zero, {{}}, {vtype}", spare)]


def _insert(region: Region, added: dict[Instruction, list[Instruction]]) -> None:
    items: list[Instruction | Region] = []
    for item in region.items:
        if isinstance(item, Region):
            _insert(item, added)
        else:
            items += added.get(item, [])
        items.append(item)
    region.items = items
