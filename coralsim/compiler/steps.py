"""A graph as one list, with jumps for its control flow. All that follows the front end works on this."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from coralsim.compiler.graph import If, Layer, Origin, Storage, Tensor, While


@dataclass(frozen=True, eq=False)
class Mark(Layer):
    """A place that a jump goes to."""

    @property
    def reads(self) -> list[Tensor]:
        return []

    @property
    def writes(self) -> list[Tensor]:
        return []


@dataclass(frozen=True, eq=False)
class Jump(Layer):
    """It is taken if the flag is false, or if there is none."""

    target: Mark
    flag: Tensor | None = None

    @property
    def reads(self) -> list[Tensor]:
        return [self.flag] if self.flag else []

    @property
    def writes(self) -> list[Tensor]:
        return []

    def moved(self, view: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, flag=self.flag and view(self.flag))


def in_line(layers: Iterable[Layer]) -> Iterator[Layer]:
    for layer in layers:
        if not isinstance(layer, If | While):
            yield layer
            continue
        origin, (first, second) = layer.origin, map(in_line, layer.blocks)
        other, end = Mark(origin), Mark(origin)
        if isinstance(layer, If):
            yield from (Jump(origin, other, layer.flag), *first, Jump(origin, end), other, *second, end)
        else:
            yield from (other, *first, Jump(origin, end, layer.flag), *second, Jump(origin, other), end)


class Overlap(NamedTuple):
    """An output starts `offset` bytes after an input, and overwrites only what has been read for the last time."""

    input: Storage
    offset: int = 0


@dataclass(eq=False)
class Step:
    """A layer as it will run, and what it stands for in the graph as that was given."""

    layer: Layer
    position: int
    """It is compared once the given layers up to this one have run."""
    meaning: Tensor | None = None
    """The view of the given graph that must then equal what it wrote."""
    absorbed: tuple[Origin, ...] = ()
    """Those whose layers were fused into it."""
    renews: tuple[Storage, ...] = ()
    """Those whose earlier contents are no longer needed when it starts."""
    overlap: Overlap | None = None
    """Where its output must lie."""

    @property
    def storages(self) -> list[Storage]:
        """All that it reads or writes, but for constants."""
        tensors = (*self.layer.reads, *self.layer.writes)
        return list(dict.fromkeys(each.storage for each in tensors if not each.storage.is_constant))
