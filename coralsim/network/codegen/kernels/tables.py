"""Layers that are a table: activation functions, and the way from and to floats."""

from functools import cache

import numpy as np

from coralsim.network.codegen.jobs import Routine
from coralsim.network.codegen.kernels import strips
from coralsim.network.codegen.kernels.scaling import width
from coralsim.network.codegen.stages import Stage
from coralsim.network.graph import Dequantize, Lookup, Quantize


def lookup(layer: Lookup) -> Stage:
    table = strips.table_operand(layer.table, layer.output.size / 8)
    return strips.stage(layer, _lookup(), 0.7, {"half": 128}, table)


def dequantize(layer: Dequantize) -> Stage:
    return strips.stage(layer, _dequantize(), 1.5, {"size": 4}, strips.table_operand(layer.table, layer.output.size))


def quantize(layer: Quantize) -> Stage:
    least = int(np.iinfo(layer.output.dtype).min)
    # Two factors, since the reciprocal of a tiny scale is no float32.
    root, offset, most = np.array([layer.output.scale**-0.5, layer.output.zero_point - least, 254], "<f4").view("<u4")
    fields = {"root": int(root), "offset": int(offset), "most": int(most), "least": least}
    return strips.stage(layer, _quantize(), 4, fields, strips.table_operand(layer.thresholds, layer.output.size))


@cache
def _lookup() -> Routine:
    # An index past the group gathers 0, so each half of the table answers for its own bytes.
    body = """
    vle8.v v8, (a0); vl8re8.v v16, (a3); add t0, a3, a4; vrgather.vv v24, v16, v8; vxor.vx v8, v8, a4
    vl8re8.v v16, (t0); vrgather.vv v0, v16, v8; vor.vv v0, v0, v24; vse8.v v0, (a1)
    """
    return strips.routine("lookup", "A function of a byte.", (1, 1), 128, {"a3": "table", "a4": "half"}, body)


@cache
def _dequantize() -> Routine:
    body = f"""
    {strips.at_least_three("t6")}; vle8.v v2, (a0); vwmulu.vx v4, v2, a4; {width(32, 32)}; vluxei16.v v8, (a3), v4
    vsetvli zero, t6, e32, m8, ta, ma; vse32.v v8, (a1)
    """
    return strips.routine("dequantize", "From bytes to floats.", (1, 4), 32, {"a3": "table", "a4": "size"}, body)


@cache
def _quantize() -> Routine:
    # The truncated quotient is the result or one less, and the threshold above it says which.
    body = f"""
    {strips.at_least_three("t6")}
    vle32.v v8, (a0); {width(32, 32)}; fmv.w.x ft0, s0; fmv.w.x ft1, s1; fmv.w.x ft2, s2; fmv.w.x ft3, zero
    vfmul.vf v16, v8, ft0; vfmul.vf v16, v16, ft0; vfadd.vf v16, v16, ft1; vfmax.vf v16, v16, ft3
    vfmin.vf v16, v16, ft2; vfcvt.rtz.xu.f.v v16, v16; {width(16, 32)}; vnsrl.wi v4, v16, 0; vsll.vi v16, v4, 2
    {width(32, 32)}; vluxei16.v v24, (a3), v16; vmfle.vv v0, v24, v8
    {width(8, 32)}; vnsrl.wi v2, v4, 0; vadc.vxm v2, v2, s3, v0; vsetvli zero, t6, e8, m2, ta, ma; vse8.v v2, (a1)
    """
    held = {"a3": "table", "s0": "root", "s1": "offset", "s2": "most", "s3": "least"}
    return strips.routine("quantize", "From floats to bytes.", (4, 1), 32, held, body)
