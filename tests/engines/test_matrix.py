import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engines.guests import (
    BANK,
    DESCRIPTORS,
    DONE,
    DRAM,
    DTCM,
    ERROR,
    WAIT_DMA,
    WAIT_MATRIX,
    descriptor,
    machine_with,
    set_matrix,
    start_dma,
    timings,
)

START = "csrw KISA, a1\n"
A, B, OUT = DTCM, DTCM + BANK, DTCM + 2 * BANK


def multiply(*operands, changes=None, source=START + WAIT_MATRIX, **shape):
    machine = machine_with(source, changes)
    set_matrix(machine, *operands, **shape)
    machine.registers["a1"] = 2
    return machine, machine.run()


@settings(max_examples=25)
@given(
    timings,
    st.tuples(*[st.integers(1, 35)] * 3),
    st.tuples(*[st.booleans()] * 4),
    st.tuples(*[st.integers(0, 5)] * 3),
    st.integers(0, 9),
)
def test_the_product_equals_numpys_under_any_timing(timing, shape, switches, padding, seed):
    (m, n, k), (accumulate, a_unsigned, b_unsigned, functional) = shape, switches
    random = np.random.default_rng(seed)
    a = random.integers(0, 256, (m, k + padding[0]), np.uint8).view(np.uint8 if a_unsigned else np.int8)
    b = random.integers(0, 256, (k, n + padding[1]), np.uint8).view(np.uint8 if b_unsigned else np.int8)
    out = random.integers(-(2**31), 2**31, (m, n + padding[2]), np.int32)
    machine = machine_with(START + WAIT_MATRIX, timing, functional=functional)
    for address, array in ((A + seed, a), (B + seed, b), (OUT + seed, out)):
        machine.write(address, array)
    strides = [array.strides[0] if pad else 0 for array, pad in zip((a, b, out), padding, strict=True)]
    set_matrix(machine, A + seed, B + seed, OUT + seed, m, n, k, strides)
    machine.registers["a1"] = 2 | accumulate << 2 | a_unsigned << 3 | b_unsigned << 4
    assert machine.run().ok
    out[:, :n] = a[:, :k].astype(np.int32) @ b[:, :n].astype(np.int32) + out[:, :n] * accumulate
    np.testing.assert_array_equal(machine.read(OUT + seed, np.int32, out.shape), out)
    assert machine.describe_engines()["matrix"]["macs"] == m * n * k


@pytest.mark.parametrize(("a", "b"), [(255, 255), (-128, -128), (-128, 255), (255, -128), (127, -128)])
def test_the_largest_products(a, b):
    machine = machine_with(START + WAIT_MATRIX)
    machine.write(A, bytes([a % 256]) * 512)
    machine.write(B, bytes([b % 256]) * 512)
    set_matrix(machine, A, B, OUT, k=32)
    machine.registers["a1"] = 2 | (a > 127) << 3 | (b > 127) << 4
    machine.run()
    assert set(machine.read(OUT, np.int32, 256)) == {32 * a * b}


def test_operands_in_one_bank_halve_the_rate():
    def busy(b, changes=None):
        return multiply(A, b, OUT, k=128, changes=changes)[1].matrix_busy_cycles

    writing = 16 * 4
    assert busy(B) == 8 * 16 + writing
    assert busy(A + 0x1000) == 8 * 32 + writing
    assert busy(A + 0x1000, {"whatif.no_bank_conflicts": True}) == busy(B)
    assert busy(A + 0x1000, {"dtcm.banks": 8}) == busy(B)
    assert busy(B, {"whatif.free_matrix": True}) == 0


def test_a_tile_is_written_while_the_next_is_computed():
    assert multiply(A, B, OUT, m=32, n=32, k=64)[1].matrix_busy_cycles == 4 * 64 + 64


def test_the_matrix_engine_has_the_bank_before_the_dma():
    machine = machine_with(start_dma() + START + WAIT_MATRIX + WAIT_DMA, {"dram.latency": 1})
    machine.write(DESCRIPTORS, descriptor(DRAM, A + 0x1000, 1024))
    set_matrix(machine, A, B, OUT, k=128)
    machine.registers["a1"] = 2
    machine.run()
    engines = machine.describe_engines()
    assert engines["matrix"]["conflict_cycles"] == 0
    assert engines["dma"]["conflict_cycles"] > 100


def test_a_start_while_busy_is_dropped():
    machine, _ = multiply(A, B, OUT, source=START * 2 + WAIT_MATRIX)
    assert machine.registers["a0"] == DONE | ERROR
    assert machine.describe_engines()["matrix"]["macs"] == 16**3


@pytest.mark.parametrize(
    "change",
    [{"m": 0}, {"k": 0}, {"a": DRAM}, {"o": DTCM + 0x8000 - 1020}, {"strides": (0, 2**32 - 1, 0)}, {"m": 2**32 - 1}],
    ids=str,
)
def test_a_bad_shape_or_address_sets_error(change):
    machine, _ = multiply(**{"a": A, "b": B, "o": OUT, **change})
    assert machine.registers["a0"] == ERROR


@pytest.mark.slow
def test_a_512_cube():
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 512, 512), np.int8)
    machine = machine_with("csrwi KISA, START\n" + WAIT_MATRIX, {"dtcm.size": "4M"}, "coralnpu-highmem")
    machine.write(1 << 20, a)
    machine.write(2 << 20, b)
    set_matrix(machine, 1 << 20, 2 << 20, 3 << 20, 512, 512, 512)
    assert machine.run().matrix_busy_cycles == 512**3 // 256 + 64
    np.testing.assert_array_equal(machine.read(3 << 20, np.int32, (512, 512)), a.astype(float) @ b.astype(float))
