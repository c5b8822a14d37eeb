"""The functions of floats, against NumPy in double precision."""

import math

import numpy as np
import pytest

from coralsim.compiler.graph import Draft, Tensor, functions, load

SMALL = np.geomspace(1e-30, 1, 2000)


def computed(name, values):
    return Draft().map(getattr(functions, name)(load(Tensor.constant(values)))).data


def spread(most):
    return np.concatenate([np.linspace(-most, most, 20001), SMALL, -SMALL]).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "expected", "values", "floor"),
    [
        ("exp", np.exp, spread(87), 0),
        ("expm1", np.expm1, spread(87), 0),
        ("log", np.log, np.float32([*np.geomspace(1e-37, 1e38, 9000), *np.linspace(0.5, 2, 9000)]), 0),
        ("tanh", np.tanh, spread(20), 0),
        ("logistic", lambda x: 1 / (1 + np.exp(-x)), spread(80), 0),
        ("erf", np.vectorize(math.erf), spread(6), 0),
        ("sin", np.sin, spread(10_000), 2e-7),
        ("cos", np.cos, spread(10_000), 2e-7),
    ],
)
def test_to_a_few_roundings(name, expected, values, floor):
    np.testing.assert_allclose(computed(name, values), expected(values.astype(np.float64)), 6e-7, floor)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("exp", [-np.inf, -1e9, 0, 100, np.inf], [0, 0, 1, np.inf, np.inf]),
        ("log", [-1, 0, 1, np.inf], [np.nan, -np.inf, 0, np.inf]),
        ("tanh", [-np.inf, 0, np.inf], [-1, 0, 1]),
        ("logistic", [-np.inf, 0, np.inf], [0, 0.5, 1]),
        ("erf", [-np.inf, 0, np.inf], [-1, 0, 1]),
        (
            "nearest_away",
            [-2.5, -0.5, -0.49999997, 0.49999997, 0.5, 1.5, 2.5, 8388609],
            [-3, -1, 0, 0, 1, 2, 3, 8388609],
        ),
    ],
)
def test_limits(name, values, expected):
    np.testing.assert_array_equal(computed(name, np.float32(values)), expected)


@pytest.mark.parametrize(("name", "expected"), [("floor", np.floor), ("ceil", np.ceil), ("round_even", np.rint)])
def test_whole_numbers(name, expected):
    values = np.float32([*np.arange(-5, 5, 0.25), 2**23 - 0.5, 0.5 - 2**23, 3e9, -1e30, np.inf])
    np.testing.assert_array_equal(computed(name, values), expected(values))
