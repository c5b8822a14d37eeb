"""The register groups that an instruction's typed operands become under a vtype, and the rules that they must obey."""

from typing import Final, final

from coralsim.core.layout import Field, layout_of
from coralsim.core.vector.state import NEVER_CONFIGURED, UNSUPPORTED_MTYPE, lmul_eighths_of, sew_of
from coralsim.isa.row import Row
from coralsim.isa.vtype import ELEN


@final
class Group:
    def __init__(self, operand: Field, first: int, bits: int, eighths: int, fields: int) -> None:
        self.operand: Final = operand
        self.first: Final = first
        # EEW, which is 1 for a mask.
        self.bits: Final = bits
        self.is_one_element: Final = operand.is_one_element
        # Eight times EMUL.
        self.eighths: Final = 8 if self.is_one_element else eighths
        self.fields: Final = fields
        self.registers_per_field: Final = max(1, self.eighths // 8)
        self.end: Final = first + fields * self.registers_per_field
        self.registers: Final = (1 << self.end) - (1 << first)

    @property
    def name(self) -> str:
        return f"v{self.first}" if self.end == self.first + 1 else f"v{self.first}-v{self.end - 1}"


def _group(row: Row, operand: Field, word: int, vtype: int) -> Group:
    first = int(operand.value(word))
    sew = int(sew_of(vtype))
    if operand.holds_mask:
        return Group(operand, first, 1, 8, 1)
    if operand.is_whole_registers:
        return Group(operand, first, row.element_bits or sew, 8 * row.fields, 1)
    bits = row.element_bits if operand.has_encoded_width else sew * int(operand.eighths_of_sew) // 8
    eighths = int(lmul_eighths_of(vtype)) * bits // sew
    return Group(operand, first, bits, eighths, row.fields if operand.name == "rd" else 1)


def register_groups(row: Row, word: int, vtype: int) -> dict[str, Group]:
    """The register group of each operand, by name. `vm` is there only if the instruction is masked."""
    return {
        operand.name: _group(row, operand, word, vtype)
        for operand in layout_of(row).fields
        if operand.is_v or operand.is_v0 or (operand.is_vm and operand.value(word) == 0)
    }


def _fraction(eighths: int) -> str:
    return str(eighths // 8) if eighths >= 8 else f"1/{8 // eighths}"


def why_vill(requested_vtype: int) -> str:
    if requested_vtype == NEVER_CONFIGURED:
        return "vtype.vill is set, as it is from reset: run vsetvli first"
    if requested_vtype == UNSUPPORTED_MTYPE:
        return f"vtype.vill is set, because msetmtype asked for tile elements over {ELEN} bits, or for a reserved mtype"
    sew, eighths = int(sew_of(requested_vtype)), int(lmul_eighths_of(requested_vtype))
    if requested_vtype > 0xFF or eighths == 0:
        request = f"the reserved vtype {requested_vtype:#x}"
    elif sew > ELEN:
        request = f"SEW={sew}, and elements are at most {ELEN} bits wide"
    else:
        request = f"SEW={sew} with LMUL={_fraction(eighths)}, and SEW may not exceed LMUL * {ELEN}"
    return f"vtype.vill is set, because the last vsetvl asked for {request}"


def _unsupported_width(sews: tuple[int, ...], sew: int) -> str:
    if not sews:
        return "it needs 64-bit elements or half-precision arithmetic, which this machine lacks"
    return f"it is not supported at SEW={sew}, only at SEW={' or '.join(map(str, sews))}"


def _broken_group_rule(group: Group) -> str | None:
    size = group.registers_per_field
    if size > 8:
        return f"the group at v{group.first} has {group.bits}-bit elements, so EMUL={size}, and the limit is 8"
    if group.first % size:
        return f"v{group.first} starts a group of {size} registers, so its number must be a multiple of {size}"
    if size * group.fields > 8:
        return f"{group.fields} fields of {size} registers each exceed the limit of 8 registers for a segment"
    if group.end > 32:
        return f"the {group.fields} fields that start at v{group.first} run past v31"
    return None


def _broken_overlap_rule(row: Row, destination: Group, source: Group) -> str | None:
    if destination.registers & source.registers == 0 or destination.is_one_element:
        return None
    if not source.operand.is_v:
        if destination.bits == 1 and not row.disjoint:
            return None
        return f"the destination {destination.name} overlaps the mask in v0"
    overlap = f"the destination {destination.name} overlaps the source {source.name}"
    if row.disjoint:
        return f"{overlap}, which this instruction never allows"
    if destination.bits < source.bits and destination.first != source.first:
        return f"{overlap}: a narrower destination may overlap only the lowest-numbered part of its source"
    if destination.bits > source.bits and (source.eighths < 8 or source.end != destination.end):
        return f"{overlap}: a narrower source may overlap only the highest-numbered part, and needs EMUL of 1 or more"
    return None


def broken_rule(row: Row, word: int, vtype: int) -> str | None:
    """Why the instruction is illegal under a supported vtype, if it is."""
    return broken_rule_of(row, register_groups(row, word, vtype), vtype)


def broken_rule_of(row: Row, groups: dict[str, Group], vtype: int) -> str | None:
    sew = int(sew_of(vtype))
    if row.sews is not None and sew not in row.sews:
        return _unsupported_width(row.sews, sew)
    rules = [_broken_group_rule(group) for group in groups.values()]
    destination = groups.get("rd")
    if destination is not None and destination.operand.writes:
        rules += [
            _broken_overlap_rule(row, destination, source) for source in groups.values() if source is not destination
        ]
    return next((rule for rule in rules if rule is not None), None)
