"""The code under test, and one checked run of it."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import DTypeLike, NDArray

from coralsim.check import check as attach_checker
from coralsim.config import Config
from coralsim.config.settings import find_setting
from coralsim.errors import CoralsimError
from coralsim.events import Observer
from coralsim.hardware.plugin import Source as PluginSource
from coralsim.machine import Machine, Result
from coralsim.machine.loader import Defines, Folders, Paths, is_source_text
from coralsim.testing.arguments import Arguments, Placed, find_damage, place
from coralsim.testing.failures import Case, Violation

Timing = Mapping[str, object]

# Far above any example that is small enough for a property test, and low enough for an endless loop to fail soon.
DEFAULT_MAX_CYCLES = 5_000_000
# A machine that has met the program's instructions is much faster than a new one. `timings()` draws fewer than this.
_MACHINES_KEPT = 32


@dataclass(frozen=True)
class Run:
    """`results` are the value returned, if the guest has `returns`, and then each Output and InOut, by their names.

    `machine` stands as the run left it until the guest's next run.
    """

    results: dict[str, NDArray[Any]]
    result: Result
    machine: Machine


class Guest:
    """A function of a program, or with no `function` the whole program from its entry. It is built once, here.

    `source`, `defines` and `include_dirs` are as for `Machine.load`, and `machine`, `settings` and `plugins` as for
    `Machine`. `returns` is the dtype of the function's value, if that is among its results. Every run has to end
    cleanly within `max_cycles`, leave its inputs and the bytes around its arrays alone, and pass the checker unless
    `check` is off.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes | Paths,
        function: str | None = None,
        *,
        returns: DTypeLike | None = None,
        defines: Defines | None = None,
        include_dirs: Folders = (),
        machine: str | os.PathLike[str] | Config | None = None,
        settings: Mapping[str, object] | None = None,
        plugins: Collection[PluginSource] = (),
        check: bool = True,
        max_cycles: int = DEFAULT_MAX_CYCLES,
    ) -> None:
        loaded = Machine(machine, settings, plugins=plugins)
        self._program = loaded.load(source, defines=defines, include_dirs=include_dirs)
        self._config = loaded.config
        if function is not None:
            loaded.address_of(function)
        self._function = function
        self._returns = None if returns is None else numpy.dtype(returns)
        if self._returns is not None and (function is None or self._returns.itemsize > 8):
            raise CoralsimError(f"returns={self._returns} needs a function, and a dtype of at most 8 bytes")
        self._check = check
        self._max_cycles = max_cycles
        self._machine_for = lru_cache(_MACHINES_KEPT)(self._new_machine)
        # What builds the same guest again from any folder, for a replay.
        self._recipe = (
            (_located(source), function),
            {
                "returns": self._returns,
                "defines": dict(defines or {}),
                "include_dirs": _located(include_dirs),
                "machine": self._config.preset,
                "settings": self._config.changes,
                "plugins": [each.path or each.name for each in self._config.plugins],
                "check": check,
                "max_cycles": max_cycles,
            },
        )

    def __repr__(self) -> str:
        return self._function or self._program.name

    def run(self, arguments: Arguments, timing: Timing | None = None) -> Run:
        """Run the program as loaded, with the settings in `timing` on top. A bad run raises `PropertyFailure`."""
        __tracebackhide__ = True
        with self._case("Guest.run", arguments, timing=timing):
            return self._run(arguments, timing)

    def _case(self, check: str, arguments: Arguments, **options: object) -> Case:
        return Case(repr(self), self._recipe, check, arguments, options)

    def _new_machine(self, timing: tuple[tuple[str, object], ...]) -> Machine:
        # `timings()` serves every preset, so it also sets parts that this one may lack.
        settings = {
            key: value for key, value in timing if self._config.takes(find_setting(key, self._config.table).key)
        }
        machine = Machine(self._config, settings)
        machine.load(self._program)
        if self._check:
            attach_checker(machine).stop_on_error = True
        return machine

    def _run(
        self,
        arguments: Arguments,
        timing: Timing | None,
        make_observer: Callable[[Machine, list[Placed]], Observer] | None = None,
    ) -> Run:
        machine = self._machine_for(tuple((timing or {}).items()))
        machine.reset()
        placed = place(machine, self._function, arguments)
        with ExitStack() as stack:
            if make_observer is not None:
                machine.attach(observer := make_observer(machine, placed))
                stack.callback(machine.detach, observer)
            result = machine.run(self._max_cycles)
        if result.status == "limit":
            where = result.diagnostics[-1].place
            raise Violation(f"was still running after max_cycles={self._max_cycles:,}\n  at {where}")
        if not result.ok:
            errors = [str(each) for each in result.diagnostics if each.severity == "error"]
            raise Violation("failed:\n" + "\n".join(errors))
        if damage := find_damage(machine, placed):
            raise Violation(damage)
        results = {} if self._returns is None else {"the value returned": self._value(machine, self._returns)}
        for each in placed:
            if each.is_result:
                array = numpy.asarray(each.buffer.array)
                results[each.name] = machine.read(each.address, array.dtype, array.shape)
        return Run(results, result, machine)

    def _value(self, machine: Machine, dtype: numpy.dtype[Any]) -> NDArray[Any]:
        function = machine.address_of(self._function or 0)
        in_float_register = dtype == numpy.float32 and machine.inspect.uses_float_registers(function)
        words = [machine.registers[name] for name in (("fa0",) if in_float_register else ("a0", "a1"))]
        return numpy.frombuffer(numpy.array(words, "<u4").tobytes(), dtype, 1).reshape(())


def _located(source: Any) -> Any:
    if isinstance(source, bytes) or (isinstance(source, str) and is_source_text(source)):
        return source
    return str(Path(source).absolute()) if isinstance(source, str | os.PathLike) else list(map(_located, source))
