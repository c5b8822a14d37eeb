"""Every example against NumPy, through coralsim.testing: as `coralsim run` runs it, and on ragged problems."""

from functools import cache

import numpy as np
import pytest
from hypothesis import strategies as st

from coralsim import Machine
from coralsim.resources import ASSEMBLY_EXAMPLES, FIRMWARE
from coralsim.testing import (
    Buffer,
    Guest,
    Output,
    alignments,
    assert_equals_reference,
    assert_stays_in_buffers,
    assert_timing_independent,
    assert_within_cycles,
    for_all,
    ragged_shapes,
    ragged_sizes,
    tensors,
    timings,
)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("compiler")]

EXAMPLES = FIRMWARE / "examples"
SMALL_TILES = {"TILE_M": 3, "TILE_N": 5, "TILE_K": 4, "M": 1, "N": 1, "K": 1}
INTERRUPTS = {"dma.interrupt": True, "matrix.interrupt": True}
GEMM_INPUTS = {"a": (np.int8, (64, 256)), "b": (np.int8, (256, 32))}


def product(a, b, *_):
    return a.astype(np.int32) @ b


def layer(a, b, bias, m=None, n=None, k=None, shift=10):
    return np.minimum((np.maximum(product(a, b) + bias, 0) + (1 << shift >> 1)) >> shift, 127)


def sum_activations(x, count=None, zero_point=-5):
    return np.maximum(x.astype(np.int32) - zero_point, 0).sum()


def count_misses(indices, lines, line_rows):
    tags, misses = {}, 0
    for tag in indices // line_rows:
        misses += tags.get(tag % lines) != tag
        tags[tag % lines] = tag
    return misses


def in_dram(draw, dtype, shape, *bounds):
    return Buffer(draw(tensors(dtype, shape, *bounds)), "dram", draw(alignments(dtype)))


def run_whole(name, inputs, outputs, reference, **options):
    """Run an example's main on the inputs that are built into it."""
    guest = Guest(EXAMPLES / name, **options)
    built = guest.run({}).machine
    arguments = {name: built.read(name, dtype, shape) for name, (dtype, shape) in inputs.items()}
    assert all(len(np.unique(array)) > 10 for array in arguments.values())
    arguments |= {name: Output(dtype, shape) for name, (dtype, shape) in outputs.items()}
    assert_timing_independent(guest, arguments, {"dram.jitter": 30, "dma.jitter": 100})
    run = assert_equals_reference(guest, arguments, reference)
    assert not run.result.diagnostics
    return run


def test_double_buffering_speeds_gemm_up():
    serial, double = (
        run_whole(name, GEMM_INPUTS, {"c": (np.int32, (64, 32))}, product).result
        for name in ("gemm_serial.c", "gemm_double_buffered.c")
    )
    assert double.cycles < 0.85 * serial.cycles
    assert double.cycles < double.dma_busy_cycles + double.matrix_busy_cycles


def test_fusion_speeds_the_layer_up():
    inputs = GEMM_INPUTS | {"bias": (np.int32, 32)}
    fused, unfused = (
        run_whole(name, inputs, {"out": (np.int8, (64, 32))}, layer) for name in ("layer_fused.c", "layer_unfused.c")
    )
    assert len(np.unique(fused.results["out"])) > 100
    assert fused.result.cycles < 0.85 * unfused.result.cycles


def test_the_dma_feeds_a_loop_faster_than_dram_does():
    direct, fed = (
        run_whole(name, {"x": (np.int8, 16384)}, {"total": (np.int32, ())}, sum_activations).result
        for name in ("activation_direct.c", "activation_dma.c")
    )
    assert fed.cycles < direct.cycles / 2


def test_the_chips_core_reads_its_sram_faster_than_the_dma_does():
    direct, fed = (
        run_whole(name, {"x": (np.int8, 16384)}, {"total": (np.int32, ())}, sum_activations, machine="chip").result
        for name in ("activation_direct.c", "activation_dma.c")
    )
    assert direct.cycles < fed.cycles / 2


@pytest.mark.parametrize("machine", ["coralnpu", "chip"])
def test_local_indices_hit_the_cache_and_random_ones_miss(machine):
    local, random = (
        run_whole(
            "embedding_gather.c",
            {"table": (np.int8, (1024, 64)), "indices": (np.int32, 512)},
            {"out": (np.int8, (512, 64)), "misses": (np.int32, ())},
            lambda table, indices: (table[indices], count_misses(indices, 32, 4)),
            defines=defines,
            machine=machine,
        )
        for defines in ({}, {"RANDOM_INDICES": 1})
    )
    assert local.results["misses"] < 50 and random.results["misses"] > 400
    assert local.result.cycles < random.result.cycles / 2


@pytest.mark.parametrize("machine", [EXAMPLES / "interrupts.toml", None])
def test_ping_pong_says_when_it_has_no_interrupts(machine):
    inputs = {"a": (np.int8, (8, 32, 128)), "weights": (np.int8, (128, 16))}
    outputs = {"c": (np.int32, (8, 32, 16))}
    run = run_whole("ping_pong.c", inputs, outputs, lambda a, weights: product(a, weights), machine=machine)
    assert ("polled" in run.result.output) == (machine is None)


