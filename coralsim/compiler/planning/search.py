"""Which tiles are worth trying. A tile is a rung on each of some ladders, which lead down from the whole."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from coralsim.compiler.sizes import ceil_div, round_up

Rungs = tuple[int, ...]

_GROWTH = 1.3


def sizes_along(extent: int, grain: int) -> list[int]:
    """Tile sizes from the whole down to one grain.

    Each is the least for its number of tiles, so none leaves a sliver.
    """
    sizes, tiles = {extent: None}, 1
    while tiles * grain < extent:
        tiles = max(int(tiles * _GROWTH), tiles + 1)
        sizes[round_up(ceil_div(extent, tiles), grain)] = None
    return list(sizes)


def largest_tiles(lengths: Sequence[int], fits: Callable[[Rungs], bool], above: Rungs = ()) -> list[Rungs]:
    """The tiles that fit, and would not if they were larger. It is quickest with the longest ladder last."""
    if len(above) == len(lengths) - 1:
        rung = 0 if fits((*above, 0)) else bisect_left(range(lengths[-1]), True, key=lambda at: fits((*above, at)))
        return [(*above, rung)] if rung < lengths[-1] else []
    found: dict[Rungs, Rungs] = {}
    for rung in range(lengths[len(above)]):
        for each in largest_tiles(lengths, fits, (*above, rung)):
            found.setdefault(each[len(above) + 1 :], each)
        if not all(map(any, found)):
            break
    return list(found.values())


def improved(lengths: Sequence[int], cost: Callable[[Rungs], float], tile: Rungs, reach: int) -> Rungs:
    """Move along one ladder at a time, by up to `reach` rungs, while that helps. Small tiles overlap more."""
    while True:
        others = [
            (*tile[:ladder], rung, *tile[ladder + 1 :])
            for ladder, length in enumerate(lengths)
            for rung in range(max(tile[ladder] - reach, 0), min(tile[ladder] + 1 + reach, length))
        ]
        if (best := min([tile, *others], key=cost)) == tile:
            return tile
        tile = best
