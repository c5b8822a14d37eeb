"""How the factors of a turn reach registers. Each is loaded or unpacked when it is first asked for, and only once."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from coralsim.compiler.builder import Builder, Scalar, Vector
from coralsim.compiler.builder.values import Value
from coralsim.compiler.kernels.products.design import Design, Side
from coralsim.compiler.kernels.walk import Cursor
from coralsim.compiler.sizes import REGISTER_BYTES

_WORD_BYTES = 4
_MOST_REGISTERS = 8


class Strided:
    """A factor as it lies in its tensor. A place counts the rows of a block, or the taps that they share."""

    def __init__(self, build: Builder, design: Design, side: Side, elements: int, places: int = 1) -> None:
        self._build, self._design, self._side, self._elements = build, design, side, elements
        name, dtype = side.access.name, side.access.dtype
        self.cursor = Cursor(build, side.access._replace(spacing=0))
        # Segments take a stride even if it is 1.
        self._lane_step = build.field(f"{name}.lanes") if side.access.spacing > (not side.has_runs) else None
        self._place_step = build.field(f"{name}.place") if places > 1 else 0
        self._centre = build.field(f"{name}.centre") if side.is_centred else None
        self.are_scalars = not side.access.spacing
        room = _WORD_BYTES if self.are_scalars else _MOST_REGISTERS * REGISTER_BYTES // design.lanes
        self._per_load = room // dtype.itemsize if side.has_runs else 1
        loaded = min(self._per_load, elements) * design.lanes * dtype.itemsize
        self.has_room_ahead = 2 * loaded <= REGISTER_BYTES * design.spare_registers and self._per_load == 1
        self._element_step = build.field(f"{name}.element") if elements > 1 and not side.has_runs else 0
        self._address, self._loaded = cache(self._find_address), cache(self._load)
        self._bits, self.value = cache(self._find_bits), cache(self._find_value)

    def prefetch(self, wanted: Iterable[tuple[int, int]]) -> None:
        """Load the scalars of these elements and places."""
        for element, place in wanted if self.are_scalars else ():
            self._bits(element - element % self._per_load, place)

    def carry(self, wanted: Sequence[tuple[int, int]]) -> None:
        """Go so far towards these that they need neither the cursor nor the turn's first loads again."""
        for element, place in wanted:
            if not self.are_scalars:
                self._address(element - element % self._per_load, place)
            elif not element % self._per_load or (element - 1, place) not in wanted:
                self._bits(element, place)

    def loads(self) -> Iterator[list[Vector]]:
        """All elements as scratch is to hold them, in runs of neighbouring registers."""
        for first in range(0, self._elements, self._per_load):
            parts = self._loaded(first, 0)
            if self._design.widens_first:
                yield from [[_multiplicand(self._build, self._design, each, self._centre)] for each in parts]
            else:
                yield parts

    def _find_address(self, element: int, place: int) -> Scalar:
        if place:
            return self._build.add(self._address(element, place - 1), self._place_step)
        if element and self._side.has_runs:
            return self._build.add(self.cursor.pointer, element * self._side.access.dtype.itemsize)
        return self._build.add(self._address(element - 1, 0), self._element_step) if element else self.cursor.pointer

    def _load(self, first: int, place: int) -> list[Vector]:
        build, access, lanes = self._build, self._side.access, self._design.lanes
        count, address = min(self._per_load, self._elements - first), self._address(first, place)
        if self._lane_step:
            return build.load_segments(access.dtype, lanes, count, address, self._lane_step, access.rows(lanes))
        return [build.load(build.new(access.dtype, lanes), address)]

    def _find_bits(self, element: int, place: int) -> Scalar:
        """The element is in its low bits, which are all that a vector instruction looks at."""
        dtype = self._side.access.dtype
        if element % self._per_load:
            return self._build.scalar("srli", self._bits(element - 1, place), 8 * dtype.itemsize)
        size = min(self._per_load, self._elements - element) * dtype.itemsize
        mnemonic = "flw" if dtype.kind == "f" else {1: "lb", 2: "lh"}.get(size, "lw")
        if self._side.has_runs:
            return self._build.load_scalar(mnemonic, self._address(0, place), element * dtype.itemsize)
        return self._build.load_scalar(mnemonic, self._address(element, place))

    def _find_value(self, element: int, place: int = 0) -> Value:
        build, dtype = self._build, self._side.access.dtype
        if not self.are_scalars:
            loaded = self._loaded(element - element % self._per_load, place)[element % self._per_load]
            return _multiplicand(build, self._design, loaded, self._centre)
        value = self._bits(element, place)
        if dtype.itemsize == 1 and not self._design.group:
            value = build.scalar("sext.b", value) if dtype.kind == "i" else build.scalar("andi", value, 0xFF)
        return build.scalar("sub", value, self._centre) if self._centre else value


class Weights:
    """The shared factor in a panel or in scratch: a vector for each step, in their order.

    Two steps of four bits share their bytes.
    """

    def __init__(self, build: Builder, design: Design) -> None:
        self._build, self._design = build, design
        self.pointer = Scalar("weights")
        self._centre = build.field("shared.centre") if design.shared.is_centred and not design.widens_first else None
        self._loaded: list[Vector] = []
        self._size = design.lanes * design.packed_dtype.itemsize
        # A load costs two cycles beside its rows, so it takes as many steps as there are registers for.
        registers = _MOST_REGISTERS if design.rows == 1 or design.widens_first else _MOST_REGISTERS // 2
        self._room = REGISTER_BYTES * registers >> (design.weight_bits == 4)
        self.has_room_ahead = 2 * max(self._room, self._size) <= REGISTER_BYTES * design.spare_registers
        self.value = cache(self._find_value)

    def _find_value(self, step: int) -> Vector:
        build, design, has_nibbles = self._build, self._design, self._design.weight_bits == 4
        if (index := step >> has_nibbles) == len(self._loaded):
            left = (len(design.turn.steps) >> has_nibbles) - index
            count = 1 << max(1, min(self._room // self._size, left)).bit_length() - 1
            loaded = build.load_whole(build.new(design.packed_dtype, count * design.lanes), self.pointer)
            build.advance(self.pointer, count * self._size)
            self._loaded += [loaded.part(each, design.lanes) for each in range(count)]
        value = self._loaded[index]
        if has_nibbles:
            value = build.vector("vsra", value if step % 2 else build.vector("vsll", value, 4), 4)
        return _multiplicand(build, design, value, self._centre)


def _multiplicand(build: Builder, design: Design, value: Vector, centre: Scalar | None) -> Vector:
    """A byte that goes straight to its sum takes 16 bits."""
    is_unsigned = value.dtype.kind == "u"
    if value.bits > 8 or design.group:
        return build.vector("vsub", value, centre) if centre else value
    if centre:
        return build.vector("vwsubu" if is_unsigned else "vwsub", value, centre, dtype=np.int16)
    return build.vector("vzext.vf2" if is_unsigned else "vsext.vf2", value, dtype=np.int16)
