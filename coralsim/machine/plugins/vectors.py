"""Vector operands as NumPy arrays of their active elements, under one vtype."""

from collections.abc import Callable
from typing import Any

import numpy
from numpy.typing import NDArray

from coralsim.core.vector.legality import Group
from coralsim.core.vector.state import VectorState
from coralsim.isa.vtype import VLENB
from coralsim.memory.pages import write_bytes

_TAIL_AGNOSTIC, _MASK_AGNOSTIC = 0x40, 0x80
_UNSIGNED = {bits: numpy.dtype(f"<u{bits // 8}") for bits in (8, 16, 32)}


def _active(vector: VectorState) -> NDArray[numpy.bool_]:
    bits = numpy.unpackbits(numpy.frombuffer(vector.read_register(0), numpy.uint8), count=vector.vl, bitorder="little")
    return bits.view(numpy.bool_)


def _view(vector: VectorState, group: Group) -> NDArray[Any]:
    """A read-only array on the registers' own bytes, with no copy."""
    content = memoryview(vector.registers)[group.first * VLENB : group.end * VLENB]
    return numpy.frombuffer(content, _UNSIGNED[group.bits])


def reader(vector: VectorState, group: Group, is_masked: bool) -> Callable[[], NDArray[Any]]:
    view = _view(vector, group)
    if is_masked:
        return lambda: view[: vector.vl][_active(vector)]
    return lambda: view[: vector.vl].copy()


def writer(vector: VectorState, group: Group, is_masked: bool) -> Callable[[Any], None]:
    view, registers, start = _view(vector, group), vector.registers, group.first * VLENB
    dtype = view.dtype
    fills_tail = vector.agnostic_ones and vector.vtype & _TAIL_AGNOSTIC
    fills_masked_off = vector.agnostic_ones and vector.vtype & _MASK_AGNOSTIC

    def write(result: Any) -> None:
        length = vector.vl
        if length == 0:
            return
        if not (is_masked or fills_tail):
            data = _elements(result, dtype, length).tobytes()
        else:
            elements = view.copy()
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
        write_bytes(registers, start, data, 0, len(data))

    return write


def _elements(result: Any, dtype: numpy.dtype[Any], count: int) -> NDArray[Any]:
    """Integers wrap, floats are rounded to float32, and a single number goes to every element."""
    if type(result) is numpy.ndarray and result.size == count and result.dtype.kind in "biu":
        return result.astype(dtype, copy=False).ravel()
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
