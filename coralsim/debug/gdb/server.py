"""The server: one client, whose packets become requests to the debugger."""

import re
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from coralsim.debug.commands import split
from coralsim.debug.commands.table import COMMANDS
from coralsim.debug.control.debugger import Debugger
from coralsim.debug.gdb.connection import PACKET_BYTES, Connection, escape
from coralsim.debug.gdb.description import GENERAL, REGISTERS, executable, target_xml
from coralsim.debug.gdb.resuming import Resumer
from coralsim.debug.prompt.session import Session
from coralsim.errors import CoralsimError

LOOPBACK = "127.0.0.1"

_FEATURES = (
    f"PacketSize={PACKET_BYTES:x};QStartNoAckMode+;qXfer:features:read+;qXfer:exec-file:read+;swbreak+;hwbreak+;"
    "vContSupported+;ReverseStep+;ReverseContinue+"
)
_FIXED_REPLIES = {
    "qSupported": _FEATURES, "qAttached": "0", "qC": "QC1", "qfThreadInfo": "m1", "qsThreadInfo": "l",
    "vCont?": "vCont;c;C;s;S", "?": "T05thread:1;", "vFile:setfs": "F0", "vFile:close": "F0", "qSymbol": "OK",
}  # fmt: skip
# The one file that a client can open. It is not on the host's disk.
_EXECUTABLE = b"/program.elf"
# What GDB has no command for, and cannot move the program behind its back.
_MONITORED = ("info", "backtrace", "why", "pipeline", "lsu", "banks", "dma", "matrix", "output", "catch", "delete")
_NUMBER = "([0-9a-fA-F]{1,16})"


