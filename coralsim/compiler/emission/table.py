"""The table that a call works through, and the code that does so.

A step is the address of its function, its jobs, and a word of 0. A jump is the function `step.branch`, the address of
a flag, and where in the table to go on if that is false. A function of 0 ends the call. s11 points into the table.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from coralsim.compiler.graph import Layer, Origin
from coralsim.compiler.jobs import HEADER_BYTES, Address, Job, Word, address_of
from coralsim.compiler.sizes import GROUP_BYTES
from coralsim.compiler.steps import Jump, Step

STEP_DONE = "step.done"
SHARED_FUNCTION = "step.run"


class Call(NamedTuple):
    """A job, with where its routine lies when it runs."""

    routine: Address
    job: Job

    @property
    def words(self) -> tuple[Word, ...]:
        return self.routine, self.job.nbytes, *self.job.values


class Record(NamedTuple):
    words: tuple[Word, ...]
    comment: str = ""


class JobTable:
    """`functions` has the label of each origin's function. Offsets are in bytes."""

    def __init__(self, functions: Mapping[Origin, str]) -> None:
        self.records: list[Record] = []
        self.nbytes = 0
        self.steps: dict[int, Step] = {}
        """By their offsets."""
        self._functions = functions

    def add_call(self, steps: Sequence[tuple[Step, Sequence[Call]]]) -> int:
        """Return its offset."""
        start, marks, jumps = self.nbytes, dict[Layer, int](), []
        for step, calls in steps:
            layer = step.layer
            marks[layer] = self.nbytes
            if isinstance(layer, Jump):
                jumps.append((len(self.records), layer.target))
                flag = Address.of(layer.flag) if layer.flag else 0
                self._add_step(step, Record((address_of("step.branch"), flag, 0)))
            elif calls:
                function = self._functions.get(layer.origin, SHARED_FUNCTION)
                jobs = [Record(each.words) for each in calls]
                self._add_step(step, Record((address_of(function),), function), *jobs, Record((0,)))
        for index, target in jumps:
            self.records[index] = Record((*self.records[index].words[:2], address_of("jobs.all").plus(marks[target])))
        self._add(Record((0,), "the end"))
        return start

    def _add_step(self, step: Step, *records: Record) -> None:
        self.steps[self.nbytes] = step
        self._add(*records)

    def _add(self, *records: Record) -> None:
        self.records += records
        self.nbytes += 4 * sum(len(each.words) for each in records)

    @property
    def has_long_job(self) -> bool:
        """Whether one is more than a group of vector registers holds."""
        return any(4 * len(each.words) > GROUP_BYTES for each in self.records)


def runner(buffer: str | None, is_long: bool) -> dict[str, list[str]]:
    """The functions that work through a table, by label. It ends by a jump to `call.done`.

    A routine loads a field as often as it likes, so from a table outside the DTCM each job is copied to `buffer`.
    """
    if buffer is not None:
        copy = ["vsetvli t2, t1, e8, m8, ta, ma", "vle8.v v8, (s11)", "vse8.v v8, (t3)", "add s11, s11, t2"]
        copy += ["sub t1, t1, t2", "add t3, t3, t2", "bnez t1, 2b"] * is_long
        each = ["lw t1, 4(s11)", "mv t3, s10", "2:", *copy, "jalr t0", "lw t0, 0(s11)"]
        run = [f"la s10, {buffer}", "lw t0, 0(s11)", "1:", *each, "bnez t0, 1b", "addi s11, s11, 4"]
    else:
        each = [f"lw s11, {HEADER_BYTES - 4}(s10)", "jalr t0", "add s10, s10, s11", "lw t0, 0(s10)"]
        run = ["lw t0, 0(s11)", "mv s10, s11", "1:", *each, "bnez t0, 1b", "addi s11, s10, 4"]
    steps = ["lw t0, 0(s11)", "addi s11, s11, 4", "beqz t0, call.done", "jalr t0", f"{STEP_DONE}:", "j steps.all"]
    branch = ["lw t0, 0(s11)", "mv t1, s11", "lw s11, 4(s11)", "beqz t0, 1f", "lbu t0, 0(t0)", "beqz t0, 1f"]
    return {
        "steps.all": steps,
        SHARED_FUNCTION: [*run, f"la ra, {STEP_DONE}", "ret"],
        "step.branch": [*branch, "addi s11, t1, 8", "1:", "ret"],
    }
