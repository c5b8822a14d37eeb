"""A tile's part of an operand: where it lies at home, and how it lies in a slot."""

from math import gcd
from typing import NamedTuple

from coralsim.compiler.graph import Shape, Storage, Tensor
from coralsim.compiler.jobs import SLACK, Address
from coralsim.compiler.sizes import ROW_BYTES, ceil_div, round_up
from coralsim.compiler.stages import Operand
from coralsim.compiler.targets.movers import Move, Stride


class _Run(NamedTuple):
    """Elements that are evenly spaced both at home and in the slot. Each member is an axis, and its step in these."""

    home: int
    slot: int
    members: tuple[tuple[int, int], ...]


class Parts:
    """Of one operand. An input `is_shared` if the output may lie in the same memory.

    Nothing may then be read past a tile of it while the next tile is being written.
    """

    def __init__(self, operand: Operand, grains: Shape, is_shared: bool) -> None:
        self.operand, self.tensor, self.is_shared = operand, operand.tensor, is_shared
        self.widens = operand.use == "read" and not is_shared
        self._grains = grains if operand.by_grain else (1,) * len(grains)
        self.axes = [axis for axis in range(len(grains)) if self.tensor.strides[axis]]
        """Those of the stage that it depends on."""
        self._steps = sorted((abs(step), axis) for axis, step in enumerate(self.tensor.strides) if step)
        self._layouts: dict[Shape, Layout] = {}

    def shape(self, tile: Shape) -> Shape:
        return (*map(ceil_div, tile, self._grains), *self.tensor.shape[len(tile) :])

    def at_home(self, start: Shape, tile: Shape) -> Tensor:
        tensor = self.tensor
        offset = sum([start[axis] // self._grains[axis] * tensor.strides[axis] for axis in self.axes])
        return Tensor(tensor.storage, self.shape(tile), tensor.strides, tensor.offset + offset)

    def layout(self, tile: Shape) -> "Layout":
        """Axes that overlap or continue each other share a run, so sliding windows are copied once."""
        key = tuple([tile[axis] for axis in self.axes])
        if key not in self._layouts:
            shape, runs, outside, span = self.shape(tile), [_Run(1, 1, ())], 1, 1
            for step, axis in self._steps:
                if shape[axis] == 1:
                    continue
                if step % runs[-1].home or step > span * runs[-1].home:
                    outside, span = outside * span, 1
                    runs.append(_Run(step, outside, ()))
                home, slot, members = runs[-1]
                runs[-1] = _Run(home, slot, (*members, (axis, step // home)))
                span += (shape[axis] - 1) * (step // home)
            nbytes = round_up(outside * span * self.tensor.dtype.itemsize, ROW_BYTES) + SLACK
            self._layouts[key] = Layout(runs, nbytes + ROW_BYTES * self.widens)
        return self._layouts[key]

    def typical_load(self, tile: Shape, extents: Shape, shape: Shape) -> Move:
        """The load of a tile of that shape, as badly aligned as any tile is."""
        tensor = self.tensor
        load = self.layout(tile).load(self.at_home((0,) * len(tile), shape), Address(tensor.storage))
        steps = [tile[a] // self._grains[a] * tensor.byte_strides[a] for a in self.axes if tile[a] < extents[a]]
        return load._replace(source=Address(tensor.storage, gcd(load.source.offset, *steps)))

    def for_dma(self, load: Move) -> Move:
        """A single run becomes whole rows where that is harmless, and so may start before the part does."""
        if load.axes or not self.widens:
            return load
        early = load.source.offset % ROW_BYTES
        return Move(load.source.plus(-early), load.destination, round_up(early + load.length, ROW_BYTES))


class Layout(NamedTuple):
    """Of a full tile. A smaller one has the same strides."""

    runs: list[_Run]
    nbytes: int

    def load(self, part: Tensor, slot: Address) -> Move:
        size = part.dtype.itemsize
        axes = [
            Stride(1 + sum([(part.shape[axis] - 1) * step for axis, step in members]), home * size, apart * size)
            for home, apart, members in reversed(self.runs)
        ]
        return Move.of(Address(part.storage, part.extent.start * size), slot, size, axes)

    def copy_of(self, part: Tensor, load: Move, slot: Storage) -> Tensor:
        """Where that load leaves the part."""
        strides = [0] * len(part.shape)
        for _, apart, members in self.runs:
            for axis, step in members:
                strides[axis] = apart * step if part.strides[axis] > 0 else -apart * step
        first = part.extent.start - load.source.offset // part.dtype.itemsize
        first -= sum(min(stride, 0) * (size - 1) for stride, size in zip(strides, part.shape, strict=True))
        return Tensor(slot, part.shape, tuple(strides), first)
