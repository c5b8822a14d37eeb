"""The pools of memory, as assembly and as the bytes of a program."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from coralsim.compiler.emission.table import Record
from coralsim.compiler.graph import Array, Storage
from coralsim.compiler.graph.tensor import Packed
from coralsim.compiler.jobs import Address, Word
from coralsim.compiler.memory import Pool
from coralsim.compiler.memory.layout import ALIGNMENT
from coralsim.program import Program
from coralsim.program.model import Section

_WORDS_PER_LINE = 8
# The assembler limits what a program stores, so a larger pool is only reserved until it is filled.
_MOST_ASSEMBLED_ZEROS = 16 << 20

Contents = Mapping[Storage, Array | Sequence[Record]]
"""What is not in a storage itself: the inputs, and the tables."""
Locate = Callable[[Address], tuple[str, int]]


def content_of(storage: Storage, contents: Contents) -> Array | Sequence[Record] | None:
    return storage.make() if isinstance(storage, Packed) else contents.get(storage, storage.data)


def _raw(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def pool_lines(
    pool: Pool, symbol: str, is_stored: bool, contents: Contents | None, locate: Locate, gap: int
) -> Iterator[str]:
    """A pool as assembly. Without `contents` it is zeros for `filled` to fill, as long texts assemble slowly."""
    is_stored &= contents is not None or pool.size <= _MOST_ASSEMBLED_ZEROS
    section = pool.region.sections[0 if is_stored else -1]
    if "." not in symbol:
        # A caller may supply this arena, and the linker then drops the section.
        section += ".arena"
        yield f"\n    .weak {symbol}"
    yield f'\n    .section {section}, "aw", {"@progbits" if is_stored else "@nobits"}\n    .balign {ALIGNMENT}'
    yield from [f"    .zero {gap}"] * bool(gap)
    yield f"    .type {symbol}, @object\n    .size {symbol}, {pool.size}\n{symbol}:"
    end = 0
    for storage, offset in sorted(pool.offsets.items(), key=lambda each: each[1]):
        if contents is not None and (content := content_of(storage, contents)) is not None:
            yield f"    .zero {offset - end}"
            yield from content_lines(content, locate)
            end = offset + storage.nbytes
    yield f"    .zero {pool.size - end}"


def content_lines(content: Array | Sequence[Record], locate: Locate) -> Iterator[str]:
    return _byte_lines(content) if isinstance(content, np.ndarray) else _word_lines(content, locate)


def _byte_lines(array: Array) -> Iterator[str]:
    data = _raw(array)
    if not data.any():
        yield f"    .zero {data.size}"
        return
    whole = data.size & -4
    words = [f"{word:#x}" for word in data[:whole].view("<u4").tolist()]
    for start in range(0, len(words), _WORDS_PER_LINE):
        yield "    .word " + ", ".join(words[start : start + _WORDS_PER_LINE])
    if data.size > whole:
        yield "    .byte " + ", ".join(map(str, data[whole:]))


def _word_lines(records: Sequence[Record], locate: Locate) -> Iterator[str]:
    def spelled(word: Word) -> str:
        return "{}{:+}".format(*locate(word)).removesuffix("+0") if isinstance(word, Address) else str(word)

    for words, comment in records:
        yield f"    .word {', '.join(map(spelled, words))}{comment and '  # '}{comment}"


def filled(
    program: Program, pools: Sequence[tuple[str, Mapping[Storage, int]]], contents: Contents, locate: Locate
) -> Program:
    """`pools` has each one's symbol, and the offsets from it."""
    addresses = {symbol.name: symbol.address for symbol in program.symbols}

    def value(word: Word) -> int:
        if not isinstance(word, Address):
            return word & 0xFFFFFFFF
        symbol, offset = locate(word)
        return addresses[symbol] + offset

    segments, sections = [], program.sections
    for segment in program.segments:
        image = bytearray(segment.data)
        for symbol, offsets in pools:
            if 0 <= (start := addresses[symbol] - segment.address) < segment.size:
                for storage, offset in offsets.items():
                    if (content := content_of(storage, contents)) is None:
                        continue
                    if not isinstance(content, np.ndarray):
                        content = np.array([value(word) for words, _ in content for word in words], "<u4")
                    assert content.nbytes == storage.nbytes
                    image[len(image) :] = bytes(max(0, start + offset + storage.nbytes - len(image)))
                    image[start + offset : start + offset + storage.nbytes] = _raw(content).data
        if image and not segment.data:
            image += bytes(segment.size - len(image))
            sections = tuple(_stored(each) if each.address == segment.address else each for each in sections)
        segments.append(segment._replace(data=bytes(image)))
    return replace(program, segments=tuple(segments), sections=sections)


def _stored(section: Section) -> Section:
    return section._replace(name=section.name.replace("bss", "data"), zero_filled=False)
