"""The instructions that work between registers: which elements are active, and which loop gets them."""

from typing import final

from mypy_extensions import i64, u32

from coralsim.core.hart import Hart
from coralsim.core.softfloat import FLAGS_SHIFT
from coralsim.core.vector import fixed_point, floating, folds, integer, operations, permutation
from coralsim.core.vector.instruction import VectorInstruction, scalar_source, skip_masked_off, skip_tail
from coralsim.core.vector.lanes import BROADCAST, MASK, STAGING, copy, fill, find, select
from coralsim.core.vector.plan import NO_SCALAR, VectorPlan
from coralsim.core.vector.state import VectorState


def _compute(hart: Hart, state: VectorState, plan: VectorPlan, start: i64, end: i64, scalar: i64, seen: i64) -> i64:
    """Compute one run of active elements. Return `seen`, which mask scans carry from run to run."""
    family: i64 = plan.code & operations.FAMILY
    if family == operations.INTEGER:
        integer.arithmetic(plan, state.registers.lanes, plan.destination + start, start, end - start)
    elif family == operations.LOGIC:
        integer.logic(plan, state.registers.lanes, plan.destination + start, start, end - start, scalar)
    elif family == operations.FIXED_POINT:
        state.vxsat |= i64(fixed_point.run(plan, state.registers.lanes, start, end, scalar, state.vxrm))
    elif family == operations.FLOAT or family == operations.FLOAT_UNARY:
        hart.fflags |= floating.run(plan, state.registers.lanes, start, end, hart.frm) >> FLAGS_SHIFT
    elif family == operations.LONG_INTEGER:
        integer.long_arithmetic(plan, state.registers.lanes, start, end)
    elif family == operations.PERMUTATION:
        permutation.run(plan, state.registers.lanes, start, end, scalar, state.vl)
    else:
        return folds.scan(plan, state.registers.lanes, start, end, seen)
    return seen


def _compute_masked(hart: Hart, state: VectorState, plan: VectorPlan, start: i64, end: i64, scalar: i64) -> i64:
    """Return how many elements were active."""
    lanes = state.registers.lanes
    if plan.code < operations.LONG_INTEGER and not state.agnostic_ones:
        # These loops raise no flags, so it is quicker to compute every element and then choose.
        if plan.code < operations.LOGIC:
            integer.arithmetic(plan, lanes, STAGING, start, end - start)
        else:
            integer.logic(plan, lanes, STAGING, start, end - start, scalar)
        target: i64 = plan.destination + start
        return select(lanes, target, MASK + start, STAGING, target, end - start)
    active: i64 = 0
    seen: i64 = 0
    while start < end:
        stop: i64 = find(lanes, MASK, 0, start, end)
        if start < stop:
            seen = _compute(hart, state, plan, start, stop, scalar, seen)
            active += stop - start
        start = find(lanes, MASK, 1, stop, end)
        skip_masked_off(state, plan, stop, start)
    return active


@final
class Elementwise(VectorInstruction):
    """Each active element of the destination gets a value of its own."""

    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        start: i64 = state.vstart
        end: i64 = state.vl
        state.vstart = 0
        if start >= end:
            state.active_elements = 0
            return
        scalar: i64 = 0
        if plan.scalar_kind != NO_SCALAR:
            scalar = scalar_source(hart, plan)
            if plan.broadcasts:
                fill(state.registers.lanes, BROADCAST, u32(scalar & plan.sew_ones), end)
            elif plan.code == operations.SLIDE_UP:
                start = min(max(start, scalar), end)
        state.registers.prepare(plan.usage, i64(0) if start != 0 or plan.masked else end)
        state.active_elements = end - start
        if plan.masked:
            state.active_elements = _compute_masked(hart, state, plan, start, end, scalar)
        elif plan.code < operations.LOGIC:
            integer.arithmetic(plan, state.registers.lanes, plan.destination + start, start, end - start)
        else:
            _compute(hart, state, plan, start, end, scalar, 0)
        if state.agnostic_ones:
            skip_tail(state, plan, end)


def _reduce(hart: Hart, state: VectorState, plan: VectorPlan, total: i64) -> i64:
    end: i64 = state.vl
    if not plan.masked:
        state.active_elements = end
        return folds.reduce(plan, state.registers.lanes, 0, end, total, hart.frm)
    lanes = state.registers.lanes
    start: i64 = 0
    state.active_elements = 0
    while start < end:
        stop: i64 = find(lanes, MASK, 0, start, end)
        total = folds.reduce(plan, lanes, start, stop, total, hart.frm)
        state.active_elements += stop - start
        start = find(lanes, MASK, 1, stop, end)
    return total


@final
class Reduction(VectorInstruction):
    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        if state.vl == 0:
            state.active_elements = 0
            return
        state.registers.prepare(plan.usage, 0)
        total: i64 = _reduce(hart, state, plan, i64(state.registers.lanes[plan.right]))
        hart.fflags |= total >> FLAGS_SHIFT
        state.registers.lanes[plan.destination] = u32(total & 0xFFFF_FFFF)
        skip_tail(state, plan, 1)


@final
class MaskReduction(VectorInstruction):
    """vcpop and vfirst."""

    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        state.registers.prepare(plan.usage, 0)
        hart.write_x(self.rd, _reduce(hart, state, plan, folds.NOT_FOUND if plan.code == operations.FIND_FIRST else 0))


@final
class ToScalar(VectorInstruction):
    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        state.registers.prepare(plan.usage, 0)
        element: i64 = (i64(state.registers.lanes[plan.left]) ^ i64(plan.left_sign)) - i64(plan.left_sign)
        if plan.is_float:
            hart.write_f(self.rd, element)
        else:
            hart.write_x(self.rd, element)
        state.active_elements = 1
        state.vstart = 0


@final
class FromScalar(VectorInstruction):
    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        state.active_elements = i64(state.vstart < state.vl)
        state.vstart = 0
        if state.active_elements != 0:
            state.registers.prepare(plan.usage, 0)
            state.registers.lanes[plan.destination] = u32(scalar_source(hart, plan) & plan.sew_ones)
            skip_tail(state, plan, 1)


@final
class Compress(VectorInstruction):
    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        state.registers.prepare(plan.usage, 0)
        state.active_elements = permutation.compress(plan, state.registers.lanes, state.vl)
        if state.vl != 0:
            skip_tail(state, plan, state.active_elements)


@final
class WholeRegisterMove(VectorInstruction):
    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        start: i64 = min(state.vstart, plan.capacity)
        state.active_elements = plan.capacity - start
        state.vstart = 0
        if start == 0:
            state.registers.move(self.rd, self.rs2, plan.registers_per_field)
        else:
            state.registers.prepare(plan.usage, 0)
            copy(state.registers.lanes, plan.destination + start, plan.left + start, plan.capacity - start)
