"""Indexing for the hottest paths. Compiled, it checks no bounds, so a mask or the table's own layout must.

The build gives each of these a line of C in place of its body.
"""

from librt.vecs import vec
from mypy_extensions import i64, u8, u32


def local_bytes(size: i64) -> vec[u8]:
    """Bytes of no particular value, which must not outlive the caller. `size` is a constant.

    Compiled, they lie on the caller's stack. The C compiler then knows that nothing overlaps them.
    """
    return vec[u8](bytes(size))


def unchecked_item(items: vec[i64], index: i64) -> i64:
    return items[index]


def unchecked_set(items: vec[i64], index: i64, value: i64) -> None:
    items[index] = value


def unchecked_word(words: vec[u32], index: i64) -> u32:
    return words[index]


def unchecked_set_word(words: vec[u32], index: i64, value: u32) -> None:
    words[index] = value


def unchecked_read(data: vec[u8], start: i64, size: i64) -> i64:
    """The unsigned, little-endian value of 1, 2 or 4 bytes."""
    value: i64 = i64(data[start])
    if size > 1:
        value |= i64(data[start + 1]) << 8
    if size > 2:
        value |= i64(data[start + 2]) << 16 | i64(data[start + 3]) << 24
    return value


def unchecked_write(data: vec[u8], start: i64, size: i64, value: i64) -> None:
    """The low 1, 2 or 4 bytes of any value."""
    for index in range(size):
        data[start + index] = u8(value >> 8 * index & 0xFF)


def unchecked_move(into: vec[u8], first: i64, source: vec[u8], start: i64, size: i64) -> None:
    """The two ranges may overlap."""
    for byte in source[start : start + size]:
        into[first] = byte
        first += 1


def unchecked_import(into: vec[u8], first: i64, source: bytes, start: i64, size: i64) -> None:
    for index in range(size):
        into[first + index] = source[start + index]
