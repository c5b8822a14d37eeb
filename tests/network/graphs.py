"""Hypothesis strategies for models that TFLite Micro runs: `single(operator)` and `networks()`.

Each gives a `Case`, with the file's `content`, its `graph`, and `inputs` to run it on.
"""

from dataclasses import replace
from functools import cached_property
from math import log2, prod

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st

from coralsim.errors import CoralsimError
from coralsim.network.builder import Builder, quantization_of
from coralsim.network.model_file import Operation
from coralsim.network.reading import read
from coralsim.network.writer import serialize


class Case:
    def __init__(self, model, inputs):
        self.model, self.inputs = model, inputs

    @cached_property
    def content(self):
        return serialize(self.model)

    @cached_property
    def graph(self):
        return read(self.content).graph

    def __repr__(self):
        def show(tensors):
            return [each and (each.shape, each.scales[:2].tolist(), each.zero_points[:1].tolist()) for each in tensors]

        return "\n".join(
            f"{each.operator} {show(each.inputs)} -> {show(each.outputs)} {each.options}"
            for each in self.model.subgraphs[0].operations
        )


class Drawing(Builder):
    """A builder whose choices follow from a seed. Drawing each from Hypothesis would favour the smallest too much."""

    def __init__(self, seed, scales, side, channels):
        super().__init__(seed)
        self.scales, self.side, self.channels = scales, side, channels

    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def one_of(self, *choices):
        return choices[self.number(0, len(choices) - 1)]

    def flag(self):
        return self.one_of(False, True)

    def depth(self):
        return self.one_of(self.number(1, 4), self.number(1, self.channels), min(8 << self.number(0, 3), self.channels))

    def shape(self, rank=None):
        rank = rank or self.one_of(1, 2, 3, 4, 4)
        return (self.one_of(1, 1, 1, 2), self.number(1, self.side), self.number(1, self.side), self.depth())[-rank:]

    def choose(self, scale, zero_point):
        """Powers of two make ties. Extreme scales saturate, or leave next to nothing."""
        if self.scales == "ties":
            return 2.0 ** round(log2(scale)), zero_point
        if self.scales == "extreme" and zero_point < 128:
            factor = 2 ** self.one_of(self.random.uniform(-2, 2), self.random.uniform(-12, 12))
            # TFLite Micro refuses a scale at which the 6 of RELU6 overflows.
            return max(scale * factor, 1e-8), self.one_of(0, 127, zero_point)
        return scale, zero_point

    def quantization(self):
        return self.choose(2 ** self.random.uniform(-8, -3), self.one_of(-128, 0, self.number(-128, 127)))

    def activation(self, shape):
        return self.input(shape, self.quantization())

    def bytes(self, shape, low=-128):
        return self.random.integers(low, 128, shape, np.int8)

    def operand(self, shape):
        """An earlier tensor of the shape, a new input or a constant."""
        earlier = [each for each in self.samples if each.shape == shape and each.type == "int8" and not each.data]
        if earlier and self.number(0, 3):
            return self.one_of(*earlier)
        return self.activation(shape) if self.flag() else self.constant(self.bytes(shape), *self.quantization())

    def weights(self, source, shape, axis, per_channel=True):
        if self.scales == "calibrated":
            return super().weights(source, shape, axis, per_channel)
        count = shape[axis] if per_channel else 1
        if self.scales == "ties":
            # Small sums and short shifts, so that many results fall half way.
            values, steps = self.random.integers(-2, 3, shape, np.int8), 2.0 ** self.random.integers(-4, -2, count)
        else:
            values = self.one_of(self.bytes(shape), np.full(shape, self.one_of(-128, 127), np.int8))
            steps = 2 ** self.random.uniform(-self.one_of(9, 40), -7, count)
        bias = self.random.integers(-(most := 1 << self.one_of(4, 10, 20)), most, shape[axis], np.int32)
        bias = self.constant(bias, steps.astype(np.float32) * source.scales[0])
        return self.constant(values, steps, axis=axis), bias

    def fused(self):
        return {"FusedActivationFunction": self.one_of(0, 0, 1, 2, 3)}

    def window(self, x, dilated=True):
        """A size and options that fit `x`."""
        size = self.one_of((1, 1), (3, 3), (3, 3), (self.number(1, 7), self.number(1, 7)))
        stride = self.one_of((1, 1), (2, 2), (self.number(1, 4), self.number(1, 4)))
        dilation = self.one_of((1, 1), (1, 1), (self.number(1, 3), self.number(1, 3))) if dilated else (1, 1)
        fits = all((size[axis] - 1) * dilation[axis] < x.shape[axis + 1] for axis in (0, 1))
        options = {"StrideH": stride[0], "StrideW": stride[1], "Padding": int(fits and self.flag()), **self.fused()}
        return size, options | ({"DilationHFactor": dilation[0], "DilationWFactor": dilation[1]} if dilated else {})

    def image(self, x):
        return x if len(x.shape) == 4 else self.reshape(x, *(1, 1, 1, *x.shape)[-4:])


