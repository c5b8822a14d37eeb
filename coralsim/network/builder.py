"""Builds a model with seeded weights. Each tensor's scale is calibrated on one random input, as a converter would."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tflite import ActivationFunctionType, Padding

from coralsim.compiler.graph import Array, Shape, reference
from coralsim.compiler.sizes import ceil_div
from coralsim.network.model_file import ModelFile, Operation, StoredTensor, Subgraph
from coralsim.network.operators import OPERATORS
from coralsim.network.operators.values import random_elements
from coralsim.network.reading import lower

Quantization = tuple[float, int]
"""A scale and a zero point."""

_QUANTIZED = ("int8", "uint8", "int16")
_FIXED = {
    "int8": {"SOFTMAX": (1 / 256, -128), "LOGISTIC": (1 / 256, -128), "TANH": (1 / 128, 0)}
    | {"LOG_SOFTMAX": (1 / 16, 127), "L2_NORMALIZATION": (1 / 128, 0)},
    "uint8": {"SOFTMAX": (1 / 256, 0), "LOGISTIC": (1 / 256, 0), "TANH": (1 / 128, 128)}
    | {"LOG_SOFTMAX": (1 / 16, 255), "L2_NORMALIZATION": (1 / 128, 128)},
    "int16": dict.fromkeys(("SOFTMAX", "LOGISTIC", "TANH"), (2.0**-15, 0)),
}
_CALIBRATED = {
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL", "SVDF", "MEAN", "SUM"),
    *("ADD", "ADD_N", "CUMSUM", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE", "QUANTIZE", "RSQRT", "ABS", "EXP"),
    *("RELU", "RELU_0_TO_1", "RELU_N1_TO_1", "LEAKY_RELU", "PRELU", "HARD_SWISH", "ELU", "GELU"),
}


def quantization_of(tensor: StoredTensor) -> Quantization:
    return (float(tensor.scales[0]), int(tensor.zero_points[0])) if len(tensor.scales) else (1.0, 0)


def _stored(name: str, shape: Shape, type: str, quantization: Quantization | None) -> StoredTensor:
    if quantization is None or type not in _QUANTIZED:
        return StoredTensor(name, shape, type)
    return StoredTensor(name, shape, type, np.array(quantization[:1], np.float32), np.array(quantization[1:], np.int64))


def _covering(low: float, high: float, type: str) -> Quantization:
    if type == "int16":
        return max(high, -low) / 32767, 0
    scale = (max(high, 0) - min(low, 0)) / 255
    return scale, round(-min(low, 0) / scale) + int(np.iinfo(type).min)


class Builder:
    def __init__(self, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)
        self.inputs: list[StoredTensor] = []
        self.operations: list[Operation] = []
        self.samples: dict[StoredTensor, Array] = {}
        """What each tensor holds when the inputs are those of the calibration."""
        self.subgraphs: list[Subgraph] = []
        """Those after the first."""

    def model(self, *outputs: StoredTensor) -> ModelFile:
        return ModelFile((Subgraph(tuple(self.inputs), outputs, tuple(self.operations)), *self.subgraphs))

    def input(self, shape: Shape, quantization: Quantization | None = (1 / 128, 0), type: str = "int8") -> StoredTensor:
        stored = _stored(f"input_{len(self.inputs)}" if self.inputs else "input", shape, type, quantization)
        self.samples[stored] = random_elements(np.dtype(type), shape, self.random, (-1, 1))
        self.inputs.append(stored)
        return stored

    def constant(self, values: Array, scales: ArrayLike = (), zero_point: int = 0, axis: int = 0) -> StoredTensor:
        scales = np.array(scales, np.float32, ndmin=1)
        name, zero_points = f"constant_{len(self.samples)}", np.full(len(scales), zero_point)
        stored = StoredTensor(name, values.shape, values.dtype.name, scales, zero_points, axis, values.tobytes())
        self.samples[stored] = values
        return stored

    def integers(self, values: ArrayLike) -> StoredTensor:
        return self.constant(np.array(values, np.int32))

    def apply(
        self,
        operator: str,
        *inputs: StoredTensor | None,
        type: str | None = None,
        quantization: Quantization | None = None,
        like: int = 0,
        **options: Any,
    ) -> StoredTensor:
        """Adds an operation with one output. `options` go by the schema's names.

        By default the output has the type of the input that it is `like`, and a scale that suits its values.
        """
        first, kind = next(filter(None, inputs[like:])), OPERATORS[operator].options_kind
        name, type = f"{operator.lower()}_{len(self.operations)}", type or first.type

        def attempt(quantization: Quantization | None) -> tuple[StoredTensor, Array]:
            # The reader infers a shape that is marked dynamic.
            blank = replace(_stored(name, (-2,), type, quantization), dynamic=True)
            (value,) = self._evaluate(Operation(operator, inputs, (blank,), options, kind))
            return _stored(name, value.shape, type, quantization), value

        if quantization is None and operator in _CALIBRATED and type in _QUANTIZED:
            # From a range that is too wide for anything, close in on the values that come out.
            low, high = -65536.0, 65536.0
            while True:
                stored, value = attempt(_covering(low, high, type))
                scale, zero_point = quantization_of(stored)
                low, high = (int(value.min()) - zero_point) * scale, (int(value.max()) - zero_point) * scale
                if max(high, 0) - min(low, 0) > 16 * scale or scale < 1e-4:
                    break
                low, high = low - scale, high + scale
            quantization = self.choose(*_covering(low - scale * (low == high), high, type))
        inherited = quantization_of(first) if len(first.scales) else None
        stored, _ = attempt(quantization or _FIXED.get(type, {}).get(operator, inherited))
        self.append(Operation(operator, inputs, (stored,), options))
        return stored

    def append(self, operation: Operation) -> None:
        """Adds an operation whose outputs are already described."""
        operation = replace(operation, options_kind=OPERATORS[operation.operator].options_kind)
        self.samples.update(zip(operation.outputs, self._evaluate(operation), strict=True))
        self.operations.append(operation)

    def _evaluate(self, operation: Operation) -> list[Array]:
        def is_fed(stored: StoredTensor) -> bool:
            return not stored.is_variable or any(stored in each.outputs for each in self.operations)

        inputs = tuple(
            replace(each, data=self.samples[each].tobytes()) if each and not each.data and is_fed(each) else each
            for each in operation.inputs
        )
        alone = Subgraph((), operation.outputs, (replace(operation, inputs=inputs),))
        return reference.call(lower(ModelFile((alone, *self.subgraphs))).graph, [])

    def variable(self, shape: Shape, type: str, quantization: Quantization | None) -> StoredTensor:
        """The state of an SVDF or an LSTM."""
        return replace(_stored(f"state_{len(self.samples)}_{type}", shape, type, quantization), is_variable=True)

    def remembered(self, source: StoredTensor, count: int) -> StoredTensor:
        """The source after the last `count` that it has had along axis 1, which a variable keeps from call to call."""
        name, shape = f"past_{len(self.operations)}", (source.shape[0], count, *source.shape[2:])
        handle, past = StoredTensor(f"{name}_handle", (), "resource"), replace(source, name=name, shape=shape)
        self.operations.append(Operation("VAR_HANDLE", (), (handle,), {"SharedName": name}, "VarHandle"))
        self.operations.append(Operation("READ_VARIABLE", (handle,), (past,)))
        # For calibration, the past is like the present.
        self.samples[past] = self.random.choice(self.samples[source].ravel(), shape)
        whole = self.concatenate(past, source, axis=1)
        starts = [0, source.shape[1], *[0] * (len(shape) - 2)]
        latest = self.apply("SLICE", whole, self.integers(starts), self.integers(shape))
        self.operations.append(Operation("ASSIGN_VARIABLE", (handle, latest), ()))
        return whole

    def choose(self, scale: float, zero_point: int) -> Quantization:
        """The quantization to use, given the one that covers a tensor's values."""
        return scale, zero_point

    def weights(
        self, source: StoredTensor, shape: Shape, axis: int, per_channel: bool = True
    ) -> tuple[StoredTensor, StoredTensor]:
        """Weights whose output channels lie along `axis`, and a bias.

        Like a folded batch normalization, they give each channel a spread near 1, so that no depth of layers loses it.
        """
        scale, zero_point = quantization_of(source)
        real = self.samples[source].reshape(-1, source.shape[-1]).astype(np.float64) - zero_point
        real *= scale
        means = real.mean(0) if len(real) >= 16 else np.zeros(real.shape[1])
        variances = ((real - means) ** 2).mean(0) + (1e-3 if source.type == "float32" else scale) ** 2
        means, variances = (each.repeat(ceil_div(shape[-1], len(each)))[: shape[-1]] for each in (means, variances))
        others = tuple(each for each in range(len(shape)) if each != axis)
        values = self.random.standard_normal(shape)
        values /= np.sqrt((values**2 * variances).sum(others, keepdims=True))
        bias = self.random.normal(0.2, 0.3, shape[axis]) - (values * means).sum(others)
        if source.type == "float32":
            return self.constant(values.astype(np.float32)), self.constant(bias.astype(np.float32))
        bias_type = np.int64 if source.type == "int16" else np.int32
        steps = np.abs(values).max(others if per_channel else None, keepdims=True) / 127
        bias_steps = steps.ravel() * scale
        return (
            self.constant(np.rint(values / steps).astype(np.int8), steps.ravel(), axis=axis),
            self.constant(np.rint(bias / bias_steps).clip(-(2**30), 2**30).astype(bias_type), bias_steps),
        )

    def convolution(
        self,
        source: StoredTensor,
        channels: int | None,
        size: int,
        stride: int = 1,
        activation: str = "NONE",
        padding: str = "SAME",
    ) -> StoredTensor:
        """A depthwise one if `channels` is None."""
        options = _window(stride, padding) | {"FusedActivationFunction": getattr(ActivationFunctionType, activation)}
        if channels is None:
            weights = self.weights(source, (1, size, size, source.shape[3]), 3)
            return self.apply("DEPTHWISE_CONV_2D", source, *weights, DepthMultiplier=1, **options)
        return self.apply(
            "CONV_2D", source, *self.weights(source, (channels, size, size, source.shape[3]), 0), **options
        )

    def dense(self, source: StoredTensor, channels: int) -> StoredTensor:
        return self.apply("FULLY_CONNECTED", source, *self.weights(source, (channels, source.shape[-1]), 0))

    def pool(self, operator: str, source: StoredTensor, size: int, stride: int, padding: str = "SAME") -> StoredTensor:
        return self.apply(operator, source, FilterHeight=size, FilterWidth=size, **_window(stride, padding))

    def pad(self, source: StoredTensor, before: int, after: int) -> StoredTensor:
        return self.apply("PAD", source, self.integers([[0, 0], [before, after], [before, after], [0, 0]]))

    def reshape(self, source: StoredTensor, *shape: int) -> StoredTensor:
        return self.apply("RESHAPE", source, self.integers(shape))

    def concatenate(self, *sources: StoredTensor, axis: int = -1) -> StoredTensor:
        """Sources of another scale than the widest go through a QUANTIZE, as the converter has them do."""
        widest = max(map(quantization_of, sources))
        alike = [
            each if quantization_of(each) == widest else self.apply("QUANTIZE", each, quantization=widest)
            for each in sources
        ]
        return self.apply("CONCATENATION", *alike, Axis=axis)


def _window(stride: int, padding: str) -> dict[str, Any]:
    return {"StrideH": stride, "StrideW": stride, "Padding": getattr(Padding, padding)}
