"""A builder of models whose every choice follows from a seed."""

from dataclasses import replace
from functools import cached_property
from math import log2

import numpy as np

from coralsim.network.builder import Builder
from coralsim.network.model_file import StoredTensor
from coralsim.network.reading import read
from coralsim.network.writer import serialize

SCALES = ("calibrated", "ties", "extreme")
WEIGHT_KINDS = {"int4": "int8", "dynamic range": "float32"}
"""Kinds of model that are not named after the type of their activations, with that type."""


class Case:
    """A model, and the inputs of each of several calls."""

    def __init__(self, model, calls):
        self.model, self.calls, self.inputs = model, calls, calls[0]

    @cached_property
    def content(self):
        return serialize(self.model)

    @cached_property
    def graph(self):
        return read(self.content).graph

    def __repr__(self):
        def show(tensors):
            return [t and (t.type, t.shape, t.scales[:2].tolist(), t.zero_points[:1].tolist()) for t in tensors]

        return "\n".join(
            f"{each.operator} {show(each.inputs)} -> {show(each.outputs)} {each.options}"
            for graph in self.model.subgraphs
            for each in graph.operations
        )


class Drawing(Builder):
    """Drawing each choice from Hypothesis would favour the smallest too much."""

    def __init__(self, seed, kind="int8", scales="calibrated", side=9, channels=40):
        super().__init__(seed)
        self.kind, self.type = kind, WEIGHT_KINDS.get(kind, kind)
        self.scales, self.side, self.channels = scales, side, channels
        self.is_quantized = self.type in ("int8", "uint8", "int16")
        self.is_alone = True
        """Whether the model is to have one operator, whose output may then be of any type."""
        self._makers = {}

    def case(self, *outputs, calls=2):
        later = [[self._makers[each]() for each in self.inputs] for _ in range(calls - 1)]
        return Case(self.model(*outputs), [[self.samples[each] for each in self.inputs], *later])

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
        if self.scales == "extreme" and self.type != "uint8" and zero_point < 128:
            factor = 2 ** self.one_of(self.random.uniform(-2, 2), self.random.uniform(-12, 12))
            # TFLite Micro refuses a scale at which the 6 of RELU6 overflows.
            return max(scale * factor, 1e-8), 0 if self.type == "int16" else self.one_of(0, 127, zero_point)
        return scale, zero_point

    def quantization(self):
        if self.type == "int16":
            return self.choose(2 ** self.random.uniform(-16, -11), 0)
        zero_point = self.one_of(-128, 0, self.number(-128, 127)) + 128 * (self.type == "uint8")
        return self.choose(2 ** self.random.uniform(-8, -3), zero_point)

    def elements(self, shape, type=None):
        dtype = np.dtype(type or self.type)
        if dtype.kind in "fb":
            return np.asarray(
                self.random.normal(0, 2, shape) if dtype.kind == "f" else self.random.random(shape) < 0.7, dtype
            )
        limits = np.iinfo(dtype)
        return np.asarray(self.random.integers(max(limits.min, -40000), min(limits.max, 40000) + 1, shape), dtype)

    def input_of(self, make, quantization=None):
        """An input whose values, at each call, are what `make` gives."""
        values = make()
        stored = self.input(values.shape, quantization, values.dtype.name)
        self.samples[stored], self._makers[stored] = values, make
        return stored

    def activation(self, shape, quantization=None):
        return self.input_of(lambda: self.elements(shape), quantization or self.quantization())

    def fixed(self, values, quantization=None):
        return self.constant(values, *(quantization or self.quantization()) if self.is_quantized else ())

    def operand(self, shape, quantization=None):
        """An earlier tensor of the shape, a new input or a constant."""
        earlier = [each for each in self.samples if (each.shape, each.type) == (shape, self.type) and not each.data]
        if earlier and not quantization and self.number(0, 3):
            return self.one_of(*earlier)
        return self.activation(shape, quantization) if self.flag() else self.fixed(self.elements(shape), quantization)

    def indices(self, shape, limit):
        """Constant, or an input."""

        def make():
            return np.asarray(self.random.integers(0, limit, shape), np.int32)

        return self.input_of(make) if self.flag() else self.constant(make())

    def weights(self, source, shape, axis, per_channel=True):
        if self.kind == "dynamic range":
            steps = 2 ** self.random.uniform(-9, -7, shape[axis] if per_channel else 1)
            bias = self.constant(self.elements(shape[axis]))
            return self.constant(self.elements(shape, "int8").clip(-127), steps, axis=axis), bias
        if self.kind == "float32" or (self.scales == "calibrated" and self.kind in ("int8", "int16")):
            return super().weights(source, shape, axis, per_channel)
        count, zero_point = shape[axis] if per_channel and self.kind != "uint8" else 1, 0
        values, steps = self.elements(shape, "int8"), 2 ** self.random.uniform(-9, -7, count)
        if self.kind == "uint8":
            values, zero_point = self.elements(shape), self.number(100, 156)
        elif self.scales == "ties":
            # Small sums and short shifts, so that many results fall half way.
            values, steps = self.random.integers(-2, 3, shape, np.int8), 2.0 ** self.random.integers(-4, -2, count)
        elif self.scales == "extreme":
            values = self.one_of(values, np.full(shape, self.one_of(-128, 127), np.int8))
            steps = 2 ** self.random.uniform(-self.one_of(9, 40), -7, count)
        is_wide = self.kind == "int16"
        most = 1 << self.one_of(4, 10, 20, 20 + 12 * is_wide)
        bias = self.random.integers(-most, most, shape[axis], np.int64 if is_wide else np.int32)
        bias = self.constant(bias, steps.astype(np.float32) * source.scales[0])
        weights = self.constant(values, steps, zero_point, axis)
        if self.kind == "int4":
            nibbles = np.append(values.ravel(), np.zeros(values.size % 2, np.int8)) & 15
            weights = replace(weights, type="int4", data=(nibbles[::2] | nibbles[1::2] << 4).tobytes())
        return weights, bias

    def fused(self):
        return {"FusedActivationFunction": 0 if self.type in ("int32", "int64") else self.one_of(0, 0, 1, 2, 3)}

    def window(self, x, dilated=True):
        """A size and options that fit `x`."""
        size = self.one_of((1, 1), (3, 3), (3, 3), (self.number(1, 7), self.number(1, 7)))
        stride = self.one_of((1, 1), (2, 2), (self.number(1, 4), self.number(1, 4)))
        dilation = self.one_of((1, 1), (1, 1), (self.number(1, 3), self.number(1, 3))) if dilated else (1, 1)
        fits = all((size[axis] - 1) * dilation[axis] < x.shape[axis + 1] for axis in (0, 1))
        options = {"StrideH": stride[0], "StrideW": stride[1], "Padding": int(fits and self.flag()), **self.fused()}
        return size, options | ({"DilationHFactor": dilation[0], "DilationWFactor": dilation[1]} if dilated else {})

    def of_rank(self, x, rank):
        if len(x.shape) == rank:
            return x
        return self.reshape(x, -1, *(1, 1, 1, *x.shape)[len(x.shape) + 4 - rank :])

    def like(self, x, shape):
        """A new tensor of the type and scale of `x`."""
        return StoredTensor(f"{x.name}_{len(self.samples)}", tuple(shape), x.type, x.scales, x.zero_points)
