"""The host side of HTIF, through which a guest prints, exits and uses files."""

import errno
import os
import struct
from collections.abc import Callable
from typing import Any

from coralsim.core.bits import signed
from coralsim.machine.guest_files import GuestFiles, Refused
from coralsim.memory.memory import UNMAPPED, Memory
from coralsim.program import Program

MOST_OUTPUT_BYTES = 16 << 20
LONGEST_TRANSFER = 256 << 20

OPENAT, CLOSE, LSEEK, READ, WRITE, EXIT = 56, 57, 62, 63, 64, 93
STANDARD_INPUT, STANDARD_OUTPUT, STANDARD_ERROR = 0, 1, 2

_REQUEST_BYTES = 64
_LONGEST_NAME = 4096
_LINUX_ENOSYS = 38
_SYMBOLS = ("tohost", "tohost_ready", "fromhost", "fromhost_ready")


class Host:
    def __init__(
        self,
        memory: Memory,
        files: GuestFiles,
        exit_with: Callable[[int], None],
        warn: Callable[[str, str], None],
        report_access: Callable[[int, int, bool], None],
    ) -> None:
        self.input = b""
        self.on_output: Callable[[bytes], None] | None = None
        self._memory = memory
        self.files = files
        self._exit_with = exit_with
        self._warn = warn
        self._report_access = report_access
        self._addresses: dict[str, int] = {}
        self._input_read = 0
        # Snapshots share the older pieces of the output.
        self._older_output: tuple[bytes, ...] = ()
        self._newer_output = bytearray()
        self._output_size = 0
        self._delivered = 0

    def connect(self, program: Program) -> None:
        found = (program.find_symbol(name) for name in _SYMBOLS)
        self._addresses = {
            symbol.name: symbol.address
            for symbol in found
            if symbol is not None and self._memory.region(symbol.address, 4) != UNMAPPED
        }
        if "tohost" in self._addresses:
            self._memory.watch(self._trigger, self._serve)

    @property
    def output(self) -> bytes:
        return b"".join((*self._older_output, self._newer_output))

    def deliver_again(self) -> None:
        """Begin a new run's output. Until then `on_output` skips what it has had, so that a replay repeats nothing."""
        self._delivered = self._output_size

    @property
    def _trigger(self) -> int:
        return self._addresses.get("tohost_ready", self._addresses["tohost"])

    def _serve(self) -> None:
        request = self._memory.peek(self._addresses["tohost"], 4)
        if request == 0 or self._memory.peek(self._trigger, 4) == 0:
            return
        if request & 1:
            self._exit_with(signed(request) >> 1)
            return
        if self._memory.region(request, _REQUEST_BYTES) == UNMAPPED:
            self._warn("htif", f"tohost holds {request:#x}, where there is no memory for a request")
        else:
            call, *arguments = struct.unpack("<" + "I4x" * 5, self._memory.read(request, 40))
            try:
                result = self._perform(call, *arguments)
            except OSError as error:
                if isinstance(error, Refused):
                    self._warn("file-access", str(error.strerror))
                result = -(error.errno or errno.EIO)
            self._write(request, struct.pack("<q", result))
        for name, address in self._addresses.items():
            self._write(address, struct.pack("<I", name.startswith("fromhost")))

    def _perform(self, call: int, first: int, second: int, third: int, fourth: int) -> int:
        if call == WRITE:
            if first in (STANDARD_OUTPUT, STANDARD_ERROR):
                self._print(second, third)
                return third
            return self.files.write(first, self._read(second, min(third, LONGEST_TRANSFER)))
        if call == READ:
            size = min(third, LONGEST_TRANSFER)
            self._require(second, size)
            data = self._take_input(size) if first == STANDARD_INPUT else self.files.read(first, size)
            self._write(second, data)
            return len(data)
        if call == OPENAT:
            name = self._read(second, min(third, _LONGEST_NAME)).partition(b"\0")[0]
            return self.files.open(os.fsdecode(name), fourth)
        if call == LSEEK:
            return self.files.seek(first, signed(second), third)
        if call == CLOSE:
            if first > STANDARD_ERROR:
                self.files.close(first)
            return 0
        if call == EXIT:
            self._exit_with(signed(first))
            return 0
        self._warn("htif", f"the host has no call {call}; it has openat, close, lseek, read, write and exit")
        return -_LINUX_ENOSYS

    def _take_input(self, size: int) -> bytes:
        data = self.input[self._input_read : self._input_read + size]
        self._input_read += len(data)
        return data

    def _print(self, address: int, size: int) -> None:
        self._require(address, size)
        self.emit(self._read(address, min(size, MOST_OUTPUT_BYTES - self._output_size + 1)))

    def emit(self, text: bytes) -> None:
        """Add to the guest's output."""
        room = MOST_OUTPUT_BYTES - self._output_size
        if len(text) > room:
            self._warn("output", f"output past {MOST_OUTPUT_BYTES >> 20} MiB is dropped")
        data = text[:room]
        self._newer_output += data
        self._output_size += len(data)
        unseen = min(self._output_size - self._delivered, len(data))
        if unseen > 0:
            self._delivered = self._output_size
            if self.on_output is not None:
                self.on_output(data[-unseen:])

    def _require(self, address: int, size: int) -> None:
        if size and self._memory.region(address, size) == UNMAPPED:
            raise OSError(errno.EFAULT, "bad address")

    def _read(self, address: int, size: int) -> bytes:
        self._require(address, size)
        if not size:
            return b""
        self._report_access(address, size, False)
        return self._memory.read(address, size)

    def _write(self, address: int, data: bytes) -> None:
        if data:
            self._report_access(address, len(data), True)
            self._memory.write(address, data)

    def save(self) -> tuple[dict[str, Any], tuple[bytes, ...]]:
        """The state, and the output in pieces."""
        if self._newer_output:
            self._older_output += (bytes(self._newer_output),)
            self._newer_output.clear()
        return {"input_read": self._input_read, "files": self.files.save()}, self._older_output

    def restore(self, state: dict[str, Any], output: tuple[bytes, ...]) -> None:
        self._input_read = int(state["input_read"])
        self.files.restore(state["files"])
        self._older_output = output
        self._newer_output.clear()
        self._output_size = sum(map(len, output))
