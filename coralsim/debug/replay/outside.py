"""What the guest does to the world outside the machine. It happens once, however often a stretch is replayed."""

from collections.abc import Callable
from typing import Any

from coralsim.machine.guest_files import GuestFiles
from coralsim.machine.host import Host


class Outside(GuestFiles):
    """Stands between the host and both its files and its output."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._real, self._deliver = host.files, host.on_output
        host.files, host.on_output = self, self._print
        self._shown = bytearray()
        self._printed = 0
        # For each call on a file: its result or its error, and the open files after it.
        self._journal: list[tuple[Any, list[list[Any]]]] = []
        self._calls = 0

    @property
    def position(self) -> tuple[int, int]:
        return self._printed, self._calls

    def move_to(self, position: tuple[int, int]) -> None:
        """Call this after restoring the machine."""
        self._printed, self._calls = position
        self._host.deliver_again()

    def forget_future(self) -> None:
        """The run may now go another way. Its output is still held back for as long as it matches what was shown."""
        del self._journal[self._calls :]

    def forget_all(self) -> None:
        self._journal.clear()
        self._shown.clear()

    def _print(self, data: bytes) -> None:
        start, self._printed = self._printed, self._printed + len(data)
        known = self._shown[start : self._printed]
        if known != data:
            self._shown[start:] = data
            if self._deliver is not None:
                self._deliver(data.removeprefix(known))

    def _once(self, call: Callable[..., Any], *arguments: object) -> Any:
        if self._calls == len(self._journal):
            try:
                outcome = call(*arguments)
            except OSError as error:
                outcome = error
            self._journal.append((outcome, self._real.save()))
        outcome, open_files = self._journal[self._calls]
        self._calls += 1
        self._real.restore(open_files)
        if isinstance(outcome, OSError):
            raise outcome.with_traceback(None)
        return outcome

    def open(self, name: str, flags: int) -> int:
        return int(self._once(self._real.open, name, flags))

    def close(self, number: int) -> None:
        self._once(self._real.close, number)

    def read(self, number: int, size: int) -> bytes:
        return bytes(self._once(self._real.read, number, size))

    def write(self, number: int, data: bytes) -> int:
        return int(self._once(self._real.write, number, data))

    def seek(self, number: int, offset: int, whence: int) -> int:
        return int(self._once(self._real.seek, number, offset, whence))

    def save(self) -> list[list[Any]]:
        return self._real.save()

    def restore(self, saved: list[list[Any]]) -> None:
        self._real.restore(saved)
