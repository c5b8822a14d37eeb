"""Each pass by itself."""

import re

import pytest

from coralsim import Machine
from coralsim.check import check
from coralsim.pipeline import DtcmOverflow, Operator


def gemm(shape=(64, 64, 128), machine=None, tile=(16, 16, 32), **choices):
    return Operator("gemm", shape, machine, tile=tile, order="mn", **choices).pipeline


def test_each_role_and_buffer_has_its_own_slots():
    pipeline = gemm(fused=True, slots={"inputs": 3, "accumulator": 1, "output": 4, "b_tile": 2})
    assert pipeline.slot_counts == {"a_tile": 3, "b_tile": 2, "sums": 1, "bias_tile": 3, "c_tile": 4}
    assert re.search(r"sums +accumulator +1 +1,024 +16", str(pipeline.slots))


def test_a_buffer_has_no_more_slots_than_tiles():
    assert gemm((32, 16, 128), tile=(16, 16, 128), slots=3).slot_counts == {"a_tile": 2, "b_tile": 1, "sums": 2}


def test_what_is_used_together_is_in_different_banks():
    program = Machine("coralnpu-highmem").load(gemm((512, 512, 512), "coralnpu-highmem", (16, 512, 512)).assembly)
    bank = {symbol.name: symbol.address >> 18 for symbol in program.symbols}
    assert len({bank[name] for name in ("a_tile.slot0", "a_tile.slot1", "b_tile.slot0", "sums.slot0")}) == 4
    assert bank["dma.ring"] == bank["sums.slot1"] == bank["sums.slot0"]


def test_the_plan_says_when_the_banks_are_too_few():
    assert "these meet" not in str(gemm(slots=1).plan)
    assert "these meet: a_tile and b_tile" in str(gemm(slots=1, settings={"dtcm.banks": 1}).plan)


def test_overflow_gives_up_one_buffer_at_a_time():
    pipeline = gemm((200, 200, 300), tile=(64, 64, 64))
    assert pipeline.slot_counts == {"a_tile": 1, "b_tile": 2, "sums": 1}
    assert [re.search(r"so (\w+) gives up", note)[1] for note in pipeline.notes] == ["sums", "a_tile"]
    assert pipeline.notes[0] in str(pipeline.plan)


def test_strict_mode_gives_the_bytes():
    with pytest.raises(DtcmOverflow, match=r"need 49,\d\d\d bytes, and 32,768 are available") as caught:
        gemm((200, 200, 300), tile=(64, 64, 64), strict=True)
    assert caught.value.needed > 2 * (4096 + 4096 + 16384) and caught.value.available == 32768


@pytest.mark.parametrize(("preload", "loads"), [(False, 2), (True, 3)])
def test_preloading_fills_every_slot_before_the_first_wait(preload, loads):
    before_wait = str(gemm(slots=3, preload=preload).schedule).partition("wait")[0]
    assert before_wait.count("a_tile = a[m, k]") == loads


@pytest.mark.slow
@pytest.mark.parametrize(
    "choices", [{"slots": 1}, {"preload": False}, {"preload": True}, {"fused": True, "slots": {"accumulator": 1}}]
)
def test_every_wait_of_the_steady_state_is_needed(choices):
    assembly = gemm((12, 8, 4), tile=(4, 4, 4), **choices).assembly
    start, end = assembly.index("loop.steady:"), assembly.index("loop.drain:")
    polls = list(re.compile(r"# (DMA_COMPLETED|MATRIX_STATUS)\n(?:.*andi.*\n)? +(b.*)").finditer(assembly, start, end))
    assert len(polls) >= 2
    for poll in polls:
        # Without its branch the poll still reads once, and must not chance to see the end.
        machine = Machine(settings={"matrix.start_cycles" if "MATRIX" in poll[1] else "dram.latency": 5000})
        machine.load(assembly[: poll.start(2)] + "nop" + assembly[poll.end() :])
        check(machine)
        assert not machine.run().ok, poll[0]
