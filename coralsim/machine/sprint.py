"""The fast way through code, for when nothing observes the run and no engine works.

It executes instructions from their shortcuts without asking for their cycles, as long as each is usual: it goes on to
the next, and any access is a plain one to the DTCM. At each jump, one look-up in the memo times them all.
"""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64, u32

from coralsim.core import shortcuts
from coralsim.core.bits import SIGN_BIT, WORD, extended, put_word
from coralsim.core.code import PAGE_BYTES, Code
from coralsim.core.control import relation_holds
from coralsim.core.decoder import DecodeCache
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.core.integer import compute
from coralsim.core.vector.decode import Configure
from coralsim.memory.memory import DTCM
from coralsim.memory.unchecked import unchecked_item
from coralsim.timing.model import LONGEST_RUN
from coralsim.timing.pipeline import CorePipeline

# So many may be executed past `budget`.
OVERRUN: Final[i64] = LONGEST_RUN + 1
_MOST_VECTOR_BYTES: Final = 128


def sprint(
    hart: Hart, code: Code, decoder: DecodeCache, pipeline: CorePipeline, is_timed: bool, budget: i64, until: i64
) -> i64:
    """Run until an instruction needs the long way, or a jump ends past `budget` instructions or the cycle `until`.

    Return how many of the last instructions the pipeline has not been told of.
    """
    memory = hart.memory
    x = hart.x
    # This lets the C compiler drop the checks of the registers' numbers.
    assert len(x) == 32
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
            flip: i64 = SIGN_BIT if rd & shortcuts.SIGNED else 0
            if relation_holds(rd & shortcuts.EQUALITY != 0, flip, a, i64(x[rs2])) == (rd & shortcuts.HOLDS != 0):
                target, rd = (pc + constant) & WORD, 0
        elif shortcuts.LOAD_WORD <= kind <= shortcuts.STORE_FLOAT:
            address: i64 = (a + constant) & WORD
            if kind == shortcuts.LOAD_WORD or kind == shortcuts.LOAD_FLOAT:
                value: i64 = memory.try_load(address, 4, DTCM)
                if value < 0:
                    break
                if kind == shortcuts.LOAD_WORD:
                    _write(x, rd, value)
                else:
                    hart.write_f(rd, value)
            elif kind == shortcuts.LOAD_NARROW:
                value = memory.try_load(address, rs2 & 3, DTCM)
                if value < 0:
                    break
                _write(x, rd, extended(value, i64(1) << 8 * (rs2 & 3) - 1 if rs2 & shortcuts.SIGNED else i64(0)))
            elif not memory.try_store(address, rd, i64(x[rs2]) if kind == shortcuts.STORE else hart.read_f(rs2), DTCM):
                break
            if is_timed:
                pipeline.addresses.note(address)
        elif kind == shortcuts.FLOAT:
            if not code.floats[constant].try_execute(hart):
                break
        elif kind == shortcuts.VECTOR:
            if rd != 0 and not memory.is_plain(a, _MOST_VECTOR_BYTES, rd == shortcuts.WRITES, DTCM):
                break
            if not _try_vector(hart, decoder.at(pc), constant, pipeline, is_timed):
                break
        elif kind == shortcuts.CONFIGURE:
            instruction = decoder.at(pc)
            if isinstance(instruction, Configure):
                instruction.execute(hart)
            else:
                instruction.execute(hart)
        elif kind == shortcuts.JUMP or kind == shortcuts.JUMP_INDIRECT:
            target = (constant + (pc if kind == shortcuts.JUMP else a)) & (WORD - 1)
            if target & 3 != 0 or hart.flow is not None:
                break
        elif kind == shortcuts.ADD_TO_PC:
            _write(x, rd, pc + constant)
        elif kind == shortcuts.UNKNOWN:
            code.prepare(pc)
            continue
        elif kind == shortcuts.PAGE_END and pc - start < 4 * LONGEST_RUN - PAGE_BYTES and pc <= WORD:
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
        if is_timed and not pipeline.try_jump(count, target):
            break
        _write(x, rd, pc + 4)
        done += count + 1
        if target ^ pc < PAGE_BYTES:
            slot += (target - pc) >> 2
        else:
            slot = code.slot(target)
            table = code.shortcuts
        start = pc = target
        if done >= budget or (is_timed and pipeline.cycle >= until):
            break
    hart.pc = pc & WORD
    hart.instructions += done + ((pc - start) >> 2)
    return (pc - start) >> 2


def _try_vector(hart: Hart, instruction: Instruction, number: i64, pipeline: CorePipeline, is_timed: bool) -> bool:
    if not is_timed:
        return instruction.try_execute(hart)
    operation = pipeline.operations.of_vector(number, instruction.word)
    if not pipeline.run.has_room(operation.key_bits) or not instruction.try_execute(hart):
        return False
    pipeline.run.add(pipeline.demands.plain_vector_key(operation), operation.key_bits)
    return True


def _write(x: vec[u32], number: i64, value: i64) -> None:
    """Restoring x0 costs less than a branch around it."""
    put_word(x, number, value)
    put_word(x, 0, 0)
