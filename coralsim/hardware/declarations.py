"""How a declaration finds its plug-in, and the small ones: settings, state and CSRs."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from coralsim.config.settings import Setting, Value
from coralsim.errors import CoralsimError

# The global in which a module collects what it declares.
DECLARED = "__coralsim_declared__"
# The attribute in which a function or a class keeps what it is the meaning of.
MEANS = "__coralsim_means__"
_KEY = re.compile(r"[a-z][a-z0-9_]*\.[a-z][a-z0-9_]*")
_LARGEST_SETTING = 2**32 - 1


@dataclass(frozen=True, eq=False)
class Variable:
    """A piece of state. With a `number` it is a CSR too."""

    name: str
    initial: Any
    number: int | None = None


def declare(declaration: object, namespace: dict[str, Any] | None = None) -> None:
    """Add it to a module: by default that which called the caller."""
    (sys._getframe(2).f_globals if namespace is None else namespace).setdefault(DECLARED, []).append(declaration)


def declare_for(meaning: Any, declaration: object, namespace: dict[str, Any]) -> None:
    """Add it to a module, and to the function or class, which is then a plug-in by itself too."""
    declare(declaration, namespace)
    setattr(meaning, MEANS, [*vars(meaning).get(MEANS, ()), declaration])
    setattr(meaning, DECLARED, namespace[DECLARED])


def setting(
    key: str, default: int | bool, meaning: str = "", *, minimum: int = 0, maximum: int | None = None
) -> Setting:
    """Add a setting, which `--set` and sweeps can change. It can stand for a number in a declaration."""
    if not _KEY.fullmatch(key):
        raise CoralsimError(f"{key!r} cannot be a setting's key: write it as part.name, such as dot.latency")
    if not isinstance(default, int):
        raise CoralsimError(f"the default of {key} must be an integer or a bool, and is {default!r}")
    declared = Setting(key, default, "assumption", meaning, minimum, _LARGEST_SETTING if maximum is None else maximum)
    declared.validate(default)
    declare(declared)
    return declared


def state(**initial: Any) -> None:
    """Add variables to the `state` that instructions are given, each with its value at reset."""
    for name, value in initial.items():
        declare(Variable(name, value))


def csr(name: str, number: int, reset: int = 0) -> None:
    """Add a CSR of 32 bits. Assembly knows it by this name, and instructions as `state.NAME`."""
    if not (name.isidentifier() and name.isascii()):
        raise CoralsimError(f"{name!r} cannot be a CSR's name")
    if not 0 <= number < 1 << 12:
        raise CoralsimError(f"the CSR {name} has the number {number:#x}, and a CSR's number has 12 bits")
    declare(Variable(name, reset & 0xFFFF_FFFF, number))


def value_of(given: int | Setting, values: Mapping[str, Value]) -> int:
    """The number itself, or the value of the setting that stands for it."""
    return int(values[given.key]) if isinstance(given, Setting) else given
