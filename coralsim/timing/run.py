"""The instructions that a sprint has executed, and that the pipeline has yet to time."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from coralsim.core.vector.decode import Configure
from coralsim.memory.unchecked import unchecked_item, unchecked_set
from coralsim.timing.demands import USUAL, Demands, configuration_in, with_type
from coralsim.timing.model import LONGEST_RUN, MOST_NOTES_A_RUN, Interval, Model
from coralsim.timing.operation import Operation, Operations
from coralsim.timing.tape import Tape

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


@final
class Player:
    """Takes a model through the instructions of a run, and on to the one after. It can stop and go on later."""

    def __init__(self, model: Model, operations: Operations, demands: Demands, run: Run) -> None:
        self._model: Final = model
        self._operations: Final = operations
        self._demands: Final = demands
        self._run: Final = run
        self.instructions_left: i64 = 0
        self._notes_left: i64 = 0
        self._configuration: i64 = 0

    def begin(self, count: i64) -> None:
        self.instructions_left, self._notes_left, self._configuration = count, self._run.count, 0

    def play(self, count: i64, awaited: Operation, interval: Interval) -> bool:
        """Return whether `awaited` can dispatch. If not, the leg is over. The whole run has `count` instructions."""
        model = self._model
        while self.instructions_left > 0:
            operation, position = self._operations.at(model.next_pc), count - self.instructions_left
            if not model.wait(operation, interval.step(position)):
                return False
            demand = self._demands.demand(operation, self._key(operation, position))
            model.dispatch(operation, demand)
            interval.accesses += 0 if demand.access is None else 1
            self.instructions_left -= 1
        return model.wait(awaited, interval.step(count))

    def _key(self, operation: Operation, position: i64) -> i64:
        run, instruction = self._run, operation.instruction
        key: i64 = self._configuration if operation.has_uops else i64(USUAL)
        if self._notes_left > 0 and run.notes[run.count - self._notes_left] & LONGEST_RUN == position:
            key = run.notes[run.count - self._notes_left] >> _POSITION_BITS
            self._notes_left -= 1
        if operation.has_uops:
            self._configuration = configuration_in(key)
            return self._demands.key_for_given(operation, key)
        if isinstance(instruction, Configure):
            self._configuration = with_type(self._configuration, instruction.request)
        return key

    def record(self, tape: Tape, count: i64) -> None:
        """All that decides the rest of the run. It loads only in a run with the same rest."""
        self.instructions_left = tape.number(self.instructions_left)
        self._notes_left = tape.number(self._notes_left)
        self._configuration = tape.number(self._configuration if self.instructions_left > 0 else i64(0))
        for index in range(self._run.count - self._notes_left, self._run.count):
            tape.number(self._run.notes[index] - count)
