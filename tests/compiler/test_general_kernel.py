"""Any map, reduction and gather, against NumPy."""

import os

import numpy as np
import pytest

from coralsim.compiler.graph import Tensor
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
