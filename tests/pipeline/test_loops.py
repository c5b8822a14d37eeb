"""Loops that users describe, which the operators do not cover."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralsim import CoralsimError, Machine
from coralsim.check import check
from coralsim.pipeline import Loop, Operator, Pipeline
from tests.pipeline.strategies import MACHINES, assert_clean, examples

NARROW = """
    vsetvli zero, zero, e16, m4, ta, ma
    vnsrl.wi v0, v8, 0
    vsetvli zero, zero, e8, m2, ta, ma
    vnsrl.wi v8, v0, 0
"""


def load(loop, window, **options):
    buffer = loop.buffer(f"in{len(loop.buffers)}", window.storage.dtype, window.spans)
    loop.copy(window, buffer, **options)
    return buffer


def one_product(loop, size, tile):
    m, n, k = (loop.axis(name, size[index], tile[index]) for index, name in enumerate("mnk"))
    x = load(loop, loop.tensor("x", "int8", (size[0], size[2]))[m, k])
    w = load(loop, loop.tensor("w", "int8", (size[2], size[1]))[k, n])
    sums = loop.buffer("sums", "int32", (m, n))
    loop.matmul(x, w, sums)
    loop.copy(sums, loop.tensor("y", "int32", size[:2])[m, n])
    return lambda x, w: {"y": x @ w}


def two_layers(loop, size, tile):
    """The second sum runs over the first one's columns, and the hidden layer is stored too."""
    m, h, k = (loop.axis(name, size[index], tile[index]) for name, index in zip("mhk", (0, 2, 3), strict=True))
    x = load(loop, loop.tensor("x", "uint8", (size[0], size[3]))[m, k])
    w = load(loop, loop.tensor("w", "int8", (size[3], size[2]))[k, h])
    wide, hidden = loop.buffer("wide", "int32", (m, h)), loop.buffer("hidden", "int8", (m, h))
    loop.matmul(x, w, wide)
    loop.vector("narrow", NARROW, [wide], hidden)
    loop.copy(hidden, loop.tensor("kept", "int8", (size[0], size[2]))[m, h])
    sums = loop.buffer("sums", "int32", (m, range(size[1])))
    loop.matmul(hidden, load(loop, loop.tensor("v", "int8", (size[2], size[1]))[h, :]), sums)
    loop.copy(sums, loop.tensor("y", "int32", size[:2])[m, :])
    return lambda x, w, v: {"kept": x @ w, "y": (x @ w).astype(np.int8).astype(int) @ v}


def two_products(loop, size, tile):
    """One operand is made by a kernel, and another kernel joins two products and reads a tile of its own."""
    m, n, k = (loop.axis(name, size[index], tile[index]) for index, name in enumerate("mnk"))
    x = load(loop, loop.tensor("x", "int8", (size[0], size[2]))[m, k])
    w = load(loop, loop.tensor("w", "int8", (size[2], size[1]))[k, n])
    doubled = loop.buffer("doubled", "int8", (m, k))
    first, second, total = (loop.buffer(name, "int32", (m, n)) for name in ("first", "second", "total"))
    loop.vector("double", "vadd.vv v8, v8, v8", [x], doubled)
    loop.matmul(doubled, w, first)
    loop.matmul(x, w, second)
    rest = load(loop, loop.tensor("r", "int32", size[:2])[m, n])
    loop.vector("join", "vadd.vv v8, v8, v16\nvsub.vv v8, v8, v24", [first, second, rest], total)
    loop.copy(total, loop.tensor("y", "int32", size[:2])[m, n])
    loop.copy(second, loop.tensor("z", "int32", size[:2])[m, n])
    if tile[3] % 2:
        loop.copy(x, loop.tensor("unused", "int8", (size[0], size[2]))[m, k])
    return lambda x, w, r: {"y": (2 * x).astype(np.int8).astype(int) @ w + x @ w - r, "z": x @ w}


