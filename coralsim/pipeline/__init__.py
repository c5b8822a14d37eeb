"""A small compiler for multi-buffered tile loops, and the operators that are built on it.

Describe a loop of your own with `Loop`, and compile it with `Pipeline`. A built-in operator takes plain data:

    gemm = Operator("gemm", (256, 256, 256), "coralnpu", {"dram.latency": 40}, tile=(16, 32, 256), slots=2)
    gemm.pipeline.lower_bound       # the roofline, in cycles: no run is faster. It needs no run.
    gemm.pipeline.estimate          # the cost model's guess, for ranking
    gemm.pipeline.notes             # what was given up on overflow
    gemm.pipeline.assembly          # and .slots, .plan and .schedule, the passes before it
    report = gemm.run()             # .ok, .cycles, .mac_utilisation, .result, .to_json()
    gemm.parameters                 # every choice, as JSON: Operator(machine=..., **parameters) is the same again
    Operator("gemm", (256, 256, 256), slots=3).candidate_tiles()    # those that fit, likeliest first

    name        shape       tile                                        orders
    gemm        M, N, K     m, n, k                                     mn, nm
    conv3x3     H, W, C, F  x (pixels of a row), n (of F), k (of C)     nyx, yxn
    pointwise   H, W, C, F  m (pixels), n (of F), k (of C)              mn, nm
    add         any         i (elements)                                i

    fused, shift    add `bias`, requantize to int8 by a rounding shift, and apply ReLU
    padding         "same" or "valid", for conv3x3
    tile, order     left to the cost model if None; `order` nests the output's axes, outermost first, and is one of
                    `operator.orders`
    slots           a count, or counts by role ("inputs", "accumulator", "output") or by buffer ("a_tile", "b_tile",
                    "bias_tile", "sums", "c_tile")
    placement       "banked", "packed" (one after another) or "one-bank" (all must fit in one)
    preload         start a load as soon as its slot is free, ahead of the present tile's work; None, the default,
                    leaves it to the cost model
    chains          False starts each descriptor by itself
    strict          raise `DtcmOverflow` rather than give up slots

An operator compiles when `pipeline`, `parameters` or `run` is first used, and raises `CoralsimError` if it cannot.
"""

from coralsim.pipeline.builtin.operators import OPERATORS, Operator
from coralsim.pipeline.builtin.verify import Report
from coralsim.pipeline.compiler import Pipeline
from coralsim.pipeline.language.loop import Loop
from coralsim.pipeline.placing.plan import PLACEMENTS, DtcmOverflow

__all__ = ["OPERATORS", "PLACEMENTS", "DtcmOverflow", "Loop", "Operator", "Pipeline", "Report"]
