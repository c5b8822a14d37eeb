"""Does away with copies: the source is written where it is wanted, or its readers are sent to where it lies."""

from itertools import groupby

import numpy as np

from coralsim.compiler.graph import Map, Storage, Tensor
from coralsim.compiler.rewriting.flow import Cycles, Flow, moved_if_possible, relaid
from coralsim.compiler.steps import Step

# Finding its runs costs time by the size of a storage, and a larger one does not notice one job more.
_MOST_MERGED = 1 << 18


def remove_copies(flow: Flow, cycles: Cycles) -> None:
    for step in flow.steps:
        if not isinstance(layer := step.layer, Map) or not (source := layer.source):
            continue
        output = layer.output
        if output.storage is source.storage or not flow.is_written_once(output.storage):
            continue
        if flow.is_written_once(source.storage) and flow.are_in_line([step, *flow.writers[source.storage]]):
            _move(flow, step, source, output, cycles)
        readers = flow.readers[output.storage]
        if step in flow and all(flow.stays(source.storage, step, each) for each in readers):
            if not source.storage.is_constant and all(each.position > step.position for each in readers):
                _move(flow, step, output, source, cycles)


def _move(flow: Flow, copy: Step, old: Tensor, new: Tensor, cycles: Cycles) -> None:
    """Put all of a storage somewhere else, unless its users cannot follow or would lose more than the copy costs."""
    storage = old.storage
    if not flow.is_private(storage) or relaid(old, old, new) is None:
        return
    changes = {}
    for step in flow.readers[storage] | flow.writers[storage]:
        moved = moved_if_possible(step.layer, lambda each: relaid(each, old, new) if each.storage is storage else each)
        if moved is None or any(each.storage is storage for each in moved.reads):
            return
        if step is not copy:
            changes[step] = moved
    if not (old.is_dense and new.is_dense):
        changed = [step for step in changes if step.layer.writes]
        if sum(cycles(changes[step]) - cycles(step.layer) for step in changed) > cycles(copy.layer):
            return
    flow.remove(copy)
    for step, layer in changes.items():
        flow.change(step, layer)


def merge_fills(flow: Flow) -> None:
    """The right border of one row and the left of the next are one run, so padding takes fewer jobs."""

    def fill(step: Step) -> object:
        layer = step.layer
        is_fill = type(layer) is Map and layer.result.operation == "number"
        return (layer.output.storage, repr(layer.result.value)) if isinstance(layer, Map) and is_fill else step

    for _, group in groupby(flow.steps, fill):
        steps = list(group)
        if len(steps) < 2 or (storage := steps[0].layer.writes[0].storage).size > _MOST_MERGED:
            continue
        is_filled = np.zeros(storage.size, storage.dtype)
        for step in steps:
            step.layer.writes[0].within(is_filled)[...] = 1
        starts, stops = np.flatnonzero(np.diff(is_filled != 0, prepend=False, append=False)).reshape(-1, 2).T
        runs = groupby(zip(starts.tolist(), (stops - starts).tolist(), strict=True), lambda run: run[1])
        views = [each for length, alike in runs for each in _as_views(storage, [at for at, _ in alike], length)]
        if len(views) < len(steps):
            for step, view in zip(steps[::-1], views[::-1], strict=False):
                flow.change(step, step.layer.moved(lambda _: view))  # noqa: B023
                step.meaning, step.position = view, steps[-1].position
            for step in steps[: -len(views)]:
                flow.remove(step)


def _as_views(storage: Storage, starts: list[int], length: int) -> list[Tensor]:
    gap, *others = set(np.diff(starts).tolist()) or {0}
    if others:
        return [Tensor(storage, (length,), (1,), start) for start in starts]
    return [Tensor(storage, (len(starts), length), (gap, 1), starts[0])]
