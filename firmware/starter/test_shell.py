"""Run with `python -m pytest`. Every run is also checked for races, and for writes beside its buffers."""

from pathlib import Path

import numpy as np
from hypothesis import strategies as st

from coralsim import testing
from coralsim.testing import Buffer, Guest, Output, for_all

TILE = 1024
SOURCE = Path(__file__).with_name("shell.c")
kernel = Guest(SOURCE, "scale_kernel")
shell = Guest(SOURCE, "scale")


def reference(values, count, gain):
    """Takes the function's arguments without its outputs, and returns those."""
    return np.clip((values.astype(np.int32) * gain + 8) >> 4, -128, 127)


@st.composite
def arguments(draw, where, max_tiles):
    count = draw(testing.ragged_sizes(TILE, max_tiles))
    values = Buffer(draw(testing.tensors(np.int8, count)), where, draw(testing.alignments()))
    out = Output(np.int8, count, where, draw(testing.alignments()))
    return values, out, count, draw(st.integers(-128, 127))


@for_all(arguments("dtcm", max_tiles=1))
def test_the_kernel_stays_in_its_buffers(arguments):
    testing.assert_stays_in_buffers(kernel, arguments)


@for_all(arguments("dram", max_tiles=5))
def test_the_shell_equals_the_reference(arguments):
    testing.assert_equals_reference(shell, arguments, reference)


@for_all(arguments("dram", max_tiles=5), testing.timings())
def test_timing_does_not_change_the_result(arguments, timing):
    testing.assert_timing_independent(shell, arguments, timing)


def test_sixteen_tiles_meet_their_budget():
    count = 16 * TILE
    arguments = Buffer(np.ones(count, np.int8), "dram"), Output(np.int8, count, "dram"), count, 24
    testing.assert_within_cycles(shell, arguments, 16_000)
