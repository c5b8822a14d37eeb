"""The model's state as bytes: the key of the memo, and the timing part of a snapshot.

A unit lists its state once, in a `transfer` method that both saves and loads. Nothing in the state is an absolute
cycle, so the same situation gives the same bytes whenever it recurs.
"""

from typing import Final, final

from librt.strings import BytesWriter, read_i64_le, write_i64_le
from librt.vecs import vec
from mypy_extensions import i64

from coralsim.timing.state import EMPTY

TAG_MASK: Final = 15


@final
class Tape:
    """Loads from `recorded`, or records if that is empty."""

    def __init__(self, recorded: bytes = b"") -> None:
        self.loading: Final = len(recorded) > 0
        self._recorded: Final = recorded
        self._writer: Final = BytesWriter()
        self._position: i64 = 0
        # Reorder-buffer tags are recorded as distances from this one, the oldest.
        self.oldest_tag: i64 = 0

    def number(self, value: i64) -> i64:
        if not self.loading:
            write_i64_le(self._writer, value)
            return value
        self._position += 8
        return read_i64_le(self._recorded, self._position - 8)

    def flag(self, value: bool) -> bool:
        return self.number(1 if value else 0) != 0

    def tagged(self, uop: i64) -> i64:
        """A micro-op in flight, whose low bits are its tag, or EMPTY."""
        recorded = self.number(uop if uop == EMPTY else uop & ~TAG_MASK | (uop - self.oldest_tag) & TAG_MASK)
        return recorded if self.loading else uop

    def block(self, data: bytes) -> bytes:
        size = self.number(len(data))
        if not self.loading:
            self._writer.write(data)
            return data
        self._position += size
        return self._recorded[self._position - size : self._position]

    def finish(self) -> bytes:
        return self._writer.getvalue()


@final
class Queue:
    """A first-in, first-out queue of numbers. Its user checks for room."""

    def __init__(self, capacity: i64) -> None:
        size: i64 = 1 << int(capacity - 1).bit_length()
        self._items: Final = vec[i64]([0] * size)
        self._mask: Final[i64] = size - 1
        self._head: i64 = 0
        self.count: i64 = 0

    def push(self, item: i64) -> None:
        self._items[(self._head + self.count) & self._mask] = item
        self.count += 1

    def pop(self) -> i64:
        item = self._items[self._head]
        self._head = (self._head + 1) & self._mask
        self.count -= 1
        return item

    def at(self, position: i64) -> i64:
        return self._items[(self._head + position) & self._mask]

    def put(self, position: i64, item: i64) -> None:
        self._items[(self._head + position) & self._mask] = item

    def transfer(self, tape: Tape, tagged: bool = False) -> None:
        self.count = tape.number(self.count)
        for position in range(self.count):
            item = self.at(position)
            self.put(position, tape.tagged(item) if tagged else tape.number(item))
