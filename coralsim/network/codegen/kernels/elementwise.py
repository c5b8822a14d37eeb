"""Sums and products of two tensors of one shape."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from coralsim.network import reference
from coralsim.network.codegen.jobs import Routine
from coralsim.network.codegen.kernels import strips
from coralsim.network.codegen.kernels.scaling import width
from coralsim.network.codegen.stages import Stage
from coralsim.network.graph import ADD_HEADROOM, Add, Multiply, Rescale

_LANES = 32
_BYTES, _HALVES, _WORDS = (width(bits, _LANES) for bits in (8, 16, 32))
_LOAD = "vle8.v v4, (a0); vle8.v v6, (a1)"
_CENTRE = f"{_LOAD}; vwsub.vx v8, v4, a3; vwsub.vx v12, v6, a4"
_CENTRES = {"a3": "zero_point_0", "a4": "zero_point_1"}
_NARROW = f"""
{_HALVES}; vnclip.wx v12, v16, s3; vsadd.vx v12, v12, s4
{_BYTES}; vnclip.wi v4, v12, 0; vmax.vx v4, v4, s5; vmin.vx v4, v4, s6; vse8.v v4, (a2)
"""
_NARROWING = {"s3": "right", "s4": "zero_point", "s5": "least", "s6": "most"}
_SCALING = {"s0": "left", "s1": "multiplier", "s2": "shifts_right", **_NARROWING}
# A shorter sum is not worth the search for its factors.
_LEAST_SEARCHED = 256


def _rescale(register: str, multiplier: str, shifts_right: str) -> str:
    """All but the last shift. The high half of a product with 1 is the sign, and with 0 nothing."""
    return (
        f"vsmul.vx {register}, {register}, {multiplier}; "
        f"vmulh.vx v0, {register}, {shifts_right}; vadd.vv {register}, {register}, v0"
    )


def _fields(by: Rescale, suffix: str = "") -> dict[str, int]:
    values = max(by.shift, 0), by.multiplier, int(by.shift < 0), max(-by.shift, 0)
    return {name + suffix: n for name, n in zip(("left", "multiplier", "shifts_right", "right"), values, strict=True)}


def _ends(layer: Add | Multiply) -> dict[str, int]:
    centres = {f"zero_point_{index}": each.zero_point for index, each in enumerate(layer.inputs)}
    return centres | {"zero_point": layer.output.zero_point, "least": layer.clamp[0], "most": layer.clamp[1]}


def multiply(layer: Multiply) -> Stage:
    return strips.stage(layer, _multiply(), 1.5, _ends(layer) | _fields(layer.rescale))


def add(layer: Add) -> Stage:
    if layer.output.size >= _LEAST_SEARCHED and (linear := _as_linear(layer)):
        return strips.stage(layer, _linear(), 1.2, _ends(layer) | linear)
    first, second = (_fields(by, f"_{index}") for index, by in enumerate(layer.input_rescales))
    return strips.stage(layer, _add(layer.subtract), 3, _ends(layer) | _fields(layer.rescale) | first | second)


def _as_linear(layer: Add) -> dict[str, int] | None:
    """Factors and an offset with which one rounding gives what TFLite Micro's six do, on all 65,536 pairs of bytes."""
    values = np.arange(-128, 128)
    grid = values[:, None], values[None, :]
    wanted = reference.apply(replace(layer, output=replace(layer.output, shape=(256, 256))), grid).astype(np.int64)
    last = layer.rescale.multiplier * 2.0 ** (layer.rescale.shift - 31 + ADD_HEADROOM)
    factors = [by.multiplier * 2.0 ** (by.shift - 31) * last for by in layer.input_rescales]
    factors[1] *= -1 if layer.subtract else 1
    right = min(31, 31 - (int(256 * sum(map(abs, factors))) + 1).bit_length())
    if right < 1:
        return None
    least = (wanted - layer.output.zero_point << right) - (1 << right - 1)
    most = np.where(wanted == layer.clamp[1], 1 << 40, least + (1 << right) - 1)
    least = np.where(wanted == layer.clamp[0], -1 << 40, least)
    centres = [each.zero_point for each in layer.inputs]
    for errors in product((0, 1, -1), repeat=2):
        a, b = (round(factor * 2**right) + error for factor, error in zip(factors, errors, strict=True))
        sums = a * grid[0] + b * grid[1]
        low, high = int((least - sums).max()), int((most - sums).min())
        offset = min(max(low, -a * centres[0] - b * centres[1]), high)
        if low <= high and int(np.abs(sums + offset).max()) < 1 << 31:
            return {"factor_0": a, "factor_1": b, "offset": offset, "right": right}
    return None


@cache
def _linear() -> Routine:
    body = f"""
    {_LOAD}; {_WORDS}; vsext.vf4 v16, v4; vsext.vf4 v24, v6
    vmul.vx v16, v16, s0; vadd.vx v16, v16, s2; vmacc.vx v16, s1, v24 {_NARROW}"""
    held = {"s0": "factor_0", "s1": "factor_1", "s2": "offset", **_NARROWING}
    return strips.routine("add.linear", "A sum that needs one rounding.", (1, 1, 1), _LANES, held, body)


@cache
def _add(subtract: bool) -> Routine:
    body = f"""
    {_CENTRE}; {_WORDS}; vsext.vf2 v16, v8; vsext.vf2 v24, v12
    vsll.vi v16, v16, {ADD_HEADROOM}; {_rescale("v16", "t0", "t1")}; vssra.vx v16, v16, t2
    vsll.vi v24, v24, {ADD_HEADROOM}; {_rescale("v24", "t3", "t4")}; vssra.vx v24, v24, t5
    {"vsub" if subtract else "vadd"}.vv v16, v16, v24; {_rescale("v16", "s1", "s2")} {_NARROW}"""
    names = product(range(2), ("multiplier", "shifts_right", "right"))
    held = {f"t{at}": f"{name}_{index}" for at, (index, name) in enumerate(names)} | _CENTRES | _SCALING
    return strips.routine("subtract" if subtract else "add", "Scale, add, and scale.", (1, 1, 1), _LANES, held, body)


@cache
def _multiply() -> Routine:
    body = f"""
    {_CENTRE}; {_HALVES}; vwmul.vv v16, v8, v12
    {_WORDS}; vsll.vx v16, v16, s0; {_rescale("v16", "s1", "s2")} {_NARROW}"""
    return strips.routine("multiply", "Multiply, and scale.", (1, 1, 1), _LANES, _CENTRES | _SCALING, body)