def convolution(d, operator, x):
    x = d.image(x)
    size, options = d.window(x)
    if operator == "CONV_2D":
        groups = 2 if x.shape[3] % 2 == 0 and not d.number(0, 7) else 1
        weights, bias = d.weights(x, (d.depth() * groups, *size, x.shape[3] // groups), 0, d.number(0, 3))
    else:
        options["DepthMultiplier"] = d.one_of(1, 1, 2, 3) if x.shape[3] <= d.channels else 1
        weights, bias = d.weights(x, (1, *size, x.shape[3] * options["DepthMultiplier"]), 3, d.number(0, 3))
    return d.apply(operator, x, weights, *[bias][: d.number(0, 5)], **options)


def fully_connected(d, operator, x):
    shape = d.depth(), x.shape[-1]
    operands = d.weights(x, shape, 0, d.flag()) if d.number(0, 5) else (d.operand(shape), None)
    return d.apply(operator, x, *operands, KeepNumDims=d.flag(), **d.fused())


def batch_matmul(d, operator, x):
    x = x if len(x.shape) > 1 else d.reshape(x, 1, -1)
    left, right = not d.number(0, 3), d.flag()
    matrix = (x.shape[-2 if left else -1], d.depth())[:: -1 if right else 1]
    stack = d.one_of((), tuple(d.one_of(1, size if size > 1 else 2) for size in x.shape[:-2]))
    shape = (*stack, *matrix)
    other = d.operand(shape) if d.flag() else d.constant(d.bytes(shape), d.quantization()[0])
    return d.apply(operator, x, other, AdjX=left, AdjY=right)


def pool(d, operator, x):
    x = d.image(x)
    size, options = d.window(x, dilated=False)
    if not d.number(0, 4):
        size, options["Padding"] = x.shape[1:3], 1
    return d.apply(operator, x, FilterHeight=size[0], FilterWidth=size[1], **options)


def mean(d, operator, x):
    rank = len(x.shape)
    axes = [1, 2] if rank == 4 and d.flag() else [d.number(-rank, rank - 1) for _ in range(d.number(1, rank))]
    return d.apply(operator, x, d.integers(axes), KeepDims=d.flag() or len({axis % rank for axis in axes}) == rank)


def binary(d, operator, x):
    broadcast = tuple(d.one_of(1, size if size > 1 else 3) for size in x.shape)[d.number(0, len(x.shape)) :]
    operands = x, d.operand(d.one_of(x.shape, x.shape, x.shape[-1:], broadcast))
    return d.apply(operator, *operands[:: d.one_of(1, -1)], **d.fused())


def pad(d, operator, x):
    amounts = d.integers([[d.one_of(0, 0, 1, 3), d.one_of(0, 0, 1, 2)] for _ in x.shape])
    value = [d.constant(d.bytes(()), *quantization_of(x))] if operator == "PADV2" else []
    return d.apply(operator, x, amounts, *value)


def concatenation(d, operator, x):
    if operator == "PACK":
        x = x if len(x.shape) < 4 else d.reshape(x, -1, x.shape[-1])
        other = d.input(x.shape, quantization_of(x))
        return d.apply(operator, x, other, Axis=d.number(0, len(x.shape)), ValuesCount=2)
    axis = d.number(-len(x.shape), len(x.shape) - 1)
    shapes = [list(x.shape) for _ in range(d.number(1, 3))]
    for shape in shapes:
        shape[axis] = d.one_of(shape[axis], d.number(1, 9))
    return d.concatenate(x, *(d.operand(tuple(shape)) for shape in shapes), axis=axis)


def reshape(d, operator, x):
    if operator == "RESHAPE":
        return d.reshape(x, *d.one_of((-1,), (1, -1), (-1, x.shape[-1]), x.shape[::-1]))
    if operator == "SQUEEZE":
        x = x if prod(x.shape) > 1 else d.concatenate(x, x)
        shape, inputs = tuple(size for size in x.shape if size > 1), (x,)
    else:
        x = x if len(x.shape) < 4 else d.reshape(x, -1, x.shape[-1])
        axis = d.number(0, len(x.shape))
        shape, inputs = (*x.shape[:axis], 1, *x.shape[axis:]), (x, d.integers(axis))
    output = replace(x, name=f"{x.name}_reshaped", shape=shape)
    d.append(Operation(operator, inputs, (output,)))
    return output


def flatten(d, operator, x):
    """As the converter does it when the batch is left open."""
    limits = (d.integers([each]) for each in (0, 1, 1))
    batch = d.apply("STRIDED_SLICE", d.apply("SHAPE", x, type="int32"), *limits, ShrinkAxisMask=1)
    return d.apply("RESHAPE", x, d.apply("PACK", batch, d.integers(-1), ValuesCount=2))


def transpose(d, operator, x):
    return d.apply(operator, x, d.integers(d.random.permutation(len(x.shape))))


def slice_(d, operator, x):
    starts = [d.one_of(0, d.number(0, size - 1)) for size in x.shape]
    sizes = [d.one_of(-1, d.number(1, size - start)) for size, start in zip(x.shape, starts, strict=True)]
    return d.apply(operator, x, d.integers(starts), d.integers(sizes))


def strided_slice(d, operator, x):
    limits, shrunk = [], 0
    for axis, size in enumerate(x.shape):
        low, high = sorted(d.number(0, size - 1) for _ in range(2))
        step = d.one_of(1, 1, 2, 3, -1, -2)
        limits.append((low - d.one_of(0, size), high + 1, step) if step > 0 else (high, low - 1 - size, step))
        shrunk |= (axis > 0 and step == 1 and not d.number(0, 3)) << axis
    masks = {name: d.number(0, 2 ** len(x.shape) - 1) for name in ("BeginMask", "EndMask")}
    return d.apply(operator, x, *map(d.integers, zip(*limits, strict=True)), ShrinkAxisMask=shrunk, **masks)


def split(d, operator, x):
    axis = d.number(0, len(x.shape) - 1)
    x = x if x.shape[axis] % 2 == 0 else d.concatenate(x, x, axis=axis)
    first = x.shape[axis] // 2 if operator == "SPLIT" else d.number(1, x.shape[axis] - 1)
    outputs = tuple(
        replace(x, name=f"{x.name}_{index}", shape=(*x.shape[:axis], size, *x.shape[axis + 1 :]))
        for index, size in enumerate((first, x.shape[axis] - first))
    )
    inputs = (d.integers(axis), x) if operator == "SPLIT" else (x, d.integers([first, -1]), d.integers(axis))
    d.append(Operation(operator, inputs, outputs, {"NumSplits": 2}))
    return d.one_of(*outputs)


def resize(d, operator, x):
    x = d.image(x)
    size = d.one_of([2 * x.shape[1], 2 * x.shape[2]], [d.number(1, 2 * d.side), d.number(1, 2 * d.side)])
    return d.apply(operator, x, d.integers(size), **d.one_of({}, {"AlignCorners": True}, {"HalfPixelCenters": True}))


def softmax(d, operator, x):
    if x.shape[-1] >= 512:  # TFLite Micro can abort on a longer row.
        reject()
    return d.apply(operator, x, Beta=d.one_of(1.0, 1.0, 0.3, 4.0))


def unary(d, operator, x):
    return d.apply(operator, x, **({"Alpha": d.one_of(0.1, 0.25, 1.5, -0.5)} if operator == "LEAKY_RELU" else {}))


def through_float(d, operator, x):
    return d.apply("QUANTIZE", d.apply(operator, x, type="float32"), type="int8")


def requantize(d, operator, x):
    if d.flag():
        scale, zero_point = quantization_of(x)
        x = d.apply(operator, x, type="uint8", quantization=d.one_of((scale, zero_point + 128), (scale * 1.3, 100)))
    return d.apply(operator, x, type="int8")


STEPS = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D"), convolution),
    "FULLY_CONNECTED": fully_connected,
    "BATCH_MATMUL": batch_matmul,
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), pool),
    "MEAN": mean,
    **dict.fromkeys(("ADD", "SUB", "MUL"), binary),
    **dict.fromkeys(("PAD", "PADV2"), pad),
    **dict.fromkeys(("CONCATENATION", "PACK"), concatenation),
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), reshape),
    "SHAPE": flatten,
    "TRANSPOSE": transpose,
    "SLICE": slice_,
    "STRIDED_SLICE": strided_slice,
    **dict.fromkeys(("SPLIT", "SPLIT_V"), split),
    "RESIZE_NEAREST_NEIGHBOR": resize,
    "SOFTMAX": softmax,
    **dict.fromkeys(("LOGISTIC", "TANH", "HARD_SWISH", "RELU", "RELU6", "LEAKY_RELU"), unary),
    "QUANTIZE": requantize,
    "DEQUANTIZE": through_float,
}
"""For each operator, what adds one to a drawing, after the tensor `x`."""