def stencil(loop, size, tile):
    """Windows on a padded tile, which is also stored as it came."""
    i, j = (loop.axis(name, size[index], tile[index]) for index, name in enumerate("ij"))
    x = loop.tensor("x", "int16", size[:2])
    pad = (True, -128, 0, 32767, -1, 1)[tile[3] - 1]
    around = load(loop, x[i + range(-2, 2), j + range(-1, 3)], pad=pad)
    row = load(loop, loop.tensor("r", "int16", size[1])[j])
    total = loop.buffer("total", "int16", (i, j))
    inputs = [around[i - 2, j + 2], around[i + 1, j - 1], row]
    loop.vector("join", "vadd.vv v8, v8, v16\nvadd.vv v8, v8, v24", inputs, total)
    loop.copy(total, loop.tensor("y", "int16", size[:2])[i, j])
    loop.copy(around[i, j], loop.tensor("same", "int16", size[:2])[i, j])
    padded = partial(np.pad, pad_width=2, constant_values=0 if pad is True else pad)
    return lambda x, r: {"y": padded(x)[:-4, 4:] + padded(x)[3:-1, 1:-3] + r, "same": x}


def plain_copy(loop, size, tile):
    spans = tuple(loop.axis(name, size[index], tile[index]) for index, name in enumerate("ijk"))
    loop.copy(load(loop, loop.tensor("x", "int8", size[:3])[spans]), loop.tensor("y", "int8", size[:3])[spans])
    return lambda x: {"y": x}


def whole_operand(loop, size, tile):
    """All of w is loaded once, and each step takes a window of it."""
    m, n, k = (loop.axis(name, size[index], tile[index]) for index, name in enumerate("mnk"))
    x = load(loop, loop.tensor("x", "int8", (size[0], size[2]))[m, :])
    w = load(loop, loop.tensor("w", "uint8", (size[2], size[1]))[...])
    sums = loop.buffer("sums", "int32", (m, n))
    loop.matmul(x[m, k], w[k, n], sums)
    loop.copy(sums, loop.tensor("y", "int32", size[:2])[m, n])
    return lambda x, w: {"y": x @ w}


