"""The declaration of a device: registers at an address, a job that takes cycles and moves memory, and an interrupt."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from coralsim.config import Config
from coralsim.config.settings import Setting
from coralsim.errors import CoralsimError, suggest
from coralsim.hardware.declarations import declare_for
from coralsim.isa.csrs import BUSY_BIT, DONE_BIT, ERROR_BIT, START_BIT

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

_HOOK = re.compile(r"on_(?:read|write)_(\w+)")
_LARGEST_OFFSET = 0xFFFC
_LAST_LINE = 31


class JobError(Exception):
    """Raise it in a job to end that with the device's `error` set."""


class Register(NamedTuple):
    offset: int
    reset: int
    writable: bool
    locked: bool


def register(offset: int, reset: int = 0, *, writable: bool = True, locked: bool = False) -> Any:
    """A register of 32 bits, which the device has as an attribute. A `locked` one ignores writes during a job."""
    if not (isinstance(offset, int) and 0 <= offset <= _LARGEST_OFFSET and offset % 4 == 0):
        raise CoralsimError(f"a register's offset is a multiple of 4 up to {_LARGEST_OFFSET:#x}, and not {offset!r}")
    return Register(offset, reset & 0xFFFF_FFFF, writable, locked)


class Bus(Protocol):
    """What a job is given. A read waits for its data. A write takes a cycle a beat, and the job then goes on."""

    def load(self, address: int, size: int = 4) -> int: ...
    def store(self, address: int, value: int, size: int = 4) -> None: ...
    def read(self, address: int, dtype: "DTypeLike", shape: int | Sequence[int]) -> "NDArray[Any]": ...
    def read_bytes(self, address: int, size: int) -> bytes: ...
    def write(self, address: int, data: Any) -> None: ...
    def spend(self, cycles: int, *, overlap: bool = False) -> None: ...
    def fence(self) -> None: ...


class Wires(Protocol):
    """The machine's side of a device."""

    settings: Config
    engine: Any

    def start_job(self) -> None: ...
    def refuse(self, problem: str) -> None: ...


@dataclass(frozen=True, eq=False)
class DeviceType:
    name: str
    make: "type[Device]"
    base: int | Setting
    line: int
    outstanding: int | Setting
    is_mover: bool
    registers: Mapping[str, Register]

    @property
    def size(self) -> int:
        return max(each.offset for each in self.registers.values()) + 4

    @property
    def has_usual_protocol(self) -> bool:
        """Whether it starts, and shows that it is busy, as `Device` does."""
        hooks = ("on_write_control", "on_read_status")
        is_unchanged = all(getattr(self.make, hook) is getattr(Device, hook) for hook in hooks)
        return is_unchanged and {"control", "status"} <= self.registers.keys()

    def symbol(self, part: str) -> str:
        """The name of a register, or of `base` or `line`, in assembly and in C."""
        return f"{re.sub('(?<=[a-z0-9])(?=[A-Z])', '_', self.name)}_{part}".upper()


class Device:
    """Derive a class from it, with `base=ADDRESS`, to add a device. `docs/plugins.md` has the rules.

    `line` is its line of the PLIC, and `outstanding` the most beats that it has under way. The time of a `mover`
    counts as transfer in a profile, and that of any other device as compute.
    """

    # Whatever else it has is its state, which a snapshot holds.
    __slots__ = ("__dict__", "_wires")
    _wires: Wires
    _registers: ClassVar[dict[str, Register]] = {"control": register(0), "status": register(4)}

    def __init_subclass__(
        cls, base: int | Setting | None = None, line: int = 0, outstanding: int | Setting = 4, mover: bool = False
    ) -> None:
        own = {name: each for name, each in vars(cls).items() if isinstance(each, Register)}
        offsets = {each.offset for each in own.values()}
        cls._registers = {name: each for name, each in cls._registers.items() if each.offset not in offsets} | own
        if base is None:
            return
        if problem := _problem(cls, base, line, len(offsets) < len(own)):
            raise CoralsimError(f"the device {cls.__name__} {problem}")
        declared = DeviceType(cls.__name__, cls, base, line, outstanding, mover, cls._registers)
        declare_for(cls, declared, sys._getframe(1).f_globals)

    def job(self, bus: Bus) -> None:
        """What a start does. It sees the device as it was at the start, and what it sets there shows at its end."""

    def on_write_control(self, value: int) -> None:
        if value & START_BIT:
            self.start()

    def on_read_status(self) -> int:
        return self.busy * BUSY_BIT | self.done * DONE_BIT | self.error * ERROR_BIT

    def on_write_status(self, value: int) -> None:
        self.done &= not value & DONE_BIT
        self.error &= not value & ERROR_BIT

    def is_interrupting(self) -> bool:
        """The level of its line."""
        return self.done

    def start(self) -> None:
        """Start the job, from a register's hook. A start while it is busy is dropped."""
        self._wires.start_job()

    def refuse(self, problem: str) -> None:
        """Drop a start, from a register's hook. `--check` reports the words."""
        self._wires.refuse(problem)

    @property
    def settings(self) -> Config:
        return self._wires.settings

    @property
    def busy(self) -> bool:
        return bool(self._wires.engine.jobs)

    @property
    def bytes_read(self) -> int:
        """The bytes that the running job has read so far, or else those of the last job."""
        return int(self._wires.engine.job_bytes_read)

    @property
    def done(self) -> bool:
        """Set at the end of a job, and cleared at a start."""
        return bool(self._wires.engine.done)

    @done.setter
    def done(self, value: bool) -> None:
        self._wires.engine.done = bool(value)

    @property
    def error(self) -> bool:
        """Set at the end of a job that failed."""
        return bool(self._wires.engine.error)

    @error.setter
    def error(self, value: bool) -> None:
        self._wires.engine.error = bool(value)


def _problem(device: type[Device], base: int | Setting, line: int, shares_offset: bool) -> str:
    hooked = [found[1] for name in vars(device) if (found := _HOOK.fullmatch(name))]
    if unknown := [name for name in hooked if name not in device._registers]:
        return f"has a hook for {unknown[0]}, and no such register{suggest(unknown[0], device._registers)}"
    reserved = {*dir(Device), "base", "line"}
    if taken := [name for name in device._registers if name in reserved or not name.isascii()]:
        return f"cannot have a register named {taken[0]}; give it another name"
    if shares_offset:
        return "has two registers at one offset"
    if not isinstance(base, int | Setting):
        return f"needs an integer or a setting() as its base, not {base!r}"
    return "" if line in range(_LAST_LINE + 1) else f"has the line {line!r}, and the PLIC's are 1 to {_LAST_LINE}"
