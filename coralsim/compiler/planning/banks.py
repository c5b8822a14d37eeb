"""Laying items out in the DTCM, so that those which are used together are in different banks."""

from collections.abc import Iterator, Mapping

from coralsim.compiler.planning.estimate import Estimate
from coralsim.compiler.planning.rivalries import Item, rivalries
from coralsim.config import Config
from coralsim.engines.arbiter import stripe_of

_WORTHWHILE = 0.9995
# A conflict that costs nothing here may under other timing, so it is avoided where that is nearly free.
_PRUDENCE = 0.02
_NEXT_BANK = -1


class Banks:
    def __init__(self, config: Config) -> None:
        self.count: int = config["dtcm.banks"]
        self.stripe = stripe_of(config)

    def shares(self, offset: int, size: int) -> dict[int, float]:
        """The part of these bytes that is in each bank."""
        first, last = offset // self.stripe, (offset + size - 1) // self.stripe
        if last - first > 2 * self.count:
            return dict.fromkeys(range(self.count), 1 / self.count)
        shares: dict[int, float] = {}
        for stripe in range(first, last + 1):
            inside = min(offset + size, (stripe + 1) * self.stripe) - max(offset, stripe * self.stripe)
            shares[stripe % self.count] = shares.get(stripe % self.count, 0) + inside / size
        return shares


class Arranger:
    """A layout is a sequence of items, among which are marks that skip to the next bank, as far as there is room."""

    def __init__(
        self, sizes: Mapping[Item, int], within: range, banks: Banks, estimate: Estimate, fixed: Mapping[Item, range]
    ) -> None:
        """Items lie `within` those offsets of the DTCM, and start at its steps. Others are `fixed` already."""
        self._items, self._sizes = list(sizes), list(sizes.values())
        self._within, self._banks, self._estimate = within, banks, estimate
        self._fixed = [banks.shares(span.start, len(span)) for span in fixed.values()]
        numbers = {item: number for number, item in enumerate((*sizes, *fixed))}
        known = (each for each in rivalries(estimate) if each.first in numbers and each.second in numbers)
        self._rivalries = [(numbers[each.first], numbers[each.second], each.weight, each.effect) for each in known]

    def packed(self) -> tuple[dict[Item, int], float]:
        """Each item's offset, and the estimate of cycles that goes with them."""
        return self._result(list(range(len(self._items))))

    def banked(self, comparisons: int) -> tuple[dict[Item, int], float]:
        """Start with the items spread out in order, and move or swap one at a time for as long as that helps."""
        count = len(self._items)
        marks = min(self._banks.count, count) - 1
        best = list(range(count))
        for mark in range(marks, 0, -1):
            best.insert(mark * count // (marks + 1), _NEXT_BANK)
        least = self._cycles(best)
        trials = comparisons // (len(self._rivalries) + count)
        ideal = self._estimate.cycles()
        while trials > 0 and ideal < least * _WORTHWHILE:
            scored = [(self._cycles(each), each) for each, _ in zip(_neighbours(best), range(trials), strict=False)]
            trials -= len(scored)
            cycles, sequence = min(scored, default=(least, best))
            if cycles >= least * _WORTHWHILE:
                break
            least, best = cycles, sequence
        return self._result(best)

    def _result(self, sequence: list[int]) -> tuple[dict[Item, int], float]:
        return dict(zip(self._items, self._offsets(sequence), strict=True)), self._cycles(sequence)

    def _offsets(self, sequence: list[int]) -> list[int]:
        offsets = [0] * len(self._sizes)
        at, stop, alignment = self._within.start, self._within.stop, self._within.step
        spare = stop - at - sum(self._sizes)
        for number in sequence:
            if number == _NEXT_BANK:
                gap = min(-at % self._banks.stripe, spare) // alignment * alignment
                at, spare = at + gap, spare - gap
            else:
                offsets[number] = at
                at += self._sizes[number]
        return offsets

    def _cycles(self, sequence: list[int]) -> float:
        shares = list(map(self._banks.shares, self._offsets(sequence), self._sizes)) + self._fixed
        slower = hindered = blocked = 0.0
        for first, second, weight, effect in self._rivalries:
            for bank, part in shares[first].items():
                if bank in shares[second]:
                    together = weight * part * shares[second][bank]
                    # The more of an operand a bank holds, the less often the engine leaves it.
                    held = (effect.steadiness * part) ** effect.rarity
                    slower += together * effect.slower
                    blocked += together * held * effect.blocked
                    hindered += together * (1 - held) * effect.hindered
        return self._estimate.cycles(slower, hindered, blocked) * (1 + _PRUDENCE * slower)


def _neighbours(sequence: list[int]) -> Iterator[list[int]]:
    """The nearest changes come first, as a long sequence does not get to try them all."""
    for distance in range(1, len(sequence)):
        for left in range(len(sequence) - distance):
            right = left + distance
            before, between, after = sequence[:left], sequence[left + 1 : right], sequence[right + 1 :]
            yield [*before, sequence[right], *between, sequence[left], *after]
            if between:
                yield [*before, *between, sequence[right], sequence[left], *after]
                yield [*before, sequence[right], sequence[left], *between, *after]
