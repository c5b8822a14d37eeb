"""The variables of plug-ins, and their values as plain data for a snapshot."""

import copy
import sys
from collections.abc import Mapping
from typing import Any

from coralsim.errors import CoralsimError, suggest
from coralsim.hardware.declarations import Variable
from coralsim.machine.registers import word_of


class State:
    """Only what was declared can be set, so nothing escapes a snapshot."""

    __slots__ = ("__dict__", "_State__csrs", "_State__variables")
    __csrs: dict[int, int]
    __variables: Mapping[str, Variable]

    def __init__(self, variables: Mapping[str, Variable], csrs: dict[int, int]) -> None:
        object.__setattr__(self, "_State__variables", variables)
        object.__setattr__(self, "_State__csrs", csrs)
        for name, variable in variables.items():
            setattr(self, name, copy.deepcopy(variable.initial))

    def __getattr__(self, name: str) -> Any:
        number = self.__declared(name).number
        assert number is not None
        return self.__csrs[number]

    def __setattr__(self, name: str, value: Any) -> None:
        number = self.__declared(name).number
        if number is None:
            self.__dict__[name] = value
        else:
            self.__csrs[number] = word_of(value & 0xFFFF_FFFF if isinstance(value, int) else value, name)

    def __declared(self, name: str) -> Variable:
        if name not in self.__variables:
            hint = suggest(name, self.__variables) or f"; declare it with state({name}=0)"
            raise AttributeError(f"no plug-in has the variable {name}{hint}")
        return self.__variables[name]


def to_plain(value: Any, name: str) -> Any:
    """A copy that JSON can hold. Whatever JSON would not bring back as it was is an object that says what it is."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.ndarray | numpy.generic) and value.dtype.kind in "biufc":
        shape = list(value.shape) if isinstance(value, numpy.ndarray) else None
        return {"array": [value.dtype.str, shape, value.tobytes().hex()]}
    if value is None or isinstance(value, int | float | str):
        return value
    if type(value) in (bytes, bytearray):
        return {type(value).__name__: value.hex()}
    if type(value) is dict:
        return {"dict": [[to_plain(key, name), to_plain(each, name)] for key, each in value.items()]}
    if type(value) in (list, tuple, set):
        return {type(value).__name__: [to_plain(each, name) for each in value]}
    raise CoralsimError(
        f"a plug-in's variable {name} holds a {type(value).__name__}, which a snapshot cannot; "
        "it may hold numbers, text, bytes, NumPy arrays, and lists, tuples, sets and dicts of those"
    )


def from_plain(plain: Any) -> Any:
    if not isinstance(plain, dict):
        return plain
    ((kind, content),) = plain.items()
    if kind == "array":
        import numpy

        dtype, shape, data = content
        array = numpy.frombuffer(bytes.fromhex(data), dtype)
        return array[0] if shape is None else array.reshape(shape).copy()
    if kind in ("bytes", "bytearray"):
        return (bytes if kind == "bytes" else bytearray)(bytes.fromhex(content))
    if kind == "dict":
        return {from_plain(key): from_plain(each) for key, each in content}
    return {"list": list, "tuple": tuple, "set": set}[kind](map(from_plain, content))
