"""A chain of layers that runs a few rows at a time, so that only a window of each tensor inside it is in memory.

In each round the last layer makes some more rows, and each earlier one just what that needs. The part of a window that
the next round reads again is kept aside in between.

The chain's output can overwrite the rows of an input that are done with. It then lies a little below that input, or
a little above it if the rounds go from the last rows to the first.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate, count
from typing import NamedTuple

from coralsim.compiler.graph import Layer, Map, Storage, Tensor, load
from coralsim.compiler.jobs import SLACK
from coralsim.compiler.sizes import ceil_div
from coralsim.compiler.steps import Step


class Track(NamedTuple):
    """Row `r` of a layer touches the elements of a storage from `start + r * stride` to `stop + r * stride`."""

    storage: Storage
    start: int
    stop: int
    stride: int

    def end(self, rows: int) -> int:
        return self.stop + (rows - 1) * self.stride

    def mirrored(self, rows: int) -> "Track":
        """The same track, with the rows and the elements both counted from the end."""
        start = self.storage.size - self.end(rows)
        return Track(self.storage, start, start + self.stop - self.start, self.stride)


class Sweep(NamedTuple):
    """A layer by the rows of its output's outermost axis."""

    axis: int
    rows: int
    output: Track
    inputs: list[Track]

    @classmethod
    def of(cls, layer: Map) -> "Sweep":
        axis = layer.output.strides.index(max(layer.output.strides))

        def track(tensor: Tensor) -> Track:
            if tensor in layer.tables:
                return Track(tensor.storage, 0, tensor.storage.size, 0)
            extent = tensor.sliced(axis, 0, 1).extent
            return Track(tensor.storage, extent.start, extent.stop, tensor.strides[axis])

        inputs = [track(each) for each in layer.reads if not each.storage.is_constant]
        return cls(axis, layer.output.shape[axis], track(layer.output), inputs)

    def mirrored(self) -> "Sweep":
        output, *inputs = (each.mirrored(self.rows) for each in (self.output, *self.inputs))
        return Sweep(self.axis, self.rows, output, inputs)


def progress(last_first: Iterable[Sweep], done: int, of: int) -> Iterator[int]:
    """The rows that each has made once the last has made `done` of its own. They run on beyond both ends."""
    needed: dict[Storage, int] = {}
    for _, rows, output, inputs in last_first:
        if output.storage in needed:
            made = ceil_div(needed[output.storage] - output.start, output.stride)
        else:
            made = ceil_div(rows * done, of)
        for each in inputs:
            needed[each.storage] = max(needed.get(each.storage, each.end(made)), each.end(made))
        yield made


def striped(chain: Sequence[Step], rows: int, inside: Collection[Storage], is_backward: bool = False) -> list[Step]:
    """`inside` are the storages that no other step uses."""
    rounds = list(_rounds(chain, rows, is_backward))
    for storage in inside:
        _roll(storage, [steps for steps in rounds if any(storage in step.storages for step in steps)])
    same: dict[object, Layer] = {}
    for step in (step for steps in rounds for step in steps):
        # Most rounds are alike, and a layer is planned only once.
        key = step.position, step.meaning is None, *step.layer.reads, *step.layer.writes
        step.layer = same.setdefault(key, step.layer)
    return [step for steps in rounds for step in steps]


def lead(stripes: Sequence[Step], output: Storage, dying: Storage, is_backward: bool) -> int:
    """How many bytes the output must start before an input, or if backward after it, to overwrite no unread byte."""
    sign, unread = -1 if is_backward else 1, list[int]()

    def edges(tensors: Iterable[Tensor], storage: Storage) -> list[int]:
        """In bytes, which count downwards if the stripes do."""
        extents = [each.extent for each in tensors if each.storage is storage]
        return [sign * at * storage.dtype.itemsize for each in extents for at in (each.start, each.stop)]

    distances = []
    for step in reversed(stripes):
        unread += edges(step.layer.reads, dying)
        if unread and (written := edges(step.layer.writes, output)):
            distances.append(max(written) + SLACK - min(unread))
    return max(distances, default=0)


def _rounds(chain: Sequence[Step], rows: int, is_backward: bool) -> Iterator[list[Step]]:
    sweeps = [Sweep.of(step.layer) for step in chain if isinstance(step.layer, Map)]
    sweeps = [each.mirrored() for each in sweeps] if is_backward else sweeps

    def made_by(turn: int) -> list[int]:
        made = list(progress(reversed(sweeps), turn * rows, sweeps[-1].rows))[::-1]
        return [min(max(each, 0), sweep.rows) for each, sweep in zip(made, sweeps, strict=True)]

    first = next(turn for turn in count(0, -1) if not any(made_by(turn)))
    before = made_by(first)
    for turn in count(first + 1):
        after = made_by(turn)
        yield [
            _part(step, sweep, *((sweep.rows - stop, sweep.rows - start) if is_backward else (start, stop)))
            for step, sweep, start, stop in zip(chain, sweeps, before, after, strict=True)
            if start < stop
        ]
        if (before := after) == [each.rows for each in sweeps]:
            return


def _part(step: Step, sweep: Sweep, start: int, stop: int) -> Step:
    def cut(tensor: Tensor) -> Tensor:
        return tensor.sliced(sweep.axis, start, stop)

    return replace(step, layer=step.layer.moved(cut), meaning=step.meaning and cut(step.meaning))


def _roll(storage: Storage, rounds: Sequence[list[Step]]) -> None:
    """Put a window in the storage's place."""
    extents = [
        [each.extent for step in steps for each in (*step.layer.reads, *step.layer.writes) if each.storage is storage]
        for steps in rounds
    ]
    touched = [reduce(_hull, some) for some in extents]
    so_far, to_come = list(accumulate(touched, _hull)), list(accumulate(reversed(touched), _hull))[::-1]
    held, kept = list(map(_common, so_far, to_come)), [range(0), *map(_common, so_far, to_come[1:]), range(0)]
    window, aside = (Tensor.empty([max(map(len, each))], storage.dtype, storage.name) for each in (held, kept))
    for index, steps in enumerate(rounds):
        start = held[index].start

        def in_window(tensor: Tensor, start: int = start) -> Tensor:
            is_inside = tensor.storage is storage
            return replace(tensor, storage=window.storage, offset=tensor.offset - start) if is_inside else tensor

        users = [step for step in steps if storage in step.storages]
        for step in users:
            step.layer = step.layer.moved(in_window)
        if leaving := kept[index + 1]:
            rest = window[leaving.start - start : leaving.stop - start]
            steps.insert(steps.index(users[-1]) + 1, _copy(users[-1], rest, aside[: len(leaving)]))
        if coming := kept[index]:
            place = window[coming.start - start : coming.stop - start]
            steps.insert(steps.index(users[0]), _copy(users[0], aside[: len(coming)], place))
        else:
            users[0].renews += (window.storage,)


def _hull(first: range, second: range) -> range:
    return range(min(first.start, second.start), max(first.stop, second.stop))


def _common(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


def _copy(beside: Step, source: Tensor, into: Tensor) -> Step:
    return Step(Map(beside.layer.origin, into, load(source)), beside.position, renews=(into.storage,))
