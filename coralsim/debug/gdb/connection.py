"""Packets over a socket: `$payload#checksum`, with acknowledgements, and a lone Ctrl-C byte between them."""

import re
import select
import socket

PACKET_BYTES = 0x4000

_INTERRUPT = b"\x03"
_PACKET = re.compile(rb"\$([^$#]*)#(..)", re.DOTALL)


def _checksum(payload: bytes) -> bytes:
    return b"%02x" % (sum(payload) % 256)


def escape(data: bytes) -> bytes:
    return re.sub(rb"[#$}*]", lambda match: bytes((0x7D, match[0][0] ^ 0x20)), data)


class Connection:
    """Raises ConnectionError once the client is gone."""

    def __init__(self, client: socket.socket) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._client = client
        self._received = b""
        self._last_sent = b""
        self.acknowledges = True

    def _read(self) -> None:
        data = self._client.recv(PACKET_BYTES)
        if not data or len(self._received) > 4 * PACKET_BYTES:
            raise ConnectionError("the client has left, or does not speak GDB's protocol")
        self._received += data

    def receive(self) -> bytes:
        while True:
            if self._received.lstrip(b"+").startswith(b"-"):
                self._received = self._received.lstrip(b"+-")
                self._client.sendall(self._last_sent)
            match = _PACKET.search(self._received)
            if match is None:
                self._read()
                continue
            self._received = self._received[match.end() :]
            is_intact = match[2].lower() == _checksum(match[1])
            if self.acknowledges:
                self._client.sendall(b"+" if is_intact else b"-")
            if is_intact:
                return match[1]

    def send(self, payload: bytes) -> None:
        self._last_sent = b"$" + payload + b"#" + _checksum(payload)
        self._client.sendall(self._last_sent)

    def print(self, text: str) -> None:
        """On GDB's console, while the program runs or a monitor command does."""
        for line in text.split("\n"):
            self.send(b"O" + f"{line}\n".encode(errors="replace").hex().encode())

    def is_interrupted(self) -> bool:
        """It stays so until the next packet."""
        if select.select([self._client], [], [], 0)[0]:
            self._read()
        return _INTERRUPT in self._received
