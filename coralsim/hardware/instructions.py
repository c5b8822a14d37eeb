"""The declaration of an instruction, and the row of the table that it becomes."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from coralsim.config.settings import Setting, Value
from coralsim.errors import CoralsimError, suggest
from coralsim.hardware.declarations import declare_for, value_of
from coralsim.hardware.encoding import parse_form
from coralsim.isa import kinds
from coralsim.isa.operands import Operand, Syntax, Width
from coralsim.isa.row import PLUGIN, OwnUnit, Row
from coralsim.isa.table import BY_MNEMONIC
from coralsim.isa.traits import ORDINARY, Unit

Function = TypeVar("Function", bound=Callable[..., Any])

# What a function may ask for beside its operands.
SERVICES = ("state", "memory", "settings")
LONGEST_CYCLES = 10_000
_SEWS = (8, 16, 32)
# A micro-op goes to the station in one cycle, and writes its result in the next at the soonest.
_SHORTEST_VECTOR_LATENCY = 2
_LIKEABLE_UNITS = (Unit.MULTIPLIER, Unit.DIVIDER, Unit.FLOAT, Unit.LSU, Unit.VECTOR)
_FILES = {Syntax.X: "an integer register", Syntax.F: "a float register", Syntax.V: "a vector register", None: "nothing"}
# Illegal instruction, the faults of loads and stores, and those that RISC-V leaves to custom use, but for ebreak's.
_CAUSES = (2, 4, 5, 6, 7, 24, *range(26, 32))


class Trap(Exception):
    """Raise it to trap. `cause` goes to mcause, and `value` to mtval: by default the instruction's word."""

    def __init__(self, message: str = "", cause: int = 2, value: int | None = None) -> None:
        if cause not in _CAUSES:
            raise ValueError(f"a plug-in's trap has one of the causes {', '.join(map(str, _CAUSES))}, not {cause}")
        super().__init__(message)
        self.cause, self.value = cause, value


@dataclass(frozen=True, eq=False)
class Declared:
    """An instruction. `row` has all but the timing of a unit of its own, which may follow settings."""

    row: Row
    # The user's name for each of the row's operands.
    names: tuple[str, ...]
    function: Callable[..., Any]
    parameters: tuple[str, ...]
    latency: int | Setting
    interval: int | Setting
    # Empty if it is timed like another instruction.
    unit: str

    @property
    def destination(self) -> Operand | None:
        return _destination(self.row.operands)

    def timed_row(self, index: int, unit: int, values: Mapping[str, Value]) -> Row:
        if not self.unit:
            return self.row
        shortest = _SHORTEST_VECTOR_LATENCY if self.row.timing_class.is_vector else 1
        for what, given, least in (("latency", self.latency, shortest), ("interval", self.interval, 1)):
            if not least <= value_of(given, values) <= LONGEST_CYCLES:
                origin = f", from {given.key}," if isinstance(given, Setting) else ""
                raise CoralsimError(
                    f"the {what} of {self.row.mnemonic}{origin} is {value_of(given, values)}, "
                    f"and must be from {least} to {LONGEST_CYCLES:,}"
                )
        cycles = value_of(self.latency, values), value_of(self.interval, values)
        return self.row._replace(own_unit=OwnUnit(index, unit, *cycles, "memory" in self.parameters))


def instruction(
    syntax: str,
    encoding: str,
    *,
    latency: int | Setting | None = None,
    interval: int | Setting | None = None,
    unit: str | None = None,
    like: str | None = None,
    sew: int | Iterable[int] | None = None,
    wide: str | Iterable[str] = (),
) -> Callable[[Function], Function]:
    """Add an instruction, whose meaning is the decorated function. `docs/plugins.md` has the rules.

    Its timing is `latency` and `interval`, on a unit that instructions with the same `unit` share, or else that of the
    instruction `like`. A vector instruction is legal at the element widths `sew`. Its `wide` operands have twice that.
    """
    namespace = sys._getframe(1).f_globals

    def add(function: Function) -> Function:
        try:
            if like is not None and (latency, interval, unit) != (None, None, None):
                raise CoralsimError("like= gives all the timing, so leave out latency, interval and unit")
            for what, given in (("latency", latency), ("interval", interval)):
                if not isinstance(given, int | Setting | None):
                    raise CoralsimError(f"the {what} must be an integer or a setting(), and is {given!r}")
            mnemonic, match, operands = parse_form(syntax, encoding)
            parameters = _parameters(function, operands)
            operands = _as_used(operands, parameters, [wide] if isinstance(wide, str) else list(wide))
            row = _row(mnemonic, match, tuple(operands.values()), [sew] if isinstance(sew, int) else sew)
            if like is not None:
                row = _timed_like(row, like, "memory" in parameters)
        except CoralsimError as error:
            raise CoralsimError(f"instruction {syntax!r}: {error}") from None
        soonest = _SHORTEST_VECTOR_LATENCY if row.timing_class.is_vector else 1
        declared = Declared(
            row,
            tuple(operands),
            function,
            parameters,
            soonest if latency is None else latency,
            1 if interval is None else interval,
            "" if like is not None else unit or mnemonic,
        )
        declare_for(function, declared, namespace)
        return function

    return add


