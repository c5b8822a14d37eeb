"""The kit catches the classic bugs of a double-buffered shell, shrinks each, and gives a script that replays it."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st

from coralsim.testing import (
    Buffer,
    Guest,
    Output,
    PropertyFailure,
    alignments,
    assert_equals_reference,
    assert_stays_in_buffers,
    assert_timing_independent,
    for_all,
    ragged_sizes,
    tensors,
    timings,
)

pytestmark = pytest.mark.slow

TILE = 16
SHELL = Path(__file__).with_name("planted_bugs.S")


@st.composite
def cases(draw):
    count = draw(ragged_sizes(TILE))
    values = Buffer(draw(tensors(np.int8, count)), "dram", draw(alignments()))
    return values, Output(np.int8, count, "dram", draw(alignments())), count


def equals_reference(guest, arguments, timing):
    assert_equals_reference(guest, arguments, lambda values, count: ~values, timing=timing)


def stays_in_buffers(guest, arguments, timing):
    assert_stays_in_buffers(guest, arguments, shell=True, timing=timing)


def search(holds, guest):
    @for_all(cases(), timings())
    def test(arguments, timing):
        holds(guest, arguments, timing)

    test()


@pytest.mark.parametrize("holds", [equals_reference, stays_in_buffers, assert_timing_independent])
def test_the_shell_without_a_bug_passes(holds):
    search(holds, Guest(SHELL, "invert"))


@pytest.mark.parametrize(
    ("bug", "holds", "check", "problem", "smallest"),
    [
        ("MISSING_WAIT", equals_reference, True, "dma-race", 1),
        ("MISSING_WAIT", assert_timing_independent, False, "depends on timing", 1),
        ("DROPPED_LAST_TILE", equals_reference, True, r"element \[16\] .* never written", TILE + 1),
        ("NOT_FLIPPED", equals_reference, True, r"differs from the reference in argument 2: element \[16\]", TILE + 1),
        ("WRITES_ONE_MORE", equals_reference, True, "wrote past the end of argument 2", 1),
        ("READS_ONE_MORE", stays_in_buffers, True, "DMA read 2 bytes .* up to byte 1 of argument 1, which has 1", 1),
    ],
)
def test_a_planted_bug_is_caught_shrunk_and_replayed(bug, holds, check, problem, smallest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PropertyFailure, match=problem) as caught:
        search(holds, Guest(SHELL, "invert", defines={bug: 1}, check=check))
    values, out, count = caught.value.arguments
    assert (count, values.offset, out.offset) == (smallest, 0, 0)
    assert values.array.tolist() == list(range(1, count + 1))

    with pytest.raises(PropertyFailure) as replayed:
        runpy.run_path(re.search(r"Replay it with: python (\S+)", str(caught.value))[1])
    assert replayed.value.problem == caught.value.problem


def test_a_replay_passes_once_the_bug_is_fixed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("shell.S").write_text("#define NOT_FLIPPED\n" + SHELL.read_text())
    with pytest.raises(PropertyFailure) as caught:
        search(equals_reference, Guest("shell.S", "invert"))
    Path("shell.S").write_text(SHELL.read_text())
    exec(caught.value.replay, {})
    assert capsys.readouterr().out == "passed\n"
