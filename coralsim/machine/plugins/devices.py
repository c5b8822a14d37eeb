"""A device of a plug-in in one machine: its registers, its state, and its jobs worked out as steps."""

import copy
import operator
from collections.abc import Callable
from typing import Any, TypeVar

from coralsim.config import Config
from coralsim.engines.accelerator import Accelerator, Behaviour, Step
from coralsim.hardware.declarations import value_of
from coralsim.hardware.devices import Device, DeviceType, JobError
from coralsim.hardware.plugin import PluginError, failure
from coralsim.machine.plugins.bus import JobBus
from coralsim.machine.plugins.state import from_plain, to_plain
from coralsim.memory.memory import BUS_ERROR

Value = TypeVar("Value")
Plain = dict[str, Any]

_WORD = 0xFFFF_FFFF


class Wiring(Behaviour):
    engine: Accelerator

    def __init__(self, declared: DeviceType, config: Config, describe: Callable[[int], str]) -> None:
        """`describe` gives the words for a pc."""
        base = value_of(declared.base, config)
        super().__init__(declared.name, base, base + declared.size, declared.line)
        self.outstanding, self.is_mover = value_of(declared.outstanding, config), declared.is_mover
        self.locked = {base + each.offset for each in declared.registers.values() if each.locked}
        self.declared = declared
        self.settings = config
        self._describe = describe
        self._names = {base + each.offset: name for name, each in declared.registers.items()}
        # Those of the store whose hook is running.
        self._store: tuple[int, int] | None = None
        self._last_pc = 0
        # Of the running job: the state at its start, what it will change there, and why it will fail.
        self._at_start: Plain = {}
        self._changes: Plain = {}
        self._problem = ""
        self._before_end: dict[str, int] = {}

    def connect(self, engine: Accelerator) -> None:
        self.engine = engine
        self.device = self._with_state({name: each.reset for name, each in self.declared.registers.items()})
        self._run(None, self.device.__init__)  # type: ignore[misc]

    def _with_state(self, state: dict[str, Any]) -> Device:
        device = object.__new__(self.declared.make)
        device._wires = self
        vars(device).update(state)
        return device

    def _run(self, pc: int | None, code: Callable[..., Value], *arguments: Any) -> Value:
        try:
            return code(*arguments)
        except PluginError:
            raise
        except (Exception, SystemExit) as error:
            when = "as it was made" if pc is None else f"for the instruction at {self._describe(pc)}"
            raise failure(f"the device {self.name} failed {when}", error) from error

    # The registers. An access is of 1, 2 or 4 bytes within one, and the bytes that a narrow store leaves out are 0.

    def load(self, address: int, size: int, pc: int, quietly: bool) -> int:
        name = self._names.get(address & ~3)
        if name is None or (address & 3) + size > 4:
            return BUS_ERROR
        word = self._run(pc, self._peek if quietly else self._read, name)
        return _part(word, address, size)

    def _read(self, name: str) -> int:
        word = _word(self.device, name)
        if self.line:
            self.interrupting = bool(self.device.is_interrupting())
        return word

    def _peek(self, name: str) -> int:
        """A hook may change the device, as one that pops a queue does, so it is given a copy."""
        if not hasattr(self.device, f"on_read_{name}"):
            return _word(self.device, name)
        engine = self.engine
        done, error = engine.done, engine.error
        try:
            return _word(self._with_state(_copied(vars(self.device))), name)
        finally:
            engine.done, engine.error = done, error

    def load_before_end(self, address: int, size: int) -> int:
        return _part(self._before_end[self._names[address & ~3]], address, size)

    def store(self, address: int, size: int, value: int, cycle: int, pc: int) -> bool:
        name = self._names.get(address & ~3)
        if name is None or (address & 3) + size > 4:
            return False
        register, word = self.declared.registers[name], value << 8 * (address & 3)
        if not register.writable or (register.locked and self.engine.jobs):
            return True
        setattr(self.device, name, word)
        if hook := getattr(self.device, f"on_write_{name}", None):
            self._store = cycle, pc
            try:
                self._run(pc, hook, word)
            finally:
                self._store = None
        self._last_pc = pc
        self.review_line()
        return True

    def registers(self) -> dict[str, int]:
        return {name: self.load(address, 4, 0, True) for address, name in sorted(self._names.items())}

    def review_line(self) -> None:
        self.interrupting = self.line != 0 and bool(self._run(self._last_pc, self.device.is_interrupting))

    # The job.

    def _moment(self) -> tuple[int, int]:
        if self._store is None:
            raise RuntimeError("only an on_write_ hook may start a job or refuse one")
        return self._store

    def refuse(self, problem: str) -> None:
        self.engine.refuse(str(problem), *self._moment())

    def start_job(self) -> None:
        cycle, pc = self._moment()
        if self.engine.jobs:
            self.refuse("it was busy, and has no queue")
            return
        self._store, self._at_start = None, self._state_of(self.device)
        self.engine.start(self._work_out(pc, []), cycle, pc)
        self._store = cycle, pc

    def work_out_again(self, taken: list[Step]) -> list[Step]:
        return self._work_out(self.engine.jobs[0].pc, taken)

    def _work_out(self, pc: int, taken: list[Step]) -> list[Step]:
        device = self._with_state({name: from_plain(each) for name, each in self._at_start.items()})
        bus = JobBus(self.engine.memory, taken)

        def job() -> str:
            try:
                device.job(bus)
            except JobError as error:
                return str(error) or "the job gave up"
            finally:
                bus.undo_writes()
            return ""

        self._problem = self._run(pc, job)
        ended = self._run(pc, self._state_of, device)
        self._changes = {name: each for name, each in ended.items() if each != self._at_start.get(name, ...)}
        return bus.steps

    def conclude(self) -> str:
        pc = self._last_pc = self.engine.jobs[0].pc
        self._before_end = {name: self._run(pc, self._peek, name) for name in self._names.values()}
        vars(self.device).update({name: from_plain(each) for name, each in self._changes.items()})
        return self._problem

    # Snapshots.

    def _state_of(self, device: Device) -> Plain:
        return {name: to_plain(each, f"{self.name}.{name}") for name, each in vars(device).items()}

    def save(self) -> dict[str, Any]:
        job = [self._at_start, self._changes, self._problem, self._before_end]
        return {"state": self._state_of(self.device), "job": job, "interrupting": self.interrupting}

    def restore(self, state: dict[str, Any]) -> None:
        vars(self.device).clear()
        vars(self.device).update({name: each.reset for name, each in self.declared.registers.items()})
        vars(self.device).update({name: from_plain(each) for name, each in state["state"].items()})
        self._at_start, self._changes, self._problem, self._before_end = state["job"]
        self.interrupting = state["interrupting"]


def _word(device: Device, name: str) -> int:
    hook = getattr(device, f"on_read_{name}", None)
    value = hook() if hook else getattr(device, name)
    try:
        return operator.index(value) & _WORD
    except TypeError:
        raise TypeError(f"the register {name} must be an integer, and is {value!r}") from None


def _part(word: int, address: int, size: int) -> int:
    return word >> 8 * (address & 3) & (1 << 8 * size) - 1


def _copied(state: dict[str, Any]) -> dict[str, Any]:
    return {name: each if isinstance(each, int) else copy.deepcopy(each) for name, each in state.items()}
