"""The cycle in which each instruction dispatches.

The model is a function of its state and of the instructions' plans, and loops bring both round again. So every step
that it works out is kept in a graph, and a run that stays on known steps only follows pointers. The graph has the
model's whole state at the targets of backward jumps, which is where paths join. At an unknown step the model is loaded
from the last such node and brought up to date.
"""

from collections.abc import Mapping
from typing import Any, Final, final

from mypy_extensions import i64

from coralsim.core.decoder import DecodeCache
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.engines.engines import Engines
from coralsim.events import Observer
from coralsim.timing import causes
from coralsim.timing.buses import ITCM, ROW_BYTES, Buses
from coralsim.timing.demand import Demand
from coralsim.timing.model import RECORD_SHIFT, STALL_SHIFT, Interval, Model
from coralsim.timing.operation import Operation
from coralsim.timing.planner import Planner
from coralsim.timing.state import EMPTY

_MEMO_BYTES: Final = 48 << 20
_NODE_BYTES: Final = 350
_LONGEST_REPLAY: Final = 64
_TRIAL_MISSES: Final = 20_000
_WORTHWHILE_RATIO: Final = 3  # instructions to misses
_LONGEST_REST: Final = 320_000
_FOREVER: Final = 1 << 62
_RECORD_MASK: Final = (1 << RECORD_SHIFT) - 1


@final
class Node:
    """The model between two instructions."""

    def __init__(self, state: bytes, parent: "Node | None", plan: Demand | None) -> None:
        # A node has either the state, or the node and the plan that lead to it.
        self.state: Final = state
        self.parent: Final = parent
        self.plan: Final = plan
        self.depth: Final[i64] = 0 if parent is None else parent.depth + 1
        # The next instruction and the wait for it, once known.
        self.instruction: Instruction | None = None
        self.operation: Operation | None = None
        self.interval: Interval | None = None
        self.cycles: i64 = 0
        self.reads_operands = False
        # Where its executions lead, by key. Few instructions have more than two.
        self.key: i64 = EMPTY
        self.next: Node = self
        self.second_key: i64 = EMPTY
        self.second_next: Node = self
        self.others: dict[int, Node] | None = None

    def link(self, key: i64, node: "Node") -> None:
        if self.key == EMPTY:
            self.key, self.next = key, node
        elif self.second_key == EMPTY:
            self.second_key, self.second_next = key, node
        elif self.others is None:
            self.others = {key: node}
        else:
            self.others[key] = node


