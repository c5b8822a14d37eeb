"""What follows from data that may never recur, kept out of the model's state so that the state does recur.

That is the cells of a masked or indexed access, the cycles of a micro-op whose operands decide them, and the jitter.
The model holds a stand-in, and asks here at the moment when the difference shows. The memo keeps the questions, so it
can ask them in the model's place and follow the answers.
"""

from collections.abc import Mapping
from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from coralsim.timing.access import MOST_CELLS, Access, Rows, encode_scalar
from coralsim.timing.cells import SERVE, TARGET_SHIFT, Cells
from coralsim.timing.state import EMPTY
from coralsim.timing.tape import Queue, Tape
from coralsim.timing.targets import TO_DTCM

# A question has one of these below its detail.
NEXT_ACCESS: Final = 0  # it enters the slot, and the answer is the view of its cells
STEP_CELLS: Final = 1  # by these actions, and the answer is their next view
DIVISION_CYCLES: Final = 2  # of the next deferred micro-op in the dividers' station
PERMUTATION_CYCLES: Final = 3  # and in that of the permutations and reductions
JITTER: Final = 4  # from 0 to this many cycles
DETAIL_SHIFT: Final = 3

# In the log: a question, its answer, and the origin of the DTCM row that it served, or EMPTY.
_ENTRY_WORDS: Final = 3
_ENDLESS: Final = 1 << 62
# So many times the entries of the vector unit's queues is more than the deferred micro-ops that it can hold.
_UOPS_AN_ENTRY: Final = 32


@final
class _HeldAccess:
    def __init__(self, blank: Access) -> None:
        self.blank = blank
        self.rows: Final = Rows(MOST_CELLS, MOST_CELLS)

    def whole(self) -> Access:
        return Access(self.blank.encoded_with(self.rows))


@final
class Deferred:
    def __init__(self, config: Mapping[str, int]) -> None:
        has_jitter = config["extmem.jitter"] != 0 or config["dram.jitter"] != 0
        self._random: i64 = config["jitter.seed"] if has_jitter else 0
        most_uops = _UOPS_AN_ENTRY * (config["vector.command_entries"] + config["vector.uop_entries"])
        self.division_cycles: Final = Queue(most_uops)
        self.permutation_cycles: Final = Queue(most_uops)
        # A ring, with the latest access to enter the slot and then those that will.
        nothing = Access(encode_scalar(True, []))
        self._accesses: Final = vec[_HeldAccess]([_HeldAccess(nothing) for _ in range(config["lsu.queue_entries"] + 1)])
        self._in_slot: i64 = 0
        self._queued: i64 = 0
        self.cells: Final = Cells()
        self._view: i64 = 0

        self.answers: i64 = 0  # ever
        # Those of this leg. The model hears again the ones that the memo had from `_heard` on.
        self._log = vec[i64]()
        self.logged: i64 = 0
        self._heard: i64 = 0
        self._leg_questions: i64 = _ENDLESS
        self._origins_taken: i64 = 0

    def add_access(self, blank: Access) -> Rows:
        """Return its rows, to be filled in."""
        self._queued += 1
        held = self._held(self._queued)
        held.blank = blank
        return held.rows

    def _held(self, position: i64) -> _HeldAccess:
        return self._accesses[(self._in_slot + position) % len(self._accesses)]

    def whole_access(self, position: i64) -> Access:
        """The latest to enter the slot is at 0, and the queue begins at 1."""
        return self._held(position).whole()

    def begin_leg(self) -> None:
        self.logged = self._heard = self._origins_taken = 0
        self._leg_questions = _ENDLESS

    def end_leg_after(self, questions: i64) -> None:
        self._leg_questions = questions

    def is_leg_over(self) -> bool:
        return self._heard >= self._leg_questions

    def ask(self, question: i64) -> i64:
        """For the model, which may be going over a leg that the memo began and did not know to its end."""
        if self._heard == self.logged:
            self.ask_anew(question)
        assert question == self.question_at(self._heard), "the memo has asked what the model does not"
        self._heard += 1
        return self.answer_at(self._heard - 1)

    def ask_anew(self, question: i64) -> i64:
        kind, detail = question & (1 << DETAIL_SHIFT) - 1, question >> DETAIL_SHIFT
        answer: i64
        origin: i64 = EMPTY
        if kind == STEP_CELLS:
            serves_dtcm = detail & SERVE != 0 and self._view >> TARGET_SHIFT == TO_DTCM
            held = self._accesses[self._in_slot]
            answer = self._view = self.cells.step(held.blank, held.rows, detail)
            origin = self.cells.origin if serves_dtcm else origin
        elif kind == NEXT_ACCESS:
            answer = self._view = self._begin_access()
        elif kind == JITTER:
            self._random = (self._random * 1664525 + 1013904223) & 0xFFFFFFFF
            answer = self._random * (detail + 1) >> 32
        else:
            answer = self.take_cycles(kind)
        self._add_to_log(question, answer, origin)
        return answer

    def take_cycles(self, kind: i64) -> i64:
        return self.division_cycles.pop() if kind == DIVISION_CYCLES else self.permutation_cycles.pop()

    def _begin_access(self) -> i64:
        self._in_slot = (self._in_slot + 1) % len(self._accesses)
        self._queued -= 1
        held = self._accesses[self._in_slot]
        self.cells.clear()
        return self.cells.begin(held.blank, held.rows)

    def _add_to_log(self, question: i64, answer: i64, origin: i64) -> None:
        index: i64 = _ENTRY_WORDS * self.logged
        while len(self._log) < index + _ENTRY_WORDS:
            self._log = append(self._log, 0)
        self._log[index] = question
        self._log[index + 1] = answer
        self._log[index + 2] = origin
        self.logged += 1
        self.answers += 1

    def question_at(self, number: i64) -> i64:
        return self._log[_ENTRY_WORDS * number]

    def answer_at(self, number: i64) -> i64:
        return self._log[_ENTRY_WORDS * number + 1]

    def take_origin(self) -> i64:
        """Of the DTCM rows that deferred accesses have served in this leg, one after another."""
        origin: i64 = EMPTY
        while origin == EMPTY:
            origin = self._log[_ENTRY_WORDS * self._origins_taken + 2]
            self._origins_taken += 1
        return origin

    def clear(self) -> None:
        self.division_cycles.count = self.permutation_cycles.count = self._queued = 0

    def record(self, tape: Tape) -> None:
        """The memo's states have none of this. One that stands alone has no stand-ins, so the jitter is all."""
        if tape.stands_alone:
            self._random = tape.number(self._random)
            self.clear()
