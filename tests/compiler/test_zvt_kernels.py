"""Products on Zvt, against the graph's reference."""

import os

import numpy as np
import pytest
from drawn import Maker, agrees, values

from coralsim.compiler import kernels
from coralsim.compiler.graph import Tensor, load, lookup, total
from coralsim.compiler.graph.functions import centred
from coralsim.compiler.kernels import general
from coralsim.compiler.kernels.zvt import offers

SEEDS = range(36 * int(os.environ.get("CORALSIM_FUZZ_SCALE", "1")))
# In a small DTCM, operands are cut into tiles, and their copies have other strides.
MACHINES = [("chip-vme", None), ("chip-vme-prod", {"dtcm.size": "16KiB"}), ("chip-vme", {"zvt.version": "0.3"})]


@pytest.fixture
def on_zvt(monkeypatch):
    """Runs a graph with each product on Zvt, in a way that the seed picks from all that there are."""

    def run(graph, seed, **options):
        def pick(layer, target):
            ways = offers.ways_for(layer, target)
            return [offers.stage_of(ways[seed // 3 % len(ways)])] if ways else general.offer(layer, target)

        monkeypatch.setattr(kernels, "KERNELS", (pick,))
        code, _ = agrees(graph, *MACHINES[seed % len(MACHINES)], **options)
        may_lack_scratch = code.config.preset == "chip-vme-prod"
        assert may_lack_scratch or any("Zvt" in each.plan.stage.kernel for each in code.selected if each.plan)

    return run


def factor(maker, tensor):
    if tensor.dtype.kind == "f":
        return load(tensor)
    return centred(tensor, maker.pick(0, int(values(maker.rng, (), tensor.dtype))) * (tensor.dtype.itemsize == 1))


def epilogue(maker, shape, dtype):
    sums = total(dtype) + maker.pick(0, values(maker.rng, shape[-1:], dtype), values(maker.rng, shape[-1:], dtype) // 9)
    ways = [
        lambda: sums,
        lambda: sums.maximum(0) + maker.view(shape, dtype),
        lambda: load(maker.view(shape, dtype)) - sums,
    ]
    if dtype == "int32":
        small = maker.requantised(sums, 2.0**-9, maker.pick(1, shape[-1]))
        ways += [lambda: small] * 3 + [lambda: lookup(values(maker.rng, 256, "int8"), small)]
        ways += [
            lambda: maker.requantised(total(dtype), 2.0**-9).add_saturating(maker.input(shape)),
            lambda: sums.cast("float32") * 0.5,
        ]
    return maker.pick(*ways)()


def drawn_types(maker):
    pairs = [("int8", "int8")] * 4 + [("uint8", "int8"), ("uint8", "uint8"), ("int16", "int8"), ("int16", "int16")]
    left, right = maker.pick(*pairs, ("int8", "int16"), ("float32", "float32"))
    return left, right, "float32" if left == "float32" else "int32"


@pytest.mark.parametrize("seed", SEEDS)
def test_convolutions(on_zvt, seed):
    maker = Maker(seed)
    pick, (left, right, dtype) = maker.pick, drawn_types(maker)
    sizes, strides, dilation = (pick(1, 2, 3), pick(1, 3, 3, 5)), (pick(1, 2), pick(1, 1, 2)), pick(1, 1, 1, 2)
    kept = pick(1, 3, 17), pick(1, 4, 7, 12, 19)
    sides = [(n - 1) * stride + (size - 1) * dilation + 1 for n, stride, size in zip(kept, strides, sizes, strict=True)]
    groups, inputs, outputs = pick(1, 1, 2, 8), pick(1, 3, 8, 16), pick(1, 1, 5, 8, 16, 32, 70)
    x = maker.input((pick(1, 1, 2), sides[0], sides[1] + pick(0, 0, 1), groups, inputs), left)[:, :, : sides[1]]
    taps = x.windows(1, sizes[0], strides[0], dilation).windows(2, sizes[1], strides[1], dilation)
    taps = taps.transposed(0, 1, 2, 3, 5, 6, 4)[:, :, :, :, None]
    weights = Tensor.constant(values(maker.rng, (groups, outputs, *sizes, inputs), right))
    term = factor(maker, taps) * (centred(weights) if right == "int8" else factor(maker, weights))
    y = maker.draft.reduce("add", term, 3, epilogue(maker, (*taps.shape[:4], outputs), dtype))
    on_zvt(
        maker.finish(pick(lambda: y, lambda: maker.draft.pad(y, [(0, 0), (1, 1), (2, 1), (0, 0), (0, 0)], 0))()), seed
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_products_of_any_two_views(on_zvt, seed):
    maker = Maker(seed)
    pick, (left, right, dtype) = maker.pick, drawn_types(maker)
    batch, rows, columns, depth = pick(1, 1, 3), pick(1, 5, 16, 37), pick(2, 16, 40, 150), pick(2, 7, 8, 24, 33)
    a, b = maker.view((batch, rows, depth), left), maker.view((batch, columns, depth), right)
    term = factor(maker, a[:, :, None]) * factor(maker, b[:, None])
    on_zvt(maker.finish(maker.draft.reduce("add", term, 1, epilogue(maker, (batch, rows, columns), dtype))), seed)


@pytest.mark.parametrize("seed", range(0, 18, 3))
@pytest.mark.parametrize(("inputs", "outputs"), [(100, 10), (33, 70)])
def test_a_single_row(on_zvt, inputs, outputs, seed):
    maker = Maker(seed)
    term = centred(maker.input((inputs,)), 9) * centred(Tensor.constant(values(maker.rng, (outputs, inputs), "int8")))
    on_zvt(maker.finish(maker.draft.reduce("add", term, 1, epilogue(maker, (outputs,), "int32"))), seed)


@pytest.mark.parametrize("bias", [2**31 - 1, -(2**31), 65535 * 32767, -65535 * 32767, 32768, -32768])
def test_extreme_biases(on_zvt, bias):
    maker = Maker(0)
    weights = Tensor.constant(values(maker.rng, (20, 8), "int8"))
    term = centred(maker.input((3, 1, 8))) * centred(weights)
    on_zvt(maker.finish(maker.draft.reduce("add", term, 1, total("int32") + bias // np.arange(1, 21))), 0)


def test_a_network_in_stripes(on_zvt):
    maker = Maker(0)
    x = maker.convolution(maker.input((12, 7, 3)), 8)
    on_zvt(maker.finish(maker.add(x, maker.convolution(maker.convolution(x, 24, 1), 8))), 0, arena="min")


def test_a_convolution_takes_the_unit_unasked():
    maker = Maker(0)
    graph = maker.finish(maker.convolution(maker.input((16, 16, 16)), 16))
    _, call = agrees(graph, "chip-vme")
    assert graph.macs / call.cycles > 60
