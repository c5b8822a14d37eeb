"""Chooses the chains that run in stripes: as few rounds as will bring what is in memory at once under a budget."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from coralsim.compiler.graph import Map, Storage
from coralsim.compiler.memory.layout import padded
from coralsim.compiler.memory.lifetimes import Lifetimes, overwritten
from coralsim.compiler.memory.stripes import Sweep, Track, overwrite, progress, striped
from coralsim.compiler.sizes import ceil_div
from coralsim.compiler.steps import Step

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
        self._ending = cache(self._chains_ending)

    def _can_be_cut(self, layer: Map, written: Counter[Storage]) -> bool:
        """Only if each element is written once can the rows of a chain go in any order that has them ready."""
        storage = layer.output.storage
        is_once = storage in self._lives and written[storage] == storage.size
        return is_once and min(layer.output.strides, default=-1) >= 0 and layer.output.size > 1

    @cached_property
    def least(self) -> int:
        """The least budget that can be met."""
        peaks, ends = [0], max(self._before[0], self._before[len(self._steps)])
        for last in range(len(self._steps)):
            peaks.append(min(max(peaks[each.first], each.nbytes) for each in self._options(last, ends, 1)))
        return peaks[-1]

    def within(self, budget: int, is_thorough: bool) -> list[Step]:
        """Unless it `is_thorough`, chains are chosen by their thinnest stripes, which are then made as thick as fit."""
        budget = max(budget, self.least)
        best: list[tuple[float, _Chain | None]] = [(0, None)]
        for last in range(len(self._steps)):
            options = [
                each
                for each in self._options(last, budget, len(_ROUNDS) if is_thorough else 1)
                if each.nbytes <= budget
            ]
            costs = [(best[each.first][0] + each.jobs, each) for each in options]
            best.append(min(costs, key=lambda cost: cost[0], default=(np.inf, None)))
        chains: list[_Chain] = []
        stop = len(self._steps)
        while chain := best[stop][1]:
            thicker = self._options(stop - 1, budget, len(_ROUNDS))
            chain = min((e for e in thicker if e.first == chain.first and e.nbytes <= budget), key=lambda e: e.jobs)
            chains.insert(0, chain)
            stop = chain.first
        return self._in_stripes(chains)

    def _in_stripes(self, chains: Sequence[_Chain]) -> list[Step]:
        """A chain goes backward if its input was moved down, so that outputs do not wander through memory."""
        steps: list[Step] = []
        lowered: set[Storage] = set()
        for chain, stop in zip(chains, [*(each.first for each in chains[1:]), len(self._steps)], strict=True):
            some, born = self._steps[chain.first : stop], [e for some in self._born[chain.first : stop] for e in some]
            if not chain.rows:
                lowered.update(each for each in born if each in self._shared and self._shared[each].input in lowered)
                steps += some
                continue
            is_backward, output = chain.dying in lowered, some[-1].layer.writes[0].storage
            stripes = striped(some, chain.rows, [each for each in born if self._lives[each].stop <= stop], is_backward)
            if chain.dying:
                overwrite(stripes, output, chain.dying, is_backward)
                lowered.update([] if is_backward else [output])
            steps += stripes
        return steps

    def _options(self, last: int, budget: int, kinds: int) -> Iterator[_Chain]:
        yield _Chain(last, 0, self._alone[last], 0)
        if (sweep := self._sweeps[last]) and max(self._alone[max(0, last - _MOST_STEPS) : last + 1]) > budget:
            for rows in dict.fromkeys(ceil_div(sweep.rows, rounds) for rounds in _ROUNDS[:kinds]):
                yield from self._ending(last, rows)

    def _chains_ending(self, last: int, rows: int) -> list[_Chain]:
        """The size of each window is that of one round in the middle."""
        sweeps: list[Sweep] = []
        unordered: set[Storage] = set()
        for sweep in self._sweeps[max(0, last + 1 - _MOST_STEPS) : last + 1][::-1]:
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
            if dying and self._lives[output].start >= last - back and not self._dies_by(output, last):
                largest = max(dying, key=lambda each: (each.nbytes, self._lives[each].start))
                saved = min(largest.nbytes, output.nbytes) * (total - rows) // total
                chains.append(chain._replace(nbytes=nbytes - saved, jobs=chain.jobs + 0.5, dying=largest))
        return chains

    def _dies_by(self, storage: Storage, step: int) -> bool:
        return storage in self._lives and self._lives[storage].stop <= step + 1


def _spans_most(track: Track, rows: int) -> bool:
    """Unlike a border that is filled in one round."""
    return 2 * (track.end(rows) - track.start) > track.storage.size