@pytest.mark.slow
@settings(max_examples=examples(80))
@given(
    st.sampled_from([one_product, two_layers, two_products, stencil, plain_copy, whole_operand]), st.data(), MACHINES
)
def test_any_loop_equals_numpy_and_has_no_race(describe, data, config):
    tile = [data.draw(st.integers(1, 6)) for _ in range(4)]
    # A DMA of the chip takes only rows that are aligned.
    scale = data.draw(st.sampled_from([1, 1, 16])) if not config.has_engines and describe is not stencil else 1
    tile = [(each % 2 + 1) * scale for each in tile] if scale > 1 else tile
    size = [each * data.draw(st.integers(1, 3)) - data.draw(st.integers(0, each // scale - 1)) * scale for each in tile]
    loop = Loop()
    reference = describe(loop, size, tile)
    slots = {buffer.name: data.draw(st.integers(1, 3)) for buffer in loop.buffers}
    choices = {name: data.draw(st.booleans()) for name in ("preload", "chains")}
    checked_cycles(Pipeline(loop, config, slots=slots, placement="packed", **choices), reference)


def checked_cycles(pipeline, reference):
    machine = Machine(pipeline.config)
    machine.load(pipeline.assembly)
    check(machine)
    tensors, inputs = {tensor.name: tensor for tensor in pipeline.loop.tensors}, {}
    for name in reference.__code__.co_varnames:
        array = np.random.default_rng(ord(name)).integers(0, 1 << 16, tensors[name].shape).astype(tensors[name].dtype)
        machine.write(name, array)
        inputs[name] = array.astype(int)
    assert_clean(machine.run())
    assert pipeline.lower_bound <= machine.cycles
    for name, expected in reference(**inputs).items():
        dtype = tensors[name].dtype
        assert machine.read(name, dtype, expected.shape).tolist() == expected.astype(dtype).tolist(), name
    return machine.cycles


@pytest.mark.parametrize("machine", ["chip-highmem", "chip-vme"])
@pytest.mark.parametrize("dma_core", [False, True])
def test_on_the_chip_a_loop_of_one_tile_costs_what_the_layer_does(machine, dma_core):
    loop, size, settings = Loop(), (64, 96, 80), {"dma_core.enabled": dma_core}
    reference = one_product(loop, size, size)
    pipeline = Pipeline(loop, machine, settings)
    assert "sums needs no slot: y[0:64, 0:96] is used in its place" in str(pipeline.plan)
    layer = Operator("gemm", size, machine, settings).run()
    assert checked_cycles(pipeline, reference) == pytest.approx(layer.cycles, rel=0.03)


@pytest.mark.parametrize(("row", "gains"), [(512, True), (515, False)])
def test_a_loop_copies_by_dma_core_if_its_rows_are_aligned(row, gains):
    reference = plain_copy(loop := Loop(), (3, 5, row), (2, 2, 272))
    settings = ({"dma_core.enabled": each, "extmem.latency": 20} for each in (False, True))
    without, with_it = (checked_cycles(Pipeline(loop, "chip", each), reference) for each in settings)
    assert with_it < without / 2 if gains else with_it == without


def sum_outside(loop):
    k, m = loop.axis("k", 8, 4), loop.axis("m", 8, 4)
    x = loop.tensor("x", "int8", (8, 8))
    sums = loop.buffer("sums", "int32", (m, range(8)))
    loop.matmul(load(loop, x[m, k]), load(loop, x[k, :]), sums)
    loop.copy(sums, loop.tensor("y", "int32", (8, 8))[m, :])


def tile_of(loop, dtype="int8", shift=0):
    return load(loop, loop.tensor(f"x{len(loop.tensors)}", dtype, (8, 8))[range(shift, shift + 4), :])


@pytest.mark.parametrize(
    ("describe", "message"),
    [
        (lambda loop: None, "no statements"),
        (tile_of, "nothing reads the buffer in0"),
        (sum_outside, "move the axis k"),
        (lambda loop: loop.axis("i", 8, 0), "the tile of i must be"),
        (lambda loop: loop.tensor("a\n.org 4", "int8", 1), "cannot be a name"),
        (lambda loop: loop.tensor("START", "int8", 1), "needs the name START"),
        (lambda loop: loop.tensor("a", "int64", 1), "the types are"),
        (lambda loop: [loop.tensor("a", "int8", 1), loop.axis("a", 2)], "already has something called a"),
        (lambda loop: loop.buffer("a", "int8", (4, 4)), r"range\(n\)"),
        (lambda loop: loop.tensor("a", "int8", (4, 4))[1], "takes 2 indices"),
        (lambda loop: tile_of(loop, shift=6), "reaches outside x0"),
        (lambda loop: load(loop, loop.tensor("a", "int8", 4)[range(-1, 3)], pad=128), "int8"),
        (lambda loop: loop.copy(tile_of(loop), loop.tensor("y", "int32", (4, 8))), "differ in type or shape"),
        (lambda loop: loop.copy(tile_of(loop), loop.tensors[0][range(4), :]), "both loaded and stored"),
        (lambda loop: loop.copy(tile_of(loop)[range(1, 5), :], loop.tensor("y", "int8", (4, 8))), "not inside"),
        (lambda loop: loop.copy(loop.buffer("a", "int8", range(4)), loop.tensor("y", "int8", 4)), "has written a"),
        (lambda loop: loop.matmul(tile_of(loop), tile_of(loop), tile_of(loop, "int32")), "4x8 @ 4x8 -> 4x8"),
        (lambda loop: loop.vector("f", "", [tile_of(loop)], loop.buffers[0]), "one statement must write"),
        (lambda loop: loop.copy(tile_of(Loop()), loop.tensor("y", "int8", (4, 8))), "of this loop"),
    ],
)
def test_a_bad_description(describe, message):
    loop = Loop()
    with pytest.raises(CoralsimError, match=message):
        describe(loop)
        Pipeline(loop)
