"""Calls from a loop to the compiler's own routines, which take their fields from a record and keep few registers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from coralsim.compiler.emission.data import byte_lines
from coralsim.compiler.graph import Storage
from coralsim.compiler.graph.tensor import Packed
from coralsim.compiler.jobs import HEADER_BYTES, MOST_RECORD_BYTES, Address, Job, Routine
from coralsim.pipeline.listing import Listing

# After the record come the addresses of three operands, and the loop's own registers.
_BASES, _SAVED = MOST_RECORD_BYTES, MOST_RECORD_BYTES + 12
CALL_BYTES = _SAVED + 4 * 7

_RUN_JOBS = f"""
# Do the jobs from s11 on, with the operands at a0-a2. After each job comes a list of the fields that count from one.
call.jobs:
    mv      tp, ra
    sw      a0, {_BASES}(s10)
    sw      a1, {_BASES + 4}(s10)
    sw      a2, {_BASES + 8}(s10)
.Lnext_job:
    lw      t1, 4(s11)                      # its size
    mv      t3, s10
.Lcopy_job:
    vsetvli t2, t1, e8, m8, ta, ma
    vle8.v  v8, (s11)
    vse8.v  v8, (t3)
    add     s11, s11, t2
    add     t3, t3, t2
    sub     t1, t1, t2
    bnez    t1, .Lcopy_job
.Lnext_field:
    lw      t0, 0(s11)                      # the operand's place and the field's, 16 bits each
    addi    s11, s11, 4
    beqz    t0, .Lcall
    srli    t1, t0, 16
    zext.h  t0, t0
    add     t1, s10, t1
    add     t0, s10, t0
    lw      t1, 0(t1)
    lw      t2, 0(t0)
    add     t2, t2, t1
    sw      t2, 0(t0)
    j       .Lnext_field
.Lcall:
    lw      t0, 0(s10)
    jalr    t0
    lw      t0, 0(s11)
    bnez    t0, .Lnext_job
    jr      tp
"""


class Calls:
    """`kept` are the registers that the loop needs afterwards."""

    def __init__(self, kept: Sequence[str], out: Listing) -> None:
        self._kept, self._out = ("ra", *kept), out
        self._labels: dict[Routine | Storage, str] = {}
        self.tables = Listing()
        self.table_bytes = 0

    @contextmanager
    def frame(self) -> Iterator[None]:
        self._out("la t2, call.record")
        self._out("; ".join(f"sw {each}, {_SAVED + 4 * at}(t2)" for at, each in enumerate(self._kept)) + "; mv s10, t2")
        yield
        self._out("mv t2, s10; " + "; ".join(f"lw {each}, {_SAVED + 4 * at}(t2)" for at, each in enumerate(self._kept)))

    def call(self, routine: Routine, fields: Mapping[str, str | int]) -> None:
        """Inside a frame. A field is a register or a number, and those that are left out are never read."""
        for index, name in enumerate(routine.fields):
            if isinstance(value := fields.get(name), int):
                self._out(f"li t0, {value}; sw t0, {HEADER_BYTES + 4 * index}(s10)", name)
            elif value:
                self._out(f"sw {value}, {HEADER_BYTES + 4 * index}(s10)", name)
        self._out(f"call {self._label(routine)}")

    def add_table(self, label: str, jobs: Sequence[Job], operands: Sequence[Storage], scratch: Storage) -> None:
        """For `call.jobs`."""
        self.tables.label(label)
        for job in jobs:
            words, moving = [self._label(job.routine), str(job.nbytes)], []
            for value in job.values:
                if not isinstance(value, Address):
                    words.append(str(value))
                elif value.storage in operands:
                    moving.append(hex(_BASES + 4 * operands.index(value.storage) << 16 | 4 * len(words)))
                    words.append(str(value.offset))
                else:
                    symbol = "call.scratch" if value.storage is scratch else self._label(value.storage)
                    words.append(f"{symbol}{value.offset:+}")
            self.add_words(words)
            self.add_words([*moving, "0"])
        self.add_words(["0"])

    def add_words(self, words: Sequence[str]) -> None:
        self.tables(f".word {', '.join(words)}")
        self.table_bytes += 4 * len(words)

    def _label(self, thing: Routine | Storage) -> str:
        name = thing.name if isinstance(thing, Routine) else "constants"
        return self._labels.setdefault(thing, f"{name}.{len(self._labels)}")

    def finish(self) -> None:
        """Write the routines that were named, and add their constants to the tables."""
        self._out.lines += _RUN_JOBS.splitlines() * bool(self.table_bytes)
        for thing, label in self._labels.items():
            if isinstance(thing, Routine):
                self._out.heading(thing.purpose)
                self._out.label(label)
                self._out.lines += [line.replace(".L", f".L{label}.") for line in thing.lines]
                continue
            data = thing.make() if isinstance(thing, Packed) else thing.data
            assert data is not None
            self.tables(".balign 16")
            self.tables.label(label)
            self.tables.lines += byte_lines(data)
            self.table_bytes += thing.nbytes + 16
