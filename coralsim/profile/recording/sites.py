"""What is counted for each instruction and each function."""

from collections.abc import Callable
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.core.decoder import DecodeCache
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.core.vector import operations
from coralsim.core.vector.instruction import VectorInstruction
from coralsim.core.vector.state import sew_of
from coralsim.core.zvt.configuration import tm_of
from coralsim.core.zvt.instruction import TileInstruction
from coralsim.isa import kinds
from coralsim.isa.traits import Unit
from coralsim.memory.memory import REGION_NAMES, UNMAPPED, Memory
from coralsim.timing import causes
from coralsim.timing.vector.tiles import strips_of

# How the pc leaves an instruction.
FLOWS: Final = 0  # to the next, or by a branch
JUMPS: Final = 1  # with no link: inside a function, or as a tail call
_MAY_CALL_OR_RETURN: Final = 2

_SLOTS: Final = 8192


@final
class Function:
    def __init__(self, name: str, start: i64) -> None:
        self.name: Final = name
        self.start: Final[i64] = start
        self.calls: i64 = 0
        self.inclusive: i64 = 0
        self.frames: i64 = 0  # that it has on the stack
        # Of its first calls, in the order of their returns.
        self.callers: Final[list[Function]] = []
        self.call_begins = vec[i64]()
        self.call_cycles = vec[i64]()


@final
class Site:
    """One address that was executed or waited for."""

    def __init__(self, pc: i64, instruction: Instruction, function: Function) -> None:
        self.pc: Final[i64] = pc
        self.function: Final = function
        # The latest there, as code can be overwritten, and what is often needed of it.
        self.instruction = instruction
        self.word: i64 = -1
        self.access_size: i64 = 0
        self.is_vector_work = False
        self.uses_lsu = False
        self.leaves: i64 = FLOWS
        self._vector: VectorInstruction | None = None
        # The cycles by cause. The two commonest also have plain counters, which are quicker: `cycles` adds them in.
        self.stalls: Final = vec[i64]([0] * causes.COUNT)
        self.dispatches: i64 = 0
        self.branch_stalls: i64 = 0
        self.executed: i64 = 0
        self.polled: i64 = 0  # the executions that were part of polling
        self.bytes: Final = vec[i64]([0] * len(REGION_NAMES))
        # Of vector arithmetic: the active elements, and their widths added up.
        self.elements: i64 = 0
        self.element_bits: i64 = 0
        # Of a Zvt multiply: the cycles for which it held the array.
        self.array_cycles: i64 = 0
        # For `Trips`: the count of executions at which to take down another.
        self.next_trip_at: i64 = 2
        # For `Polls`: when it was last on trial, its address then, and the cycle in which it last read a busy status.
        self.seen: i64 = 0
        self.last_address: i64 = -1
        self.busy_at: i64 = -1
        # Of a DMA start: how often the core did little but wait for it, and for how long.
        self.awaited: i64 = 0
        self.awaited_cycles: i64 = 0
        # A guess at the next instruction, if the call stack is the same there. Otherwise the site itself.
        self.follower: Site = self

    def hold(self, instruction: Instruction) -> None:
        kind = instruction.kind
        self.instruction, self.word, self.follower = instruction, instruction.word, self
        self._vector = instruction if isinstance(instruction, VectorInstruction) else None
        self.access_size = i64(0) if instruction.is_vector else instruction.access_size
        self.is_vector_work = self._vector is not None or isinstance(instruction, TileInstruction)
        self.uses_lsu = instruction.row.timing_class.unit in (Unit.LSU, Unit.VECTOR_AND_LSU)
        if kind == kinds.JAL and not instruction.rd:
            self.leaves = JUMPS
        else:
            self.leaves = _MAY_CALL_OR_RETURN if kind in (kinds.JAL, kinds.JALR, kinds.MRET) else FLOWS

    def cycles(self) -> list[int]:
        cycles = [int(each) for each in self.stalls]
        cycles[causes.DISPATCH] += self.dispatches
        cycles[causes.BRANCH] += self.branch_stalls
        return cycles

    def count_bytes(self, memory: Memory, address: i64, size: i64) -> None:
        region: i64 = memory.region(address, 1)
        if region != UNMAPPED:
            self.bytes[region] += size

    def count_vector_work(self, hart: Hart) -> None:
        """Call straight after the instruction has executed."""
        instruction, state = self._vector, hart.vector
        if instruction is None:
            self._count_tile_work(hart)
            return
        plan = instruction.plan
        if plan is None:
            return
        if instruction.kind != kinds.VECTOR_LOAD and instruction.kind != kinds.VECTOR_STORE:
            self.elements += state.active_elements
            self.element_bits += state.active_elements * max(plan.sew, plan.destination_bits)
        elif plan.code < operations.STRIDED:
            self.count_bytes(hart.memory, state.base_address, state.active_elements * plan.segment_bytes)
        else:
            for index in range(state.vl):
                if not plan.masked or state.mask_bit(index):
                    self.count_bytes(hart.memory, state.addresses[index], plan.segment_bytes)

    def _count_tile_work(self, hart: Hart) -> None:
        state = hart.vector
        if self.instruction.kind == kinds.TILE_MULTIPLY:
            self.elements += state.active_elements
            self.element_bits += state.active_elements * sew_of(state.vtype)
            self.array_cycles += strips_of(tm_of(state))
        elif self.uses_lsu:
            self.count_bytes(hart.memory, state.base_address, state.active_elements * self.instruction.access_size)


@final
class Sites:
    def __init__(self, decoder: DecodeCache, function_at: Callable[[int], Function]) -> None:
        self._decoder: Final = decoder
        self._function_at: Final = function_at
        self.by_pc: Final[dict[int, Site]] = {}
        # It comes before the first instruction, and takes the cycles that their own sites have been given already.
        self.nowhere: Final = Site(-1, decoder.at(-1), Function("", -1))
        # Direct-mapped, in front of the dictionary.
        self._recent: Final = vec[Site]([self.nowhere] * _SLOTS)

    def at(self, pc: i64, word: i64) -> Site:
        site = self._recent[pc >> 2 & (_SLOTS - 1)]
        return site if site.pc == pc and site.word == word else self._refill(pc)

    def _refill(self, pc: i64) -> Site:
        instruction = self._decoder.at(pc)
        site = self.by_pc.get(pc)
        if site is None:
            site = self.by_pc[pc] = Site(pc, instruction, self._function_at(pc))
        site.hold(instruction)
        self._recent[pc >> 2 & (_SLOTS - 1)] = site
        return site
