"""Vector loads and stores.

Memory is reached once for each contiguous run of active elements, so an observer sees exactly the bytes accessed. A
run that is not all in one region goes element by element, which finds the one that faults and reaches devices.
A segment of one field is an element.
"""

from typing import final

from librt.vecs import vec
from mypy_extensions import i64, u32

from coralsim.core.bits import WORD
from coralsim.core.hart import Hart
from coralsim.core.vector import operations
from coralsim.core.vector.instruction import VectorInstruction, skip_masked_off, skip_tail
from coralsim.core.vector.lanes import (
    LANE,
    LANES,
    MASK,
    MEMORY_WORDS,
    STAGING,
    copy,
    fill,
    find,
    first_lane,
    pack,
    unpack,
)
from coralsim.core.vector.plan import VectorPlan
from coralsim.core.vector.state import VectorState
from coralsim.isa import kinds
from coralsim.isa.vtype import VLEN
from coralsim.memory.memory import BUS_ERROR, ITCM, UNMAPPED, Memory


def read_block(memory: Memory, lanes: vec[u32], address: i64, size: i64) -> bool:
    """Read into MEMORY_WORDS as one access, or do nothing and return False."""
    if size & 3 == 0:
        return memory.load_words(address, lanes, MEMORY_WORDS, size >> 2)
    if memory.region(address, size) == UNMAPPED:
        return False
    memory._report(address, size, False)
    for word in range((size + 3) >> 2):
        lanes[MEMORY_WORDS + word] = u32(memory.peek(address + 4 * word, min(size - 4 * word, 4)))
    return True


def write_block(memory: Memory, lanes: vec[u32], address: i64, size: i64) -> bool:
    if size & 3 == 0:
        return memory.store_words(address, lanes, MEMORY_WORDS, size >> 2)
    if memory.region(address, size) <= ITCM:
        return False
    memory._report(address, size, True)
    for word in range((size + 3) >> 2):
        memory.poke(address + 4 * word, min(size - 4 * word, 4), i64(lanes[MEMORY_WORDS + word]))
    memory._wake_watchers(address, size)
    return True


def _copy_strided(lanes: vec[u32], target: i64, target_step: i64, source: i64, source_step: i64, count: i64) -> None:
    assert len(lanes) == LANES
    for i in range(count):
        lanes[(target + i * target_step) & LANE] = lanes[(source + i * source_step) & LANE]


def _load_run(memory: Memory, plan: VectorPlan, lanes: vec[u32], address: i64, start: i64, count: i64) -> bool:
    size: i64 = count * plan.segment_bytes
    if not read_block(memory, lanes, address, size):
        return False
    unpack(lanes, STAGING, MEMORY_WORDS, (size + 3) >> 2, plan.destination_bits)
    if plan.fields == 1:
        copy(lanes, plan.destination + start, STAGING, count)
    else:
        for field in range(plan.fields):
            _copy_strided(
                lanes, plan.destination + field * plan.capacity + start, 1, STAGING + field, plan.fields, count
            )
    return True


def _store_run(memory: Memory, plan: VectorPlan, lanes: vec[u32], address: i64, start: i64, count: i64) -> bool:
    size: i64 = count * plan.segment_bytes
    source: i64 = plan.destination + start
    if plan.fields != 1:
        for field in range(plan.fields):
            _copy_strided(lanes, STAGING + field, plan.fields, source + field * plan.capacity, 1, count)
        source = STAGING
        fill(lanes, STAGING + count * plan.fields, 0, 3)  # the rest of the last word
    pack(lanes, MEMORY_WORDS, source, (size + 3) >> 2, plan.destination_bits)
    return write_block(memory, lanes, address, size)


def _move_block(
    memory: Memory, is_load: bool, plan: VectorPlan, lanes: vec[u32], address: i64, start: i64, count: i64
) -> bool:
    if is_load:
        return _load_run(memory, plan, lanes, address, start, count)
    return _store_run(memory, plan, lanes, address, start, count)


def _move_element(memory: Memory, is_load: bool, lanes: vec[u32], lane: i64, address: i64, size: i64) -> bool:
    assert len(lanes) == LANES
    if not is_load:
        return memory.store(address, size, i64(lanes[lane & LANE]))
    value: i64 = memory.load(address, size)
    if value != BUS_ERROR:
        lanes[lane & LANE] = u32(value)
    return value != BUS_ERROR


def _list_addresses(state: VectorState, plan: VectorPlan, stride: i64) -> None:
    lanes, addresses, base = state.registers.lanes, state.addresses, state.base_address
    assert len(lanes) == LANES and len(addresses) == VLEN
    if plan.code == operations.STRIDED:
        for i in range(state.vl):
            addresses[i & (VLEN - 1)] = (base + i * stride) & WORD
    else:
        for i in range(state.vl):
            addresses[i & (VLEN - 1)] = (base + i64(lanes[(plan.left + i) & LANE])) & WORD


