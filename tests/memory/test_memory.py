"""The address space, against a plain bytearray and through each of its hooks."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from librt.vecs import vec
from mypy_extensions import u8

from coralsim.errors import CoralsimError
from coralsim.memory.memory import BUS_ERROR, DDR, DTCM, EXTMEM, ITCM, UNMAPPED, AccessObserver, Memory

DTCM_BASE, DRAM, DEVICE = 0x10000, 0x2000_0000, 0x4005_0000
SPAN = 4096
# Both fall in the same slots of the translation caches, so each evicts the other.
BASES = (DRAM, 0x8000_0000)

# Near the edges of pages, where accesses split.
places = st.tuples(
    st.sampled_from(BASES), st.builds(int.__add__, st.sampled_from((16, 1024, 2048)), st.integers(-9, 9))
)
actions = st.one_of(
    st.tuples(st.sampled_from(("store", "poke")), places, st.sampled_from((1, 2, 4)), st.integers(0, 2**32 - 1)),
    st.tuples(st.sampled_from(("load", "peek")), places, st.sampled_from((1, 2, 4))),
    st.tuples(st.just("load_block"), places, st.integers(1, 20)),
    st.tuples(st.just("store_block"), places, st.binary(min_size=1, max_size=20)),
    st.tuples(st.just("write"), places, st.binary(min_size=1, max_size=20)),
    st.tuples(st.just("copy"), places, places, st.sampled_from((1, 4, 7, 16, 1100))),
    st.tuples(st.sampled_from(("save", "restore", "fetch")), places),
)


def little_endian(words):
    return b"".join(word.to_bytes(4, "little") for word in words)


@settings(max_examples=20)
@given(st.lists(actions, min_size=30, max_size=80))
def test_every_kind_of_access_agrees_with_a_bytearray(script):
    memory = Memory()
    model = {base: bytearray(SPAN) for base in BASES}
    saves = []
    for action, (base, offset), *arguments in script:
        address, written = base + offset, b""
        if action in ("store", "poke"):
            assert getattr(memory, action)(address, *arguments)
            written = little_endian(arguments[1:])[: arguments[0]]
        elif action in ("load", "peek"):
            expected = int.from_bytes(model[base][offset : offset + arguments[0]], "little")
            assert getattr(memory, action)(address, *arguments) == expected
        elif action == "load_block":
            block = vec[u8](bytes(arguments[0] + 1))
            assert memory.load_block(address, block, 1, arguments[0])
            assert bytes(block) == bytes(1) + model[base][offset : offset + arguments[0]]
        elif action == "store_block":
            written = arguments[0]
            assert memory.store_block(address, vec[u8](b"x" + written), 1, len(written))
        elif action == "write":
            memory.write(address, written := arguments[0])
        elif action == "copy":
            (source_base, source), size = arguments
            assert memory.copy(address, source_base + source, size)
            written = model[source_base][source : source + size]
        elif action == "fetch":
            assert little_endian([memory.fetch(address & ~3)]) == model[base][offset & ~3 :][:4]
        elif action == "save":
            saves.append((memory.save(), {key: bytes(content) for key, content in model.items()}))
        elif saves:
            saved, contents = saves[offset % len(saves)]
            memory.restore(saved)
            model = {key: bytearray(content) for key, content in contents.items()}
        model[base][offset : offset + len(written)] = written
    assert {base: memory.read(base, SPAN) for base in BASES} == model


@pytest.mark.parametrize(
    ("region", "start", "size"),
    [(ITCM, 0, 0x2000), (DTCM, DTCM_BASE, 0x8000), (EXTMEM, DRAM, 4 << 20), (DDR, 0x8000_0000, 2 << 30)],
)
def test_each_region_starts_as_zero_and_ends_where_it_should(region, start, size):
    memory, end = Memory(), start + size
    assert [memory.region(address) for address in (start - 1, start, end - 1, end)] == [
        UNMAPPED,
        region,
        region,
        UNMAPPED,
    ]
    assert [memory.load(address, 4) for address in (start, end - 4, end - 3)] == [0, 0, BUS_ERROR]
    assert not memory.store(end - 3, 4, 0xFFFF_FFFF)
    assert not memory.store_block(end - 4, vec[u8](bytes(8)), 0, 8)
    assert not memory.load_block(end - 4, vec[u8](bytes(8)), 0, 8)
    assert not memory.copy(end - 4, DTCM_BASE, 8)
    assert memory.save() == {}


def test_only_the_core_cannot_write_the_itcm():
    memory = Memory()
    memory.write(0x100, b"abcd")
    assert memory.poke(0x104, 4, 1) and memory.copy(0x108, 0x100, 4)
    assert not memory.store(0x100, 4, 0) and not memory.store_block(0x100, vec[u8](bytes(4)), 0, 4)
    assert memory.read(0x100, 12) == b"abcd\1\0\0\0abcd"


@pytest.mark.parametrize(("address", "size"), [(0x2000, 1), (0x17FFF, 2), (-4, 4), (1 << 70, 4), (DRAM, -1)])
def test_the_host_is_told_the_map_when_it_misses(address, size):
    with pytest.raises(CoralsimError, match="DTCM 0x10000-0x17fff"):
        Memory().read(address, size)


def test_ddr_is_sparse_and_saves_share_unchanged_pages():
    memory = Memory()
    for address in range(0x8000_0000, 1 << 32, 1 << 26):
        memory.store(address, 1, 1)
        memory.load(address + 0x1000, 4)
    first = memory.save()
    memory.store(0x8000_0000, 1, 2)
    memory.store(0x8400_0000, 1, 1)
    second = memory.save()
    assert len(first) == len(second) == 32
    assert [address for address in first if first[address] is not second[address]] == [0x8000_0000]
    other = Memory()
    other.restore(first)
    assert (other.load(0x8000_0000, 1), memory.load(0x8000_0000, 1)) == (1, 2)


def test_a_device_gets_offsets_and_can_refuse():
    memory, stores = Memory(), []
    memory.attach_device(
        DEVICE, 8, lambda offset, size: offset + size, lambda *store: stores.append(store) or not store[0]
    )
    assert [memory.load(DEVICE + offset, 4) for offset in (0, 4, 5)] == [4, 8, BUS_ERROR]
    assert [memory.store(DEVICE + offset, 2, 0x12345) for offset in (0, 4, 8)] == [True, False, False]
    assert stores == [(0, 2, 0x2345), (4, 2, 0x2345)]
    assert memory.peek(DEVICE, 4) == BUS_ERROR


def test_a_watcher_wakes_after_each_store_by_the_core_that_covers_its_byte():
    memory, seen = Memory(), []
    memory.store(DTCM_BASE, 4, 0)
    memory.watch(DTCM_BASE + 8, lambda: seen.append(memory.peek(DTCM_BASE + 8, 1)))
    memory.store(DTCM_BASE + 4, 4, 9)
    memory.store(DTCM_BASE + 8, 4, 1)
    memory.store(DTCM_BASE + 7, 2, 0x200)
    memory.store_block(DTCM_BASE, vec[u8](little_endian([0, 0, 3])), 0, 12)
    memory.poke(DTCM_BASE + 8, 4, 9)
    memory.clear_watches()
    memory.store(DTCM_BASE + 8, 4, 9)
    assert seen == [1, 2, 3]


def test_an_observer_sees_every_access_by_the_core_and_no_other():
    memory, seen = Memory(), []

    def access_in_every_way():
        memory.store(DRAM, 4, 1)
        memory.load(DRAM + 1, 2)
        memory.store_block(DRAM, vec[u8](little_endian([1, 2])), 0, 8)
        memory.load_block(DRAM, vec[u8](bytes(8)), 0, 8)
        memory.copy(DRAM, DRAM + 8, memory.peek(DRAM, 4))
        memory.load(0x3000, 4)

    class Recorder(AccessObserver):
        def on_core_access(self, *access):
            seen.append(access)

    for observer in (None, Recorder(), None):
        memory.observe(observer)
        access_in_every_way()
        access_in_every_way()
    assert seen == [(DRAM, 4, True), (DRAM + 1, 2, False), (DRAM, 8, True), (DRAM, 8, False)] * 2
