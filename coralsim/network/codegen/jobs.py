"""A network's code is a few routines and a table of jobs for them, so that any network fits in an 8 KiB ITCM.

A job is a record of words: its own size, its routine, and that routine's fields. `run` copies each record to the DTCM,
where s10 points, and calls the routine, which may change its fields and every register but s10, s11, sp, gp and tp.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from coralsim.pipeline.listing import Listing

RECORD_BYTES = 128
_HEADER_WORDS = 2
# After the record: three return addresses, since a whole program has no stack, and what `Target.lend_dma` keeps.
NETWORK_RETURN, _LAYER_RETURN, _RUN_RETURN, SAVED_FOR_DMA = (f"{RECORD_BYTES + 4 * at}(s10)" for at in range(4))
STATE_BYTES = RECORD_BYTES + 16
CYCLES_PER_JOB = 70

_FIELD = re.compile(r"@(\w+)")


class Address(NamedTuple):
    """Every symbol is at a multiple of 16."""

    symbol: str
    offset: int = 0

    def plus(self, offset: int) -> "Address":
        return Address(self.symbol, self.offset + offset)

    def __str__(self) -> str:
        return f"{self.symbol}{self.offset:+}" if self.offset else self.symbol


Word = int | Address


@dataclass(frozen=True, eq=False)
class Routine:
    name: str
    purpose: str
    lines: tuple[str, ...]
    fields: tuple[str, ...]

    @classmethod
    def of(cls, name: str, purpose: str, code: Listing) -> "Routine":
        """In `code`, `@rows` stands for the place of the field `rows`."""
        fields = tuple(dict.fromkeys(_FIELD.findall("\n".join(code.lines))))
        assert 4 * (_HEADER_WORDS + len(fields)) <= RECORD_BYTES

        def place(line: str) -> str:
            if found := _FIELD.search(line):
                text, _, comment = line.partition(" # ")
                text = text.replace(found[0], f"{4 * (_HEADER_WORDS + fields.index(found[1]))}(s10)")
                line = f"{text.rstrip():43} # {found[1]}{comment and ': '}{comment}"
            return line.replace(".L", f".L{name}.")

        return cls(name, purpose, tuple(map(place, code.lines)), fields)

    @property
    def most_bytes(self) -> int:
        """A `li` can be two instructions."""
        return sum(8 if line.startswith("    li ") else 4 for line in self.lines if line.startswith(" "))

    def job(self, values: Mapping[str, Word] | None = None, /, **more: Word) -> "Job":
        """Values that it has no field for are left out."""
        given = {**(values or {}), **more}
        return Job(self, tuple(given[field] for field in self.fields))


class Job(NamedTuple):
    routine: Routine
    values: tuple[Word, ...]

    @property
    def words(self) -> tuple[Word, ...]:
        return (4 * (_HEADER_WORDS + len(self.values)), Address(self.routine.name), *self.values)


def advance(out: Listing, field: str, amount: str | int) -> None:
    """Add a number, or another field, to a field. The sum stays in t0, and t1 may change."""
    out(f"lw t0, @{field}")
    out(f"addi t0, t0, {amount}" if isinstance(amount, int) else f"lw t1, @{amount}; add t0, t0, t1")
    out(f"sw t0, @{field}")


def emit_runner(out: Listing) -> None:
    """The body of `run`, which a layer's function calls with `jal t0`."""
    again, done = out.fresh("next_job"), out.fresh("layer_done")
    out(f"sw ra, {_LAYER_RETURN}; sw t0, {_RUN_RETURN}")
    out.label(again)
    out(f"lw t0, 0(s11); beqz t0, {done}", "a size of 0 ends the layer")
    out("vsetvli zero, t0, e8, m8, ta, ma; lw t1, 4(s11); vle8.v v8, (s11); add s11, s11, t0; vse8.v v8, (s10)")
    out(f"jalr t1; j {again}")
    out.label(done)
    out(f"lw t0, {_RUN_RETURN}; lw ra, {_LAYER_RETURN}; addi s11, s11, 4; jr t0")