def serve(debugger: Debugger, port: int, announce: Callable[[int], None]) -> bool:
    """Wait for one client, and serve it. Return whether it detached, which leaves the program to run on."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise CoralsimError(
            f"cannot listen on port {port}: {error.strerror}; with --gdb 0 a free one is chosen"
        ) from None
    with listener:
        announce(listener.getsockname()[1])
        client, _ = listener.accept()
    server = _Server(debugger, Connection(client))
    with client, suppress(ConnectionError):
        server.run()
    return server.has_detached


class _Server:
    def __init__(self, debugger: Debugger, connection: Connection) -> None:
        self.has_detached = False
        # Under `target extended-remote`, the connection outlives a run.
        self._is_extended = False
        self._debugger = debugger
        self._machine = debugger.machine
        self._connection = connection
        self._session = Session(debugger, connection.print, connection.print, lambda result: result.reason)
        self._resumer = resumer = Resumer(self._session)
        debugger.is_interrupted = connection.is_interrupted
        self._handlers: dict[str, Callable[..., str | bytes]] = {
            r"(?:vCont;)?([cs])(?::.*)?": lambda action: resumer.forward(action == "s", with_signal=False),
            r"(?:vCont;)?([CS])[0-9a-f]{2}(?::.*)?": lambda action: resumer.forward(action == "S", with_signal=True),
            r"b([cs])": lambda action: resumer.backward(action == "s"),
            rf"([Zz])([0-4]),{_NUMBER},{_NUMBER}": resumer.change_point,
            "g": lambda: "".join(map(self._read_register, GENERAL)),
            "G(.*)": self._write_general_registers,
            f"p{_NUMBER}": lambda number: self._read_register(REGISTERS[int(number, 16)]),
            f"P{_NUMBER}=(.*)": lambda number, data: self._write_register(REGISTERS[int(number, 16)], data),
            f"m{_NUMBER},{_NUMBER}": self._read_memory,
            f"M{_NUMBER},{_NUMBER}:(.*)": self._write_memory,
            f"qXfer:features:read:target.xml:{_NUMBER},{_NUMBER}": lambda *part: _transfer(target_xml(), *part),
            f"qXfer:exec-file:read:[^:]*:{_NUMBER},{_NUMBER}": lambda *part: _transfer(_EXECUTABLE, *part),
            "vFile:open:([0-9a-f]*),0,.*": lambda name: "F1" if name == _EXECUTABLE.hex() else "F-1,2",
            f"vFile:pread:1,{_NUMBER},{_NUMBER}": self._read_executable,
            "vFile:fstat:1": lambda: b"F40;" + escape(struct.pack(">28xQ28x", len(self._executable))),
            "qRcmd,(.*)": self._monitor,
            "[HT].*": lambda: "OK",
            "!": self._extend,
            "vRun;.*": resumer.restart,
        }

    def run(self) -> None:
        connection = self._connection
        while self._is_extended or not self._resumer.has_exited:
            packet = connection.receive().decode("latin-1")
            if self._is_extended and packet.startswith("vKill"):
                connection.send(b"OK")
                continue
            if packet == "k":
                return
            if packet.startswith(("D", "vKill")):
                self.has_detached = packet.startswith("D")
                connection.send(b"OK")
                return
            if packet == "QStartNoAckMode":
                connection.send(b"OK")
                connection.acknowledges = False
                continue
            reply = self._reply(packet)
            connection.send(reply.encode() if isinstance(reply, str) else reply)

    def _reply(self, packet: str) -> str | bytes:
        """An empty reply says that the packet is not supported."""
        for pattern, handler in self._handlers.items():
            if match := re.fullmatch(pattern, packet):
                try:
                    return handler(*match.groups())
                except (CoralsimError, IndexError, ValueError):
                    return "E01"
        return _FIXED_REPLIES.get(packet, _FIXED_REPLIES.get(packet.rpartition(":")[0].rstrip(":"), ""))

    def _extend(self) -> str:
        self._is_extended = True
        return "OK"

    def _read_register(self, name: str) -> str:
        content: int | bytes = self._machine.registers[name]
        return (content if isinstance(content, bytes) else content.to_bytes(4, "little")).hex()

    def _write_register(self, name: str, text: str) -> str:
        old, data = self._read_register(name), bytes.fromhex(text)
        if len(text) != len(old):
            raise ValueError(text)
        if data.hex() != old:
            self._debugger.set_register(name, int.from_bytes(data, "little") if len(data) == 4 else data)
        return "OK"

    def _write_general_registers(self, text: str) -> str:
        if len(bytes.fromhex(text)) != 4 * len(GENERAL):
            raise ValueError(text)
        for index, name in enumerate(GENERAL):
            self._write_register(name, text[8 * index : 8 * index + 8])
        return "OK"

    def _read_memory(self, address: str, size: str) -> str:
        """A read that runs off the end of a region is cut short there."""
        start = int(address, 16)
        region = self._machine.config.region_at(start)
        room = region.end - start if region else 1
        return self._session.names.memory.read(start, min(int(size, 16), room, PACKET_BYTES)).hex()

    def _write_memory(self, address: str, size: str, text: str) -> str:
        data = bytes.fromhex(text)
        if len(data) != int(size, 16):
            raise ValueError(text)
        self._session.names.memory.write(int(address, 16), data)
        return "OK"

    @cached_property
    def _executable(self) -> bytes:
        return executable(self._machine.program)

    def _read_executable(self, size: str, offset: str) -> bytes:
        data = _part(self._executable, offset, size)
        return b"F%x;" % len(data) + escape(data)

    def _monitor(self, text: str) -> str:
        line = bytes.fromhex(text).decode(errors="replace").strip()
        name = split(line)[0]
        if name in COMMANDS.commands and COMMANDS.find(name).name in _MONITORED:
            self._session.execute(line)
        else:
            self._session.say(f"The monitor commands are: {', '.join(_MONITORED)}. For more, type monitor info.")
        return "OK"


def _part(content: bytes, offset: str, size: str) -> bytes:
    """Small enough for a packet even if every byte must be escaped."""
    return content[int(offset, 16) :][: min(int(size, 16), PACKET_BYTES // 2 - 16)]


def _transfer(content: bytes, offset: str, size: str) -> bytes:
    data = _part(content, offset, size)
    return (b"m" if int(offset, 16) + len(data) < len(content) else b"l") + escape(data)