@final
class Pipeline:
    """For each instruction call `wait`, execute it, then call `dispatch`. `wait` may be called again in between, for
    the same instruction or, after an interrupt or a change of the pc, for another."""

    def __init__(self, config: Mapping[str, int], hart: Hart, code: DecodeCache, engines: Engines) -> None:
        buses = Buses(config)
        self._buses: Final = buses
        self._engines: Final = engines
        self._model: Final = Model(config, code, buses)
        self._planner: Final = Planner(hart, buses)
        # For how many more instructions the memo is left aside. Under jitter no state recurs.
        self._rest: i64 = _FOREVER if buses.jitter else 0
        self._next_rest: i64 = _TRIAL_MISSES
        self._trial_misses: i64 = 0
        self._trial_start: i64 = 0
        self._hart: Final = hart
        self._operations: Final[dict[Instruction, Operation]] = {}
        self._states: Final[dict[bytes, Node]] = {}
        self._size: i64 = 0
        self.observer: Observer | None = None
        # That of the last dispatch, or of the one waited for.
        self.cycle: i64 = 0
        # The cycles with work in the vector unit and in the LSU, counted only while an observer listens to stalls.
        self.vector_busy_cycles: i64 = 0
        self.lsu_busy_cycles: i64 = 0
        self._stalls: list[int] | None = None

        self._unrecorded: Final = Node(b"", None, None)
        self._node = self._unrecorded
        self._waited = False
        # The point in the graph at which the model stands, which the run may have left behind.
        self._model_node = self._node
        self._model_waited = False
        self._join()
        hart.memory.on_code_change(self._on_code_change)

    def wait(self, instruction: Instruction) -> i64:
        node = self._node
        if node.instruction is not instruction or self._waited:
            return self._wait_unknown(instruction)
        if self._engines.active or self.observer is not None or self._stalls is not None:
            self._report(node.interval, instruction.pc)
        if node.reads_operands:
            self._planner.read_operands(self._operation_at(node, instruction))
        self._waited = True
        self.cycle += node.cycles
        return self.cycle

    def dispatch(self, instruction: Instruction) -> None:
        node = self._node
        key = self._planner.key(self._operation_at(node, instruction))
        if key == node.key:
            self._node = node.next
        elif key == node.second_key:
            self._node = node.second_next
        else:
            self._dispatch_unknown(instruction, key)
        self._waited = False

    def hold(self, until: i64, cause: i64, pc: i64) -> None:
        """Dispatch nothing before the cycle `until`. `pc` is that of the next instruction; call `wait` for it again."""
        if until > self.cycle:
            self._catch_up()
            self._pass(self._model.idle(until - self.cycle, cause), pc)
            self._join()

    def count_stalls(self) -> None:
        self._stalls = [0] * causes.COUNT

    def stall_cycles(self) -> list[int]:
        """By cause, since `count_stalls`."""
        return list(self._stalls or ())

    def bypass_memo(self) -> None:
        """From now on work out every step anew. That is slower, and gives the same cycles."""
        self._catch_up()
        self._rest = _FOREVER
        self._join()

    def _wait_unknown(self, instruction: Instruction) -> i64:
        if not (self._waited and self._node.instruction is instruction):
            self._catch_up()
            if instruction.pc != self._model.next_pc:
                self._model.go_to(instruction.pc)
                self._join()
            elif self._waited or self._node.instruction is not None:
                self._join()
            operation = self._operation(instruction)
            interval = self._model.wait(operation)
            self._pass(interval, instruction.pc)
            node = self._node
            node.instruction, node.interval, node.cycles = instruction, interval, interval.cycles
            node.operation, node.reads_operands = operation, operation.reads_operands
            self._waited = self._model_waited = True
        if self._node.reads_operands:
            self._planner.read_operands(self._operation(instruction))
        return self.cycle

    def _dispatch_unknown(self, instruction: Instruction, key: i64) -> None:
        node = self._node
        known = None if node.others is None else node.others.get(key)
        if known is not None:
            self._node = known
            return
        self._catch_up()
        operation = self._operation(instruction)
        plan = self._planner.plan(operation, key)
        self._model.dispatch(operation, plan)
        # The memo is emptied between a wait and its dispatch when the instruction overwrites code.
        recorded = node is not self._unrecorded and node.instruction is instruction
        self._count_miss()
        if self._size + self._planner.size > _MEMO_BYTES:
            self._forget()
        elif not recorded or self._rest > 0 or plan.next_pc <= instruction.pc or node.depth >= _LONGEST_REPLAY:
            self._join()
        else:
            self._node = self._model_node = Node(b"", node, plan)
            self._model_waited = False
            self._size += _NODE_BYTES
        if recorded and self._node is not self._unrecorded:
            node.link(key, self._node)

    def _count_miss(self) -> None:
        """Recording costs more than it saves while few steps recur, so the memo then rests, ever longer."""
        if self._rest > 0:
            self._rest -= 1
            self._trial_start = self._hart.instructions
            return
        self._trial_misses += 1
        if self._trial_misses == _TRIAL_MISSES:
            pays = abs(self._hart.instructions - self._trial_start) > _WORTHWHILE_RATIO * _TRIAL_MISSES
            self._rest = 0 if pays else self._next_rest
            self._next_rest = _TRIAL_MISSES if pays else min(2 * self._next_rest, _LONGEST_REST)
            self._trial_misses, self._trial_start = 0, self._hart.instructions

    def _operation_at(self, node: Node, instruction: Instruction) -> Operation:
        operation = node.operation
        return self._operation(instruction) if operation is None else operation

    def _operation(self, instruction: Instruction) -> Operation:
        operation = self._operations.get(instruction)
        if operation is None:
            operation = self._operations[instruction] = Operation(instruction)
        return operation

    def _join(self) -> None:
        """Go on from the node that has the model's present state."""
        if self._rest == 0:
            state = self._model.save()
            node = self._states.get(state)
            if node is None:
                node = self._states[state] = Node(state, None, None)
                self._size += _NODE_BYTES + len(state)
            self._node = node
        else:
            self._node = self._unrecorded
            self._node.instruction = self._node.operation = None
        self._model_node = self._node
        self._waited = self._model_waited = False

    def _catch_up(self) -> None:
        """Bring the model to where the run is."""
        self._replay(self._node)
        instruction = self._node.instruction
        if self._waited and not self._model_waited and instruction is not None:
            self._model.wait(self._operation(instruction))
            self._model_waited = True

    def _replay(self, node: Node) -> None:
        if node is self._model_node and (self._waited or not self._model_waited or node is not self._node):
            return
        parent, plan = node.parent, node.plan
        if parent is None or plan is None or parent.instruction is None:
            self._model.load(node.state)
        else:
            self._replay(parent)
            operation = self._operation(parent.instruction)
            self._model.wait(operation)
            self._model.dispatch(operation, plan)
        self._model_node, self._model_waited = node, False

    def _forget(self) -> None:
        self._states.clear()
        self._operations.clear()
        self._planner.forget()
        self._size = 0
        self._join()

    def _on_code_change(self, address: int, size: int) -> None:
        predictions = self._model.fetch.predictions
        if any(pc in predictions for pc in range(address - address % ROW_BYTES, address + size, 4)):
            self._catch_up()
            predictions.clear()
            self._forget()

    def _pass(self, interval: Interval, pc: i64) -> None:
        self._report(interval, pc)
        self.cycle += interval.cycles

    def _report(self, interval: Interval | None, pc: i64) -> None:
        """Tell the engines and the observer of an interval that begins in the present cycle."""
        if interval is None:
            return
        if self._engines.active:
            for access in interval.bank_accesses:
                self._engines.lsu_access(self.cycle + (access >> RECORD_SHIFT), access & _RECORD_MASK)
        if self._stalls is not None:
            for stall in interval.stalls:
                self._stalls[stall & _RECORD_MASK] += stall >> STALL_SHIFT
        observer = self.observer
        if observer is None:
            return
        self.vector_busy_cycles += interval.vector_cycles
        self.lsu_busy_cycles += interval.lsu_cycles
        if interval.stalled == 0:
            return
        cycle = self.cycle + interval.cycles - interval.stalled
        for stall in interval.stalls:
            if stall >> RECORD_SHIFT & _RECORD_MASK:
                observer.on_access_awaited(stall >> RECORD_SHIFT & _RECORD_MASK)
            observer.on_stall(cycle, pc, stall & _RECORD_MASK, stall >> STALL_SHIFT)
            cycle += stall >> STALL_SHIFT

    def describe(self, instruction: Instruction) -> dict[str, Any]:
        """The occupancy of the units in the present cycle, and what stalls `instruction`, the next, if anything."""
        self._catch_up()
        model, slot = self._model, self._model.lsu.slot
        cause = model.obstacle(self._operation(instruction)) if instruction.pc == model.next_pc else causes.BRANCH
        return {
            "stall": None if cause == causes.DISPATCH else causes.NAMES[cause],
            "instruction_buffer": model.fetch.buffered,
            "retirement_buffer": model.retirement.entries.count,
            "x_registers_pending": [number for number in range(32) if model.retirement.scoreboard >> number & 1],
            "f_registers_pending": [number for number in range(32) if model.retirement.float_scoreboard >> number & 1],
            "divider_busy": model.arithmetic.divider.holds != EMPTY,
            "float_unit_busy": model.arithmetic.float_unit.holds != EMPTY,
            "lsu_queue": len(model.lsu.queue),
            "lsu_slot": None
            if slot is None
            else ("vector " if slot.is_vector else "") + ("store" if slot.writes else "load"),
            "lsu_on_ebus": model.lsu.on_ebus,
            "lsu_bank": model.lsu.target if 0 <= model.lsu.target < ITCM else None,
            # The retirement events that the slot and then the queue will bring, which tell their instructions apart.
            "lsu_events": [access.event for access in ([] if slot is None else [slot]) + model.lsu.queue],
            "vector_commands": model.vector.commands + model.vector.checked,
            "vector_uops": model.vector.queued_uops,
            "vector_reorder_buffer": model.vector.reorder.count,
        }

    def has_used(self, target: i64) -> bool:
        """Whether the cycles so far rest on the assumed latency of a target on EBUS."""
        self._catch_up()
        return self._buses.has_used(target)

    def save(self) -> dict[str, Any]:
        self._catch_up()
        return {
            "cycle": self.cycle,
            "model": self._model.export(),
            "vector_divider": self._planner.vector_divider.remembered,
            "busy_cycles": [self.vector_busy_cycles, self.lsu_busy_cycles],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.cycle = saved["cycle"]
        self._model.adopt(saved["model"])
        self._planner.vector_divider.remembered = saved["vector_divider"]
        self.vector_busy_cycles, self.lsu_busy_cycles = saved["busy_cycles"]
        self._join()