@final
class VectorAccess(VectorInstruction):
    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        state.base_address = hart.read_x(self.rs1)
        end: i64 = state.vl
        if plan.code == operations.WHOLE_REGISTERS:
            end = plan.capacity
        elif plan.code == operations.MASK_BYTES:
            end = (end + 7) >> 3
        state.active_elements = end
        if plan.is_one_run and state.vstart == 0 and self._move_words(hart, state, plan, end):
            return
        state.registers.prepare(plan.usage, 0)
        if plan.code >= operations.STRIDED:
            _list_addresses(state, plan, hart.read_x(self.rs2))
        start: i64 = state.vstart
        state.vstart = 0
        state.active_elements = 0
        if start < end:
            self._move_active(hart, state, plan, start, end)

    def _move_words(self, hart: Hart, state: VectorState, plan: VectorPlan, count: i64) -> bool:
        """The common case: all elements from 0, filling whole words of one region. False if it is not that."""
        address, bits = state.base_address, plan.destination_bits
        words: i64 = count * bits >> 5
        if words == 0 or words << 5 != count * bits:
            return False
        # The encoded width of a whole-register access matters only to vstart.
        is_whole = plan.code == operations.WHOLE_REGISTERS
        lane: i64 = plan.destination
        if self.kind == kinds.VECTOR_STORE:
            if is_whole:
                lane = state.registers.words_to_read(self.rd, plan.registers_per_field)
            else:
                state.registers.prepare(plan.usage, 0)
                if bits != 32:
                    pack(state.registers.lanes, MEMORY_WORDS, lane, words, bits)
                    lane = MEMORY_WORDS
            return hart.memory.store_words(address, state.registers.lanes, lane, words)
        if is_whole:
            if not hart.memory.load_words(address, state.registers.lanes, first_lane(self.rd, 32), words):
                return False
            state.registers.lanes_to_replace(self.rd, plan.registers_per_field, 32)
            return True
        # Reading first proves that the load will replace its registers, so their old contents need no converting.
        if not hart.memory.load_words(address, state.registers.lanes, MEMORY_WORDS, words):
            return False
        state.registers.prepare(plan.usage, count)
        unpack(state.registers.lanes, lane, MEMORY_WORDS, words, bits)
        if state.agnostic_ones:
            skip_tail(state, plan, count)
        return True

    def _move_active(self, hart: Hart, state: VectorState, plan: VectorPlan, start: i64, end: i64) -> None:
        lanes = state.registers.lanes
        while start < end:
            stop: i64 = find(lanes, MASK, 0, start, end) if plan.masked else end
            reached: i64 = self._move_run(hart, state, plan, lanes, start, stop) if start < stop else stop
            state.active_elements += reached - start
            if reached < stop:
                end = reached
                break
            start = find(lanes, MASK, 1, stop, end)
            skip_masked_off(state, plan, stop, start)
        if not hart.trapped and plan.code != operations.WHOLE_REGISTERS:
            skip_tail(state, plan, end)
        if self.kind == kinds.VECTOR_LOAD:
            # An observer that read a register meanwhile left a view marked as current.
            state.registers.prepare(plan.usage, 0)

    def _move_run(self, hart: Hart, state: VectorState, plan: VectorPlan, lanes: vec[u32], start: i64, end: i64) -> i64:
        """Move consecutive active segments. Return `end`, or the index of the one that faulted."""
        memory, addresses, size = hart.memory, state.addresses, plan.segment_bytes
        assert len(lanes) == LANES and len(addresses) == VLEN
        is_load = self.kind == kinds.VECTOR_LOAD
        while start < end:
            address: i64
            stop: i64 = end
            if plan.code < operations.STRIDED:
                address = (state.base_address + start * size) & WORD
            else:
                address = addresses[start & (VLEN - 1)]
                stop = start + 1
                while stop < end and addresses[stop & (VLEN - 1)] == address + (stop - start) * size:
                    stop += 1
            if stop == start + 1 and plan.fields == 1:
                if not _move_element(memory, is_load, lanes, plan.destination + start, address, size):
                    return self._fault(hart, plan, address, start)
            elif not _move_block(memory, is_load, plan, lanes, address, start, stop - start):
                reached: i64 = self._move_singly(hart, plan, lanes, address, start, stop)
                if reached < stop:
                    return reached
            start = stop
        return end

    def _move_singly(self, hart: Hart, plan: VectorPlan, lanes: vec[u32], address: i64, start: i64, end: i64) -> i64:
        size: i64 = plan.destination_bits >> 3
        for index in range(start, end):
            for field in range(plan.fields):
                lane: i64 = plan.destination + field * plan.capacity + index
                if not _move_element(hart.memory, self.kind == kinds.VECTOR_LOAD, lanes, lane, address, size):
                    return self._fault(hart, plan, address, index)
                address = (address + size) & WORD
        return end

    def _fault(self, hart: Hart, plan: VectorPlan, address: i64, index: i64) -> i64:
        if plan.code == operations.FIRST_FAULT and index != 0:
            hart.vector.vl = index
        else:
            hart.vector.vstart = index
            self.trap_access(hart, address, plan.destination_bits >> 3, self.kind == kinds.VECTOR_STORE)
        return index
