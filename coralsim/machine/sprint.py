"""The fast way through code, for when nothing observes the run but a `RunListener`.

It executes instructions from their shortcuts without asking for their cycles, as long as each is usual: it cannot
trap, and any access is to plain memory. At each jump, one look-up in the memo times them all. While an engine works,
the code must lie in the ITCM and keep clear of the engines' footprint, and they catch up at each jump.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, u32

from coralsim.core import shortcuts
from coralsim.core.access import effective_address, sign_bit_of
from coralsim.core.bits import WORD, extended, put_word
from coralsim.core.code import PAGE_BYTES, Code
from coralsim.core.control import is_taken, jump_target
from coralsim.core.decoder import DecodeCache
from coralsim.core.hart import Hart
from coralsim.core.integer import compute
from coralsim.core.vector import operations
from coralsim.core.vector.arithmetic import compute_plain
from coralsim.core.vector.decode import configure
from coralsim.core.vector.instruction import (
    VectorInstruction,
    allows_usual_plans,
    integer_source,
    may_lose_port,
)
from coralsim.core.vector.plan import F_SCALAR, VectorPlan
from coralsim.core.vector.transfer import move_run, segments_of
from coralsim.engines.engine import NEVER
from coralsim.engines.engines import Engines
from coralsim.isa import kinds
from coralsim.memory.memory import DTCM
from coralsim.memory.unchecked import unchecked_item
from coralsim.timing.demands import USUAL, given_to
from coralsim.timing.listening import RunListener
from coralsim.timing.model import LONGEST_RUN
from coralsim.timing.pipeline import CorePipeline

# So many may be executed past `budget`.
OVERRUN: Final[i64] = LONGEST_RUN + 1
_EVERYWHERE: Final = 1 << 32
_NOT_NOTED: Final = -1


@final
class Sprint:
    def __init__(
        self, hart: Hart, code: Code, decoder: DecodeCache, pipeline: CorePipeline, engines: Engines, is_timed: bool
    ) -> None:
        self._hart: Final = hart
        self._memory: Final = hart.memory
        self._vector: Final = hart.vector
        self._addresses: Final = pipeline.addresses
        self._code: Final = code
        self._decoder: Final = decoder
        self._pipeline: Final = pipeline
        self._engines: Final = engines
        self._is_timed: Final = is_timed
        self.listener: RunListener | None = None
        self._beside_engines = False
        self._has_company = False  # either of those
        self._vets_accesses = False
        self._first_access: i64 = 0  # of the run, for the listener
        # The slot of the run's first instruction, had they all been in the present page. `hart.pc` is its address.
        self._first: i64 = 0
        # The vl of the run's last note.
        self._length: i64 = _NOT_NOTED
        self._last_instruction: i64 = 0
        self._until: i64 = 0

    def run(self, budget: i64, until: i64, beside_engines: bool) -> i64:
        """Run until an instruction needs the long way, or a jump ends past `budget` instructions or the cycle `until`.

        Return how many of the last instructions the pipeline has not been told of.
        """
        hart, code, pipeline = self._hart, self._code, self._pipeline
        x = hart.x
        # This lets the C compiler drop the checks of the registers' numbers.
        assert len(x) == 32
        self._beside_engines, self._length = beside_engines, _NOT_NOTED
        listener = self.listener
        self._has_company = beside_engines or listener is not None
        self._vets_accesses = beside_engines or (listener is not None and listener.vets_loads)
        self._first_access = pipeline.addresses.next_number()
        self._last_instruction, self._until = hart.instructions + budget, until if self._is_timed else i64(NEVER)
        # Few variables live from one instruction to the next, so that the host can keep them in registers.
        slot: i64 = code.slot(hart.pc)
        self._first = slot
        table = code.shortcuts
        while True:
            shortcut: i64 = unchecked_item(table, slot)  # a jump stays in its page, and each page ends with a mark
            kind: i64 = shortcut & 0xFF
            a: i64 = i64(x[shortcut >> 16 & 31])
            target: i64 = -1
            if kind == shortcuts.SUM:
                _write(x, shortcut, a + _second(x, shortcut) + (shortcut >> 32))
            elif kind >= shortcuts.COMPUTE:
                _write(x, shortcut, compute(kind - shortcuts.COMPUTE, a, _second(x, shortcut) | shortcut >> 32 & WORD))
            elif kind >= shortcuts.CONFIGURE:
                if kind == shortcuts.VECTOR:
                    if not self._try_vector(slot, a):
                        break
                elif kind == shortcuts.CONFIGURE:
                    _write(x, shortcut, configure(self._vector, shortcut >> 32, a))
                elif not self._try_vector_access(slot, a, _rd(shortcut) != 0):
                    break
            elif kind == shortcuts.BRANCH:
                if is_taken(_rd(shortcut), a, _second(x, shortcut)):
                    target = (self._pc(slot) + (shortcut >> 32)) & WORD
            elif shortcuts.LOAD_WORD <= kind <= shortcuts.STORE_FLOAT:
                if not self._try_access(x, shortcut, effective_address(a, shortcut >> 32), slot):
                    break
            elif kind == shortcuts.FLOAT:
                if not code.floats[shortcut >> 32].try_execute(hart):
                    break
            elif kind == shortcuts.JUMP or kind == shortcuts.JUMP_INDIRECT:
                target = jump_target(self._pc(slot) if kind == shortcuts.JUMP else a, shortcut >> 32)
                if target & 3 != 0 or hart.flow is not None:
                    break
            elif kind == shortcuts.ADD_TO_PC:
                _write(x, shortcut, self._pc(slot) + (shortcut >> 32))
            elif kind == shortcuts.TIMELESS:
                self._decoder.at(self._pc(slot)).execute(hart)
                self._length = _NOT_NOTED
            elif kind == shortcuts.UNKNOWN:
                code.prepare(self._pc(slot))
                continue
            elif kind == shortcuts.PAGE_END and self._position(slot) < LONGEST_RUN - PAGE_BYTES // 4:
                if not self._may_enter(self._pc(slot)):
                    break
                position: i64 = self._position(slot)
                slot = code.slot(self._pc(slot))
                self._first, table = slot - position, code.shortcuts
                continue
            else:
                break
            if target < 0:
                slot += 1
                continue
            pc, count = self._pc(slot), self._position(slot) + 1
            if self._is_timed and not pipeline.try_jump(count - 1, target):
                break
            if kind != shortcuts.BRANCH:
                _write(x, shortcut, pc + 4)
            hart.instructions += count
            hart.pc, self._length = target, _NOT_NOTED
            if target ^ pc < PAGE_BYTES:
                slot += (target - pc) >> 2
            else:
                slot = code.slot(target)
                table = code.shortcuts
            self._first = slot
            if self._has_company and not self._keeps_company(pc + 4, count):
                break
            if hart.instructions >= self._last_instruction or pipeline.cycle >= self._until:
                break
        hart.pc = self._pc(slot) & WORD
        hart.instructions += self._position(slot)
        return self._position(slot)

    def _position(self, slot: i64) -> i64:
        """The slot's position in the run."""
        return slot - self._first

    def _pc(self, slot: i64) -> i64:
        return self._hart.pc + 4 * self._position(slot)

    def _try_access(self, x: vec[u32], shortcut: i64, address: i64, slot: i64) -> bool:
        hart, memory, kind = self._hart, self._memory, shortcut & 0xFF
        if self._vets_accesses and not self._may_access(shortcut, address):
            return False
        value: i64
        if kind == shortcuts.LOAD_WORD:
            if (value := memory.try_load(address, 4, DTCM)) >= 0:
                _write(x, shortcut, value)
        elif kind == shortcuts.LOAD_FLOAT:
            if (value := memory.try_load(address, 4, DTCM)) >= 0:
                hart.write_f(_rd(shortcut), value)
        elif kind == shortcuts.LOAD_NARROW:
            size: i64 = _rs2(shortcut) & 3
            if (value := memory.try_load(address, size, DTCM)) >= 0:
                _write(x, shortcut, extended(value, sign_bit_of(size, _rs2(shortcut) & shortcuts.SIGNED != 0)))
        else:
            value = _second(x, shortcut) if kind == shortcuts.STORE else hart.read_f(_rs2(shortcut))
            if not memory.try_store(address, _rd(shortcut), value, DTCM):
                value = -1
        if value < 0 and not self._try_other_access(slot, address, kind >= shortcuts.STORE):
            return False
        self._addresses.note(address)
        return True

    def _may_enter(self, pc: i64) -> bool:
        return pc < (self._memory.itcm_size if self._beside_engines else i64(_EVERYWHERE))

    def _keeps_company(self, end: i64, count: i64) -> bool:
        """After a run and its jump, let the listener or the engines catch up. Return whether to go on."""
        listener = self.listener
        if listener is not None:
            self.tell_listener(listener, end, count)
            return listener.takes_runs()
        if self._pipeline.cycle > self._engines.next_cycle:
            self._engines.advance(self._pipeline.cycle)
        return self._engines.busy and self._may_enter(self._hart.pc)

    def tell_listener(self, listener: RunListener, end: i64, count: i64) -> None:
        """Tell the listener of the instructions before the address `end`, once they are timed."""
        listener.on_run((end - 4 * count) & WORD, count, self._first_access)
        self._first_access = self._pipeline.addresses.next_number()

    def _may_access(self, shortcut: i64, address: i64) -> bool:
        kind: i64 = shortcut & 0xFF
        size: i64 = _rd(shortcut) if kind >= shortcuts.STORE else _rs2(shortcut) & 3 or i64(4)
        if self._beside_engines:
            return not self._engines.footprint.forbids(address, size, kind >= shortcuts.STORE)
        listener = self.listener
        return kind >= shortcuts.STORE or listener is None or listener.takes_load(address, size)

    def _try_other_access(self, slot: i64, address: i64, writes: bool) -> bool:
        """A scalar one that is not aligned, or not to a known page of the DTCM."""
        instruction, run = self._decoder.at(self._pc(slot)), self._pipeline.run
        if not (
            self.listener is None and run.has_room() and self._memory.is_plain(address, instruction.access_size, writes)
        ):
            return False
        instruction.execute(self._hart)
        key: i64 = self._pipeline.demands.access_key(address, instruction.access_size)
        if self._is_timed and key != USUAL:
            run.add(self._position(slot), key)
        return True

    def _try_vector(self, slot: i64, register: i64) -> bool:
        state, plan = self._vector, self._code.plans[slot]
        if plan.vtype != state.vtype or not (state.vl == self._length or self._try_note(slot, 0)):
            return self._try_unprepared(slot)
        if not plan.is_plain_and_safe:
            return self._try_with_care(slot, plan)
        compute_plain(self._hart, state, plan, integer_source(plan, register))
        return True

    def _try_with_care(self, slot: i64, plan: VectorPlan) -> bool:
        """A prepared instruction that has masks, is not elementwise, or reads an f register."""
        if plan.scalar_kind == F_SCALAR and may_lose_port(self._hart, plan):
            return self._try_unprepared(slot)
        self._code.vectors[self._code.shortcuts[slot] >> 32].run(self._hart, self._vector, plan)
        return True

    def _try_vector_access(self, slot: i64, address: i64, writes: bool) -> bool:
        state, plan = self._vector, self._code.plans[slot]
        if plan.vtype != state.vtype or state.vl == 0:
            return self._try_unprepared(slot)
        first, size = plan.destination, segments_of(plan, state.vl) * plan.size
        place: i64 = self._memory.place_of(address, size, writes)
        if place < 0:
            return self._try_distant_access(slot, first, address, size, writes)
        if not self._try_begin_access(slot, address, size, writes):
            return False
        self._memory.move_at(place, state.registers, first, size, writes)
        return True

    def _try_distant_access(self, slot: i64, first: i64, address: i64, size: i64, writes: bool) -> bool:
        """One that reaches a page that is not at hand, or two pages."""
        if not (self._memory.is_plain(address, size, writes) and self._try_begin_access(slot, address, size, writes)):
            return False
        return move_run(self._memory, not writes, self._vector.registers, first, address, size)

    def _try_unprepared(self, slot: i64) -> bool:
        """A vector instruction that is new here, has another vtype than last time, or cannot be prepared."""
        hart, state, instruction = self._hart, self._vector, self._decoder.at(self._pc(slot))
        if not isinstance(instruction, VectorInstruction) or (plan := instruction.usual_plan(hart)) is None:
            return False
        if plan.code >= operations.MEMORY:
            address, size = hart.read_x(instruction.rs1), segments_of(plan, state.vl) * plan.segment_bytes
            writes = instruction.kind == kinds.VECTOR_STORE
            if not (
                self._memory.is_plain(address, size, writes) and self._try_begin_access(slot, address, size, writes)
            ):
                return False
        elif state.vl != self._length and not self._try_note(slot, 0):
            return False
        instruction.run(hart, state, plan)
        has_narrow_scalar = plan.has_risky_scalar and plan.sew < 32  # whose value must be looked at each time
        if (plan.code < operations.MEMORY or plan.is_one_run) and not (has_narrow_scalar or state.agnostic_ones):
            self._code.plans[slot] = plan
        return True

    def _try_begin_access(self, slot: i64, address: i64, size: i64, writes: bool) -> bool:
        """A contiguous one to plain memory. If this returns True, it must follow."""
        if self._beside_engines and self._engines.footprint.forbids(address, size, writes):
            return False
        pattern: i64 = self._pipeline.demands.pattern_at(address)
        if (pattern != 0 or self._vector.vl != self._length) and not self._try_note(slot, pattern):
            return False
        self._addresses.note(address)
        return True

    def _try_note(self, slot: i64, pattern: i64) -> bool:
        """Tell the run what a vector instruction is given. Those that follow need no note while vl stays."""
        run, state = self._pipeline.run, self._vector
        if not (self.listener is None and run.has_room() and state.vl > 0 and allows_usual_plans(self._hart)):
            return False
        self._length = state.vl
        if self._is_timed:
            run.add(self._position(slot), given_to(state, pattern))
        return True


def _rd(shortcut: i64) -> i64:
    return shortcut >> 8 & 31


def _rs2(shortcut: i64) -> i64:
    return shortcut >> 24 & 31


def _second(x: vec[u32], shortcut: i64) -> i64:
    return i64(x[_rs2(shortcut)])


def _write(x: vec[u32], shortcut: i64, value: i64) -> None:
    """Write to rd. Restoring x0 costs less than a branch around it."""
    put_word(x, _rd(shortcut), value)
    put_word(x, 0, 0)
