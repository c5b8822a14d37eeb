"""The instructions that work between registers: which elements are active, and which loop gets them."""

from typing import final

from librt.vecs import vec
from mypy_extensions import i64, u8

from coralsim.core.bits import extended
from coralsim.core.hart import Hart
from coralsim.core.softfloat import FLAGS_SHIFT
from coralsim.core.vector import fixed_point, floating, folds, integer, operations, permutation
from coralsim.core.vector.instruction import VectorInstruction, scalar_source, skip_masked_off, skip_tail
from coralsim.core.vector.plan import NO_MASK, VectorPlan
from coralsim.core.vector.registers import (
    LEFT_MASK,
    RESULT_MASK,
    RIGHT_MASK,
    SELECTOR,
    copy,
    element,
    find_bit,
    pack_mask,
    put_element,
    spread_mask,
)
from coralsim.core.vector.state import VectorState
from coralsim.isa.vtype import VLEN


def _spread_sources(plan: VectorPlan, data: vec[u8], count: i64) -> None:
    if plan.left_mask != NO_MASK:
        spread_mask(data, LEFT_MASK, plan.left_mask, count)
    if plan.right_mask != NO_MASK:
        spread_mask(data, RIGHT_MASK, plan.right_mask, count)
    if plan.third == SELECTOR:
        spread_mask(data, SELECTOR, 0, count)


def _compute(hart: Hart, state: VectorState, plan: VectorPlan, start: i64, end: i64, scalar: i64, seen: i64) -> i64:
    """Compute one run of active elements. Return `seen`, which mask scans carry from run to run."""
    family: i64 = plan.code & operations.FAMILY
    if family == operations.INTEGER:
        integer.run_from(plan, state.registers, start, end, scalar)
    elif family == operations.FIXED_POINT:
        state.vxsat |= i64(fixed_point.run(plan, state.registers, start, end - start, scalar, state.vxrm))
    elif family == operations.FLOAT or family == operations.FLOAT_UNARY:
        hart.fflags |= floating.run(plan, state.registers, start, end, scalar, hart.frm) >> FLAGS_SHIFT
    elif family == operations.LONG_INTEGER:
        integer.run_long(plan, state.registers, start, end, scalar)
    elif family == operations.PERMUTATION:
        permutation.run(plan, state.registers, start, end, scalar, state.vl)
    else:
        return folds.scan(plan, state.registers, start, end, seen)
    return seen


def _compute_masked(hart: Hart, state: VectorState, plan: VectorPlan, start: i64, end: i64, scalar: i64) -> i64:
    """Return how many elements were active."""
    data = state.registers
    if plan.code < operations.LONG_INTEGER and not state.agnostic_ones:
        spread_mask(data, SELECTOR, 0, end)
        return integer.run_masked(plan, data, start, end - start, scalar)
    active: i64 = 0
    seen: i64 = 0
    while start < end:
        stop: i64 = find_bit(data, 0, False, start, end)
        if start < stop:
            seen = _compute(hart, state, plan, start, stop, scalar, seen)
            active += stop - start
        start = find_bit(data, 0, True, stop, end)
        skip_masked_off(state, plan, stop, start)
    return active


def _compute_with_care(hart: Hart, state: VectorState, plan: VectorPlan, scalar: i64) -> None:
    start, end, data = state.vstart, state.vl, state.registers
    state.vstart = state.active_elements = 0
    if start >= end:
        return
    if plan.code == operations.SLIDE_UP:
        start = min(max(start, scalar), end)
    if plan.is_mask_to_mask and state.computes_whole_masks:
        end = VLEN
    _spread_sources(plan, data, end)
    result_bits: i64 = i64(VLEN) if state.agnostic_ones else end
    if plan.result_mask != NO_MASK:
        spread_mask(data, RESULT_MASK, plan.result_mask, result_bits)
    if plan.masked:
        state.active_elements = _compute_masked(hart, state, plan, start, end, scalar)
    else:
        state.active_elements = end - start
        _compute(hart, state, plan, start, end, scalar, 0)
    state.active_elements = min(state.active_elements, state.vl)
    skip_tail(state, plan, end)
    if plan.result_mask != NO_MASK:
        pack_mask(data, plan.result_mask, RESULT_MASK, result_bits)


def compute_plain(hart: Hart, state: VectorState, plan: VectorPlan, scalar: i64) -> None:
    """All the elements of a plan that `is_plain`, leaving the tail as it is."""
    if plan.code < operations.LONG_INTEGER:
        integer.run(plan, state.registers, plan.destination, state.vl, scalar)
    else:
        _compute(hart, state, plan, 0, state.vl, scalar, 0)


@final
class Elementwise(VectorInstruction):
    """Each active element of the destination gets a value of its own."""

    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        if plan.is_plain and state.vstart == 0 and not state.agnostic_ones:
            state.active_elements = state.vl
            compute_plain(hart, state, plan, scalar_source(hart, plan))
        else:
            _compute_with_care(hart, state, plan, scalar_source(hart, plan))


def _reduce(hart: Hart, state: VectorState, plan: VectorPlan, total: i64) -> i64:
    end, data = state.vl, state.registers
    if not plan.masked:
        state.active_elements = end
        return folds.reduce(plan, data, 0, end, total, hart.frm)
    start: i64 = 0
    state.active_elements = 0
    while start < end:
        stop: i64 = find_bit(data, 0, False, start, end)
        total = folds.reduce(plan, data, start, stop, total, hart.frm)
        state.active_elements += stop - start
        start = find_bit(data, 0, True, stop, end)
    return total


@final
class Reduction(VectorInstruction):
    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        if state.vl == 0:
            state.active_elements = 0
            return
        total: i64 = _reduce(hart, state, plan, element(state.registers, plan.right, 0, plan.size))
        hart.fflags |= total >> FLAGS_SHIFT
        put_element(state.registers, plan.destination, 0, plan.size, total)
        skip_tail(state, plan, 1)


@final
class MaskReduction(VectorInstruction):
    """vcpop and vfirst."""

    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        _spread_sources(plan, state.registers, state.vl)
        hart.write_x(self.rd, _reduce(hart, state, plan, folds.NOT_FOUND if plan.code == operations.FIND_FIRST else 0))


@final
class ToScalar(VectorInstruction):
    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        value: i64 = extended(element(state.registers, plan.left, 0, plan.left_size), i64(plan.left_sign))
        if plan.is_float:
            hart.write_f(self.rd, value)
        else:
            hart.write_x(self.rd, value)
        state.active_elements = 1
        state.vstart = 0


@final
class FromScalar(VectorInstruction):
    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        state.active_elements = i64(state.vstart < state.vl)
        state.vstart = 0
        if state.active_elements != 0:
            put_element(state.registers, plan.destination, 0, plan.size, scalar_source(hart, plan))
            skip_tail(state, plan, 1)


@final
class Compress(VectorInstruction):
    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        _spread_sources(plan, state.registers, state.vl)
        state.active_elements = permutation.compress(plan, state.registers, state.vl)
        if state.vl != 0:
            skip_tail(state, plan, state.active_elements)


@final
class WholeRegisterMove(VectorInstruction):
    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        start: i64 = min(state.vstart, plan.capacity)
        state.active_elements = plan.capacity - start
        state.vstart = 0
        skipped: i64 = start * plan.size
        copy(state.registers, plan.destination + skipped, plan.left + skipped, plan.field_bytes - skipped)
