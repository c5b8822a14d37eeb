"""A chain of layers that runs a few rows at a time, so that only a window of each tensor inside it is in memory.

In each round the last layer makes some more rows, and each earlier one just what that needs. The part of a window that
the next round reads again is kept aside in between.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, count
from typing import NamedTuple

from coralsim.compiler.graph import Layer, Map, Storage, Tensor, load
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


def striped(chain: Sequence[Step], rows: int, inside: Collection[Storage]) -> list[Step]:
    """`inside` are the storages that no other step uses."""
    rounds = list(_rounds(chain, rows))
    for storage in inside:
        _roll(storage, [steps for steps in rounds if any(storage in step.storages for step in steps)])
    same: dict[object, Layer] = {}
    for step in (step for steps in rounds for step in steps):
        # Most rounds are alike, and a layer is planned only once.
        key = step.position, step.meaning is None, *step.layer.reads, *step.layer.writes
        step.layer = same.setdefault(key, step.layer)
    return [step for steps in rounds for step in steps]


def _rounds(chain: Sequence[Step], rows: int) -> Iterator[list[Step]]:
    sweeps = [Sweep.of(step.layer) for step in chain if isinstance(step.layer, Map)]

    def made_by(turn: int) -> list[int]:
        made = list(progress(reversed(sweeps), turn * rows, sweeps[-1].rows))[::-1]
        return [min(max(each, 0), sweep.rows) for each, sweep in zip(made, sweeps, strict=True)]

    first = next(turn for turn in count(0, -1) if not any(made_by(turn)))
    before = made_by(first)
    for turn in count(first + 1):
        after = made_by(turn)
        yield [_part(*each) for each in zip(chain, sweeps, before, after, strict=True) if each[2] < each[3]]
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
    starts = list(accumulate((min(each.start for each in some) for some in reversed(extents)), min))[::-1]
    stops = list(accumulate((max(each.stop for each in some) for some in extents), max))
    kept = [0, *(max(0, stop - start) for stop, start in zip(stops, starts[1:], strict=False)), 0]
    window = Tensor.empty([max(map(int.__sub__, stops, starts))], storage.dtype, storage.name)
    aside = Tensor.empty([max(kept)], storage.dtype, storage.name)
    for index, (steps, start) in enumerate(zip(rounds, starts, strict=True)):

        def in_window(tensor: Tensor, start: int = start) -> Tensor:
            is_inside = tensor.storage is storage
            return replace(tensor, storage=window.storage, offset=tensor.offset - start) if is_inside else tensor

        users = [step for step in steps if storage in step.storages]
        for step in users:
            step.layer = step.layer.moved(in_window)
        if size := kept[index + 1]:
            rest = window[starts[index + 1] - start :][:size]
            steps.insert(steps.index(users[-1]) + 1, _copy(users[-1], rest, aside[:size]))
        if size := kept[index]:
            steps.insert(steps.index(users[0]), _copy(users[0], aside[:size], window[:size]))
        else:
            users[0].renews += (window.storage,)


def _copy(beside: Step, source: Tensor, into: Tensor) -> Step:
    return Step(Map(beside.layer.origin, into, load(source)), beside.position, renews=(into.storage,))
