"""Ranges of memory that jobs lay claim to."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from coralsim.events import Descriptor, Job

# What the bytes are to whoever uses them. The first four are written.
STORED: Final = 0
DESTINATION: Final = 1
MATRIX_O: Final = 2
OUTPUT: Final = 3  # of a plug-in's device, as is INPUT
LOADED: Final = 4
EXECUTED: Final = 5
SOURCE: Final = 6
DESCRIPTOR: Final = 7
MATRIX_A: Final = 8
MATRIX_B: Final = 9
INPUT: Final = 10

_FEWEST_WORTH_PRUNING: Final = 32


@final
@mypyc_attr(acyclic=True)
class Claim:
    """A use of the bytes from `start` up to `end`. An access by the core or the host is a job with the number 0."""

    def __init__(self, start: i64, end: i64, role: i64, job: Job, descriptor: Descriptor | None, turn: i64) -> None:
        self.start: Final = start
        self.end: Final = end
        self.role: Final = role
        self.job: Final = job
        self.descriptor: Final = descriptor
        self.turn: Final = turn  # the descriptor's place among all that the DMA was given

    @property
    def writes(self) -> bool:
        return self.role <= OUTPUT

    def part(self, start: i64, end: i64) -> "Claim":
        return Claim(start, end, self.role, self.job, self.descriptor, self.turn)


@final
class Claims:
    """For each byte, the last claim of one engine. Its jobs end in order, so that is the one to wait for.

    A claim lapses by itself once the program has seen as many jobs finish as its number.
    """

    def __init__(self) -> None:
        self._sorted: list[Claim] = []  # they do not overlap
        self._last_job: i64 = 0
        self._prune_at: i64 = _FEWEST_WORTH_PRUNING
        self._lowest: i64 = 0

    def find(self, start: i64, end: i64, seen: i64) -> Claim | None:
        """The first claim on any of these bytes by a job after the first `seen`."""
        return self._search(start, end, seen) if self.may_have(end, seen) else None

    def may_have(self, end: i64, seen: i64) -> bool:
        return self._last_job > seen and end > self._lowest

    def _search(self, start: i64, end: i64, seen: i64) -> Claim | None:
        claims = self._sorted
        index = self._first_ending_after(start)
        while index < len(claims) and claims[index].start < end:
            if claims[index].job.number > seen:
                return claims[index]
            index += 1
        return None

    def add(self, claim: Claim, seen: i64) -> None:
        if self._last_job <= seen:
            self._sorted.clear()
        elif len(self._sorted) >= self._prune_at:
            self._sorted = [each for each in self._sorted if each.job.number > seen]
            self._prune_at = 2 * len(self._sorted) + _FEWEST_WORTH_PRUNING
        self._last_job = claim.job.number
        claims = self._sorted
        if not claims or claims[-1].end <= claim.start:
            claims.append(claim)
        else:
            self._overlay(claim)
        self._lowest = claims[0].start

    def _overlay(self, claim: Claim) -> None:
        claims = self._sorted
        first = self._first_ending_after(claim.start)
        last = first
        while last < len(claims) and claims[last].start < claim.end:
            last += 1
        if first == last:
            claims.insert(first, claim)
            return
        left, right = claims[first], claims[last - 1]
        if left is right and claim.start <= left.start and left.end <= claim.end:
            claims[first] = claim
            return
        before = [left.part(left.start, claim.start)] if left.start < claim.start else []
        after = [right.part(claim.end, right.end)] if right.end > claim.end else []
        claims[first:last] = [*before, claim, *after]

    def _first_ending_after(self, address: i64) -> i64:
        low: i64 = 0
        high: i64 = len(self._sorted)
        while low < high:
            middle: i64 = (low + high) >> 1
            if self._sorted[middle].end > address:
                high = middle
            else:
                low = middle + 1
        return low

    def copy(self) -> "Claims":
        other = Claims()
        other._sorted = self._sorted.copy()
        other._last_job, other._prune_at, other._lowest = self._last_job, self._prune_at, self._lowest
        return other
