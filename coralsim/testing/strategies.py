"""Hypothesis strategies for what kernels and shells get wrong. Each shrinks toward the plainest case."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import hypothesis
import numpy
from hypothesis import strategies as st
from numpy.typing import DTypeLike, NDArray

from coralsim.config import Value
from coralsim.errors import CoralsimError

Shape = int | Sequence[int]

# The first value of each is the plainest, and the last two are its extremes.
_TIMING_CHOICES: dict[str, tuple[Value, ...]] = {
    "dram.latency": (20, 2, 5, 10, 40, 80, 1, 200),
    "dram.jitter": (0, 1, 7, 0, 50),
    "dma.jitter": (0, 3, 20, 0, 200),
    "dma.burst_bytes": (256, 64, 4096, 32),
    "dma.bytes_per_cycle": (16, 8, 16, 2),
    "dma.descriptor_cycles": (4, 0, 50),
    "dma.beat_cycles": (7, 0, 20),
    "dma.queue_depth": (16, 1, 64, 0),
    "matrix.block_cycles": (16, 32, 16, 128),
    "matrix.start_cycles": (0, 10, 0, 300),
}
_FASTEST = {key: choices[-2] for key, choices in _TIMING_CHOICES.items()}
_SLOWEST = {key: choices[-1] for key, choices in _TIMING_CHOICES.items() if key != "dma.queue_depth"}
EXTREME_TIMINGS = (
    _FASTEST,
    {key: value for key, value in _SLOWEST.items() if not key.startswith("matrix.")},
    _FASTEST | {key: value for key, value in _SLOWEST.items() if key.startswith("matrix.")},
    {"dram.jitter": 50, "dma.jitter": 200, "jitter.seed": 1},
)
_TIMING_CHANGES = [
    (key, value) for key, choices in _TIMING_CHOICES.items() for value in sorted({*choices} - {choices[0]})
]

_FLOAT_BOUND = 100.0
_BOUNDARY = 32


def for_all(
    *strategies: st.SearchStrategy[Any], examples: int | None = None, **by_name: st.SearchStrategy[Any]
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Hypothesis's `given`, set up for simulations: no deadline, and only one failure, shrunk."""
    settings = hypothesis.settings(
        max_examples=hypothesis.settings().max_examples if examples is None else examples,
        deadline=None,
        report_multiple_bugs=False,
        # The last would run the case hundreds of times more, to say which lines of the simulator it reaches.
        phases=[phase for phase in hypothesis.settings().phases if phase is not hypothesis.Phase.explain],
        suppress_health_check=[*hypothesis.settings().suppress_health_check, hypothesis.HealthCheck.too_slow],
    )
    return lambda test: settings(hypothesis.given(*strategies, **by_name)(test))


def ragged_sizes(tile: int, max_tiles: int = 4, *, smallest: int = 1) -> st.SearchStrategy[int]:
    """Sizes up to `max_tiles` tiles, often a whole number of tiles, one more or one less."""
    if tile < 1 or not 0 <= smallest <= tile * max_tiles or max_tiles < 1:
        raise CoralsimError(f"there are no sizes from {smallest} up to {max_tiles} tiles of {tile}")
    largest = tile * max_tiles

    def size(choices: tuple[int, int, int]) -> int:
        tiles, edge, rest = choices
        return min(max(tiles * tile + (1, tile, tile - 1, rest, rest)[edge], smallest), largest)

    return st.tuples(st.integers(0, max_tiles - 1), st.integers(0, 4), st.integers(0, tile)).map(size)


def ragged_shapes(tile: Sequence[int], max_tiles: int = 3, *, smallest: int = 1) -> st.SearchStrategy[tuple[int, ...]]:
    """`ragged_sizes` in each dimension of a tile."""
    return st.tuples(*(ragged_sizes(length, max_tiles, smallest=smallest) for length in tile))


def alignments(dtype: DTypeLike = numpy.uint8) -> st.SearchStrategy[int]:
    """Offsets in bytes from a 32-byte boundary, for a `Buffer` or an `Output`, that keep `dtype` aligned."""
    return st.sampled_from(range(0, _BOUNDARY, numpy.dtype(dtype).itemsize))


def timings() -> st.SearchStrategy[dict[str, Value]]:
    """Settings for other speeds of the DRAM, the DMA and the matrix engine, with seeded jitter. They shrink to none."""

    def settings(changes: list[tuple[str, Value]], seed: int) -> dict[str, Value]:
        jitters = any(key.endswith(".jitter") for key, _ in changes)
        return dict(changes) | ({"jitter.seed": seed} if jitters else {})

    return st.builds(settings, st.lists(st.sampled_from(_TIMING_CHANGES), max_size=8), st.integers(0, 2**32 - 1))


def tensors(
    dtype: DTypeLike, shape: Shape | st.SearchStrategy[Shape], low: float | None = None, high: float | None = None
) -> st.SearchStrategy[NDArray[Any]]:
    """Arrays of values from `low` through `high`: the whole range of an integer type, and ±100 for a float.

    Every element is random, or random among the extremes, so that no misplaced one goes unseen. That takes one draw,
    whatever the size. They shrink to 1, 2, 3 and so on.
    """
    element: numpy.dtype[Any] = numpy.dtype(dtype)
    is_integer = element.kind in "iub"
    if is_integer:
        least, most = (0, 1) if element.kind == "b" else (numpy.iinfo(element).min, numpy.iinfo(element).max)
    bottom = low if low is not None else least if is_integer else -_FLOAT_BOUND
    top = high if high is not None else most if is_integer else _FLOAT_BOUND
    if not (least <= bottom <= top <= most if is_integer else bottom <= top and math.isfinite(top - bottom)):
        raise CoralsimError(f"a tensor of {element} cannot have values from {bottom} through {top}")
    extremes = [value for value in (bottom, top, top, bottom, 0, 1, -1) if bottom <= value <= top]
    start = min(max(1, bottom), top)

    def fill(lengths: Shape, style: int, seed: int) -> NDArray[Any]:
        generator = numpy.random.default_rng(seed)
        values: NDArray[Any]
        if style == 0:
            period = int(min(top - start + 1, 251))
            steps = numpy.arange(numpy.prod(lengths, dtype=int)).reshape(lengths) % period
            values = steps.astype(element) + numpy.array(start, element)
        elif style == 1:
            values = generator.choice(numpy.array(extremes, element), lengths)
        elif is_integer:
            values = generator.integers(int(bottom), int(top), lengths, element, endpoint=True)
        else:
            values = generator.uniform(bottom, top, lengths)
        return numpy.asarray(values).astype(element)

    shapes = shape if isinstance(shape, st.SearchStrategy) else st.just(shape)
    return st.tuples(shapes, _STYLES, _SEEDS).map(lambda choices: fill(*choices))


_STYLES, _SEEDS = st.integers(0, 5), st.integers(0, 2**32 - 1)
