"""Each operator that derives a factor from scales, over its whole input range, against TFLite Micro.

A factor that is wrong in its last bit moves only a few results in a million, so `make fuzz` draws thousands of scales.
"""

import numpy as np
import pytest

from coralsim.compiler.graph import reference
from tests.network import graphs
from tests.network.drawing import Drawing
from tests.network.peers import FUZZ_SCALE, assert_close, tflite_micro

BOTH = ("int8", "int16")
UNARY = dict.fromkeys(("RELU", "RELU6", "LEAKY_RELU", "ABS", "RSQRT", "LOGISTIC", "TANH", "QUANTIZE"), BOTH)
UNARY |= dict.fromkeys(("HARD_SWISH", "ELU"), ("int8",))
BINARY = dict.fromkeys(("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "PRELU"), BOTH) | {
    "DIV": ("int8",),
    "LESS": ("int8",),
}
LAYERS = dict.fromkeys(("FULLY_CONNECTED", "BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"), BOTH)
LAYERS |= dict.fromkeys(("MEAN", "SUM", "SOFTMAX", "AVERAGE_POOL_2D", "UNIDIRECTIONAL_SEQUENCE_LSTM"), BOTH)
LAYERS |= dict.fromkeys(("SVDF", "LOG_SOFTMAX", "L2_NORMALIZATION", "ADD_N"), ("int8",))


def whole_range(d, operator):
    """Every value, or every pair of int8. Pairs of int16 are drawn."""
    every = np.arange(256 if d.type == "int8" else 65536).astype(d.type)
    scale, zero_point = d.quantization()
    if operator == "RSQRT":
        every = every.clip(zero_point)
    operands = [d.input_of(lambda: every.reshape(-1, 1), (scale, zero_point))]
    if operator in BINARY:
        type = "int8" if operator == "PRELU" else d.type
        other = d.quantization()
        values = every[every != other[1]] if d.type == "int8" else d.elements((len(every), 1), type)
        operands.append(d.input_of(lambda: values, other))
    if operator == "DIV":  # For a quotient under a quarter of a step, TFLite Micro shifts by more than 31 bits.
        return d.apply(operator, *operands, quantization=(scale / other[0] / d.random.uniform(128, 200), 0))
    options = {"LEAKY_RELU": {"Alpha": d.random.uniform(-1, 2)}, "LESS": {"type": "bool"}}.get(operator, {})
    if operator not in ("RELU6", "LOGISTIC", "TANH", "LESS"):
        reach = scale * len(every) / 2
        largest = {"MUL": reach**2, "SQUARED_DIFFERENCE": 4 * reach**2, "RSQRT": 0.3 * scale**-0.5}.get(operator, reach)
        options["quantization"] = largest / len(every) * 2 ** d.random.uniform(0, 3), d.quantization()[1]
    return d.apply(operator, *operands, **options)


@pytest.mark.parametrize(
    ("operator", "type"), [(name, type) for name, types in (UNARY | BINARY | LAYERS).items() for type in types]
)
def test_drawn_scales(operator, type):
    for seed in range(FUZZ_SCALE**2 * (3 if type == "int8" and operator not in LAYERS else 1)):
        d = Drawing(seed, type, side=16, channels=64)
        if operator in LAYERS:
            output = graphs.STEPS[operator](
                d, operator, d.activation((1, 2000, 2, 8) if operator == "SVDF" else (1, 16, 8, 32))
            )
        else:
            output = whole_range(d, operator)
        case = d.case(output, calls=1)
        assert_close([reference.call(case.graph, case.inputs)], tflite_micro(case.content, case.calls))
