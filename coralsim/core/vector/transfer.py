"""Vector loads and stores.

Memory is reached once for each contiguous run of active elements, so an observer sees exactly the bytes accessed. A
run that is not all in one region goes element by element, which finds the one that faults and reaches devices.
A segment of one field is an element.
"""

from typing import final

from librt.vecs import vec
from mypy_extensions import i64, u8

from coralsim.core.bits import WORD
from coralsim.core.hart import Hart
from coralsim.core.vector import operations
from coralsim.core.vector.instruction import VectorInstruction, skip_masked_off, skip_tail
from coralsim.core.vector.plan import VectorPlan
from coralsim.core.vector.registers import STAGING, element, find_bit, put_element
from coralsim.core.vector.state import VectorState
from coralsim.isa import kinds
from coralsim.isa.vtype import VLEN
from coralsim.memory.memory import BUS_ERROR, Memory
from coralsim.memory.unchecked import unchecked_item, unchecked_set


def segments_of(plan: VectorPlan, vl: i64) -> i64:
    if plan.code == operations.WHOLE_REGISTERS:
        return plan.capacity
    return (vl + 7) >> 3 if plan.code == operations.MASK_BYTES else vl


def move_run(memory: Memory, is_load: bool, data: vec[u8], place: i64, address: i64, size: i64) -> bool:
    return memory.load_block(address, data, place, size) if is_load else memory.store_block(address, data, place, size)


def _deal(size: i64, is_load: bool, plan: VectorPlan, data: vec[u8], start: i64, count: i64) -> None:
    """Between segments in the staging area and their fields' registers."""
    first, fields, field_bytes = plan.destination, plan.fields, plan.field_bytes
    for i in range(count):
        for field in range(fields):
            place: i64 = first + field * field_bytes
            if is_load:
                put_element(data, place, start + i, size, element(data, STAGING, i * fields + field, size))
            else:
                put_element(data, STAGING, i * fields + field, size, element(data, place, start + i, size))


def _move_segments(
    memory: Memory, is_load: bool, plan: VectorPlan, data: vec[u8], address: i64, start: i64, count: i64
) -> bool:
    if is_load and not memory.load_block(address, data, STAGING, count * plan.segment_bytes):
        return False
    if plan.size == 1:
        _deal(1, is_load, plan, data, start, count)
    elif plan.size == 2:
        _deal(2, is_load, plan, data, start, count)
    else:
        _deal(4, is_load, plan, data, start, count)
    return is_load or memory.store_block(address, data, STAGING, count * plan.segment_bytes)


def _move_block(
    memory: Memory, is_load: bool, plan: VectorPlan, data: vec[u8], address: i64, start: i64, count: i64
) -> bool:
    """Move the elements in one access, or do nothing and return False."""
    if plan.fields != 1:
        return _move_segments(memory, is_load, plan, data, address, start, count)
    return move_run(memory, is_load, data, plan.destination + start * plan.size, address, count * plan.size)


def _move_element(
    memory: Memory, is_load: bool, data: vec[u8], place: i64, index: i64, size: i64, address: i64
) -> bool:
    if not is_load:
        return memory.store(address, size, element(data, place, index, size))
    value: i64 = memory.load(address, size)
    if value != BUS_ERROR:
        put_element(data, place, index, size, value)
    return value != BUS_ERROR


def _list_addresses(state: VectorState, plan: VectorPlan, stride: i64) -> None:
    data, addresses, base = state.registers, state.addresses, state.base_address
    for i in range(state.vl):
        offset: i64 = i * stride if plan.code == operations.STRIDED else element(data, plan.left, i, plan.left_size)
        unchecked_set(addresses, i & (VLEN - 1), (base + offset) & WORD)


@final
class VectorAccess(VectorInstruction):
    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        address = state.base_address = hart.read_x(self.rs1)
        end = state.active_elements = segments_of(plan, state.vl)
        if plan.is_one_run and state.vstart == 0 and end > 0 and not state.agnostic_ones:
            if _move_block(hart.memory, self.kind == kinds.VECTOR_LOAD, plan, state.registers, address, 0, end):
                return
        self._move_active(hart, state, plan, end)

    def _move_active(self, hart: Hart, state: VectorState, plan: VectorPlan, end: i64) -> None:
        if plan.code >= operations.STRIDED:
            _list_addresses(state, plan, hart.read_x(self.rs2))
        start: i64 = state.vstart
        state.vstart = state.active_elements = 0
        if start >= end:
            return
        while start < end:
            stop: i64 = find_bit(state.registers, 0, False, start, end) if plan.masked else end
            reached: i64 = self._move_stretch(hart, state, plan, start, stop)
            state.active_elements += reached - start
            if reached < stop:
                end = reached
                break
            start = find_bit(state.registers, 0, True, stop, end)
            skip_masked_off(state, plan, stop, start)
        if not hart.trapped and plan.code != operations.WHOLE_REGISTERS:
            skip_tail(state, plan, end)

    def _move_stretch(self, hart: Hart, state: VectorState, plan: VectorPlan, start: i64, end: i64) -> i64:
        """Move consecutive active segments. Return `end`, or the index of the one that faulted."""
        memory, data, addresses, size = hart.memory, state.registers, state.addresses, plan.segment_bytes
        is_load = self.kind == kinds.VECTOR_LOAD
        while start < end:
            address: i64
            stop: i64 = end
            if plan.code < operations.STRIDED:
                address = (state.base_address + start * size) & WORD
            else:
                address = unchecked_item(addresses, start & (VLEN - 1))
                stop = start + 1
                while stop < end and unchecked_item(addresses, stop & (VLEN - 1)) == address + (stop - start) * size:
                    stop += 1
            if stop == start + 1 and plan.fields == 1:
                if not _move_element(memory, is_load, data, plan.destination, start, size, address):
                    return self._fault(hart, plan, address, start)
            elif not _move_block(memory, is_load, plan, data, address, start, stop - start):
                reached: i64 = self._move_singly(hart, plan, data, address, start, stop)
                if reached < stop:
                    return reached
            start = stop
        return end

    def _move_singly(self, hart: Hart, plan: VectorPlan, data: vec[u8], address: i64, start: i64, end: i64) -> i64:
        for index in range(start, end):
            for field in range(plan.fields):
                place: i64 = plan.destination + field * plan.field_bytes
                is_load = self.kind == kinds.VECTOR_LOAD
                if not _move_element(hart.memory, is_load, data, place, index, plan.size, address):
                    return self._fault(hart, plan, address, index)
                address = (address + plan.size) & WORD
        return end

    def _fault(self, hart: Hart, plan: VectorPlan, address: i64, index: i64) -> i64:
        if plan.code == operations.FIRST_FAULT and index != 0:
            hart.vector.vl = index
        else:
            hart.vector.vstart = index
            self.trap_access(hart, address, plan.size, self.kind == kinds.VECTOR_STORE)
        return index
