"""Chooses the chains that run in stripes: as few rounds as will bring what is in memory at once under a budget."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import accumulate
from math import inf
from typing import NamedTuple

import numpy as np

from coralsim.compiler.graph import Map, Storage
from coralsim.compiler.jobs import SLACK
from coralsim.compiler.memory.layout import ALIGNMENT, padded
from coralsim.compiler.memory.lifetimes import Lifetimes, overwritten
from coralsim.compiler.memory.stripes import Sweep, Track, lead, progress, striped
from coralsim.compiler.sizes import ceil_div, round_up
from coralsim.compiler.steps import Overlap, Step

_MOST_STEPS = 64
_ROUNDS = (256, 128, 64, 48, 32, 24, 16, 12, 8, 6, 4, 3, 2)


class _Chain(NamedTuple):
    """Steps from `first` on, in which the last makes `rows` a round; 0 stands for one whole step."""

    first: int
    rows: int
    nbytes: int
    jobs: float
    dying: Storage | None = None
    """The input that its output overwrites."""
    smaller: float = inf
    """The bytes of the smaller of those two."""


def _written(steps: Sequence[Step]) -> Counter[Storage]:
    """How many elements of each."""
    written: Counter[Storage] = Counter()
    for step in steps:
        written.update({each.storage: each.size for each in step.layer.writes})
    return written


def with_late_borders(steps: Sequence[Step]) -> list[Step]:
    """A border is filled after the inside that follows it is written, since an input may lie there until then."""
    ordered: list[Step] = []
    written, fills = _written(steps), 0
    for step in steps:
        layer = step.layer
        storage = layer.output.storage if isinstance(layer, Map) else None
        if not fills or storage is not ordered[-1].layer.writes[0].storage:
            fills = 0
        if storage and written[storage] == storage.size and not layer.reads:
            ordered.append(step)
            fills += 1
        else:
            reads_border = any(each.storage is storage for each in layer.reads)
            ordered.insert(len(ordered) - (0 if reads_border else fills), step)
            fills = 0
    return ordered


class Chains:
    def __init__(self, steps: Sequence[Step], lives: Lifetimes) -> None:
        self._steps, self._lives = steps, {storage: spans[0] for storage, spans in lives.items()}
        written = _written(steps)
        self._sweeps = [
            Sweep.of(layer) if isinstance(layer, Map) and self._can_be_cut(layer, written) else None
            for layer in (step.layer for step in steps)
        ]
        self._born: list[list[Storage]] = [[] for _ in range(len(steps) + 2)]
        changes = [0] * (len(steps) + 2)
        for storage, life in self._lives.items():
            self._born[life.start].append(storage)
            changes[life.start + 1] += padded(storage.nbytes)
            changes[life.stop] -= padded(storage.nbytes)
        self._before = list(accumulate(changes))
        shared = self._shared = overwritten(steps, lives)
        self._alone = [
            self._before[index] + sum(padded(each.nbytes) for each in self._born[index] if each not in shared)
            for index in range(len(steps))
        ]
        self._most = max(self._alone, default=0)
        self._ending, self.least = cache(self._chains_ending), cache(self._find_least)

    def _can_be_cut(self, layer: Map, written: Counter[Storage]) -> bool:
        """Only if each element is written once can the rows of a chain go in any order that has them ready."""
        storage = layer.output.storage
        is_once = storage in self._lives and written[storage] == storage.size
        return is_once and min(layer.output.strides, default=-1) >= 0 and layer.output.size > 1

    def _find_least(self, apart: int) -> int:
        """The least budget that can be met, if tensors of up to `apart` bytes do not overlap."""
        peaks, ends = [0], max(self._before[0], self._before[len(self._steps)])
        for last in range(len(self._steps)):
            options = (each for each in self._options(last, ends, 1) if each.smaller > apart)
            peaks.append(min(max(peaks[each.first], each.nbytes) for each in options))
        return peaks[-1]

    def within(self, budget: int, is_thorough: bool, apart: int = 0) -> list[Step]:
        """Unless it `is_thorough`, chains are chosen by their thinnest stripes, which are then made as thick as fit."""
        budget = max(budget, self.least(apart))

        def options(last: int, kinds: int, length: int = _MOST_STEPS) -> Iterator[_Chain]:
            return (e for e in self._options(last, budget, kinds, length) if e.nbytes <= budget and e.smaller > apart)

        best: list[tuple[float, _Chain | None]] = [(0, None)]
        for last in range(len(self._steps)):
            costs = [(best[e.first][0] + e.jobs, e) for e in options(last, len(_ROUNDS) if is_thorough else 1)]
            best.append(min(costs, key=lambda cost: cost[0], default=(inf, None)))
        chains: list[_Chain] = []
        stop = len(self._steps)
        while chain := best[stop][1]:
            if not is_thorough:
                thicker = options(stop - 1, len(_ROUNDS), stop - chain.first)
                chain = min((e for e in thicker if e.first == chain.first), key=lambda e: e.jobs)
            chains.insert(0, chain)
            stop = chain.first
        return self._in_stripes(chains)

    def _in_stripes(self, chains: Sequence[_Chain]) -> list[Step]:
        steps: list[Step] = []
        spans: dict[Storage, range] = {}
        for chain, stop in zip(chains, [*(each.first for each in chains[1:]), len(self._steps)], strict=False):
            some, born = self._steps[chain.first : stop], [e for some in self._born[chain.first : stop] for e in some]
            inside = [each for each in born if self._lives[each].stop <= stop]
            if chain.dying:
                steps += _overwriting(some, chain.rows, inside, chain.dying, spans)
            elif chain.rows:
                steps += striped(some, chain.rows, inside)
            else:
                steps += some
                sources = {each: self._shared[each].input for each in born if each in self._shared}
                spans |= {each: spans[source] for each, source in sources.items() if source in spans}
        return steps

    def _options(self, last: int, budget: int, kinds: int, length: int = _MOST_STEPS) -> Iterator[_Chain]:
        yield _Chain(last, 0, self._alone[last], 0)
        if (sweep := self._sweeps[last]) and max(self._alone[max(0, last - _MOST_STEPS) : last + 1]) > budget:
            for rows in dict.fromkeys(ceil_div(sweep.rows, rounds) for rounds in _ROUNDS[:kinds]):
                yield from self._ending(last, rows, length)

    def _chains_ending(self, last: int, rows: int, length: int) -> list[_Chain]:
        """The chains of at most that length. Each window has the size that a round in the middle needs."""
        sweeps: list[Sweep] = []
        unordered: set[Storage] = set()
        for sweep in self._sweeps[max(0, last + 1 - length) : last + 1][::-1]:
            if not sweep or sweep.output.storage in unordered:
                break
            sweeps.append(sweep)
            unordered.update(each.storage for each in sweep.inputs if each.stride <= 0)
        total, output = sweeps[0].rows, sweeps[0].output.storage
        dying: set[Storage] = set()
        reaches: dict[Storage, list[tuple[int, int, int]]] = {}
        windows, steady, jobs, chains = np.zeros(len(sweeps), np.int64), 0, 0, []
        made = zip(sweeps, progress(sweeps, 0, total), progress(sweeps, rows, total), strict=True)
        for back, (sweep, before, after) in enumerate(made):
            for each in [*sweep.inputs, *[sweep.output] * _spans_most(sweep.output, sweep.rows)]:
                reach = each.start + before * each.stride, each.end(before), each.end(after)
                reaches.setdefault(each.storage, []).append(reach)
            for storage in self._born[last - back]:
                if (stop := self._lives[storage].stop) > last + 1 or storage not in reaches:
                    steady += padded(storage.nbytes)
                    continue
                starts, carried, stops = zip(*reaches[storage], strict=True)
                kept, size = (min(max(ends) - min(starts), storage.size) for ends in (carried, stops))
                windows[last + 1 - stop : back + 1] += padded(size * storage.dtype.itemsize)
                steady += padded(kept * storage.dtype.itemsize) * (kept > 0)
                jobs += 2 * (kept > 0)
            jobs += 1
            if steady > self._most:
                break
            nbytes = self._before[last - back] + steady + int(windows.max())
            chain = _Chain(last - back, rows, nbytes, jobs * ceil_div(total, rows))
            chains += [chain] * bool(back)
            dying.update(e.storage for e in sweep.inputs if e.stride > 0 and self._dies_by(e.storage, last))
            dying.difference_update(self._born[last - back])
            if dying and self._lives[output].start == last and not self._dies_by(output, last):
                largest = max(dying, key=lambda each: (each.nbytes, self._lives[each].start))
                saved = _saved(sweeps[0], rows, largest, reaches[largest])
                smaller = min(largest.nbytes, output.nbytes)
                chains += [_Chain(chain.first, rows, nbytes - saved, chain.jobs + 0.5, largest, smaller)] * (saved > 0)
        return chains

    def _dies_by(self, storage: Storage, step: int) -> bool:
        return storage in self._lives and self._lives[storage].stop <= step + 1


def _saved(last: Sweep, rows: int, dying: Storage, reaches: Sequence[tuple[int, int, int]]) -> int:
    """About how many bytes the output can share with an input. They come nearest in the first or the last round."""
    output, rounds = last.output.storage, ceil_div(last.rows, rows)
    last_read = min(start + (rounds - 1) * (stop - carried) for start, carried, stop in reaches)
    distance = SLACK + max(
        last.output.end(made) * output.dtype.itemsize - read * dying.dtype.itemsize
        for made, read in ((rows, 0), (last.rows, min(last_read, dying.size)))
    )
    return min(output.nbytes - distance, dying.nbytes)


def _overwriting(
    chain: Sequence[Step], rows: int, inside: Collection[Storage], dying: Storage, spans: dict[Storage, range]
) -> list[Step]:
    """Outputs over inputs go up and down by turns, and a large one as far as it can, so as to stay in one span.

    `spans` has that span for each, in bytes from its own start, and gets the output's.
    """
    output, span = chain[-1].layer.writes[0].storage, spans.get(dying, range(dying.nbytes))
    is_backward = span.stop - dying.nbytes > -span.start
    stripes = striped(chain, rows, inside, is_backward)
    distance = round_up(lead(stripes, output, dying, is_backward), ALIGNMENT)
    if output.nbytes >= dying.nbytes:
        distance = max(distance, span.stop - output.nbytes & -ALIGNMENT if is_backward else -span.start)
    offset = distance if is_backward else -distance
    next(step for step in stripes if step.layer.writes[0].storage is output).overlap = Overlap(dying, offset)
    spans[output] = range(min(span.start - offset, 0), max(span.stop - offset, output.nbytes))
    return stripes


def _spans_most(track: Track, rows: int) -> bool:
    """Unlike a border that is filled in one round."""
    return 2 * (track.end(rows) - track.start) > track.storage.size