def _parameters(function: Callable[..., Any], operands: Mapping[str, Operand]) -> tuple[str, ...]:
    """A parameter with a default, as a loop that declares several instructions needs, is left alone."""
    known = [*(name for name in operands if name != "vm"), *SERVICES]
    names = []
    for name, parameter in inspect.signature(function).parameters.items():
        if name in known and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            names.append(name)
        elif parameter.default is parameter.empty:
            raise CoralsimError(f"its function has the parameter {parameter}, and may have: {', '.join(known)}")
    return tuple(names)


def _as_used(operands: Mapping[str, Operand], parameters: tuple[str, ...], wide: list[str]) -> dict[str, Operand]:
    """A destination that the function takes is read too."""
    used = {
        name: each._replace(reads=each.reads or each.writes and name in parameters) for name, each in operands.items()
    }
    for name in wide:
        if name not in used or used[name].syntax is not Syntax.V:
            raise CoralsimError(f"wide has {name!r}, which is not one of its vector operands")
        used[name] = used[name].sized(Width.WIDE)
    return used


def _row(mnemonic: str, match: int, operands: tuple[Operand, ...], sews: Iterable[int] | None) -> Row:
    if mnemonic in BY_MNEMONIC:
        raise CoralsimError(f"there is an instruction {mnemonic} already; give this one another name")
    if not any(each.syntax is Syntax.V for each in operands):
        if sews is not None or any(each.syntax is Syntax.MASK for each in operands):
            raise CoralsimError("sew and vm are for an instruction with a vector operand")
        return Row(mnemonic, match, operands, kinds.OWN_UNIT, PLUGIN, mnemonic)
    possible = _SEWS[:-1] if any(each.width is Width.WIDE for each in operands) else _SEWS
    legal = possible if sews is None else tuple(sews)
    if not legal or not set(legal) <= set(possible):
        raise CoralsimError(f"sew may have {' and '.join(map(str, possible))}: no element is wider than 32 bits")
    destination = _destination(operands)
    folds = destination is not None and destination.syntax is not Syntax.V
    kind = kinds.VECTOR_OWN_UNIT_TO_SCALAR if folds else kinds.VECTOR_OWN_UNIT
    return Row(mnemonic, match, operands, kind, PLUGIN, mnemonic, sews=legal, from_start=True)


def _destination(operands: tuple[Operand, ...]) -> Operand | None:
    return next((each for each in operands if each.writes), None)


def _timed_like(row: Row, like: str, reaches_memory: bool) -> Row:
    model = BY_MNEMONIC.get(like)
    if model is None:
        raise CoralsimError(f"like={like!r} names no instruction{suggest(like, BY_MNEMONIC)}")
    timing = model.timing_class
    if timing.uses_tiles or not (model.kind == kinds.ALU or timing.unit in _LIKEABLE_UNITS):
        raise CoralsimError(f"like= takes arithmetic, or a scalar load or store, and {like} is neither; give a latency")
    if timing.is_vector != row.timing_class.is_vector:
        raise CoralsimError(f"only one of it and {like} has vector operands, so it cannot be timed like that")
    ours, theirs = (getattr(_destination(each.operands), "syntax", None) for each in (row, model))
    if ours is not theirs:
        raise CoralsimError(
            f"it writes {_FILES[ours]} and {like} writes {_FILES[theirs]}, so it cannot be timed like that"
        )
    if reaches_memory != (timing.unit is Unit.LSU):
        raise CoralsimError(f"only one of it and {like} reaches memory, so it cannot be timed like that")
    if timing.timed_by_operands and _shapes(row) != _shapes(model):
        raise CoralsimError(f"the time of {like} follows its operands' values, so it must have the same operands")
    # It is no multiply-add to a profile's count, whatever it is timed like.
    traits = model.traits._replace(fused=ORDINARY.fused)
    return row._replace(kind=model.kind, traits=traits, element_bits=model.element_bits)


def _shapes(row: Row) -> set[tuple[str, Syntax, Width | None]]:
    return {(each.name, each.syntax, each.width) for each in row.operands if each.reads or each.writes}
