"""The checker as users and tools hold it. It keeps its parts in step with the machine."""

from collections.abc import Collection, Iterable
from typing import Any

from coralsim.check.layout import Range, end_of_data_below, loaded_ranges, stack_bounds, stack_bounds_in_call
from coralsim.check.live.initialized import EVERYTHING, Initialized
from coralsim.check.live.monitor import Monitor
from coralsim.check.reports import ErrataReports, Reports
from coralsim.check.silences import Silence, Silenced, parse_silences
from coralsim.machine import Machine


class Checker:
    """Made by `check`. Set `stop_on_error` to stop the run at each new error, from where it can go on."""

    def __init__(self, machine: Machine) -> None:
        self.stop_on_error = False
        self._follower = _Follower(machine, self)
        machine.add_companion(self._follower)

    def silence(self, *findings: str) -> None:
        """Report these no more. Each is KIND, KIND@PLACE or @PLACE: a symbol, a file, FILE:LINE or an address."""
        self._follower.silence(parse_silences(findings))

    def save(self) -> Any:
        """The checker's state. A snapshot of the machine holds one too, and restoring that restores the checker."""
        return self._follower.save()

    def restore(self, state: Any) -> None:
        self._follower.restore(state)

    def detach(self) -> None:
        """Stop checking. What was found stays in the results."""
        self._follower.leave()


def check(machine: Machine) -> Checker:
    """Check whatever `machine` runs from now on. Findings go in each result's `diagnostics`.

    A second call returns the checker that the machine has already.
    """
    followers = (each for each in machine.companions if isinstance(each, _Follower))
    return next((each.checker for each in followers), None) or Checker(machine)


class _Follower:
    def __init__(self, machine: Machine, checker: Checker) -> None:
        self.checker = checker
        self._machine = machine
        self._initialized = Initialized()
        self._reports: Reports | None = None
        self._silences: list[Silence] = []

    def silence(self, silences: Iterable[Silence]) -> None:
        chosen = [*self._silences, *silences]
        self._current.silenced = Silenced(chosen, self._machine.program)
        self._silences = chosen

    def begin(self, written: Collection[tuple[int, int]] | None) -> None:
        self._initialized.bits.restore({})
        self._initialized.loaded = [EVERYTHING] if written is None else loaded_ranges(self._machine.program)
        self._start_afresh().monitor.adopt_jobs()
        self._bound_stack(stack_bounds(self._machine.program, self._machine.config))
        for address, size in written or ():
            self.on_write(address, size)

    def on_write(self, address: int, size: int) -> None:
        self._initialized.mark(address, address + size)
        self._current.monitor.stack.occupy(address, address + size)

    def on_call(self, arguments: Collection[tuple[int, int]]) -> None:
        self._start_afresh()
        machine, ranges = self._machine, [(address, address + size) for address, size in arguments]
        self._bound_stack(stack_bounds_in_call(machine.program, machine.config, machine.inspect.stack_pointer, ranges))
        for start, end in ranges:
            self._current.monitor.stack.occupy(start, end)

    def on_halt(self) -> None:
        self._current.unfinished()

    def _start_afresh(self) -> Reports:
        machine = self._machine
        if self._reports is not None:
            machine.detach(self._reports.monitor)
        self._reports = reports = Reports(machine, machine.execution, lambda: self.checker.stop_on_error)
        addresses = machine.pipeline.addresses
        reports.monitor = Monitor(machine.hart, machine.decoder, machine.engines, addresses, self._initialized, reports)
        machine.attach(reports.monitor)
        machine.execution.runner.errata.check_with(ErrataReports(reports))
        self.silence(())
        return reports

    @property
    def _current(self) -> Reports:
        assert self._reports is not None
        return self._reports

    def _bound_stack(self, bounds: Range | None) -> None:
        if bounds is not None:
            floor = end_of_data_below(self._machine.program, self._machine.config, bounds[0])
            self._current.monitor.stack.set_bounds(floor, *bounds, self._machine.inspect.stack_pointer)

    def save(self) -> Any:
        reports = self._current
        return self._initialized.bits.save(), self._initialized.loaded, reports.save(), reports.monitor.save()

    def restore(self, state: Any) -> None:
        pages, self._initialized.loaded, reported, watched = state
        self._initialized.bits.restore(pages)
        self._current.restore(reported)
        self._current.monitor.restore(watched)

    def leave(self) -> None:
        self._machine.detach(self._current.monitor)
        self._machine.execution.runner.errata.check_with(None)
        self._machine.remove_companion(self)
