"""Storages that share a range of memory by their lifetimes."""

from collections.abc import Iterable, Sequence

Span = tuple[int, int]


class Arena:
    def __init__(self, steps: int) -> None:
        self.peak = 0
        self._taken: list[list[Span]] = [[] for _ in range(steps + 2)]

    def place(self, size: int, life: Sequence[range], limit: int) -> int | None:
        """At the lowest offset that is free for all its life, if it then ends within the limit."""
        moments = [self._taken[step] for span in life for step in span]
        taken = {span for spans in moments for span in spans}
        start = next((start for start, room in _gaps(taken, limit) if room >= size), None)
        if start is not None:
            self.peak = max(self.peak, start + size)
            for spans in moments:
                spans.append((start, start + size))
        return start

    def largest_gap(self, step: int, limit: int) -> Span:
        """Its start and its size."""
        return max(_gaps(self._taken[step], limit), key=lambda gap: gap[1])

    def in_use(self, step: int) -> int:
        return sum(stop - start for start, stop in self._taken[step])


def _gaps(taken: Iterable[Span], limit: int) -> list[Span]:
    gaps, free = [], 0
    for start, stop in [*sorted(taken), (limit, limit)]:
        gaps.append((free, max(0, start - free)))
        free = max(free, stop)
    return gaps
