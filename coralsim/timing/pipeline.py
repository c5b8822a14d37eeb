"""The cycle in which each instruction dispatches.

The model is a function of its state and of the instructions' demands, and loops bring both round again. So every step
that it works out goes into the memo, and a run that stays on known steps makes one look-up for each. The model is then
left behind, and at the next unknown step it is loaded from the node that the run has reached.

A step that depends on deferred data is taken in legs, each of which the memo may know or not.
"""

import os
from collections.abc import Mapping
from typing import Any, Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.core.code import Code
from coralsim.core.hart import HALTED, Hart
from coralsim.core.instruction import Instruction
from coralsim.engines.engines import Engines
from coralsim.events import Observer
from coralsim.isa import kinds
from coralsim.timing import causes
from coralsim.timing.access import DEFERRED_ORIGIN, ELEMENT_SHIFT
from coralsim.timing.addresses import Addresses
from coralsim.timing.demands import JUMPED, NO_KEY, USUAL, VALUE_SHIFT, Demands
from coralsim.timing.memo import NO_NODE, Memo, accesses_rows, cycles_in, edge_start, interval_in, is_midway, node_in
from coralsim.timing.model import (
    ACCESS_SHIFT,
    MOST_NOTES_A_RUN,
    RECORD_MASK,
    RECORD_SHIFT,
    STALL_SHIFT,
    Interval,
    Model,
)
from coralsim.timing.operation import Operation, Operations
from coralsim.timing.run import Player, Run
from coralsim.timing.state import EMPTY
from coralsim.timing.tape import Tape
from coralsim.timing.targets import TO_DTCM
from coralsim.timing.verifier import Verifier

_MEMO_BYTES: Final = 96 << 20
_TRIAL_MISSES: Final = 8_000
_LONGEST_REST: Final = 32  # in trials
_NOTED_MISSES: Final = 1_000
# What a miss costs, in instructions that take the long way.
_MISS_COST: Final = 100
# Above any version of the code. It marks the edges whose intervals have steps.
_IN_STEPS: Final = 1 << 26
_FOREVER: Final = 1 << 62
# Longer legs take fewer look-ups, but more of them must be worked out before a loop is known.
_QUESTIONS_A_LEG: Final = 2