def test_the_tile_loop_in_assembly():
    machine = Machine()
    machine.load(ASSEMBLY_EXAMPLES / "tile_loop.s")
    bias, guest = machine.read("bias", np.int32), Guest(ASSEMBLY_EXAMPLES / "tile_loop.s")

    @for_all(tensors(np.int8, (8, 16, 32)), tensors(np.int8, (8, 32, 16)), timings(), examples=10)
    def holds(a, b, timing):
        arguments = {"a": a, "b": b, "out": Output(np.int8, (8, 16, 16))}
        assert_equals_reference(guest, arguments, lambda a, b: layer(a, b, bias, shift=9), timing=timing)

    holds()


@cache
def small(name, function):
    return Guest(EXAMPLES / name, function, defines=SMALL_TILES)


@pytest.mark.parametrize("name", ["gemm_serial.c", "gemm_double_buffered.c"])
@for_all(data=st.data(), shape=ragged_shapes((3, 5, 4)), timing=timings(), examples=20)
def test_gemm_of_any_shape(name, data, shape, timing):
    m, n, k = shape
    a, b = in_dram(data.draw, np.int8, (m, k)), in_dram(data.draw, np.int8, (k, n))
    arguments = a, b, Output(np.int32, (m, n), "dram"), m, n, k
    assert_equals_reference(small(name, "gemm"), arguments, product, timing=timing)
    assert_stays_in_buffers(small(name, "gemm"), arguments, shell=True)


@for_all(st.data(), ragged_shapes((16, 16, 16), 2), examples=15)
def test_the_gemm_kernel_knows_only_its_tiles(data, shape):
    m, n, k = shape
    a, b = data.draw(tensors(np.int8, (m, k))), data.draw(tensors(np.int8, (k, n)))
    kernel, arguments = small("gemm_serial.c", "gemm_kernel"), (a, b, Output(np.int32, (m, n)), m, n, k, False)
    assert_equals_reference(kernel, arguments, product)
    assert_stays_in_buffers(kernel, arguments)
    assert_within_cycles(kernel, arguments, 1000)


@pytest.mark.parametrize("name", ["layer_fused.c", "layer_unfused.c"])
@for_all(data=st.data(), shape=ragged_shapes((3, 5, 4)), shift=st.integers(0, 12), timing=timings(), examples=15)
def test_a_layer_of_any_shape(name, data, shape, shift, timing):
    m, n, k = shape
    a, b = in_dram(data.draw, np.int8, (m, k)), in_dram(data.draw, np.int8, (k, n))
    bias = in_dram(data.draw, np.int32, n, -30_000, 30_000)
    arguments = [a, b, bias, Output(np.int8, (m, n), "dram"), m, n, k, shift]
    expected = [layer(a.array, b.array, bias.array, shift=shift)]
    if name == "layer_unfused.c":
        arguments.append(Output(np.int32, (m, n), "dram"))
        expected.append(np.maximum(product(a.array, b.array) + bias.array, 0))
    assert_equals_reference(small(name, "layer"), arguments, lambda *_: tuple(expected), timing=timing)


def test_the_activation_kernel_leaves_its_result_in_registers():
    guest = Guest(EXAMPLES / "activation_direct.c", "activate", defines={"COUNT": 4})

    @for_all(tensors(np.int8, st.integers(1, 64)), st.integers(-128, 127), examples=20)
    def holds(x, zero_point):
        registers = assert_stays_in_buffers(guest, (x, zero_point, len(x))).machine.registers
        lanes = np.frombuffer(b"".join(registers[f"v{number}"] for number in range(8, 16)), np.int16)
        assert (lanes[: len(x)] == np.maximum(x.astype(int) - zero_point, 0)).all()

    holds()


def test_the_fed_loop_on_any_length():
    guest = Guest(EXAMPLES / "activation_dma.c", "sum_activations", returns=np.int32, defines={"COUNT": 4, "TILE": 96})

    @for_all(st.data(), ragged_sizes(96, smallest=0), st.integers(-128, 127), timings(), examples=15)
    def holds(data, count, zero_point, timing):
        arguments = in_dram(data.draw, np.int8, count), count, zero_point
        assert_equals_reference(guest, arguments, sum_activations, timing=timing)

    holds()


def test_gather_from_any_table():
    defines = {"ROW_BYTES": 12, "LINES": 2, "LINE_ROWS": 3, "BATCH": 5}
    guest = Guest(EXAMPLES / "embedding_gather.c", "gather", returns=np.int32, defines=defines)

    def reference(table, rows, indices, count):
        return count_misses(indices, 2, 3), table[indices]

    @for_all(st.data(), ragged_shapes((3, 5), 5), timings(), examples=15)
    def holds(data, shape, timing):
        rows, count = shape
        table, indices = in_dram(data.draw, np.int8, (rows, 12)), in_dram(data.draw, np.int32, count, 0, rows - 1)
        arguments = table, rows, indices, Output(np.int8, (count, 12), "dram"), count
        assert_equals_reference(guest, arguments, reference, timing=timing)
        assert_stays_in_buffers(guest, arguments, shell=True)

    holds()


def test_ping_pong_sleeps_through_any_number_of_blocks():
    guest = Guest(EXAMPLES / "ping_pong.c", "ping_pong", defines={"M": 3, "N": 5, "K": 7}, settings=INTERRUPTS)

    @for_all(st.data(), st.integers(0, 7), timings(), examples=15)
    def holds(data, blocks, timing):
        a, weights = in_dram(data.draw, np.int8, (blocks, 3, 7)), in_dram(data.draw, np.int8, (7, 5))
        arguments = a, weights, Output(np.int32, (blocks, 3, 5), "dram"), blocks
        sleeps = assert_equals_reference(guest, arguments, product, timing=timing).machine.registers["a0"]
        assert blocks <= sleeps <= 2 * blocks

    holds()
