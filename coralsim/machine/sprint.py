"""The fast way through code, for when nothing observes the run.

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
from coralsim.core.vector.arithmetic import Elementwise
from coralsim.core.vector.decode import configure
from coralsim.core.vector.instruction import VectorInstruction
from coralsim.core.vector.transfer import VectorAccess, segments_of
from coralsim.engines.engines import Engines
from coralsim.isa import kinds
from coralsim.memory.memory import DTCM
from coralsim.memory.unchecked import unchecked_item
from coralsim.timing.demands import USUAL, configuration_of
from coralsim.timing.model import LONGEST_RUN
from coralsim.timing.pipeline import CorePipeline

# So many may be executed past `budget`.
OVERRUN: Final[i64] = LONGEST_RUN + 1
_EVERYWHERE: Final = 1 << 32


@final
class Sprint:
    def __init__(
        self, hart: Hart, code: Code, decoder: DecodeCache, pipeline: CorePipeline, engines: Engines, is_timed: bool
    ) -> None:
        self._hart: Final = hart
        self._code: Final = code
        self._decoder: Final = decoder
        self._pipeline: Final = pipeline
        self._engines: Final = engines
        self._is_timed: Final = is_timed
        self._beside_engines = False

    def run(self, budget: i64, until: i64, beside_engines: bool) -> i64:
        """Run until an instruction needs the long way, or a jump ends past `budget` instructions or the cycle `until`.

        Return how many of the last instructions the pipeline has not been told of.
        """
        hart, code, pipeline = self._hart, self._code, self._pipeline
        memory = hart.memory
        x = hart.x
        # This lets the C compiler drop the checks of the registers' numbers.
        assert len(x) == 32
        self._beside_engines = beside_engines
        start: i64 = hart.pc  # of those instructions
        pc: i64 = start
        slot: i64 = code.slot(pc)
        table = code.shortcuts
        done: i64 = 0
        while True:
            shortcut: i64 = unchecked_item(table, slot)  # a jump stays in its page, and each page ends with a mark
            kind: i64 = shortcut & 0xFF
            rd: i64 = shortcut >> 8 & 31
            constant: i64 = shortcut >> 32
            a: i64 = i64(x[shortcut >> 16 & 31])
            rs2: i64 = shortcut >> 24 & 31
            target: i64 = -1
            if kind == shortcuts.SUM:
                _write(x, rd, a + i64(x[rs2]) + constant)
            elif kind >= shortcuts.COMPUTE:
                _write(x, rd, compute(kind - shortcuts.COMPUTE, a, i64(x[rs2]) | constant & WORD))
            elif kind == shortcuts.BRANCH:
                if is_taken(rd, a, i64(x[rs2])):
                    target, rd = (pc + constant) & WORD, 0
            elif shortcuts.LOAD_WORD <= kind <= shortcuts.STORE_FLOAT:
                address: i64 = effective_address(a, constant)
                if self._beside_engines and self._engines.footprint.forbids(address, 4, kind >= shortcuts.STORE):
                    break
                value: i64
                if kind == shortcuts.LOAD_WORD:
                    if (value := memory.try_load(address, 4, DTCM)) >= 0:
                        _write(x, rd, value)
                elif kind == shortcuts.LOAD_FLOAT:
                    if (value := memory.try_load(address, 4, DTCM)) >= 0:
                        hart.write_f(rd, value)
                elif kind == shortcuts.LOAD_NARROW:
                    if (value := memory.try_load(address, rs2 & 3, DTCM)) >= 0:
                        _write(x, rd, extended(value, sign_bit_of(rs2 & 3, rs2 & shortcuts.SIGNED != 0)))
                else:
                    value = i64(x[rs2]) if kind == shortcuts.STORE else hart.read_f(rs2)
                    if not memory.try_store(address, rd, value, DTCM):
                        value = -1
                if value < 0 and not self._try_other_access(pc, (pc - start) >> 2, address, kind >= shortcuts.STORE):
                    break
                pipeline.addresses.note(address)
            elif kind == shortcuts.VECTOR:
                if not self._try_vector(pc, (pc - start) >> 2):
                    break
            elif kind == shortcuts.CONFIGURE:
                _write(x, rd, configure(hart.vector, constant, a))
            elif kind == shortcuts.VECTOR_ACCESS:
                if not self._try_vector_access(pc, (pc - start) >> 2, a):
                    break
            elif kind == shortcuts.FLOAT:
                if not code.floats[constant].try_execute(hart):
                    break
            elif kind == shortcuts.JUMP or kind == shortcuts.JUMP_INDIRECT:
                target = jump_target(pc if kind == shortcuts.JUMP else a, constant)
                if target & 3 != 0 or hart.flow is not None:
                    break
            elif kind == shortcuts.ADD_TO_PC:
                _write(x, rd, pc + constant)
            elif kind == shortcuts.TIMELESS:
                self._decoder.at(pc).execute(hart)
            elif kind == shortcuts.UNKNOWN:
                code.prepare(pc)
                continue
            elif kind == shortcuts.PAGE_END and pc - start < 4 * LONGEST_RUN - PAGE_BYTES and self._may_enter(pc):
                slot = code.slot(pc)
                table = code.shortcuts
                continue
            else:
                break
            if target < 0:
                pc += 4
                slot += 1
                continue
            count: i64 = (pc - start) >> 2
            if self._is_timed and not pipeline.try_jump(count, target):
                break
            _write(x, rd, pc + 4)
            done += count + 1
            if target ^ pc < PAGE_BYTES:
                slot += (target - pc) >> 2
            else:
                slot = code.slot(target)
                table = code.shortcuts
            start = pc = target
            if self._beside_engines and not self._bring_engines_along(pc):
                break
            if done >= budget or (self._is_timed and pipeline.cycle >= until):
                break
        hart.pc = pc & WORD
        hart.instructions += done + ((pc - start) >> 2)
        return (pc - start) >> 2

    def _may_enter(self, pc: i64) -> bool:
        return pc < (self._hart.memory.itcm_size if self._beside_engines else i64(_EVERYWHERE))

    def _bring_engines_along(self, pc: i64) -> bool:
        """Return whether to go on beside them."""
        if self._pipeline.cycle > self._engines.next_cycle:
            self._engines.advance(self._pipeline.cycle)
        return self._engines.busy and self._may_enter(pc)

    def _try_other_access(self, pc: i64, position: i64, address: i64, writes: bool) -> bool:
        """A scalar one that is not aligned, or not to a known page of the DTCM."""
        instruction, run = self._decoder.at(pc), self._pipeline.run
        if not (run.has_room() and self._hart.memory.is_plain(address, instruction.access_size, writes)):
            return False
        instruction.execute(self._hart)
        key: i64 = self._pipeline.demands.access_key(address, instruction.access_size)
        if self._is_timed and key != USUAL:
            run.add(position, key)
        return True

    def _try_vector(self, pc: i64, position: i64) -> bool:
        hart, run, instruction = self._hart, self._pipeline.run, self._decoder.at(pc)
        if not run.has_room():
            return False
        if isinstance(instruction, Elementwise):
            # The same as for the others, but the call is a direct one.
            if (plan := instruction.usual_plan(hart)) is None:
                return False
            instruction.run(hart, hart.vector, plan)
        elif isinstance(instruction, VectorInstruction) and (plan := instruction.usual_plan(hart)) is not None:
            instruction.run(hart, hart.vector, plan)
        else:
            return False
        if self._is_timed:
            run.add(position, configuration_of(hart.vector))
        return True

    def _try_vector_access(self, pc: i64, position: i64, address: i64) -> bool:
        hart, pipeline, instruction = self._hart, self._pipeline, self._decoder.at(pc)
        if not isinstance(instruction, VectorAccess) or not pipeline.run.has_room():
            return False
        if (plan := instruction.usual_plan(hart)) is None:
            return False
        size: i64 = segments_of(plan, hart.vector.vl) * plan.segment_bytes
        writes = instruction.kind == kinds.VECTOR_STORE
        if not hart.memory.is_plain(address, size, writes):
            return False
        if self._beside_engines and self._engines.footprint.forbids(address, size, writes):
            return False
        instruction.run(hart, hart.vector, plan)
        if self._is_timed:
            pipeline.addresses.note(address)
            pipeline.run.add(position, pipeline.demands.given_to_contiguous_access(address))
        return True


def _write(x: vec[u32], number: i64, value: i64) -> None:
    """Restoring x0 costs less than a branch around it."""
    put_word(x, number, value)
    put_word(x, 0, 0)
