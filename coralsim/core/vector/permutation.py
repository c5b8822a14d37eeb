"""Slides, gathers and vcompress: elements that change position."""

from librt.vecs import vec
from mypy_extensions import i64, u8

from coralsim.core.vector import operations
from coralsim.core.vector.plan import NO_SCALAR, VectorPlan
from coralsim.core.vector.registers import STAGING, copy, element, fill, put_element


def _slide(plan: VectorPlan, data: vec[u8], start: i64, end: i64, offset: i64) -> None:
    size = plan.size
    copy(data, plan.destination + start * size, plan.left + (start + offset) * size, (end - start) * size)


def run(plan: VectorPlan, data: vec[u8], start: i64, end: i64, scalar: i64, vl: i64) -> None:
    """A source element at or past VLMAX reads as 0. For vslideup, `start` is not below the offset."""
    destination, source, vlmax, size = plan.destination, plan.left, plan.vlmax, plan.size
    match plan.code:
        case operations.SLIDE_UP:
            _slide(plan, data, start, end, -scalar)
        case operations.SLIDE_DOWN:
            first_zero: i64 = max(start, min(end, vlmax - scalar))
            _slide(plan, data, start, first_zero, scalar)
            fill(data, destination, first_zero, end, size, 0)
        case operations.SLIDE_ONE_UP:
            _slide(plan, data, max(start, 1), end, -1)
            if start == 0:
                put_element(data, destination, 0, size, scalar)
        case operations.SLIDE_ONE_DOWN:
            _slide(plan, data, start, min(end, vl - 1), 1)
            if end == vl:
                put_element(data, destination, vl - 1, size, scalar)
        case operations.GATHER if plan.scalar_kind != NO_SCALAR:
            fill(data, destination, start, end, size, element(data, source, scalar, size) if scalar < vlmax else i64(0))
        case operations.GATHER:
            for i in range(start, end):
                index: i64 = element(data, plan.right, i, plan.right_size)
                put_element(data, destination, i, size, element(data, source, index, size) & -i64(index < vlmax))


def compress(plan: VectorPlan, data: vec[u8], vl: i64) -> i64:
    """Return how many elements were kept."""
    size = plan.size
    kept: i64 = 0
    for i in range(vl):
        put_element(data, STAGING, kept, size, element(data, plan.left, i, size))
        kept += element(data, plan.right, i, 1)
    copy(data, plan.destination, STAGING, kept * size)
    return kept
