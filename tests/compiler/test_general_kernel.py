"""Any map, reduction and gather, against NumPy."""

import os

import numpy as np
import pytest

from coralsim.compiler import Session, compile_graph
from coralsim.compiler.graph import Tensor, load
from coralsim.compiler.graph.functions import nearest_away, to_quantized
from coralsim.config import load_config
from tests.compiler.drawn import TYPES, Maker, agrees

SEEDS = range(12 * int(os.environ.get("CORALSIM_FUZZ_SCALE", "1")))


@pytest.mark.parametrize("seed", SEEDS)
def test_maps(seed):
    maker = Maker(seed)
    agrees(maker.finish(*(maker.map() for _ in range(6))))


@pytest.mark.parametrize("seed", SEEDS)
def test_reductions(seed):
    maker = Maker(seed)
    agrees(maker.finish(*(maker.reduction() for _ in range(4))))


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_gathers_and_scatters_clip_their_indices(seed):
    maker = Maker(seed)
    shape, dtype = (7, *maker.shape(maker.pick(0, 1, 2))), maker.pick(*TYPES[:4])
    indices = maker.input((5,), "int32")
    rows = maker.draft.gather(maker.view(shape, dtype), indices)
    table = Tensor.state(np.ones(shape, dtype))
    maker.draft.scatter(rows, indices[::-1], table)
    agrees(maker.finish(rows, table), calls=2)


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_floats_are_quantised_as_a_division_would(seed):
    maker = Maker(seed)
    scales = np.exp(maker.rng.uniform(-12, 6, 6)).astype("float32")
    ties = (np.arange(-130, 130) + 0.5) * scales[:, None].astype(float)
    near = (ties.astype("float32").view("int32")[..., None] + np.arange(-2, 3, dtype="int32")).view("float32")
    near[:, 0] = np.inf, -np.inf, 3e38, -3e38, 1e-44
    x = maker.input(near.shape, "float32")
    steps = [nearest_away(load(x[row]) / scale) for row, scale in enumerate(scales)]
    graph = maker.finish(*(maker.draft.map(to_quantized(each, 3, maker.pick("int8", "int16"))) for each in steps))
    code = compile_graph(graph, load_config("chip-highmem"))
    assert Session(code).call([near]).difference is None
    assert "vfdiv" not in code.assembly()
