"""Every design that is offered for a drawn product gives the reference's result, and runs clean under the checker."""

import os

import numpy as np
import pytest
from drawn import Maker, agrees, values

from coralsim.compiler import compile_graph, kernels, selection
from coralsim.compiler.graph import Tensor, load, lookup, total
from coralsim.compiler.graph.functions import centred
from coralsim.compiler.kernels import stages_of
from coralsim.compiler.kernels.products import vector
from coralsim.config import load_config
from tests.support import ROOT

SEEDS = range(60 * int(os.environ.get("CORALSIM_FUZZ_SCALE", 1)))
TYPES = [("int8", "int8")] * 4 + [("uint8", "uint8"), ("int16", "int8"), ("int16", "int16"), ("float32", "float32")]


class Products(Maker):
    def __init__(self, seed):
        super().__init__(seed)
        self.types = self.pick(*TYPES)
        self.wide = "float32" if self.types[0] == "float32" else "int32"

    def weights(self, shape):
        """Small enough for four bits or for long groups, as converters make them, or with -128 too."""
        drawn = values(self.rng, shape, self.types[1])
        if drawn.dtype == np.int8:
            drawn = self.pick(drawn >> 4, drawn >> 2, drawn.clip(-127), drawn.clip(-127), drawn, drawn & -128)
        return Tensor.constant(drawn)

    def factor(self, tensor, is_centred):
        info = np.iinfo(tensor.dtype) if tensor.dtype.itemsize == 1 and is_centred else None
        return centred(tensor, int(self.rng.integers(info.min, info.max + 1)) if info else 0, self.wide)

    def layer(self, left, right, axes):
        term = self.factor(left, True) * self.factor(right, right.dtype == np.uint8 or self.rng.random() < 0.2)
        shape = np.broadcast_shapes(left.shape, right.shape)[:-axes]
        result = total(self.wide) + self.pick(0, values(self.rng, shape[-1], "int16"))
        if self.wide == "int32" and self.rng.random() < 0.8:
            result = self.requantised(result, 2.0 ** -self.pick(6, 10, 18), self.pick(1, shape[-1]))
            result = self.pick(result, result, lookup(values(self.rng, 256, "int8"), result))
        other = load(self.pick(self.view, self.input)(shape, result.dtype))
        residual = (result.cast(self.wide) * 3 + other.cast(self.wide)).cast(result.dtype)
        result = self.pick(result, result, result, result.maximum(other), residual)
        output = self.draft.reduce("add", term, axes, result)
        return self.finish(self.draft.pad(output, [(self.pick(0, 1),) * 2] * len(shape), 0))

    def windowed(self):
        """A convolution with any number of groups, so a depthwise one too."""
        groups, inputs, outputs = self.pick(
            (1, self.pick(1, 3, 4, 8, 13), self.pick(1, 3, 8, 16, 20, 32, 45)),
            (1, self.pick(8, 16, 24), self.pick(2, 16, 33)),
            (self.pick(3, 4, 8, 16, 24, 40), 1, self.pick(1, 1, 1, 2)),
            (self.pick(2, 3), self.pick(2, 4), self.pick(3, 9)),
        )
        window = self.pick((1, 1), (3, 3), (3, 3), (5, 5), (1, 7), (4, 1), (2, 3), (9, 1))
        stride, dilation = self.pick((1, 1), (1, 1), (2, 1), (3, 1), (1, 2))
        pixels = self.pick((1, 1), (1, 37), (3, 3), (4, 6), (5, 9), (2, 17), (7, 2))
        sizes = [(n - 1) * stride + (size - 1) * dilation + 1 for n, size in zip(pixels, window, strict=True)]
        source = self.input((*sizes, groups, 1, inputs), self.types[0])
        for axis, size in enumerate(window):
            source = source.windows(axis, size, stride, dilation)
        weights = self.weights((groups, outputs, *window, inputs)).transposed(0, 1, 4)
        if outputs == 1:
            source, weights = source[:, :, :, 0], weights[:, 0]
        return self.layer(source, weights, 3)

    def matrices(self):
        batch, rows, columns = self.pick(1, 1, 2, 9), self.pick(1, 2, 5, 12, 35), self.pick(1, 6, 16, 40)
        depth = self.pick(1, 2, 7, 8, 18, 32)
        left = self.pick(self.view, self.input, self.input)((batch, rows, 1, depth), self.types[0])
        right = self.pick(
            lambda: self.view((batch, 1, columns, depth), self.types[1]),
            lambda: self.input((batch, 1, columns, depth), self.types[1]),
            lambda: self.input((batch, 1, depth, columns), self.types[1]).transposed(0, 1, 3),
            lambda: self.weights((columns, depth)),
        )()
        return self.layer(left, right, 1)


@pytest.mark.parametrize("kind", ["windowed", "matrices"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_drawn_product_agrees_with_the_reference(kind, seed, monkeypatch):
    maker = Products(seed)
    graph, choice = getattr(maker, kind)(), int(maker.rng.integers(12))

    def one_stage(layer, target):
        offered = vector.offer(layer, target)
        return [offered[choice % len(offered)]] if offered else stages_of(layer, target)

    monkeypatch.setattr(selection, "stages_of", one_stage)
    # In the smaller DTCM, operands are tiled and copied, or left far away.
    agrees(graph, *maker.pick(("chip-highmem",), ("chip-highmem",), ("chip", {"dtcm.size": 16384})))


def stages_for(build):
    maker = Maker(0)
    code = compile_graph(maker.finish(build(maker)), load_config("chip-highmem"))
    return vector.offer(code.selected[-1].step.layer, code.target)


@pytest.mark.parametrize(
    "channels, window, kernel", [(64, 1, "product 2x32"), (0, 3, "depthwise 2x32, 3 taps"), (8, 3, "product across")]
)
def test_the_kind_of_layer_decides_the_design_and_its_inner_loop_has_a_stored_order(channels, window, kernel):
    best = stages_for(lambda maker: maker.convolution(maker.input((32, 32, 32)), channels, window))[0]
    assert best.kernel.startswith(kernel)
    # Only a routine with a stored order is aligned. If this fails, run `python benchmarks/orders.py --new`.
    assert ".balign" in best.routines[0].lines[0]


def test_weights_of_four_bits_are_offered_in_half_the_bytes_too():
    def dense(maker):
        weights = Tensor.constant(maker.rng.integers(-8, 8, (64, 256), np.int8))
        return maker.draft.reduce("add", centred(maker.input((256,))) * centred(weights), 1)

    sizes = {each.kernel: each.operands[-1].tensor.storage.nbytes - 64 * 4 for each in stages_for(dense)}
    assert sizes == {"product 1x32": 64 * 256, "product 1x32, int4": 64 * 128}


def test_the_manuals_kernel_works(monkeypatch):
    page = (ROOT / "docs" / "development.md").read_text(encoding="utf-8")
    exec(page.split("## Writing a kernel")[1].split("```")[1].removeprefix("python"), example := {})
    monkeypatch.setattr(kernels, "KERNELS", [example["offer"]])
    maker = Maker(0)
    code, _ = agrees(maker.finish(maker.draft.map(load(maker.input((300,))).add_saturating(maker.input((300,))))))
    assert code.selected[0].plan.stage.kernel == "add"
