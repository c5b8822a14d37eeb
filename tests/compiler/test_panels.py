"""The kernels for weights in panels, against the reference and under the checker."""

import numpy as np
import pytest

from coralsim.compiler import kernels
from coralsim.compiler.graph import Tensor, load, reference, total
from coralsim.compiler.graph.functions import centred, rescale, to_quantized
from coralsim.compiler.graph.panels import pack_nibbles, unpacked
from coralsim.compiler.kernels import panels as panel_kernels
from tests.compiler.drawn import Maker, agrees, values


def kernels_of(code):
    return " ".join(each.plan.stage.kernel for each in code.selected if each.plan)


def product_in_panels(rows, panels, depth, is_int4):
    maker = Maker(rows + depth)
    inputs, shape = maker.input((rows, depth), "int16"), (panels, depth // 16, 16, 64)
    if is_int4:
        pairs = Tensor.constant(values(maker.rng, (*shape[:2], 8, 64), "int8")).transposed(0, 3)
        scales = Tensor.constant(values(maker.rng, (*shape[:2], 64), "int8")).transposed(0, 2)
        weights = unpacked(pairs[:, :, :, :, None], scales[:, :, :, None, None])
        inputs = inputs.reshaped((rows, depth // 16, 8, 2))
    else:
        weights = centred(Tensor.constant(values(maker.rng, (panels, depth, 64), "int8")).transposed(0, 2))
    result = total("int32") ^ load(maker.input((rows, panels, 64), "int32"))
    term = centred(inputs[:, None, None]) * weights
    return maker.finish(maker.draft.reduce("add", term, len(inputs.shape) - 1, result))


@pytest.mark.parametrize("is_int4", [False, True])
@pytest.mark.parametrize(
    ("machine", "rows", "panels", "depth", "kernel"),
    [
        ("chip-highmem", 1, 9, 160, "one row"),
        ("chip", 1, 9, 160, "one row"),
        ("coralnpu", 1, 9, 160, "one row"),
        ("chip-highmem", 15, 2, 272, "vectors"),
        ("chip", 35, 3, 128, "vectors"),
        ("coralnpu", 12, 3, 192, "vectors"),
        ("chip-vme", 19, 2, 320, "Zvt"),
    ],
)
def test_sums_are_exact(machine, rows, panels, depth, kernel, is_int4, monkeypatch):
    monkeypatch.setattr(kernels, "KERNELS", (panel_kernels.offer,))
    code, _ = agrees(product_in_panels(rows, panels, depth, is_int4), machine)
    assert kernel in kernels_of(code)


@pytest.mark.parametrize("is_int4", [False, True])
@pytest.mark.parametrize(
    ("machine", "settings", "depth"),
    [("chip", {}, 320), ("chip", {}, 1600), ("chip", {"dma_core.enabled": True}, 1600), ("coralnpu", {}, 1600)],
)
def test_the_dma_brings_some_weights_while_the_core_streams_the_rest(machine, settings, depth, is_int4):
    graph, settings = product_in_panels(1, 3200 // depth + 1, depth, is_int4), {"extmem.size": "64KiB", **settings}
    (code, shared), (_, alone) = (agrees(graph, machine, settings, dma=dma) for dma in (True, False))
    assert "some weights overlapped" in str(code.selected[0].plan)
    assert shared.cycles < 0.9 * alone.cycles


def test_a_dma_that_outruns_the_multipliers_brings_all_weights():
    graph = product_in_panels(1, 24, 320, False)
    code, call = agrees(graph, "coralnpu-highmem", {"dtcm.size": "128KiB"}, check=False)
    assert "some weights" not in str(code.selected[0].plan)
    assert graph.macs / call.cycles > 4.5


@pytest.mark.parametrize(("machine", "rows"), [("chip", 3), ("chip-vme", 7)])
def test_every_block_of_rows_is_exact(machine, rows):
    graph = product_in_panels(rows, 2, 48, True)
    (selected,) = agrees(graph, machine)[0].selected
    choices = [each for each in selected.choices if "panels" in each]
    assert len(choices) == 3
    for choice in choices:
        agrees(graph, machine, choices={selected.step.position: choice})


def test_nibbles_come_back_times_their_scale():
    maker = Maker(0)
    integers = maker.rng.integers(-8, 8, (1, 16, 64), np.int8)
    pairs, scales = Tensor.constant(pack_nibbles(integers)[0].T.copy()), maker.input((64, 1, 1))
    graph = maker.finish(maker.draft.map(unpacked(pairs[:, :, None], scales)))
    (found,) = reference.call(graph, [np.full((64, 1, 1), -100, np.int8)])
    np.testing.assert_array_equal(found.reshape(64, 16), integers[0].T.astype(int) * -100)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_fully_connected_layer_streams_from_ddr(dtype):
    maker, (outputs, depth) = Maker(1), (250, 301)
    weights, bias = values(maker.rng, (outputs, depth), "int8"), maker.rng.integers(-9999, 9999, outputs, np.int32)
    term = centred(maker.input((1, 1, depth), dtype), 7) * centred(Tensor.constant(weights))
    result = to_quantized(rescale(total("int32") + bias, 1 << 30, -8 if dtype == "int8" else -14), 3, "int8")
    graph = maker.finish(maker.draft.reduce("add", term, 1, result))
    code, call = agrees(graph, "chip", {"extmem.size": "64KiB"}, dma=False)
    assert "one row" in kernels_of(code)
    assert weights.size / 16 * 22 / call.cycles > 0.9
