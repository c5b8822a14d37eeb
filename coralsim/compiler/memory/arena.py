"""Storages that share a range of memory by their lifetimes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from coralsim.compiler.graph import Storage

Span = tuple[int, int]

# The steps of lifetimes that a search for a better order may go through in all, and its most tries.
_EFFORT, _MOST_TRIES = 60_000, 24


class Member(NamedTuple):
    """Of a group, with its bytes from the group's start on, and the steps during which it needs them."""

    storage: Storage
    start: int
    stop: int
    steps: Sequence[int]


@dataclass(frozen=True, eq=False)
class Group:
    """Storages whose distances from each other are settled."""

    members: Sequence[Member]

    @cached_property
    def nbytes(self) -> int:
        return max(each.stop for each in self.members)


class Arena:
    """Each group in turn takes the lowest offset that is free all its life, unless that passes the limit."""

    def __init__(self, groups: Sequence[Group], steps: int, limit: int) -> None:
        self.offsets: dict[Group, int] = {}
        self._taken: list[list[Span]] = [[] for _ in range(steps + 2)]
        for group in groups:
            if (offset := self._lowest(group)) + group.nbytes <= limit:
                self.offsets[group] = offset
                for _, start, stop, life in group.members:
                    for step in life:
                        self._taken[step].append((offset + start, offset + stop))
        self.peak = max((offset + each.nbytes for each, offset in self.offsets.items()), default=0)
        self.left_out = [each for each in groups if each not in self.offsets]

    def _lowest(self, group: Group) -> int:
        # The group cannot start strictly between the two of any pair.
        barred = [
            (start - member.stop, stop - member.start)
            for member in group.members
            for start, stop in {span for step in member.steps for span in self._taken[step]}
        ]
        offset = 0
        for after, before in sorted(barred):
            if offset <= after:
                break
            offset = max(offset, before)
        return offset

    @classmethod
    def packed(cls, groups: Sequence[Group], steps: int, limit: int) -> "Arena":
        """The largest go first. While that leaves gaps, what ends highest is moved forward in the order."""
        order = sorted(groups, key=lambda each: -each.nbytes)
        best = latest = cls(order, steps, limit)
        least = max(map(best.in_use, range(-1, steps + 1)))
        work = sum(len(member.steps) for each in groups for member in each.members)
        for _ in range(min(_MOST_TRIES, _EFFORT // (work + 1))):
            if best.peak <= least or latest.left_out:
                break
            highest = order.index(max(order, key=lambda each: latest.offsets[each] + each.nbytes))
            order.insert(highest // 4, order.pop(highest))
            latest = cls(order, steps, limit)
            best = latest if latest.peak < best.peak and not latest.left_out else best
        return best

    def largest_gap(self, step: int, limit: int) -> Span:
        """Its start and its size."""
        return max(_gaps(self._taken[step], limit), key=lambda gap: gap[1])

    def in_use(self, step: int) -> int:
        return self.peak - sum(size for _, size in _gaps(self._taken[step], self.peak))


def _gaps(taken: Iterable[Span], limit: int) -> Sequence[Span]:
    gaps, free = [], 0
    for start, stop in [*sorted(taken), (limit, limit)]:
        gaps.append((free, max(0, start - free)))
        free = max(free, stop)
    return gaps
