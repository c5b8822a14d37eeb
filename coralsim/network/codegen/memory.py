"""Where everything lies: activations by lifetime, and all else in the nearest memory that has room."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from coralsim.config import Config, Region
from coralsim.errors import CoralsimError
from coralsim.network.codegen.jobs import STATE_BYTES, Address, Word
from coralsim.network.graph import Layer, Reshape, Tensor

SLACK = 64
"""Kernels load this far past an operand, so nothing that the DMA writes may lie there."""

_MOST_SCRATCH = 64 << 10
# An input or output keeps its place for the whole run, so only a small one is worth that of the DTCM.
_END_SHARE = 16
# Weights leave this much of a memory for the tables of jobs, which are made last.
_TABLE_SHARE = 16


def padded(size: int) -> int:
    return (size + 15 & -16) + SLACK


@dataclass(frozen=True, eq=False)
class Packed:
    """Constants in a kernel's own layout. They are made only if that kernel is chosen."""

    nbytes: int
    pack: Callable[[], bytes]


@dataclass(eq=False)
class Block:
    """Zeros, unless it has `data` or `records`, which are words with a comment."""

    name: str
    region: Region
    size: int
    data: bytes | None = None
    records: Sequence[tuple[Sequence[Word], str]] = ()
    aliases: list[str] = field(default_factory=list)


class Location(NamedTuple):
    address: Address
    region: Region


class _Arena:
    def __init__(self, region: Region, size: int, kept_free: int = 0) -> None:
        self.region, self.size, self.kept_free = region, size, kept_free
        self.live: dict[Tensor, tuple[int, int]] = {}
        self.peak = 0
        self.symbol = f"arena.{region.name.lower()}"

    def place(self, tensor: Tensor) -> int | None:
        size = padded(tensor.nbytes)
        for start, room in _gaps(self.live.values(), self.size):
            span = start, start + size
            if room >= size and _largest_gap([*self.live.values(), span], self.size)[1] >= self.kept_free:
                self.live[tensor] = span
                self.peak = max(self.peak, start + size)
                return start
        return None


def _gaps(taken: Iterable[tuple[int, int]], size: int) -> list[tuple[int, int]]:
    edges = [0, *(edge for span in sorted(taken) for edge in span), size]
    return [(start, end - start) for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _largest_gap(taken: Iterable[tuple[int, int]], size: int) -> tuple[int, int]:
    return max(_gaps(taken, size), key=lambda gap: gap[1])


def least_scratch(dtcm_bytes: int) -> int:
    """What every layer can count on for its tiles."""
    return min(dtcm_bytes * 3 // 8, _MOST_SCRATCH) & -16


class Memory:
    """`ends` names the inputs and outputs, and `values` has those that the program starts with."""

    def __init__(
        self,
        config: Config,
        dtcm_bytes: int,
        layers: Sequence[Layer],
        ends: dict[str, Tensor],
        values: dict[Tensor, bytes],
    ) -> None:
        self.config = config
        self.blocks: list[Block] = []
        self._free = {config.dtcm: dtcm_bytes & -32, config.extmem: config.extmem.size, config.ddr: config.ddr.size}
        self._places: dict[Tensor | Packed, Location] = {}
        self._roots: dict[Tensor, Tensor] = {}
        for layer in layers:
            if isinstance(layer, Reshape):
                self._roots[layer.output] = self._root(layer.inputs[0])
        self.add("job", STATE_BYTES, config.dtcm)
        self._place_ends(ends, values, dtcm_bytes)
        self._place_activations(layers, least_scratch(dtcm_bytes))

    def _root(self, tensor: Tensor) -> Tensor:
        return self._roots.get(tensor, tensor)

    def _place_ends(self, ends: dict[str, Tensor], values: dict[Tensor, bytes], dtcm_bytes: int) -> None:
        blocks: dict[Tensor, Block] = {}
        for name, tensor in ends.items():
            root = self._root(tensor)
            if root in blocks:
                blocks[root].aliases.append(name)
                continue
            near = root.nbytes <= dtcm_bytes // _END_SHARE and self._free[self.config.dtcm] > dtcm_bytes * 3 // 4
            block = blocks[root] = self.add(name, root.nbytes, self.region_for(root.nbytes, outer=not near))
            block.data = values.get(root) if root.data is None else root.data.tobytes()
            self._places[root] = Location(Address(name), block.region)

    def _place_activations(self, layers: Sequence[Layer], scratch: int) -> None:
        dtcm = self.config.dtcm
        arenas = [_Arena(region, size - 2 * SLACK, scratch * (region == dtcm)) for region, size in self._free.items()]
        last_use = {self._root(each): index for index, layer in enumerate(layers) for each in layer.inputs}
        self._taken: list[list[tuple[int, int]]] = []
        for index, layer in enumerate(layers):
            tensor = self._root(layer.output)
            if tensor not in self._places and tensor.data is None:
                arena = next((each for each in arenas if each.place(tensor) is not None), None)
                if arena is None:
                    raise self._too_large(tensor.nbytes)
                self._places[tensor] = Location(Address(arena.symbol, arena.live[tensor][0]), arena.region)
            self._taken.append(list(arenas[0].live.values()))
            for each in arenas:
                each.live = {held: span for held, span in each.live.items() if last_use.get(held, 0) > index}
        near = self._near = arenas[0]
        # A small DTCM serves better as room for tiles than as a home for weights.
        near.peak = near.size = min(near.size, near.peak + _MOST_SCRATCH)
        for each in arenas:
            if each.peak:
                self.add(each.symbol, each.peak, each.region)

    def scratch(self, index: int) -> tuple[Address, int]:
        """The part of the DTCM that is free while that layer runs."""
        start, size = _largest_gap(self._taken[index], self._near.size)
        return Address(self._near.symbol, start), size

    def region_for(self, size: int, *, outer: bool = False, last: bool = False) -> Region:
        for region, free in list(self._free.items())[outer:]:
            kept = 0 if last or region == self.config.ddr else region.size // _TABLE_SHARE
            if _stored(size) <= free - kept:
                return region
        raise self._too_large(size)

    def add(self, name: str, size: int, region: Region) -> Block:
        self._free[region] -= _stored(size)
        self.blocks.append(Block(name, region, size))
        return self.blocks[-1]

    def region_of(self, source: Tensor | Packed) -> Region:
        """Where it is, or where it would go."""
        found = self._places.get(self._root(source) if isinstance(source, Tensor) else source)
        return found.region if found else self.region_for(source.nbytes)

    def locate(self, source: Tensor | Packed) -> Location:
        """A constant is placed when it is first asked for."""
        source = self._root(source) if isinstance(source, Tensor) else source
        if source not in self._places:
            block = self.add(f"constants.{len(self.blocks)}", source.nbytes, self.region_for(source.nbytes))
            if isinstance(source, Packed):
                block.data = source.pack()
            else:
                assert source.data is not None
                block.data = source.data.tobytes()
            assert len(block.data) == block.size
            self._places[source] = Location(Address(block.name), block.region)
        return self._places[source]

    def used(self) -> dict[str, int]:
        return {
            region.name: sum(_stored(block.size) for block in self.blocks if block.region == region)
            for region in self._free
        }

    def _too_large(self, size: int) -> CoralsimError:
        return CoralsimError(f"the model is too large for {self.config.preset}: no memory has {size:,} bytes left")


def _stored(size: int) -> int:
    """Blocks are aligned as descriptors must be."""
    return size + SLACK + 31 & -32
