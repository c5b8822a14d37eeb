"""The instructions that a sprint has executed, and that the pipeline has yet to time."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from coralsim.core.vector.decode import Configure
from coralsim.memory.unchecked import unchecked_item, unchecked_set
from coralsim.timing.demands import USUAL, Demands, configuration_in, with_type
from coralsim.timing.model import LONGEST_RUN, MOST_NOTES_A_RUN, Interval, Model
from coralsim.timing.operation import Operations

_POSITION_BITS: Final = 9


@final
class Run:
    """Most instructions are usual, and follow from the code. There is a note of each other.

    That of a scalar access is its key. That of a vector instruction with micro-ops is what it was given. One without a
    note has the vl of the last that had one, and any access is an aligned one to the DTCM.
    """

    def __init__(self) -> None:
        # Each is that value, above the instruction's position in the run.
        self.notes: Final = vec[i64]([0] * MOST_NOTES_A_RUN)
        self.count: i64 = 0
        self.most_notes: i64 = MOST_NOTES_A_RUN
        # Of the notes. It finds an edge, and the notes themselves then confirm it.
        self.digest: i64 = 0

    def has_room(self) -> bool:
        return self.count < self.most_notes

    def add(self, position: i64, value: i64) -> None:
        """If it `has_room`."""
        note: i64 = value << _POSITION_BITS | position
        unchecked_set(self.notes, self.count, note)
        self.count += 1
        self.digest = (self.digest * 1_000_003 + note) & (1 << 62) - 1

    def clear(self) -> None:
        self.count = self.digest = 0

    def appended_to(self, pool: vec[i64], first: i64) -> vec[i64]:
        pool = append(append(pool, first), self.count)
        for index in range(self.count):
            pool = append(pool, self.notes[index])
        return pool

    def is_at(self, pool: vec[i64], start: i64, first: i64) -> bool:
        """Whether `appended_to` put the same there."""
        if unchecked_item(pool, start) != first or unchecked_item(pool, start + 1) != self.count:
            return False
        differences: i64 = 0
        for index in range(self.count):
            differences |= unchecked_item(pool, start + 2 + index) ^ unchecked_item(self.notes, index)
        return differences == 0


def play(model: Model, operations: Operations, demands: Demands, run: Run, count: i64, interval: Interval) -> None:
    """Take the model through the `count` instructions of a run."""
    notes: i64 = 0
    configuration: i64 = 0
    for position in range(count):
        operation = operations.at(model.next_pc)
        model.wait(operation, interval.step(position))
        key: i64 = configuration if operation.has_uops else i64(USUAL)
        if notes < run.count and run.notes[notes] & LONGEST_RUN == position:
            key = run.notes[notes] >> _POSITION_BITS
            notes += 1
        instruction = operation.instruction
        if operation.has_uops:
            configuration, key = configuration_in(key), demands.key_for_given(operation, key)
        elif isinstance(instruction, Configure):
            configuration = with_type(configuration, instruction.request)
        demand = demands.demand(operation, key)
        model.dispatch(operation, demand)
        interval.accesses += 0 if demand.access is None else 1
