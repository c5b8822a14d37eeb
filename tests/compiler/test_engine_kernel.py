"""Products on the article's matrix engine."""

import pytest

from coralsim.compiler import kernels
from coralsim.compiler.graph import Tensor, load, lookup, total
from coralsim.compiler.graph.functions import centred
from coralsim.compiler.kernels import engine
from tests.compiler.drawn import Maker, agrees, values


def only(monkeypatch, way):
    """The engine takes every product, in that way if it has it."""
    others = [each for each in kernels.KERNELS if each is not engine.offer]

    def offer(layer, target):
        stages = list(engine.offer(layer, target))
        wanted = [each for each in stages if each.kernel.endswith(way)]
        return wanted or stages or [stage for other in others for stage in other(layer, target)]

    monkeypatch.setattr(kernels, "KERNELS", (offer,))


def on_engine(graph, way, settings=None):
    code, _ = agrees(graph, "coralnpu", settings)
    assert any("matrix engine" in part.kernel and way in part.kernel for part in code.parts)


@pytest.mark.parametrize(
    ("way", "shape", "channels", "size", "stride"),
    [
        ("engine", (7, 37, 5), 19, 3, 1),
        ("engine", (21, 9, 24), 40, 1, 1),
        ("engine", (9, 9, 40), 33, 3, 2),
        ("engine", (1, 1, 70), 100, 1, 1),
        ("gathered", (12, 5, 1), 20, 4, 2),
        ("gathered", (9, 11, 30), 40, 3, 1),
        ("in parts", (1, 19, 2100), 18, 1, 1),
        ("in parts", (3, 4, 300), 17, 3, 1),
    ],
)
def test_convolutions(monkeypatch, way, shape, channels, size, stride):
    only(monkeypatch, way)
    maker = Maker(1)
    on_engine(maker.finish(maker.convolution(maker.input(shape), channels, size, stride)), way)


def test_a_residual_and_a_table_in_the_epilogue(monkeypatch):
    only(monkeypatch, "engine")
    maker = Maker(2)
    x = maker.input((5, 7, 20))
    on_engine(maker.finish(maker.swish(maker.convolution(maker.add(x, maker.convolution(x, 20)), 9, 1))), "engine")


@pytest.mark.parametrize("seed", range(12))
def test_any_factors_with_any_zero_points(monkeypatch, seed):
    maker = Maker(seed)
    only(monkeypatch, maker.pick("engine", "gathered", "in parts"))
    batch, rows, columns, depth = maker.pick(1, 2), maker.pick(1, 7, 35), maker.pick(5, 16, 37), maker.pick(1, 20, 300)

    def factor(size, is_constant):
        dtype, is_turned = maker.pick("int8", "uint8"), maker.pick(False, True)
        shape = (batch, depth, size) if is_turned else (batch, size, depth)
        tensor = Tensor.constant(values(maker.rng, shape, dtype)) if is_constant else maker.input(shape, dtype)
        centre = maker.pick(0, 128, 3) if dtype == "uint8" else maker.pick(0, -128, 127)
        return tensor.transposed(0, 2, 1) if is_turned else tensor, centre

    (left, left_centre), (right, right_centre) = factor(rows, False), factor(columns, seed % 3 == 0)
    term = centred(left[:, :, None], left_centre) * centred(right[:, None], right_centre)
    result = maker.pick(
        lambda: total("int32"),
        lambda: total("int32") * load(maker.input((batch, rows, 1), "int32")),
        lambda: lookup(values(maker.rng, 256, "int8"), total("int32").cast("uint8")),
    )()
    on_engine(maker.finish(maker.draft.reduce("add", term, 1, result)), "engine", {"dtcm.size": "24KiB"})


def product(maker, rows, columns, depth, centres=(0, 0), is_turned=False):
    left, right = maker.input((rows, depth)), maker.input((columns, depth) if is_turned else (depth, columns))
    term = centred(left[:, None], centres[0]) * centred(right if is_turned else right.transposed(1), centres[1])
    return maker.finish(maker.draft.reduce("add", term, 1))


@pytest.mark.parametrize("centres", [(0, 0), (-128, 0), (0, 127), (5, -9)])
@pytest.mark.parametrize(
    ("way", "shape", "is_turned"),
    [("engine", (70, 90, 100), False), ("engine", (70, 60, 100), True), ("swapped", (20, 90, 100), True),
     ("in parts", (35, 37, 700), False)],
)  # fmt: skip
def test_terms_and_turned_factors_last_from_tile_to_tile(monkeypatch, way, shape, is_turned, centres):
    only(monkeypatch, way)
    on_engine(product(Maker(3), *shape, centres, is_turned), way, {"dtcm.size": "16KiB"})


def test_zero_points_add_little_to_the_engines_work():
    plain, with_centres = (
        agrees(product(Maker(4), 128, 128, 128, centres), "coralnpu-highmem")[1].result.matrix_busy_cycles
        for centres in ((0, 0), (5, -9))
    )
    assert plain < with_centres < 1.6 * plain
