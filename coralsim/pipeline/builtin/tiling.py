"""Which tiles are worth trying, and which of them the cost model likes best."""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import product
from math import inf
from typing import NamedTuple

from coralsim.pipeline.compiler import Pipeline
from coralsim.pipeline.language.spans import ceil_div, round_up

Tile = tuple[int, ...]

_GROWTH = 1.3
_FINALISTS = 12
_FINALISTS_OF_A_KIND = 3


class Candidate(NamedTuple):
    tile: Tile
    order: str
    pipeline: Pipeline


def sizes_along(extent: int, granule: int, largest: int) -> list[int]:
    """Whole blocks: powers of two and a finer series, but none that leaves a sliver for the last of a few tiles."""
    powers = (granule << power for power in range(extent.bit_length()))
    sizes = {extent, granule, *(size for size in powers if round_up(extent, size) - extent <= extent // 8)}
    size = granule
    while size < min(extent, largest):
        sizes.add(round_up(ceil_div(extent, ceil_div(extent, size)), granule))
        size = max(int(size * _GROWTH) // granule * granule, size + granule)
    return sorted(size for size in sizes if size <= min(extent, largest)) or [1]


def explore(sizes: list[list[int]], compile_tile: Callable[[Tile], list[Candidate]]) -> list[Candidate]:
    """Improve one dimension at a time. A whole axis changes the loop's structure, so each mix of them is a start."""
    seen: list[Candidate] = []

    @cache
    def cost(tile: Tile) -> float:
        found = compile_tile(tile)
        seen.extend(found)
        return min((each.pipeline.estimate for each in found), default=inf)

    def best_along(tile: Tile, index: int) -> Tile:
        best = tile
        for size in sizes[index]:
            other = (*tile[:index], size, *tile[index + 1 :])
            if cost(other) == inf and size > tile[index]:
                break
            best = min(best, other, key=cost)
        return best

    for tile in product(*({along[0], along[-1]} for along in sizes)):
        before = inf
        while cost(tile) < before:
            before = cost(tile)
            moves = [best_along(tile, index) for index in range(len(sizes))]
            tile = min(moves, key=cost)
    return seen


def choose(candidates: Iterable[Candidate]) -> Candidate:
    """Placing is slow, so only the likeliest are placed: a few for each mix of slots, as that decides the conflicts."""
    best: Candidate | None = None
    placed: list[tuple[int, ...]] = []
    for candidate in sorted(candidates, key=lambda each: each.pipeline.estimate):
        if best and (len(placed) == _FINALISTS or candidate.pipeline.estimate >= best.pipeline.plan.estimate):
            break
        kind = tuple(candidate.pipeline.slot_counts.values())
        if placed.count(kind) < _FINALISTS_OF_A_KIND:
            placed.append(kind)
            if best is None or candidate.pipeline.plan.estimate < best.pipeline.plan.estimate:
                best = candidate
    assert best is not None
    return best
