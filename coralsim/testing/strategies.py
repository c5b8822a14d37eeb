"""Hypothesis strategies for what kernels and shells get wrong. Each shrinks toward the plainest case."""

import math
import random
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import hypothesis
import numpy
from hypothesis import strategies as st
from numpy.typing import DTypeLike, NDArray

from coralsim.config import Value
from coralsim.errors import CoralsimError

Shape = int | Sequence[int]
_Fill = Callable[[Shape, int], NDArray[Any]]

_TIMING_CHOICES: dict[str, tuple[Value, ...]] = {
    "dram.latency": (1, 2, 5, 10, 40, 80, 200),
    "dram.jitter": (0, 1, 7, 50),
    "dma.jitter": (0, 3, 20, 200),
    "dma.burst_bytes": (4096, 64, 32),
    "dma.bytes_per_cycle": (16, 8, 2),
    "dma.descriptor_cycles": (0, 50),
    "dma.beat_cycles": (0, 20),
    "dma.queue_depth": (64, 1, 0),
    "matrix.block_cycles": (16, 32, 128),
    "matrix.start_cycles": (0, 10, 300),
}
_FAST = {key: choices[0] for key, choices in _TIMING_CHOICES.items()}
# A short queue stalls the core, which hides a missing wait rather than show it.
_SLOW = {key: choices[-1] for key, choices in _TIMING_CHOICES.items() if key != "dma.queue_depth"}
EXTREME_TIMINGS: tuple[dict[str, Value], ...] = (
    _FAST,
    {key: value for key, value in _SLOW.items() if not key.startswith("matrix.")},
    _FAST | {key: value for key, value in _SLOW.items() if key.startswith("matrix.")},
    {"dram.jitter": 50, "dma.jitter": 200, "jitter.seed": 1},
)
# The easiest to read come first, as that is where a failure shrinks to.
_FIRST_TIMINGS: tuple[dict[str, Value], ...] = (
    {},
    {"dram.latency": 200},
    {"dram.latency": 1},
    {"matrix.start_cycles": 300},
    {"dma.queue_depth": 0},
    *EXTREME_TIMINGS,
)

_FLOAT_BOUND = 100.0
_BOUNDARY = 32
_SEEDS = st.integers(0, 2**32 - 1)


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


@lru_cache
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


@cache
def timings(count: int = 24, seed: int = 0) -> st.SearchStrategy[dict[str, Value]]:
    """Settings for other speeds of the DRAM, the DMA and the matrix engine, with seeded jitter. They shrink to none.

    There are `count` of them: the extremes, and mixtures made from `seed`. A guest keeps a machine for each, because a
    small case runs several times faster on a machine that has seen the program than on a new one.
    """
    if count < 1:
        raise CoralsimError(f"timings needs a count of at least 1, not {count}")
    generator = random.Random(seed)
    mixtures = (
        {key: generator.choice(choices) for key, choices in _TIMING_CHOICES.items() if generator.random() < 0.6}
        | {"jitter.seed": generator.getrandbits(32)}
        for _ in range(count)
    )
    return st.sampled_from([*_FIRST_TIMINGS, *mixtures][:count]).map(dict)


def tensors(
    dtype: DTypeLike, shape: Shape | st.SearchStrategy[Shape], low: float | None = None, high: float | None = None
) -> st.SearchStrategy[NDArray[Any]]:
    """Arrays of values from `low` through `high`: the whole range of an integer type, and ±100 for a float.

    Every element is random, or random among the extremes, so that no misplaced one goes unseen. That takes one draw,
    whatever the size. They shrink to 1, 2, 3 and so on.
    """
    return _tensors(shape, _filler(numpy.dtype(dtype), low, high))


@st.composite
def _tensors(draw: st.DrawFn, shape: Shape | st.SearchStrategy[Shape], fill: _Fill) -> NDArray[Any]:
    return fill(draw(shape) if isinstance(shape, st.SearchStrategy) else shape, draw(_SEEDS))


@lru_cache
def _filler(element: numpy.dtype[Any], low: float | None, high: float | None) -> _Fill:
    is_integer = element.kind in "iub"
    if is_integer:
        least, most = (0, 1) if element.kind == "b" else (numpy.iinfo(element).min, numpy.iinfo(element).max)
    bottom = low if low is not None else least if is_integer else -_FLOAT_BOUND
    top = high if high is not None else most if is_integer else _FLOAT_BOUND
    if not (least <= bottom <= top <= most if is_integer else bottom <= top and math.isfinite(top - bottom)):
        raise CoralsimError(f"a tensor of {element} cannot have values from {bottom} through {top}")
    extremes = numpy.array([each for each in (bottom, top, top, bottom, 0, 1, -1) if bottom <= each <= top], element)
    # The count repeats after a prime, so that no two tiles look alike.
    start = 1 if bottom <= 1 < top else bottom
    counting = numpy.array([start + step for step in range(int(min(top - start + 1, 127)))], element)

    def fill(shape: Shape, seed: int) -> NDArray[Any]:
        if seed == 0:
            return numpy.resize(counting, shape)
        generator = numpy.random.default_rng(seed)
        if seed % 4 == 3:
            return numpy.asarray(generator.choice(extremes, shape))
        if is_integer:
            return generator.integers(int(bottom), int(top), shape, element, endpoint=True)
        return generator.uniform(bottom, top, shape).astype(element)

    return fill