@final
class CorePipeline:
    """For each instruction call `wait`, execute it, then call `dispatch`. `wait` may be called again in between, for
    the same instruction or, after an interrupt or a change of the pc, for another."""

    def __init__(self, config: Mapping[str, int], hart: Hart, code: Code, engines: Engines) -> None:
        self._config: Final = config
        self._hart: Final = hart
        self._code: Final = code
        self._engines: Final = engines
        self.operations: Final = Operations(code)
        self._model: Final = Model(config, code)
        self._deferred: Final = self._model.deferred
        self.addresses: Final = Addresses(engines.arbiter)
        self.demands: Final = Demands(hart, self._model.buses, self.addresses, self._deferred)
        self.run: Final = Run()
        self._player: Final = Player(self._model, self.operations, self.demands, self.run)
        self._memo: Final = Memo()
        self._memo_bytes: i64 = _MEMO_BYTES
        self._clearings: i64 = 0
        self._trial: i64 = _TRIAL_MISSES
        # For how many more steps the memo is left aside. The run is then at no node.
        self._rest: i64 = 0
        self._next_rest: i64 = 1
        self._trial_misses: i64 = 0
        self._trial_modelled: i64 = 0
        self._trial_start: i64 = 0
        # The misses of runs with notes since a count of instructions, and the count until which runs take no notes.
        self._noted_misses: i64 = 0
        self._noted_since: i64 = 0
        self._noteless_until: i64 = 0
        self._next_noteless: i64 = 1
        self._verifier: Verifier | None = None
        self._observer: Observer | None = None
        self._is_watched = False
        self._edition: i64 = 0
        # Of the run that the observer has yet to hear of.
        self._unreported = Interval()
        # Serves every leg that is neither kept nor heard of.
        tally = Interval()
        tally.has_details = False
        self._tally: Final = tally
        # That of the last dispatch, or of the one waited for.
        self.cycle: i64 = 0
        # No step is longer than these, without notes and with them.
        self.longest_wait: Final[i64] = self._model.longest_wait
        self.longest_noted_wait: Final[i64] = self._model.longest_noted_wait
        # The cycles with work in the vector unit and in the LSU, counted only while an observer listens to stalls.
        self.vector_busy_cycles: i64 = 0
        self.lsu_busy_cycles: i64 = 0
        self._counts_stalls = False
        self._stalls: Final = vec[i64]([0] * causes.COUNT)

        # The run stands at a node, whose operation has executed with this key unless that is NO_KEY.
        self._node: i64 = NO_NODE
        self._key: i64 = NO_KEY
        self._is_midway = False  # between two legs of a step
        self._operation = self.operations.of(0)  # in place of the node's, if there is none
        self._awaited_word: i64 = EMPTY
        # Where the run is expected to go on.
        self.next_pc: i64 = EMPTY
        # The node at which the model stands, which the run may have left behind.
        self._model_node: i64 = NO_NODE
        if os.environ.get("CORALSIM_VERIFY_MEMO"):
            self.verify_memo()

    def wait(self, instruction: Instruction, usual: i64 = 0) -> i64:
        """`usual` instructions have executed since the last `dispatch`, and this one follows them.

        If there are any, and an observer listens to stalls, time passes only by `pass_step`.
        """
        if self._awaited_word != EMPTY or instruction.pc != self.next_pc + 4 * usual:
            return self._wait_again(instruction, usual)
        self._code.review()
        index = self._memo.find(self._edge_start(usual), self._key, self.run)
        if index < 0:
            self._go_in_legs(instruction, usual)
        else:
            self._node = node_in(self._memo.edges.cell(index))
            value: i64 = self._memo.edges.cell(index + 1)
            if self._is_watched or (self._engines.busy and accesses_rows(value)):
                self._pass(self._memo.intervals[interval_in(value)], instruction.pc, usual)
            else:
                self.cycle += cycles_in(value)
        if usual != 0:
            self.run.clear()
        self._awaited_word, self._key, self.next_pc = instruction.word, NO_KEY, instruction.pc
        if instruction.layout.is_timed_by_operands:
            self._read_operands()
        return self.cycle

    def _edge_start(self, usual: i64) -> i64:
        return edge_start(self._node, usual, self._code.version | self._edition)

    def _read_operands(self) -> None:
        if (operation := self._awaited()).reads_operands:
            self.demands.read_operands(operation)

    def _awaited(self) -> Operation:
        return self._operation if self._node == NO_NODE else self._memo.operations[self._node]

    def is_float_unit_busy(self) -> bool:
        """After `wait`: whether the scalar float unit holds an operation in that cycle."""
        return self._model.is_float_unit_busy() if self._node == NO_NODE else self._memo.float_unit_is_busy[self._node]

    def dispatch(self, instruction: Instruction) -> None:
        hart = self._hart
        if instruction.kind == kinds.ALU and not hart.trapped:
            self._key = USUAL
        else:
            self._key = self.demands.key(self._awaited(), instruction.pc)
        self._awaited_word = EMPTY
        # An instruction that halts leaves the pc on itself, which its key need not say.
        self.next_pc = hart.pc if hart.state < HALTED or hart.trapped else i64(EMPTY)
        if self._verifier is not None:
            self._verifier.dispatch(self._awaited(), self._key)

    def observe(self, observer: Observer | None) -> None:
        """Set the observer that is told of stalls."""
        self._observer = observer
        self._edition = 0 if observer is None else _IN_STEPS
        self._review_watchers()

    def _review_watchers(self) -> None:
        self._is_watched = self._observer is not None or self._counts_stalls or self._verifier is not None

    def situation(self) -> i64:
        """After `wait`: a number that recurs only if the pipeline's state does. EMPTY if each step must be taken."""
        if self._is_watched or self._node == NO_NODE:
            return EMPTY
        return (self._clearings + self._deferred.answers) << 26 | self._node

    def return_to(self, situation: i64, cycle: i64) -> None:
        """Stand as at an earlier `wait` for the same instruction."""
        self._node, self.cycle = situation & NO_NODE, cycle

    def end_of_sprint(self, deadline: i64) -> i64:
        """The cycle from which no run may begin, if all must end before the deadline. Near that, they take no notes."""
        end: i64 = deadline - self.longest_noted_wait
        takes_notes = self.cycle + 1 < end and self._hart.instructions >= self._noteless_until
        self.run.most_notes = MOST_NOTES_A_RUN if takes_notes else 0
        return end if takes_notes else deadline - self.longest_wait

    def may_sprint(self, pc: i64) -> bool:
        if self._observer is not None and self._verifier is not None:
            return False
        return pc == self.next_pc and self._awaited_word == EMPTY

    def try_jump(self, usual: i64, target: i64) -> bool:
        """`wait` and `dispatch` for a jump or a taken branch. False, with nothing done, unless the memo knows how."""
        index = self._memo.find(self._edge_start(usual), self._key, self.run)
        if index < 0 or (self._is_watched and self._verifier is not None):
            return False
        if self.run.count != 0:
            self.run.clear()
        self._node = node_in(self._memo.edges.cell(index))
        value: i64 = self._memo.edges.cell(index + 1)
        if self._engines.busy and accesses_rows(value):
            self._book_banks(self._memo.intervals[interval_in(value)])
        self.cycle += cycles_in(value)
        self._key, self.next_pc = target << VALUE_SHIFT | JUMPED, target
        if self._is_watched:
            if self._observer is not None:
                self._unreported = self._memo.intervals[interval_in(value)]
                self.cycle -= cycles_in(value)  # until `pass_step`
            else:
                self._count_stalls(self._memo.intervals[interval_in(value)])
        return True

    def pass_step(self, position: i64, pc: i64) -> i64:
        """Tell the observer of the wait for one instruction of the last run. Return the cycle of its dispatch."""
        if self._observer is not None:
            self._observe(self._unreported.step(position), pc)
        return self.cycle

    def hold(self, until: i64, cause: i64, pc: i64) -> None:
        """Dispatch nothing before the cycle `until`. `pc` is that of the next instruction; call `wait` for it again."""
        if until > self.cycle:
            self._catch_up()
            interval = self._model.idle(until - self.cycle, cause)
            self._report(interval, pc)
            self._leave_graph()

    def _wait_again(self, instruction: Instruction, usual: i64) -> i64:
        if self._awaited_word == instruction.word and self.next_pc == instruction.pc:
            self._read_operands()
            return self.cycle
        assert usual == 0
        self._catch_up()
        if instruction.pc != self._model.next_pc:
            self._model.go_to(instruction.pc)
        self._leave_graph()
        self.next_pc = instruction.pc
        return self.wait(instruction)

    def _go_in_legs(self, instruction: Instruction, usual: i64) -> None:
        """Take a step that has no edge. One with no questions, or while the memo rests, is a single leg."""
        memo, deferred = self._memo, self._deferred
        has_steps = usual != 0 and self._observer is not None
        needs_whole = self._needs_details()
        whole: Interval | None = None
        place = memo.first_place(self._edge_start(usual), self._key, self.run)
        while True:
            deferred.begin_leg()
            index = memo.follow(place, deferred)
            if index < 0:
                leg = self._work_out(instruction, usual, place, has_steps)
            else:
                self._node, self._key = node_in(memo.forks.cell(index)), NO_KEY
                self._is_midway = is_midway(memo.forks.cell(index))
                leg = memo.intervals[interval_in(memo.forks.cell(index + 1))]
            if not needs_whole:
                self.cycle += leg.cycles
            elif has_steps or (whole is None and deferred.logged == 0):
                whole = leg
            else:
                whole = Interval() if whole is None else whole
                whole.extend(leg, deferred)
            if not self._is_midway:
                break
            place = self._node
        if whole is not None:
            self._pass(whole, instruction.pc, usual)
        if memo.size + self.demands.size + self._code.size > self._memo_bytes:
            self._forget(instruction)

    def _needs_details(self) -> bool:
        return self._is_watched or self._engines.busy

    def _work_out(self, instruction: Instruction, usual: i64, place: i64, has_steps: bool) -> Interval:
        """One leg, by the model. `place` is where it begins in the memo, if that has one."""
        memo, deferred = self._memo, self._deferred
        start, key, is_recorded = self._edge_start(usual), self._key, self._node != NO_NODE
        leg = Interval() if is_recorded or self._needs_details() else self._tally
        leg.cycles = 0
        self._catch_up(usual)
        if not self._is_midway:
            self._player.begin(usual)
        if has_steps:
            leg.steps = vec[Interval]([Interval() for _ in range(usual + 1)])
        elif is_recorded:
            deferred.end_leg_after(_QUESTIONS_A_LEG)
        self._code.executed_word(instruction.pc)
        self._operation = self.operations.of(instruction.word)
        before: i64 = self._player.instructions_left
        self._is_midway = not self._player.play(usual, self._operation, leg)
        self._count_miss(before - self._player.instructions_left + 1)
        if is_recorded and place == NO_NODE and self.run.count > 0:
            self._count_noted_miss()
        if self._rest > 0:
            return leg
        tape = Tape(b"", self.demands.accesses)
        self._record(tape, usual)
        self._node = self._model_node = memo.node_of(tape.finish(), self._operation, self._model.is_float_unit_busy())
        if is_recorded and place == NO_NODE and deferred.logged == 0:
            memo.add_edge(start, key, self.run, self._node, leg)
        elif is_recorded:
            place = memo.add_first_place(start, key, self.run) if place == NO_NODE else place
            memo.add_leg(place, deferred, self._node, self._is_midway, leg)
        return leg

    def _record(self, tape: Tape, usual: i64) -> None:
        """The state of a node. One that is midway also has all that the start of an edge would say."""
        self._model.record(tape)
        tape.number(self._operation.word)
        if self._is_midway:
            tape.number(self._code.version)
            self._player.record(tape, usual)

    def _forget(self, awaited: Instruction) -> None:
        self._catch_up()
        self._memo.clear()
        self._clearings += 1
        self.demands.forget()
        self.operations.forget()
        self._operation = self.operations.of(awaited.word)
        self._code.forget_versions()

    def _count_miss(self, instructions: i64) -> None:
        """Recording costs more than it saves while few steps recur, so the memo then rests, ever longer."""
        if self._rest > 0:
            self._rest -= 1
            self._trial_start = self._hart.instructions
        else:
            self._trial_misses += 1
            self._trial_modelled += instructions
        if self._trial_misses >= self._trial:
            pays = 2 * abs(self._hart.instructions - self._trial_start) > 3 * self._trial_modelled
            self._rest = i64(0) if pays else self._next_rest * self._trial
            self._next_rest = i64(1) if pays else min(3 * self._next_rest, _LONGEST_REST)
            self._trial_misses, self._trial_modelled, self._trial_start = 0, 0, self._hart.instructions

    def _count_noted_miss(self) -> None:
        """Notes can combine in too many ways. On the long way, those that come to the same demand share an edge."""
        self._noted_misses += 1
        if self._noted_misses == _NOTED_MISSES:
            now, span = self._hart.instructions, _NOTED_MISSES * _MISS_COST
            self._next_noteless = min(4 * self._next_noteless, 1 << 10) if now - self._noted_since < span else i64(1)
            self._noteless_until = now + (self._next_noteless - 1) * span
            self._noted_misses, self._noted_since = 0, self._noteless_until

    def _catch_up(self, usual: i64 = 0) -> None:
        """Bring the model to where the run is. The run is then at no node, and only the model knows its state."""
        if self._node != NO_NODE:
            self._operation = self._memo.operations[self._node]
            if self._node != self._model_node:
                self._record(Tape(self._memo.states[self._node], self.demands.accesses), usual)
        if self._key != NO_KEY:
            self._model.dispatch(self._operation, self.demands.demand(self._operation, self._key))
        self._node = self._model_node = NO_NODE
        self._key = NO_KEY

    def _leave_graph(self) -> None:
        """After a change to the model that no edge stands for."""
        self._awaited_word = EMPTY
        self.next_pc = self._model.next_pc
        if self._verifier is not None:
            self._verifier.adopt(self._model)

    def _pass(self, interval: Interval, pc: i64, usual: i64) -> None:
        if self._verifier is not None:
            self._verifier.wait(usual, self._awaited(), interval)
        if usual != 0 and self._observer is not None:
            self._unreported = interval
        else:
            self._report(interval, pc)

    def _report(self, interval: Interval, pc: i64) -> None:
        """Tell the engines and the observer of an interval that begins in the present cycle, and go to its end."""
        if self._engines.busy:
            self._book_banks(interval)
        if self._is_watched:
            self._observe(interval, pc)
        else:
            self.cycle += interval.cycles

    def _observe(self, interval: Interval, pc: i64) -> None:
        self.cycle += interval.cycles
        if self._observer is not None:
            self.vector_busy_cycles += interval.vector_cycles
            self.lsu_busy_cycles += interval.lsu_cycles
        if interval.stalled != 0:
            self._report_stalls(interval, pc)

    def _report_stalls(self, interval: Interval, pc: i64) -> None:
        if self._counts_stalls:
            self._count_stalls(interval)
        observer = self._observer
        if observer is None:
            return
        cycle = self.cycle - interval.stalled
        for stall in interval.stalls:
            if stall >> RECORD_SHIFT & RECORD_MASK:
                observer.on_access_awaited(stall >> RECORD_SHIFT & RECORD_MASK)
            observer.on_stall(cycle, pc, stall & RECORD_MASK, stall >> STALL_SHIFT)
            cycle += stall >> STALL_SHIFT

    def _book_banks(self, interval: Interval) -> None:
        engines = self._engines
        for access in interval.row_accesses:
            cycle: i64 = self.cycle + (access >> ACCESS_SHIFT)
            if cycle >= engines.next_cycle:
                engines.arbiter.book(cycle, self.addresses.bank(interval.accesses_after(access), access & 0xFFFF))

    def _count_stalls(self, interval: Interval) -> None:
        for stall in interval.stalls:
            self._stalls[stall & RECORD_MASK] += stall >> STALL_SHIFT

    def count_stalls(self) -> None:
        self._counts_stalls = True
        self._review_watchers()

    def stall_cycles(self) -> list[int]:
        """The stalls since `count_stalls`, by cause."""
        return list(self._stalls)

    def bypass_memo(self) -> None:
        """From now on work out every step anew. That is slower, and gives the same cycles."""
        self._catch_up()
        self._rest = _FOREVER

    def verify_memo(self, memo_bytes: int = _MEMO_BYTES, trial: int = _TRIAL_MISSES) -> None:
        """From now on work out every step a second time, and raise `MemoMismatch` if the two differ.

        With few `memo_bytes` the memo is often emptied, and with a short `trial` it often rests.
        """
        self._catch_up()
        self._memo_bytes, self._trial = memo_bytes, trial
        self._verifier = Verifier(self._config, self._code, self.operations, self.demands, self.run)
        self._verifier.adopt(self._model)
        self._review_watchers()

    def describe(self, instruction: Instruction) -> dict[str, Any]:
        """The occupancy of the units in the present cycle, and what stalls `instruction`, the next, if anything."""
        self._catch_up()
        model, lsu = self._model, self._model.lsu
        is_next = instruction.pc == model.next_pc
        cause = model.obstacle(self.operations.of(instruction.word)) if is_next else i64(causes.BRANCH)
        origin = self._deferred.cells.origin if lsu.origin == DEFERRED_ORIGIN else lsu.origin
        return model.describe() | {
            "stall": None if cause == causes.DISPATCH else causes.NAMES[cause],
            "lsu_bank": self.addresses.bank(model.accesses_since_step + lsu.behind, origin)
            if lsu.target == TO_DTCM
            else None,
        }

    def has_used(self, target: i64) -> bool:
        """Whether the cycles so far rest on the assumed latency of a target on EBUS."""
        self._catch_up()
        return self._model.buses.has_used(target)

    def save(self) -> dict[str, Any]:
        self._catch_up()
        state = self._model.save()
        lsu, addresses = self._model.lsu, list[list[int]]()
        for access in reversed(lsu.queue if lsu.slot is None else [lsu.slot, *lsu.queue]):
            elements = max([0] + [int(access.rows.origin(cell)) >> ELEMENT_SHIFT for cell in range(access.cells)]) + 1
            addresses.append([int(self.addresses.element(len(addresses), element)) for element in range(elements)])
        return {
            "cycle": self.cycle,
            "model": state.hex(),
            "addresses": addresses[::-1],
            "vector_divider": self.demands.vector_divider.save(),
            "busy_cycles": [self.vector_busy_cycles, self.lsu_busy_cycles],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.cycle = saved["cycle"]
        self._noted_misses = self._noted_since = self._noteless_until = 0
        tape = Tape(bytes.fromhex(saved["model"]), None, "addresses" not in saved)
        self._model.record(tape)
        in_banks = [[self.addresses.address_in(bank) for bank in banks] for banks in tape.banks]
        for elements in saved.get("addresses", in_banks[-1:] + in_banks[:-1]):
            self.addresses.note_elements(vec[i64](elements), len(elements))
        self.demands.vector_divider.restore(saved["vector_divider"])
        self.vector_busy_cycles, self.lsu_busy_cycles = saved["busy_cycles"]
        self._node = self._model_node = NO_NODE
        self._key = NO_KEY
        self._leave_graph()
