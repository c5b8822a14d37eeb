"""Time a thousand examples of a property test, and reruns of a loaded program. Figures are CPU time."""

import time

import numpy as np
from hypothesis import strategies as st

from coralsim import Machine
from coralsim.resources import ASSEMBLY_EXAMPLES, FIRMWARE
from coralsim.testing import Buffer, Guest, Output, assert_equals_reference, for_all, ragged_shapes, tensors, timings

COUNT = 1000


def timed(action):
    began = time.process_time()
    action()
    return time.process_time() - began


@st.composite
def gemm_arguments(draw):
    m, n, k = draw(ragged_shapes((8, 8, 8), max_tiles=2))
    a, b = (Buffer(draw(tensors(np.int8, shape)), "dram") for shape in ((m, k), (k, n)))
    return a, b, Output(np.int32, (m, n), "dram"), m, n, k


def measure_gemm(timing_strategy, check):
    tiles = {"TILE_M": 8, "TILE_N": 8, "TILE_K": 8}
    guest = Guest(FIRMWARE / "examples" / "gemm_double_buffered.c", "gemm", defines=tiles, check=check)
    cycles = []

    @for_all(gemm_arguments(), timing_strategy, examples=COUNT)
    def test(arguments, timing):
        run = assert_equals_reference(guest, arguments, lambda a, b, *_: a.astype(np.int32) @ b, timing=timing)
        cycles.append(run.result.cycles)

    return f"{timed(test):.1f} s for {len(cycles):,} examples of {np.mean(cycles):,.0f} cycles on average"


def measure_rerun(source):
    machine = Machine()
    machine.load(source)
    cycles = machine.run().cycles
    seconds = timed(lambda: [(machine.reset(), machine.run()) for _ in range(COUNT)])
    return f"{seconds / COUNT * 1000:.2f} ms for {cycles:,} cycles"


print("GEMM shell:                 ", measure_gemm(st.none(), check=True))
print("GEMM shell, drawn timings:  ", measure_gemm(timings(), check=True))
print("GEMM shell, without checker:", measure_gemm(st.none(), check=False))
print("reset and run, one mpause:  ", measure_rerun("mpause\n"))
print("reset and run, tile_loop.s: ", measure_rerun(ASSEMBLY_EXAMPLES / "tile_loop.s"))
