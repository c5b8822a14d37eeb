"""The instructions that work between registers: which elements are active, and which loop gets them."""

from typing import Final, final

from mypy_extensions import i64, u32

from coralsim.core.hart import Hart
from coralsim.core.softfloat import FLAGS_SHIFT
from coralsim.core.vector import fixed_point, floating, folds, integer, operations, permutation
from coralsim.core.vector.instruction import VectorInstruction, scalar_source, skip_masked_off, skip_tail
from coralsim.core.vector.lanes import BROADCAST, MASK, STAGING, copy, fill, find, select
from coralsim.core.vector.plan import Plan

# Loops of the families below this raise no flags and carry nothing along, so masked-off elements may run too.
_PURE: Final = operations.LONG_INTEGER


def _compute_pure(hart: Hart, plan: Plan, target: i64, start: i64, end: i64, scalar: i64) -> None:
    if plan.code < operations.LOGIC:
        integer.arithmetic(plan, hart.vector.registers.lanes, target, start, end - start)
    else:
        integer.logic(plan, hart.vector.registers.lanes, target, start, end - start, scalar)


def _compute(hart: Hart, plan: Plan, start: i64, end: i64, scalar: i64, seen: i64) -> i64:
    """Compute one run of active elements. Return `seen`, which mask scans carry from run to run."""
    state = hart.vector
    family: i64 = plan.code & operations.FAMILY
    if family < _PURE:
        _compute_pure(hart, plan, plan.destination + start, start, end, scalar)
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


def _compute_masked(hart: Hart, plan: Plan, start: i64, end: i64, scalar: i64) -> i64:
    """Return how many elements were active."""
    state = hart.vector
    lanes = state.registers.lanes
    if plan.code < _PURE and not state.agnostic_ones:
        _compute_pure(hart, plan, STAGING, start, end, scalar)
        target: i64 = plan.destination + start
        return select(lanes, target, MASK + start, STAGING, target, end - start)
    active: i64 = 0
    seen: i64 = 0
    while start < end:
        stop: i64 = find(lanes, MASK, 0, start, end)
        if start < stop:
            seen = _compute(hart, plan, start, stop, scalar, seen)
            active += stop - start
        start = find(lanes, MASK, 1, stop, end)
        skip_masked_off(state, plan, stop, start)
    return active


@final
class Elementwise(VectorInstruction):
    """Each active element of the destination gets a value of its own."""

    def run(self, hart: Hart, plan: Plan) -> None:
        state = hart.vector
        start: i64 = state.vstart
        end: i64 = state.vl
        state.vstart = 0
        if start >= end:
            state.active_elements = 0
            return
        scalar: i64 = scalar_source(hart, plan)
        if plan.broadcasts:
            fill(state.registers.lanes, BROADCAST, u32(scalar & plan.sew_ones), end)
        elif plan.code == operations.SLIDE_UP:
            start = min(max(start, scalar), end)
        state.registers.prepare(plan.usage, 0 if start != 0 or plan.masked else end)
        if plan.masked:
            state.active_elements = _compute_masked(hart, plan, start, end, scalar)
        else:
            state.active_elements = end - start
            _compute(hart, plan, start, end, scalar, 0)
        skip_tail(state, plan, end)


def _reduce(hart: Hart, plan: Plan, total: i64) -> i64:
    state = hart.vector
    lanes = state.registers.lanes
    end: i64 = state.vl
    start: i64 = 0
    state.active_elements = 0
    while start < end:
        stop: i64 = find(lanes, MASK, 0, start, end) if plan.masked else end
        total = folds.reduce(plan, lanes, start, stop, total, hart.frm)
        state.active_elements += stop - start
        start = find(lanes, MASK, 1, stop, end)
    return total


@final
class Reduction(VectorInstruction):
    def run(self, hart: Hart, plan: Plan) -> None:
        state = hart.vector
        if state.vl == 0:
            state.active_elements = 0
            return
        state.registers.prepare(plan.usage, 0)
        total: i64 = _reduce(hart, plan, i64(state.registers.lanes[plan.right]))
        hart.fflags |= total >> FLAGS_SHIFT
        state.registers.lanes[plan.destination] = u32(total & 0xFFFF_FFFF)
        skip_tail(state, plan, 1)


@final
class MaskReduction(VectorInstruction):
    """vcpop and vfirst."""

    def run(self, hart: Hart, plan: Plan) -> None:
        hart.vector.registers.prepare(plan.usage, 0)
        hart.write_x(self.rd, _reduce(hart, plan, folds.NOT_FOUND if plan.code == operations.FIND_FIRST else 0))


@final
class ToScalar(VectorInstruction):
    def run(self, hart: Hart, plan: Plan) -> None:
        state = hart.vector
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
    def run(self, hart: Hart, plan: Plan) -> None:
        state = hart.vector
        state.active_elements = i64(state.vstart < state.vl)
        state.vstart = 0
        if state.active_elements != 0:
            state.registers.prepare(plan.usage, 0)
            state.registers.lanes[plan.destination] = u32(scalar_source(hart, plan) & plan.sew_ones)
            skip_tail(state, plan, 1)


@final
class Compress(VectorInstruction):
    def run(self, hart: Hart, plan: Plan) -> None:
        state = hart.vector
        state.registers.prepare(plan.usage, 0)
        state.active_elements = permutation.compress(plan, state.registers.lanes, state.vl)
        if state.vl != 0:
            skip_tail(state, plan, state.active_elements)


@final
class WholeRegisterMove(VectorInstruction):
    def run(self, hart: Hart, plan: Plan) -> None:
        state = hart.vector
        start: i64 = min(state.vstart, plan.capacity)
        state.active_elements = plan.capacity - start
        state.vstart = 0
        if start == 0:
            state.registers.move(self.rd, self.rs2, plan.registers_per_field)
        else:
            state.registers.prepare(plan.usage, 0)
            copy(state.registers.lanes, plan.destination + start, plan.left + start, plan.capacity - start)
