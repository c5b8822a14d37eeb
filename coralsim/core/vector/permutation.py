"""Slides, gathers and vcompress: elements that change position."""

from librt.vecs import vec
from mypy_extensions import i64, u32

from coralsim.core.vector import operations
from coralsim.core.vector.lanes import COUNT, LANE, LANES, STAGING, copy, fill
from coralsim.core.vector.plan import NO_SCALAR, VectorPlan


def run(plan: VectorPlan, lanes: vec[u32], start: i64, end: i64, scalar: i64, vl: i64) -> None:
    """A source element at or past VLMAX reads as 0. For vslideup, `start` is not below the offset."""
    assert len(lanes) == LANES
    destination, source, vlmax = plan.destination, plan.left, plan.vlmax
    match plan.code:
        case operations.SLIDE_UP:
            copy(lanes, destination + start, source + start - scalar, end - start)
        case operations.SLIDE_DOWN:
            first_zero: i64 = max(start, min(end, vlmax - scalar))
            copy(lanes, destination + start, source + start + scalar, first_zero - start)
            fill(lanes, destination + first_zero, 0, end - first_zero)
        case operations.SLIDE_ONE_UP:
            copy(lanes, destination + start, source + start - 1, end - start)
            if start == 0:
                lanes[destination] = u32(scalar & plan.sew_ones)
        case operations.SLIDE_ONE_DOWN:
            copy(lanes, destination + start, source + start + 1, end - start)
            if end == vl:
                lanes[destination + vl - 1] = u32(scalar & plan.sew_ones)
        case operations.GATHER if plan.scalar_kind != NO_SCALAR:
            fill(lanes, destination + start, lanes[source + scalar] if scalar < vlmax else u32(0), end - start)
        case operations.GATHER:
            indices = plan.right
            for i in range(start, end):
                index = i64(lanes[(indices + i) & LANE])
                lanes[(destination + i) & LANE] = lanes[(source + index) & LANE] & (0 - u32(index < vlmax))


def compress(plan: VectorPlan, lanes: vec[u32], vl: i64) -> i64:
    """Return how many elements were kept."""
    assert len(lanes) == LANES
    source: i64 = plan.left & LANE
    selector: i64 = plan.right & LANE
    kept: i64 = 0
    for i in range(vl & COUNT):
        lanes[STAGING + (kept & COUNT)] = lanes[source + i]
        kept += i64(lanes[selector + i])
    copy(lanes, plan.destination, STAGING, kept)
    return kept
