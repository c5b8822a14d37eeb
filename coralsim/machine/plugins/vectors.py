"""Vector operands as NumPy arrays of their active elements, under one vtype."""

from collections.abc import Callable
from typing import Any

import numpy
from numpy.typing import NDArray

from coralsim.core.vector.legality import Group
from coralsim.core.vector.state import VectorState
from coralsim.isa.vtype import VLENB

_TAIL_AGNOSTIC, _MASK_AGNOSTIC = 0x40, 0x80
_UNSIGNED = {bits: numpy.dtype(f"<u{bits // 8}") for bits in (8, 16, 32)}


def _active(vector: VectorState) -> NDArray[numpy.bool_]:
    bits = numpy.unpackbits(numpy.frombuffer(vector.read_register(0), numpy.uint8), count=vector.vl, bitorder="little")
    return bits.view(numpy.bool_)


def _content(vector: VectorState, group: Group) -> Callable[[], bytearray]:
    registers, read = range(group.first, group.end), vector.read_register
    return lambda: bytearray().join(map(read, registers))


def reader(vector: VectorState, group: Group, is_masked: bool) -> Callable[[], NDArray[Any]]:
    content, dtype = _content(vector, group), _UNSIGNED[group.bits]
    if is_masked:
        return lambda: numpy.frombuffer(content(), dtype, vector.vl)[_active(vector)]
    return lambda: numpy.frombuffer(content(), dtype, vector.vl)


def writer(vector: VectorState, group: Group, is_masked: bool) -> Callable[[Any], None]:
    content, dtype = _content(vector, group), _UNSIGNED[group.bits]
    capacity = (group.end - group.first) * VLENB // dtype.itemsize
    places = [(group.first + index, index * VLENB) for index in range(group.end - group.first)]
    fills_tail = vector.agnostic_ones and vector.vtype & _TAIL_AGNOSTIC
    fills_masked_off = vector.agnostic_ones and vector.vtype & _MASK_AGNOSTIC

    def write(result: Any) -> None:
        length = vector.vl
        if length == 0:
            return
        if length == capacity and not is_masked:
            data = _elements(result, dtype, length).tobytes()
        else:
            elements = numpy.frombuffer(content(), dtype)
            if is_masked:
                active = _active(vector)
                elements[:length][active] = _elements(result, dtype, int(active.sum()))
                if fills_masked_off:
                    elements[:length][~active] = ~dtype.type(0)
            else:
                elements[:length] = _elements(result, dtype, length)
            if fills_tail:
                elements[length:] = ~dtype.type(0)
            data = elements.tobytes()
        for register, start in places:
            vector.write_register(register, data[start : start + VLENB])

    return write


def _elements(result: Any, dtype: numpy.dtype[Any], count: int) -> NDArray[Any]:
    """Integers wrap, floats are rounded to float32, and a single number goes to every element."""
    array = numpy.asarray(result & 0xFFFF_FFFF if isinstance(result, int) else result)
    if array.dtype.kind == "f" and dtype.itemsize == 4:
        array = array.astype("<f4").view(dtype)
    if array.dtype.kind not in "biu":
        raise TypeError(f"it must return integers for vd, or floats if its elements have 32 bits, not {result!r}")
    if array.ndim == 0:
        return numpy.full(count, array.astype(dtype))
    if array.size != count:
        raise ValueError(f"it returned {array.size} elements for vd, which has {count} that are active")
    return array.astype(dtype).ravel()
