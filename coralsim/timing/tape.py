"""The model's state as bytes: the key of the memo, and the timing part of a snapshot.

A unit lists its state once, in a `record` method that both saves and loads. Nothing in the state is an absolute
cycle, so the same situation gives the same bytes whenever it recurs.
"""

from typing import Final, final

from librt.strings import BytesWriter, read_i64_le, write_i64_le
from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr, u8

from coralsim.memory.unchecked import unchecked_item, unchecked_set
from coralsim.timing.access import Access, KnownAccesses
from coralsim.timing.first_layout import converted_access
from coralsim.timing.state import EMPTY

TAG_MASK: Final = 15


# Most numbers take one byte. This one says that eight follow.
_LONG: Final = 255


@final
@mypyc_attr(acyclic=True)
class Tape:
    """Loads from `recorded`, or records if that is empty. With `accesses`, it holds only their numbers."""

    def __init__(self, recorded: bytes = b"", accesses: KnownAccesses | None = None, first: bool = False) -> None:
        self.loading: Final = len(recorded) > 0
        self._recorded: Final = recorded
        self._accesses: Final = accesses
        self.stands_alone: Final = accesses is None
        self._writer: Final = BytesWriter()
        self._position: i64 = 0
        # Reorder-buffer tags are recorded as distances from this one, the oldest.
        self.oldest_tag: i64 = 0
        # It is from a snapshot of the first release. Each of its accesses then leaves the bank of each row here.
        self.is_first_layout: Final = first
        self.banks: Final[list[list[int]]] = []

    def number(self, value: i64) -> i64:
        if self.loading:
            return self._take_number()
        if EMPTY <= value < _LONG - 1:
            self._writer.append(u8(value + 1))
        else:
            self._writer.append(_LONG)
            write_i64_le(self._writer, value)
        return value

    def _take_number(self) -> i64:
        if not self.is_first_layout:
            short: i64 = self._recorded[self._position]
            self._position += 1
            if short != _LONG:
                return short - 1
        self._position += 8
        return read_i64_le(self._recorded, self._position - 8)

    def added(self, value: i64, default: i64) -> i64:
        """A number that the first layout lacks."""
        return default if self.is_first_layout else self.number(value)

    def put_access(self, access: Access | None, event: i64) -> None:
        if self._accesses is None:
            self.block(b"" if access is None else access.encoded)
        else:
            self.number(i64(EMPTY) if access is None else self._accesses.number_of(access))
        self.number(event)

    def take_access(self) -> tuple[Access | None, i64]:
        if self._accesses is not None:
            number = self._take_number()
            return None if number == EMPTY else self._accesses.all[number], self._take_number()
        encoded = self.block(b"")
        if not self.is_first_layout:
            return Access(encoded) if encoded else None, self._take_number()
        encoded, event, banks = converted_access(encoded)
        self.banks.append(banks)
        return Access(encoded) if encoded else None, event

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
        self.put(self.count, item)
        self.count += 1

    def pop(self) -> i64:
        item = self.at(0)
        self._head = (self._head + 1) & self._mask
        self.count -= 1
        return item

    def at(self, position: i64) -> i64:
        return unchecked_item(self._items, (self._head + position) & self._mask)

    def put(self, position: i64, item: i64) -> None:
        unchecked_set(self._items, (self._head + position) & self._mask, item)

    def record(self, tape: Tape, tagged: bool = False) -> None:
        self.count = tape.number(self.count)
        for position in range(self.count):
            item = self.at(position)
            self.put(position, tape.tagged(item) if tagged else tape.number(item))
