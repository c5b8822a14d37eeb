"""Storages that share a range of memory by their lifetimes."""

from collections.abc import Iterable, Mapping, Sequence

from coralsim.compiler.graph import Storage
from coralsim.compiler.memory.lifetimes import Lifetimes

Span = tuple[int, int]

# The steps of lifetimes that a search for a better order may go through in all, and its most tries.
_EFFORT, _MOST_TRIES = 60_000, 24


class Arena:
    """In the order of `sizes`, each takes the lowest offset that is free all its life, unless that passes the limit."""

    def __init__(self, sizes: Mapping[Storage, int], lives: Lifetimes, steps: int, limit: int) -> None:
        self.offsets: dict[Storage, int] = {}
        self._taken: list[list[Span]] = [[] for _ in range(steps + 2)]
        for storage, size in sizes.items():
            moments = [self._taken[step] for span in lives[storage] for step in span]
            taken = {span for spans in moments for span in spans}
            if (start := next((start for start, room in _gaps(taken, limit) if room >= size), None)) is not None:
                self.offsets[storage] = start
                for spans in moments:
                    spans.append((start, start + size))
        self.peak = max((offset + sizes[each] for each, offset in self.offsets.items()), default=0)
        self.left_out = {each: size for each, size in sizes.items() if each not in self.offsets}

    @classmethod
    def packed(cls, sizes: Mapping[Storage, int], lives: Lifetimes, steps: int, limit: int) -> "Arena":
        """The largest go first. While that leaves gaps, what ends highest is moved forward in the order."""
        order = sorted(sizes, key=lambda each: -sizes[each])
        best = latest = cls({each: sizes[each] for each in order}, lives, steps, limit)
        least = max(map(best.in_use, range(-1, steps + 1)))
        work = sum(len(span) for each in sizes for span in lives[each])
        for _ in range(min(_MOST_TRIES, _EFFORT // (work + 1))):
            if best.peak <= least or latest.left_out:
                break
            highest = order.index(max(order, key=lambda each: latest.offsets[each] + sizes[each]))
            order.insert(highest // 4, order.pop(highest))
            latest = cls({each: sizes[each] for each in order}, lives, steps, limit)
            best = latest if latest.peak < best.peak and not latest.left_out else best
        return best

    def largest_gap(self, step: int, limit: int) -> Span:
        """Its start and its size."""
        return max(_gaps(self._taken[step], limit), key=lambda gap: gap[1])

    def in_use(self, step: int) -> int:
        return sum(stop - start for start, stop in self._taken[step])


def _gaps(taken: Iterable[Span], limit: int) -> Sequence[Span]:
    gaps, free = [], 0
    for start, stop in [*sorted(taken), (limit, limit)]:
        gaps.append((free, max(0, start - free)))
        free = max(free, stop)
    return gaps