SCALES = ("calibrated", "ties", "extreme")


def drawn(operators, seed, scales="calibrated", side=9, channels=40, ends="int8"):
    """The operators one after another. Raises `CoralsimError` if the scales come out beyond TFLite Micro too."""
    d = Drawing(seed, scales, side, channels)
    on_images = STEPS[operators[0]] in (convolution, pool, resize) or len(operators) > 1
    shape = d.shape(4 if on_images else None)
    if ends == "int8":
        x = d.activation(shape)
    else:
        x = d.apply("QUANTIZE", d.input(shape, (1 / 255, 3), ends), type="int8")
    outputs = []
    for operator in operators:
        if not d.number(0, 5) and x not in (*d.inputs, *outputs):
            outputs.append(x)
        x = STEPS[operator](d, operator, x)
        if prod(x.shape) > 8 * side * side * channels:
            break
    if ends != "int8":
        x = d.apply("DEQUANTIZE" if ends == "float32" else "QUANTIZE", x, type=ends, quantization=(x.scales[0], 128))
    return Case(d.model(x, *outputs), [d.samples[each] for each in d.inputs])


@st.composite
def _cases(draw, operators, ends, **sizes):
    try:
        seed, scales = draw(st.integers(0, 2**32)), draw(st.sampled_from(SCALES))
        with np.errstate(all="ignore"):
            return drawn(draw(operators), seed, scales, ends=draw(st.sampled_from(ends)), **sizes)
    except CoralsimError as error:
        if "scale" not in str(error):
            raise
        reject()


def single(operator, **sizes):
    """One operator, with what it needs around it. `side` and `channels` bound the input's shape."""
    return _cases(st.just([operator]), ["int8"], **sizes)


def networks(most=8, **sizes):
    """Up to `most` operators, with branches, several inputs and outputs, and float or uint8 ends."""
    operators = st.sampled_from([*STEPS, *["CONV_2D", "DEPTHWISE_CONV_2D", "ADD"] * 4])
    return _cases(st.lists(operators, min_size=2, max_size=most), ["int8", "int8", "uint8", "float32"], **sizes)
