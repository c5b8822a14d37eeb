"""Hypothesis strategies for models: `single(operator, kind)` and `networks()`. Each gives a `Case`."""

from dataclasses import replace
from math import prod
from zlib import crc32

import numpy as np
from hypothesis import Phase, reject, settings
from hypothesis import strategies as st

from coralsim.errors import CoralsimError
from coralsim.network.builder import quantization_of
from coralsim.network.model_file import Operation, Subgraph
from coralsim.network.operators import OPERATORS
from tests.network.drawing import SCALES, Drawing
from tests.network.peers import FUZZ_SCALE

STEPS = {}
"""For each operator, what adds one to a drawing, after the tensor `x`."""


def step(operators):
    def register(function):
        STEPS.update(dict.fromkeys(operators.split(), function))
        return function

    return register


# Products.


@step("CONV_2D DEPTHWISE_CONV_2D")
def convolution(d, operator, x):
    x = d.of_rank(x, 4)
    size, options = d.window(x)
    is_plain = d.kind not in ("uint8", "dynamic range")
    if operator == "CONV_2D":
        groups = 2 if x.shape[3] % 2 == 0 and is_plain and not d.number(0, 7) else 1
        weights, bias = d.weights(x, (d.depth() * groups, *size, x.shape[3] // groups), 0, d.number(0, 3))
    else:
        options["DepthMultiplier"] = d.one_of(1, 1, 2, 3) if x.shape[3] <= d.channels else 1
        shape = (1, *size, x.shape[3] * options["DepthMultiplier"])
        weights, bias = d.weights(x, shape, 3, d.number(0, 3) or not is_plain)
    if operator == "CONV_2D" and d.kind == "int16" and d.flag():
        bias = d.constant(d.samples[bias].clip(-(2**20), 2**20).astype(np.int32), bias.scales)
    return d.apply(operator, x, weights, *[bias][: d.number(0, 5) or not is_plain], **options)


@step("TRANSPOSE_CONV")
def transposed_convolution(d, operator, x):
    x = d.of_rank(x, 4)
    size, options = d.window(x, dilated=False)
    options["Padding"], channels = d.number(0, 1), d.depth()
    size = d.one_of(size, size, (options["StrideH"], options["StrideW"]))
    lengths = [
        (length - 1) * stride
        + (taps + d.number(0, stride - 1) if options["Padding"] else d.one_of(stride, d.number(1, stride)))
        for length, taps, stride in zip(x.shape[1:3], size, (options["StrideH"], options["StrideW"]), strict=True)
    ]
    weights, bias = d.weights(x, (channels, *size, x.shape[3]), 0)
    if d.type == "float32":
        options["FusedActivationFunction"] = 0  # TFLite Micro reads it from the wrong place.
    shape = d.integers([x.shape[0], *lengths, channels])
    return d.apply(operator, shape, weights, x, *[bias][: d.flag()], like=2, **options)


@step("FULLY_CONNECTED")
def fully_connected(d, operator, x):
    shape, per_channel = (d.depth(), x.shape[-1]), d.flag() and d.kind != "int4"
    weights, bias = d.weights(x, shape, 0, per_channel)
    if d.kind in ("int8", "float32") and not d.number(0, 4):
        weights, bias = d.operand(shape), None
    options = {"KeepNumDims": d.flag(), "AsymmetricQuantizeInputs": d.flag(), **d.fused()}
    return d.apply(operator, x, weights, bias, **options)


@step("BATCH_MATMUL")
def batch_matmul(d, operator, x):
    # With more axes, LiteRT gives dynamic-range rows the scales of others.
    x = d.of_rank(x, 2) if len(x.shape) == 1 or (len(x.shape) == 4 and d.kind == "dynamic range") else x
    left, right = not d.number(0, 3), d.flag()
    matrix = (x.shape[-2 if left else -1], d.depth())[:: -1 if right else 1]
    shape = (*d.one_of((), tuple(d.one_of(1, size if size > 1 else 2) for size in x.shape[:-2])), *matrix)
    other = d.weights(x, shape, 0, False)[0] if d.kind == "dynamic range" else d.operand(shape)
    return d.apply(operator, x, other, AdjX=left, AdjY=right, AsymmetricQuantizeInputs=d.flag())


# Recurrent layers.


@step("SVDF")
def svdf(d, operator, x):
    x, rank, units, memory = d.of_rank(x, 2), d.number(1, 3), d.depth(), d.number(1, 9)
    features, _ = d.weights(x, (rank * units, x.shape[1]), 0, False)
    if d.is_quantized:
        type = d.one_of("int8", "int16")
        scale = d.choose(2 ** d.random.uniform(-6, -3) / (1 if type == "int8" else 200), 0)[0]
        state = d.variable((x.shape[0], memory * rank * units), type, (scale, d.number(-9, 9) * (type == "int8")))
        times = d.constant(d.elements((rank * units, memory), type) >> 4 * (type == "int16"), 2**-9.3)
        bias = d.constant(d.elements(units, "int32"), state.scales * times.scales)
    else:
        state = d.variable((x.shape[0], memory * rank * units), "float32", None)
        times, bias = d.weights(x, (rank * units, memory), 0, False)[0], d.constant(d.elements(units))
    return d.apply(operator, x, features, times, bias, state, Rank=rank, FusedActivationFunction=d.number(0, 1))


@step("UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(d, operator, x):
    x, units, is_time_major = d.of_rank(x, 3), d.depth() + 1, d.flag()
    if not d.number(0, 4):
        x = d.activation((35, 1, 3) if is_time_major else (1, 35, 3))
    quantization = (2.0**-15, 0) if d.type == "int16" else (2 ** d.random.uniform(-7.5, -6.5), d.number(-9, 9))
    hidden = d.variable((x.shape[is_time_major], units), d.type, quantization)
    cell = d.variable(hidden.shape, "int16" if d.is_quantized else d.type, (2.0 ** d.number(-14, -10), 0))
    d.samples[hidden] = d.elements((1, units))
    weights, biases = zip(*(d.weights(x, (units, x.shape[2]), 0, False) for _ in range(4)), strict=True)
    recurrent = [d.weights(hidden, (units, units), 0, False)[0] for _ in range(4)]
    operands = (x, *weights, *recurrent, *[None] * 3, *biases, None, None, hidden, cell, *[None] * 4)
    options = {"TimeMajor": is_time_major, "CellClip": d.one_of(0.0, 1.5, 10.0), "AsymmetricQuantizeInputs": d.flag()}
    return d.apply(operator, *operands, quantization=quantization, FusedActivationFunction=4, **options)


# Pools and reductions.


@step("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D")
def pool(d, operator, x):
    x = d.of_rank(x, 4)
    size, options = d.window(x, dilated=False)
    if not d.number(0, 4):
        size, options["Padding"] = x.shape[1:3], 1
    return d.apply(operator, x, FilterHeight=size[0], FilterWidth=size[1], **options)


@step("MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ALL REDUCE_ANY")
def reduction(d, operator, x):
    rank = len(x.shape)
    axes = [1, 2] if rank == 4 and d.flag() else [d.number(-rank, rank - 1) for _ in range(d.number(1, rank))]
    if operator == "REDUCE_PROD":
        x, axes = d.activation((*x.shape[1:], 2)), [-1]
    return d.apply(operator, x, d.integers(axes), KeepDims=d.flag() or len({axis % rank for axis in axes}) == rank)


@step("ARG_MAX ARG_MIN")
def place_of_extreme(d, operator, x):
    x = x if len(x.shape) > 1 else d.of_rank(x, 2)
    return d.apply(operator, x, d.integers([d.number(0, len(x.shape) - 1)]), type="int32", OutputType=2)


@step("CUMSUM")
def running_sum(d, operator, x):
    return d.apply(operator, x, d.integers(d.number(0, len(x.shape) - 1)), Exclusive=d.flag(), Reverse=d.flag())


@step("SOFTMAX")
def softmax(d, operator, x):
    if x.shape[-1] >= 512:  # TFLite Micro can abort on a longer row.
        reject()
    wide = {"type": "int16", "quantization": (2.0**-16, -32768)} if d.kind == "int8" and d.is_alone and d.flag() else {}
    return d.apply(operator, x, Beta=d.one_of(1.0, 1.0, 0.3, 4.0), **wide)


# Elements.


def _partner(d, x):
    broadcast = tuple(d.one_of(1, size if size > 1 else 3) for size in x.shape)[d.number(0, len(x.shape)) :]
    return d.one_of(x.shape, x.shape, x.shape[-1:], broadcast)


@step("ADD SUB MUL SQUARED_DIFFERENCE LOGICAL_AND LOGICAL_OR")
def binary(d, operator, x):
    operands = x, d.operand(_partner(d, x))
    return d.apply(operator, *operands[:: d.one_of(1, -1)], **(d.fused() if len(operator) == 3 else {}))


@step("MAXIMUM MINIMUM BITWISE_XOR")
def binary_of_one_scale(d, operator, x):
    return d.apply(operator, x, d.operand(_partner(d, x), quantization_of(x)))


@step("DIV FLOOR_DIV FLOOR_MOD")
def division(d, operator, x):
    shape, (scale, zero_point) = _partner(d, x), d.quantization() if d.is_quantized else (1, 0)

    def divisors():
        values = d.elements(shape) if d.type not in ("int32", "int64") else d.elements(shape, "int8").astype(d.type)
        return np.where(values == zero_point, values.dtype.type(zero_point ^ 1), values)

    options = d.fused() if operator == "DIV" else {}
    if d.type in ("int8", "uint8"):
        # Where a quotient is less than a quarter of a step, both peers shift by more than 31 bits.
        options["quantization"] = x.scales[0] / scale / d.random.uniform(128, 200), d.number(0, 127)
    return d.apply(operator, x, d.input_of(divisors, (scale, zero_point)), **options)


@step("POW")
def power(d, operator, x):
    if d.flag():
        return d.apply(operator, x, d.constant(np.array(d.one_of(0, 2, 3, 11, -1), np.float32)))
    return d.apply(operator, d.apply("ABS", x), d.operand(x.shape[-1:]))


@step("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL")
def comparison(d, operator, x):
    other = d.operand(_partner(d, x), d.one_of(None, quantization_of(x)))
    if max([0, *x.scales, *other.scales]) >= 1:  # TFLite Micro aborts.
        reject()
    return d.apply(operator, x, other, type="bool")


@step("SELECT SELECT_V2")
def select(d, operator, x):
    shape = d.one_of(x.shape, x.shape[:1] if operator == "SELECT" else x.shape[-1:])
    condition = d.input_of(lambda: d.elements(shape, "bool"))
    return d.apply(operator, condition, x, d.operand(x.shape, quantization_of(x)), like=1)


@step("ADD_N")
def add_all(d, operator, x):
    return d.apply(operator, x, *(d.operand(x.shape, quantization_of(x)) for _ in range(d.number(1, 6))))


@step("PRELU")
def parametric_relu(d, operator, x):
    if not d.is_quantized:
        return d.apply(operator, x, d.constant(d.elements(x.shape[-1:])))
    slopes = d.elements(x.shape[-1:], "int8" if d.type == "int16" else None)
    return d.apply(operator, x, d.constant(slopes, 2 ** d.random.uniform(-9, -6), d.number(0, 99)))


@step(
    "LOGISTIC TANH HARD_SWISH RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 LEAKY_RELU ELU GELU ABS NEG SIGN SQUARE EXP SIN COS"
)
@step("CEIL FLOOR ROUND LOGICAL_NOT ZEROS_LIKE LOG_SOFTMAX L2_NORMALIZATION")
def unary(d, operator, x):
    options = {
        "LEAKY_RELU": {"Alpha": d.one_of(0.1, 0.25, 1.5, -0.5, d.random.random())},
        "GELU": {"Approximate": d.flag()},
    }
    return d.apply(operator, x, **options.get(operator, {}))


@step("LOG SQRT RSQRT")
def of_positives(d, operator, x):
    scale, zero_point = quantization_of(x)
    if d.is_quantized and zero_point == np.iinfo(x.type).max:
        reject()
    least = np.array(
        zero_point + (128 if d.type == "int16" and operator == "LOG" else 1) if d.is_quantized else 1e-3, x.type
    )
    return d.apply(operator, d.apply("MAXIMUM", x, d.fixed(least, (scale, zero_point))))


@step("DEQUANTIZE")
def through_float(d, operator, x):
    if d.type == "float32":
        return d.apply("ADD", x, d.apply(operator, d.constant(d.elements(x.shape, "float16")), type="float32"))
    return d.apply("QUANTIZE", d.apply(operator, x, type="float32"), type=d.type)


@step("QUANTIZE")
def requantize(d, operator, x):
    if d.type == "int32":
        x = replace(x, scales=np.float32([2 ** d.random.uniform(-12, -4)]), zero_points=np.zeros(1, np.int64))
        d.append(Operation("RESHAPE", (d.inputs[0],), (x,)))
    if not d.is_quantized:
        return d.apply(operator, x, type=d.one_of("int8", "int16"))
    scale, zero_point = quantization_of(x)
    if d.type == "int8" and d.flag():
        x = d.apply(operator, x, type="uint8", quantization=d.one_of((scale, zero_point + 128), (scale * 1.3, 100)))
    elif d.type != "uint8" and d.flag():
        x = d.apply(operator, x, type="int16", quantization=(scale * 2 ** d.random.uniform(-8, 2), 0))
    return d.apply(
        operator, x, type=d.type if d.type != "uint8" else "int8", quantization=(scale * 1.1, 0) if d.flag() else None
    )


@step("CAST")
def cast(d, operator, x):
    x = d.apply("ABS", x) if d.type == "float32" else x
    type = d.one_of("int8", "int16", "int32", "uint32", "float32", "bool", "int64", "uint8")
    return d.apply(operator, x, type=type, quantization=(1, 0))


# Movement.


@step("PAD PADV2 MIRROR_PAD")
def pad(d, operator, x):
    amounts = np.array([[d.one_of(0, 0, 1, 3), d.one_of(0, 0, 1, 2)] for _ in x.shape])
    if operator == "MIRROR_PAD":
        mode = d.number(0, 1)
        return d.apply(operator, x, d.integers(np.minimum(amounts.T, np.array(x.shape) - 1 + mode).T), Mode=mode)
    value = [d.fixed(d.elements(()), quantization_of(x))] if operator == "PADV2" else []
    return d.apply(operator, x, d.integers(amounts), *value)


@step("CONCATENATION PACK")
def concatenation(d, operator, x):
    if operator == "PACK":
        x = x if len(x.shape) < 4 else d.of_rank(x, 2)
        other = d.activation(x.shape, quantization_of(x))
        return d.apply(operator, x, other, Axis=d.number(0, len(x.shape)), ValuesCount=2)
    axis = d.number(-len(x.shape), len(x.shape) - 1)
    shapes = [list(x.shape) for _ in range(d.number(1, 3))]
    for shape in shapes:
        shape[axis] = d.one_of(shape[axis], d.number(1, 9))
    if d.type == "uint8":
        return d.apply(operator, x, *(d.operand(tuple(shape)) for shape in shapes), Axis=axis)
    return d.concatenate(x, *(d.operand(tuple(shape)) for shape in shapes), axis=axis)


@step("RESHAPE SQUEEZE EXPAND_DIMS")
def reshape(d, operator, x):
    if operator == "RESHAPE":
        return d.reshape(x, *d.one_of((-1,), (1, -1), (-1, x.shape[-1]), x.shape[::-1]))
    if operator == "SQUEEZE":
        return d.apply(operator, x if prod(x.shape) > 1 else d.concatenate(x, x))
    x = x if len(x.shape) < 4 else d.of_rank(x, 2)
    return d.apply(operator, x, d.integers(d.number(0, len(x.shape))))


@step("SHAPE RANK RANGE BROADCAST_ARGS")
def arithmetic_on_shapes(d, operator, x):
    """As the converter writes it when the batch is left open."""
    shape = d.apply("SHAPE", x, type="int32", OutType=2)
    if operator == "SHAPE":
        batch = d.apply("STRIDED_SLICE", shape, *(d.integers([each]) for each in (0, 1, 1)), ShrinkAxisMask=1)
        return d.apply("RESHAPE", x, d.apply("PACK", batch, d.integers(-1), ValuesCount=2))
    if operator == "BROADCAST_ARGS":
        return d.apply(operator, shape, d.integers([2, *[1] * len(x.shape)]))
    last = d.apply("SUB", d.apply("RANK", x, type="int32"), d.integers(1))
    if operator == "RANK":
        return last
    limits = d.number(-9, 0), d.number(1, 9), d.one_of(1, 2, 3, 0.75 if d.type == "float32" else 1)
    return d.apply("ADD", d.activation((1,)), d.apply(operator, *(d.fixed(np.array(each, d.type)) for each in limits)))


@step("TRANSPOSE REVERSE_V2 TILE BROADCAST_TO FILL")
def rearrangement(d, operator, x):
    rank = len(x.shape)
    if operator == "FILL":
        return d.apply(operator, d.integers(x.shape), d.activation((), quantization_of(x)), like=1)
    argument = {
        "TRANSPOSE": d.random.permutation(rank),
        "REVERSE_V2": [d.number(0, rank - 1)],
        "TILE": [d.one_of(1, 1, 2, 3) for _ in x.shape],
        "BROADCAST_TO": [d.number(1, 2), *(size if size > 1 else 3 for size in x.shape)][rank // 4 :],
    }
    return d.apply(operator, x, d.integers(argument[operator]))


@step("SPLIT SPLIT_V UNPACK")
def split(d, operator, x):
    x = x if len(x.shape) > 1 else d.of_rank(x, 2)
    axis = d.number(0, len(x.shape) - 1)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    if operator == "UNPACK":
        outputs = tuple(d.like(x, (*before, *after)) for _ in range(x.shape[axis]))
        d.append(Operation(operator, (x,), outputs, {"Num": len(outputs), "Axis": axis}))
        return d.one_of(*outputs)
    x = x if x.shape[axis] % 2 == 0 else d.concatenate(x, x, axis=axis)
    first = x.shape[axis] // 2 if operator == "SPLIT" else d.number(1, x.shape[axis] - 1)
    outputs = tuple(d.like(x, (*before, size, *after)) for size in (first, x.shape[axis] - first))
    inputs = (d.integers(axis), x) if operator == "SPLIT" else (x, d.integers([first, -1]), d.integers(axis))
    d.append(Operation(operator, inputs, outputs, {"NumSplits": 2}))
    return d.one_of(*outputs)


@step("SPACE_TO_DEPTH DEPTH_TO_SPACE")
def space_and_depth(d, operator, x):
    x, side = d.of_rank(x, 4), d.number(1, 3)
    wanted = (1, side, side, 1) if operator == "SPACE_TO_DEPTH" else (1, 1, 1, side * side)
    x = d.apply("PAD", x, d.integers([[0, -size % each] for size, each in zip(x.shape, wanted, strict=True)]))
    return d.apply(operator, x, BlockSize=side)


@step("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND")
def batches(d, operator, x):
    """Alone, or round a convolution, which they then dilate."""
    x = d.of_rank(x, d.number(3, 4))
    block = [d.number(1, 3) for _ in x.shape[2:]]
    margins = [[each, -size % each + each] for size, each in zip(x.shape[1:], block, strict=False)]
    x = d.apply("SPACE_TO_BATCH_ND", x, d.integers(block), d.integers(margins))
    if operator == "SPACE_TO_BATCH_ND":
        return x
    if d.kind in ("int8", "float32") and d.number(0, 3):
        image = x if len(block) == 2 else d.reshape(x, x.shape[0], 1, *x.shape[1:])
        weights = d.weights(image, (d.depth(), len(block), 2, x.shape[-1]), 0)
        x = d.apply("CONV_2D", image, *weights, StrideH=1, StrideW=1, Padding=1)
        x = x if len(block) == 2 else d.reshape(x, x.shape[0], *x.shape[2:])
    return d.apply(
        operator, x, d.integers(block), d.integers([[d.number(0, each - 1), d.number(0, 1)] for each in block])
    )


@step("RESIZE_NEAREST_NEIGHBOR RESIZE_BILINEAR")
def resize(d, operator, x):
    x, times = d.of_rank(x, 4), d.number(2, 4)
    size = d.one_of([times * x.shape[1], times * x.shape[2]], [d.number(1, 2 * d.side), d.number(1, 2 * d.side)])
    return d.apply(operator, x, d.integers(size), **d.one_of({}, {"AlignCorners": True}, {"HalfPixelCenters": True}))


# Indexing.


def _box(d, x):
    """Sizes within `x`, and starts that are constant or an input."""
    sizes = [d.one_of(size, d.number(1, size)) for size in x.shape]
    return sizes, d.indices(len(sizes), np.array(x.shape) - sizes + 1)


@step("SLICE")
def slice_(d, operator, x):
    sizes, starts = _box(d, x)
    return d.apply(operator, x, starts, d.integers([d.one_of(size, -1) if starts.data else size for size in sizes]))


@step("DYNAMIC_UPDATE_SLICE")
def update_slice(d, operator, x):
    sizes, starts = _box(d, x)
    return d.apply(operator, x, d.operand(tuple(sizes), quantization_of(x)), starts)


@step("STRIDED_SLICE")
def strided_slice(d, operator, x):
    if len(x.shape) > 1 and not d.number(0, 4):
        start = d.indices(1, x.shape[0])
        return d.apply(operator, x, start, d.apply("ADD", start, ones := d.integers([1])), ones, ShrinkAxisMask=1)
    limits, shrunk = [], 0
    for axis, size in enumerate(x.shape):
        low, high = sorted(d.number(0, size - 1) for _ in range(2))
        by = d.one_of(1, 1, 2, 3, -1, -2)
        limits.append((low - d.one_of(0, size), high + 1, by) if by > 0 else (high, low - 1 - size, by))
        shrunk |= (axis > 0 and by == 1 and not d.number(0, 3)) << axis
    masks = {name: d.number(0, 2 ** len(x.shape) - 1) for name in ("BeginMask", "EndMask")}
    return d.apply(operator, x, *map(d.integers, zip(*limits, strict=True)), ShrinkAxisMask=shrunk, **masks)


@step("GATHER GATHER_ND EMBEDDING_LOOKUP")
def gather(d, operator, x):
    x = x if len(x.shape) > 1 else d.of_rank(x, 2)
    axis, count = d.number(0, len(x.shape) - 1), d.number(1, 6)
    if operator == "GATHER_ND":
        return d.apply(operator, x, d.indices((count, axis + 1), x.shape[: axis + 1]))
    if operator == "GATHER":
        batches = d.one_of(0, d.number(0, axis))
        return d.apply(operator, x, d.indices((*x.shape[:batches], count), x.shape[axis]), Axis=axis, BatchDims=batches)
    table = d.weights(x, x.shape, 0, False)[0] if d.kind == "dynamic range" else x
    return d.apply(operator, d.indices(count, x.shape[0]), table, like=1, type=d.type)


@step("ONE_HOT")
def one_hot(d, operator, x):
    values = [d.fixed(d.elements(()), quantization_of(x)) for _ in range(2)]
    return d.apply(operator, d.indices(x.shape[-2:], 7), d.integers(6), *values, like=2, Axis=d.number(-1, 1))


# Control and state.


def subgraph(d, inputs, make):
    """Adds one whose inputs are like those given, and whose outputs `make` builds. It gives its number."""
    outer, d.operations = d.operations, []
    own = [d.like(each, each.shape) for each in inputs]
    d.samples.update({mine: d.samples[each] for mine, each in zip(own, inputs, strict=True)})
    outputs = make(*own)
    d.subgraphs.append(Subgraph(tuple(own), tuple(outputs), tuple(d.operations)))
    d.operations = outer
    for each in *own, *(output for operation in d.subgraphs[-1].operations for output in operation.outputs):
        d.samples.pop(each, None)
    return len(d.subgraphs)


def _changed(d, x):
    if d.type in ("bool", "uint32") or d.flag():
        return d.apply("REVERSE_V2", x, d.integers([len(x.shape) - 1]))
    return d.apply("ADD", x, d.fixed(d.elements(x.shape[-1:]), quantization_of(x)), quantization=quantization_of(x))


@step("IF")
def branch(d, operator, x):
    first, second = (subgraph(d, [x], lambda x: [_changed(d, x)]) for _ in range(2))
    flag = d.input_of(lambda: d.elements((1,), "bool"))
    return d.apply(operator, flag, x, like=1, ThenSubgraphIndex=first, ElseSubgraphIndex=second)


@step("WHILE")
def loop(d, operator, x):
    """Two tensors change places at each turn, and the count of turns is an input."""
    inputs = d.indices((1,), 4), x, d.operand(x.shape, quantization_of(x))
    test = subgraph(d, inputs, lambda n, *_: [d.apply("LESS", n, d.integers([3]), type="bool")])
    body = subgraph(
        d, inputs, lambda n, a, b: [d.apply("ADD", n, d.integers([1])), d.reshape(b, *b.shape), _changed(d, a)]
    )
    outputs = tuple(d.like(each, each.shape) for each in inputs)
    d.append(Operation(operator, inputs, outputs, {"CondSubgraphIndex": test, "BodySubgraphIndex": body}))
    return d.one_of(*outputs[1:])


@step("VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE CALL_ONCE")
def remember(d, operator, x):
    first = len(d.operations) + (len(x.shape) < 2)
    x = d.remembered(x if len(x.shape) > 1 else d.of_rank(x, 2), d.number(1, 5))
    name, (past,) = d.operations[first], d.operations[first + 1].outputs
    name = replace(name, outputs=(replace(name.outputs[0]),))
    assign = Operation("ASSIGN_VARIABLE", (*name.outputs, d.fixed(d.elements(past.shape), quantization_of(x))), ())
    d.subgraphs.append(Subgraph((), (), (name, assign)))
    d.operations.insert(0, Operation("CALL_ONCE", (), (), {"InitSubgraphIndex": len(d.subgraphs)}, "CallOnce"))
    return x


_WEIGHTED = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"}
_NEVER_UINT8 = {"BATCH_MATMUL", "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM", "CUMSUM", "ADD_N"}
_IN_INT8_NETWORKS = [
    name
    for name, function in STEPS.items()
    if "int8" in OPERATORS[name].types
    and function not in (comparison, cast, place_of_extreme, division, of_positives, one_hot)
    and name not in "GELU NEG SIGN SQUARE EXP SIN COS CEIL FLOOR ROUND RELU_0_TO_1 RELU_N1_TO_1 TILE SELECT".split()
    and name not in "RANK RANGE BITWISE_XOR SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND".split()
]
"""Those that TFLite Micro has for int8, and that give int8."""


def kinds_of(operator):
    """The types of its record, and the other forms that a file can give those."""
    types = OPERATORS[operator].types
    ranged = {*_WEIGHTED, "TRANSPOSE_CONV", "BATCH_MATMUL", "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM", "EMBEDDING_LOOKUP"}
    return [
        *types,
        *["uint8"] * ("int8" in types and operator not in _NEVER_UINT8),
        *["int4"] * (operator in _WEIGHTED),
        *["dynamic range"] * (operator in ranged),
    ]


def drawn(operators, seed, scales="calibrated", side=9, channels=40, ends=None, kind="int8"):
    """The operators one after another. Raises `CoralsimError` if the scales come out beyond TFLite Micro too."""
    d = Drawing(seed, kind, scales, side, channels)
    on_images = STEPS[operators[0]] in (convolution, transposed_convolution, pool, resize) or len(operators) > 1
    shape = d.shape(4 if on_images else None)
    if ends:
        x = d.apply("QUANTIZE", d.input_of(lambda: d.elements(shape, ends), (1 / 255, 3)), type="int8")
    else:
        x = d.activation(shape)
    outputs, d.is_alone = [], len(operators) == 1
    for operator in operators:
        if not d.number(0, 5) and x not in (*d.inputs, *outputs):
            outputs.append(x)
        x = STEPS[operator](d, operator, x)
        if prod(x.shape) > 8 * side * side * channels:
            break
    if ends:
        x = d.apply("DEQUANTIZE" if ends == "float32" else "QUANTIZE", x, type=ends, quantization=(x.scales[0], 128))
    return d.case(x, *outputs)


@st.composite
def _cases(draw, operators, ends, kind, **sizes):
    try:
        # Hypothesis always starts with the least, which would give every operator the same first drawing.
        names = draw(operators)
        seed = draw(st.integers(0, 2**32)) ^ crc32(f"{names}{kind}".encode())
        with np.errstate(all="ignore"):
            return drawn(names, seed, SCALES[seed % len(SCALES)], ends=draw(st.sampled_from(ends)), kind=kind, **sizes)
    except CoralsimError as error:
        if "scale" not in str(error):
            raise
        reject()


def trials(count):
    """A seed has no simpler form, so nothing is shrunk."""
    return settings(max_examples=count * FUZZ_SCALE, phases=[Phase.generate])


def single(operator, kind="int8", **sizes):
    """One operator, with what it needs around it. `side` and `channels` bound the input's shape."""
    return _cases(st.just([operator]), [None], kind, **sizes)


def networks(most=8, **sizes):
    """Up to `most` int8 operators, with branches, state, several inputs and outputs, and float or uint8 ends."""
    operators = st.sampled_from([*_IN_INT8_NETWORKS, *["CONV_2D", "DEPTHWISE_CONV_2D", "ADD"] * 10])
    return _cases(st.lists(operators, min_size=2, max_size=most), [None, None, "uint8", "float32"], "int8", **sizes)
