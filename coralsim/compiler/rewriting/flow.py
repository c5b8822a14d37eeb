"""Steps while they are being rewritten, with who reads and who writes each storage."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import accumulate

from coralsim.compiler.graph import Gather, Graph, Layer, Storage, Tensor
from coralsim.compiler.graph.tensor import merged_axes
from coralsim.compiler.rewriting.arithmetic import simplified_layer
from coralsim.compiler.steps import Jump, Mark, Step

Cycles = Callable[[Layer], float]
"""An estimate for a layer, by its best kernel."""


class Flow:
    def __init__(self, graph: Graph, layers: Sequence[Layer]) -> None:
        self.ends = {end.tensor.storage for end in (*graph.inputs, *graph.outputs)}
        self.readers: defaultdict[Storage, dict[Step, None]] = defaultdict(dict)
        self.writers: defaultdict[Storage, dict[Step, None]] = defaultdict(dict)
        self.simplified = cache(simplified_layer)
        self._blocks = list(accumulate(isinstance(each, Mark | Jump) for each in layers))
        self._steps = dict.fromkeys(Step(each, at, next(iter(each.writes), None)) for at, each in enumerate(layers))
        for step in self._steps:
            self.change(step, step.layer)

    @property
    def steps(self) -> list[Step]:
        return list(self._steps)

    def __contains__(self, step: Step) -> bool:
        return step in self._steps

    def change(self, step: Step, layer: Layer) -> None:
        self._forget(step)
        step.layer = layer
        for users, tensors in (self.readers, layer.reads), (self.writers, layer.writes):
            for each in tensors:
                users[each.storage][step] = None

    def remove(self, step: Step) -> None:
        self._forget(step)
        del self._steps[step]

    def _forget(self, step: Step) -> None:
        for users, tensors in (self.readers, step.layer.reads), (self.writers, step.layer.writes):
            for each in tensors:
                users[each.storage].pop(step, None)

    def is_private(self, storage: Storage) -> bool:
        """Whether only these steps see it."""
        return storage.data is None and storage not in self.ends

    def is_written_once(self, storage: Storage) -> bool:
        """Whether one straight run of maps gives each element its only value, before any step reads that."""
        writers = self.writers[storage]
        if storage.data is not None or not writers or not self.are_in_line(writers):
            return False
        sizes = [step.layer.writes[0].size for step in writers]
        return sum(sizes) == storage.size and not any(
            isinstance(step.layer, Gather) and step.layer.scatters for step in writers
        )

    def are_in_line(self, steps: Iterable[Step]) -> bool:
        """Whether no jump leads to or from a place between them."""
        return len({self._blocks[step.position] for step in steps}) <= 1

    def stays(self, storage: Storage, first: Step, last: Step) -> bool:
        """Whether what the first step reads there is sure to be there for the last."""
        if storage.is_constant or not self.writers[storage] or self.is_written_once(storage):
            return True
        is_changed = any(first.position < step.position < last.position for step in self.writers[storage])
        return self.are_in_line([first, last]) and not is_changed and last not in self.writers[storage]


def relaid(view: Tensor, old: Tensor, new: Tensor) -> Tensor | None:
    """Where the elements of a view would be, if those of `old`, which is all of its storage, were at `new`."""
    order = sorted(range(len(old.shape)), key=lambda axis: -old.strides[axis])
    old, new = old.transposed(*order), new.transposed(*order)
    if not old.is_whole:
        return None
    axes = merged_axes(old.shape, [old.strides, new.strides])

    def digits(distance: int) -> list[int]:
        return [abs(distance) // step % size * (-1 if distance < 0 else 1) for size, (step, _) in axes]

    start, moves = digits(view.offset), [digits(stride) for stride in view.strides]
    for axis, (size, _) in enumerate(axes):
        reaches = [(count - 1) * move[axis] for count, move in zip(view.shape, moves, strict=True)]
        if start[axis] + sum(max(n, 0) for n in reaches) >= size or start[axis] + sum(min(n, 0) for n in reaches) < 0:
            return None
    offset, *strides = (sum(n * step for n, (_, (_, step)) in zip(each, axes, strict=True)) for each in (start, *moves))
    return Tensor(new.storage, view.shape, tuple(strides), new.offset + offset)


def moved_if_possible(layer: Layer, view: Callable[[Tensor], Tensor | None]) -> Layer | None:
    """None unless there is a view for each of its tensors."""
    failed = []

    def found(tensor: Tensor) -> Tensor:
        if (moved := view(tensor)) is None:
            failed.append(tensor)
        return moved or tensor

    result = layer.moved(found)
    return None if failed else result
