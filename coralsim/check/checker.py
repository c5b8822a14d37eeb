"""The checker as users and tools hold it. It keeps its parts in step with the machine."""

from collections.abc import Collection
from typing import Any

from coralsim.check.layout import Range, loaded_ranges, stack_bounds, stack_bounds_in_call
from coralsim.check.live.initialized import Initialized
from coralsim.check.live.monitor import Monitor
from coralsim.check.live.stack import SP
from coralsim.check.reports import Reports
from coralsim.machine import Machine

_EVERYTHING = (0, 1 << 33)


class Checker:
    """Made by `check`. Set `stop_on_error` to stop the run at each new error, from where it can go on."""

    def __init__(self, machine: Machine) -> None:
        self.stop_on_error = False
        self._follower = _Follower(machine, self)
        machine.add_companion(self._follower)

    def save(self) -> Any:
        """The checker's state. A snapshot of the machine holds one too, and restoring that restores the checker."""
        return self._follower.save()

    def restore(self, state: Any) -> None:
        self._follower.restore(state)

    def detach(self) -> None:
        """Stop checking. What was found stays in the results."""
        self._follower.leave()


def check(machine: Machine) -> Checker:
    """Check whatever `machine` runs from now on; findings go in each result's `diagnostics`. It needs only one."""
    followers = (each for each in machine.companions if isinstance(each, _Follower))
    return next((each.checker for each in followers), None) or Checker(machine)


class _Follower:
    def __init__(self, machine: Machine, checker: Checker) -> None:
        self.checker = checker
        self._machine = machine
        self._initialized = Initialized()
        self._reports: Reports | None = None

    def begin(self, written: Collection[tuple[int, int]] | None) -> None:
        self._initialized.bits.restore({})
        self._initialized.loaded = [_EVERYTHING] if written is None else loaded_ranges(self._machine.program)
        self._start_afresh().monitor.adopt_jobs()
        for address, size in written or ():
            self.on_write(address, size)
        self._bound_stack(stack_bounds(self._machine.program, self._machine.config))

    def on_write(self, address: int, size: int) -> None:
        self._initialized.mark(address, address + size)

    def on_call(self, arguments: Collection[tuple[int, int]]) -> None:
        self._start_afresh()
        machine, ranges = self._machine, [(address, address + size) for address, size in arguments]
        self._bound_stack(stack_bounds_in_call(machine.program, machine.config, machine.hart.read_x(SP), ranges))

    def on_halt(self) -> None:
        self._current.unfinished()

    def _start_afresh(self) -> Reports:
        machine = self._machine
        if self._reports is not None:
            machine.detach(self._reports.monitor)
        self._reports = reports = Reports(machine, lambda: self.checker.stop_on_error)
        reports.monitor = Monitor(machine.hart, machine.decoder, machine.engines, self._initialized, reports)
        machine.attach(reports.monitor)
        return reports

    @property
    def _current(self) -> Reports:
        assert self._reports is not None
        return self._reports

    def _bound_stack(self, bounds: Range | None) -> None:
        if bounds is not None:
            self._current.monitor.stack.set_bounds(*bounds, self._machine.hart.read_x(SP))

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
        self._machine.remove_companion(self)
