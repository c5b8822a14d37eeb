"""From what went wrong in a run to a failure that shows its case and how to replay it."""

import os
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy

from coralsim.errors import CoralsimError
from coralsim.files import write_atomically
from coralsim.machine import Buffer
from coralsim.testing.arguments import Arguments, Output, named

REPLAY_FOLDER = Path(".coralsim")

_SCRIPT = """\
# A case that failed. It builds the program anew, so it passes once the bug is fixed.
import numpy as np
from numpy import inf, nan

from coralsim.testing import *

guest = Guest({guest})
arguments = {arguments}
{check}(guest, arguments, {options})
print("passed")
"""


class PropertyFailure(AssertionError):
    """The guest broke a property. `problem` says how, and `replay` is a Python script that runs the case again."""

    problem: str
    arguments: Arguments
    replay: str


class Violation(Exception):
    """What went wrong, as the rest of a sentence that begins with the guest's name."""


@dataclass
class Case:
    """One call of a property, as a context that turns a `Violation` into a `PropertyFailure`."""

    name: str
    recipe: tuple[tuple[Any, ...], Mapping[str, Any]]
    check: str
    arguments: Arguments
    options: dict[str, object]

    def __enter__(self) -> "Case":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        __tracebackhide__ = True
        if isinstance(error, Violation):
            # Hypothesis shrinks each kind of exception apart. With one kind, the last script saved is the smallest.
            failure = self._failure(f"{self.name} {error}")
            raise failure from None

    def _failure(self, problem: str) -> PropertyFailure:
        positional, keywords = self.recipe
        script = _SCRIPT.format(
            guest=", ".join([*map(_source, positional), _keywords(keywords)]),
            arguments=_source(self.arguments),
            check=self.check,
            options=_keywords(self.options),
        )
        lines = [problem, "The case:", *(f"  {name}: {_summary(each)}" for name, each in named(self.arguments).items())]
        if self.options.get("timing"):
            lines.append(f"  timing: {self.options['timing']}")
        failure = PropertyFailure("\n".join([*lines, self._save(script)]))
        failure.problem, failure.arguments, failure.replay = problem, self.arguments, script
        return failure

    def _save(self, script: str) -> str:
        if Path(sys.argv[0]).absolute().parent.name == REPLAY_FOLDER.name:
            return "This was a replay."
        test = os.environ.get("PYTEST_CURRENT_TEST", self.name).removesuffix(" (call)").replace(".py::", "_")
        path = REPLAY_FOLDER / f"replay_{re.sub(r'[^A-Za-z0-9]+', '_', test)[-120:].strip('_')}.py"
        try:
            REPLAY_FOLDER.mkdir(exist_ok=True)
            write_atomically(REPLAY_FOLDER / ".gitignore", "*\n")
            write_atomically(path, script)
        except (OSError, CoralsimError):
            return f"Replay it with this script, which could not be saved in {REPLAY_FOLDER}:\n{script}"
        return f"Replay it with: python {shlex.quote(str(path))}"


class Returning:
    """Stands for a reference in a replay, which cannot import the test's own function but knows what it returned."""

    def __init__(self, value: object) -> None:
        self.value = value


def _keywords(options: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={_source(value)}" for name, value in options.items())


def _source(value: Any) -> str:
    """A Python expression for the value."""
    if isinstance(value, Returning):
        return f"lambda *_, **__: {_source(value.value)}"
    if isinstance(value, Output):
        return f"Output({_source(value.array.dtype)}, {value.array.shape}, {_source(value.where)}, {value.offset})"
    if isinstance(value, Buffer):
        return f"{type(value).__name__}({_source(value.array)}, {_source(value.where)}, {value.offset})"
    if isinstance(value, numpy.dtype):
        # A type that NumPy does not have by itself, such as bfloat16, comes from the module that defines it.
        if value.type.__module__ != "numpy":
            return f"__import__({value.type.__module__!r}).{value.type.__name__}"
        return repr(value.descr if value.names else value.name if value.isnative else value.str)
    if isinstance(value, numpy.generic):
        return f"{_source(numpy.asarray(value))}[()]"
    if isinstance(value, numpy.ndarray):
        reshape = "" if value.size else f".reshape({value.shape})"
        return f"np.array({value.tolist()!r}, {_source(value.dtype)}){reshape}"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_source(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_source, value)) + "]"
    return repr(value if value is None or isinstance(value, int | float | bytes | bytearray) else str(value))


def _summary(argument: Any) -> str:
    if isinstance(argument, Buffer):
        where = argument.where if isinstance(argument.where, str) else hex(argument.where)
        place = f"in {where}" + (f" at offset {argument.offset}" if argument.offset else "")
        if isinstance(argument, Output):
            return f"output {argument.array.dtype}{list(argument.array.shape)}, {place}"
        return f"{_summary(argument.array)}, {place}"
    if isinstance(argument, numpy.ndarray):
        values = numpy.array2string(argument.ravel(), threshold=12, edgeitems=4, max_line_width=1000)
        return f"{argument.dtype}{list(argument.shape)} = {values}"
    return str(argument)[:100]
