"""Adds to a compiler's output what keeps three of the chip's errata from changing a result.

Inline assembly is the user's, and stays as it is. A run still ends at any case that is left.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from coralsim.isa.operands import Syntax
from coralsim.isa.registers import F_NUMBERS
from coralsim.isa.table import ROWS
from coralsim.isa.traits import LANES, WITHOUT_READ_PORT_0, Unit
from coralsim.program import ELF_MAGIC
from coralsim.toolchain.flow import Statement, statements_of

_WITH_FLOAT_SCALAR = [
    row
    for row in ROWS
    if row.timing_class.is_vector and any(each.syntax is Syntax.F and each.reads for each in row.operands)
]
_VICTIMS = {row.mnemonic for row in _WITH_FLOAT_SCALAR}
_SUSPECTS = [(row.mask, row.match) for row in ROWS if row.mnemonic in (*_VICTIMS, "vmv.x.s", "fence.tso")]
_VECTOR_OR_FENCE = re.compile(rb"(?=([\x57\xd7\x0f]...))", re.DOTALL)

# For how many cycles each instruction of the scalar float unit takes the read port.
_HOLDS = {row.mnemonic: row.timing_class.cycles for row in ROWS if row.timing_class.unit is Unit.FLOAT}
_HOLDS |= dict.fromkeys(("fmv.s", "fneg.s", "fabs.s", "fgt.s", "fge.s", "fmv.x.s"), 1)
_HOLDS |= dict.fromkeys((*WITHOUT_READ_PORT_0, "fmv.s.x"), 0)
_EXTENSIONS = {"e8": "sext.b", "e16": "sext.h"}
_REGISTER = re.compile(r"\w+(?=\)?$)")
_MOST_PLACES = 12


class Mend(NamedTuple):
    erratum: str
    statement: Statement
    before: str = ""
    after: str = ""
    instead: str = ""


def may_need_mending(object_file: bytes) -> bool:
    """It may take data for code, but misses nothing."""
    if not object_file.startswith(ELF_MAGIC):
        return False
    # Until the linker relaxes it, padding may leave code at any offset.
    words = {int.from_bytes(found, "little") for found in _VECTOR_OR_FENCE.findall(object_file)}
    return any(word & mask == bits for word in words for mask, bits in _SUSPECTS)


def mend(listings: Sequence[list[str]]) -> list[Mend]:
    """Change the lines of a program's units in place."""
    statements = statements_of(listings)
    found = [*_free_the_port(statements), *_extend_signs(statements), *_strengthen_fences(statements)]
    mends = [each for each in found if not each.statement.is_inline_assembly]
    for _, statement, before, after, instead in mends:
        lines = listings[statement.unit]
        lines[statement.line] = "\n\t".join(filter(None, (before, instead or lines[statement.line], after)))
    return mends


def describe(mends: Sequence[Mend]) -> str:
    places = list(dict.fromkeys(f"{each.erratum} {_place(each.statement)}" for each in mends))
    more = f", and {len(places) - _MOST_PLACES:,} more" if len(places) > _MOST_PLACES else ""
    return (
        "coralsim mended errata of the chip in the compiler's output, which another toolchain would not: "
        f"{', '.join(places[:_MOST_PLACES])}{more}"
    )


def _place(statement: Statement) -> str:
    return f"at {statement.source} " * bool(statement.source) + f"in {statement.function}"


def _free_the_port(statements: Sequence[Statement]) -> Iterator[Mend]:
    longest_holds: dict[Statement, int] = {}
    for holder in statements:
        for victim in _victims_of(holder):
            longest_holds[victim] = max(longest_holds.get(victim, 0), _HOLDS[holder.mnemonic])
    for victim, cycles in longest_holds.items():
        scalar = next(each for each in victim.operands if each in F_NUMBERS)
        # The move waits for the unit, and the vector instruction for the move.
        yield Mend("the float port", victim, before="nop" if cycles == 1 else f"fmv.s {scalar}, {scalar}")


def _victims_of(holder: Statement) -> Iterator[Statement]:
    """The statements that can dispatch while it has the port, if nothing stalls. Time is counted in dispatch lanes."""
    end = LANES * (1 + _HOLDS.get(holder.mnemonic, 0))
    earliest: dict[Statement, int] = {}
    pending = [(each, LANES) for each in holder.across]
    while pending:
        statement, lane = pending.pop()
        registers = {found[0] for each in statement.operands if (found := _REGISTER.search(each))}
        is_alone = not registers.isdisjoint(F_NUMBERS)
        lane += -lane % LANES if is_alone else 0
        if lane >= earliest.get(statement, end) or statement.mnemonic in _HOLDS or holder.operands[0] in registers:
            continue
        earliest[statement] = lane
        if statement.mnemonic in _VICTIMS and holder.operands[1] not in registers:
            yield statement
            if not statement.is_inline_assembly:
                continue
        lane += LANES - lane % LANES if is_alone or statement.changes_flow else 1
        pending += [(each, lane) for each in statement.across]


def _extend_signs(statements: Sequence[Statement]) -> Iterator[Mend]:
    """A compiler sets the element width in the same function, after any call, and alike on every path."""
    widths: dict[Statement, set[str]] = {}
    setters = (each for each in statements if each.mnemonic in ("vsetvli", "vsetivli") and len(each.operands) > 2)
    pending = [(after, setter.operands[2]) for setter in setters for after in setter.within]
    while pending:
        statement, width = pending.pop()
        if width not in widths.setdefault(statement, set()):
            widths[statement].add(width)
            if not (statement.is_call or statement.mnemonic.startswith("vset")):
                pending += [(each, width) for each in statement.within]
    for statement in statements:
        if statement.mnemonic == "vmv.x.s" and len(widths.get(statement, ())) == 1:
            if extension := _EXTENSIONS.get(*widths[statement]):
                result = statement.operands[0]
                yield Mend("the sign of vmv.x.s", statement, after=f"{extension} {result}, {result}")


def _strengthen_fences(statements: Sequence[Statement]) -> Iterator[Mend]:
    """A fence of `memory_order_acq_rel` compiles to the one kind that the chip lacks."""
    return (Mend("fence.tso", each, instead="fence rw, rw") for each in statements if each.mnemonic == "fence.tso")
