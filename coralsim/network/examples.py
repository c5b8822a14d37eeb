"""Well-known architectures with seeded weights, in the operators that TensorFlow's converter writes for them.

They are untrained: their outputs mean nothing, but their cycles are those of a trained network.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from tflite import ActivationFunctionType, Padding

from coralsim.errors import CoralsimError, suggest
from coralsim.network.builder import Builder
from coralsim.network.model_file import ModelFile, StoredTensor
from coralsim.network.writer import serialize


def _classify(build: Builder, x: StoredTensor, classes: int) -> ModelFile:
    x = build.dense(build.apply("MEAN", x, build.integers([1, 2])), classes)
    return build.model(build.apply("SOFTMAX", x, Beta=1.0))


def _depthwise(build: Builder, x: StoredTensor, stride: int) -> StoredTensor:
    if stride == 1:
        return build.convolution(x, None, 3, 1, "RELU6")
    return build.convolution(build.pad(x, 1 - (x.shape[1] + 1) % 2, 1), None, 3, stride, "RELU6", "VALID")


def _channels(channels: float) -> int:
    return max(8, int(channels + 4) // 8 * 8)


def tiny() -> ModelFile:
    """Three separable convolutions on a 32 x 32 image."""
    build = Builder()
    x = build.convolution(build.input((1, 32, 32, 3)), 16, 3, 2, "RELU")
    for channels, stride in (32, 1), (64, 2), (64, 1):
        x = build.convolution(build.convolution(x, None, 3, stride, "RELU"), channels, 1, 1, "RELU")
    return _classify(build, x, 10)


def mobilenet_v1(size: int = 128, width: float = 0.25, classes: int = 100) -> ModelFile:
    build = Builder()
    x = build.convolution(build.input((1, size, size, 3)), _channels(32 * width), 3, 2, "RELU6")
    for channels, repeats in (64, 1), (128, 2), (256, 2), (512, 6), (1024, 2):
        for repeat in range(repeats):
            x = _depthwise(build, x, 2 if repeat == 0 and channels > 64 else 1)
            x = build.convolution(x, _channels(channels * width), 1, 1, "RELU6")
    x = build.convolution(build.apply("MEAN", x, build.integers([1, 2]), KeepDims=True), classes, 1)
    # Keras leaves the batch open, so the converter computes the new shape from the old.
    limits = (build.integers([each]) for each in (0, 1, 1))
    batch = build.apply("STRIDED_SLICE", build.apply("SHAPE", x, type="int32"), *limits, ShrinkAxisMask=1)
    x = build.apply("RESHAPE", x, build.apply("PACK", batch, build.integers(classes), ValuesCount=2))
    return build.model(build.apply("SOFTMAX", x, Beta=1.0))


def mobilenet_v2(size: int = 96, width: float = 0.35, classes: int = 100) -> ModelFile:
    build = Builder()
    x = build.convolution(build.input((1, size, size, 3)), _channels(32 * width), 3, 2, "RELU6")
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for channels, repeats, stride in stages:
        for repeat in range(repeats):
            y = x if channels == 16 else build.convolution(x, 6 * x.shape[3], 1, 1, "RELU6")
            y = build.convolution(_depthwise(build, y, 1 if repeat else stride), _channels(channels * width), 1)
            x = build.apply("ADD", x, y) if repeat else y
    return _classify(build, build.convolution(x, 1280, 1, 1, "RELU6"), classes)


def resnet(size: int = 64, width: int = 16, classes: int = 100) -> ModelFile:
    """ResNet-18, whose own `width` is 64."""
    build = Builder()
    x = build.convolution(build.pad(build.input((1, size, size, 3)), 3, 3), width, 7, 2, "RELU", "VALID")
    x = build.pool("MAX_POOL_2D", build.pad(x, 1, 1), 3, 2, "VALID")
    for block in range(8):
        channels = width << block // 2
        stride = 1 if channels == x.shape[3] else 2
        y = build.convolution(build.convolution(x, channels, 3, stride, "RELU"), channels, 3)
        shortcut = x if stride == 1 else build.convolution(x, channels, 1, stride)
        x = build.apply("ADD", shortcut, y, FusedActivationFunction=ActivationFunctionType.RELU)
    return _classify(build, x, classes)


def yolo(size: int = 96, width: int = 8, classes: int = 3) -> ModelFile:
    """A detector like YOLOv5, whose smallest `width` is 16, with a uint8 image in and two float32 outputs."""
    build = Builder()

    def convolve(x: StoredTensor, channels: int, size: int = 1, stride: int = 1) -> StoredTensor:
        if stride > 1:
            x = build.pad(x, (size - 1) // 2, (size - 1) // 2)
        x = build.convolution(x, channels, size, stride, padding="VALID" if stride > 1 else "SAME")
        return build.apply("MUL", x, build.apply("LOGISTIC", x))

    def stage(x: StoredTensor, channels: int, shortcut: bool = True) -> StoredTensor:
        half = convolve(x, channels // 2)
        y = convolve(convolve(half, channels // 2), channels // 2, 3)
        y = build.apply("ADD", half, y) if shortcut else y
        return convolve(build.concatenate(y, convolve(x, channels // 2)), channels)

    def doubled(x: StoredTensor) -> StoredTensor:
        size = build.integers([2 * x.shape[1], 2 * x.shape[2]])
        return build.apply("RESIZE_NEAREST_NEIGHBOR", x, size, HalfPixelCenters=True)

    def part(x: StoredTensor, start: int, stop: int) -> StoredTensor:
        limits = (build.integers(each) for each in ([0, 0, start], [0, 0, stop], [1, 1, 1]))
        return build.apply("STRIDED_SLICE", x, *limits, BeginMask=3, EndMask=3)

    image = build.input((1, size, size, 3), (1 / 255, 0), "uint8")
    features = [convolve(build.apply("QUANTIZE", image, type="int8", quantization=(1 / 255, -128)), width, 6, 2)]
    for level in range(1, 5):
        features.append(stage(convolve(features[-1], width << level, 3, 2), width << level))
    pooled = [convolve(features[4], 8 * width)]
    for _ in range(3):
        pooled.append(build.pool("MAX_POOL_2D", pooled[-1], 5, 1))
    levels = [convolve(build.concatenate(*pooled), 16 * width)]
    for level in 3, 2:
        joined = build.concatenate(doubled(convolve(levels[-1], width << level)), features[level])
        levels.append(stage(joined, width << level, shortcut=False))
    heads = [build.reshape(build.convolution(x, 3 * (5 + classes), 1), 1, -1, 5 + classes) for x in reversed(levels)]
    found = build.apply("LOGISTIC", build.concatenate(*heads, axis=1))
    anchors = build.constant(build.random.integers(8, 128, (1, found.shape[1], 4), "int8"), 1 / 127)
    boxes = build.apply("MUL", part(found, 0, 4), anchors)
    scores = build.apply("TRANSPOSE", part(found, 4, 5 + classes), build.integers([0, 2, 1]))
    return build.model(*(build.apply("DEQUANTIZE", each, type="float32") for each in (boxes, scores)))


def wake_word(features: int = 40, width: int = 48) -> ModelFile:
    """A streaming detector: each call takes three frames of a spectrum, and variables keep the past."""
    build = Builder()

    def along_time(x: StoredTensor, channels: int | None, taps: int, stride: int = 1) -> StoredTensor:
        x, options = build.remembered(x, taps - stride), {"StrideH": stride, "StrideW": 1, "Padding": Padding.VALID}
        if channels is None:
            weights = build.weights(x, (1, taps, 1, x.shape[3]), 3)
            return build.apply("DEPTHWISE_CONV_2D", x, *weights, DepthMultiplier=1, **options)
        return build.apply("CONV_2D", x, *build.weights(x, (channels, taps, 1, x.shape[3]), 0), **options)

    x = along_time(build.input((1, 3, 1, features)), 32, 5, 3)
    for taps in 5, 9, 13, 21:
        x = build.convolution(along_time(x, None, taps), width, 1, 1, "RELU")
    x = build.dense(build.reshape(build.remembered(x, 4), 1, -1), 2)
    return build.model(build.apply("LOGISTIC", x))


def transformer(tokens: int = 48, width: int = 64, heads: int = 4, blocks: int = 2, classes: int = 10) -> ModelFile:
    """An encoder with layer normalization and GELU."""
    build = Builder()

    def dense(x: StoredTensor, channels: int) -> StoredTensor:
        return build.apply("FULLY_CONNECTED", x, *build.weights(x, (channels, x.shape[-1]), 0), KeepNumDims=True)

    def times(x: StoredTensor, real: float, operator: str = "MUL") -> StoredTensor:
        return build.apply(operator, x, build.constant(np.array(127, np.int8), real / 127))

    def normalized(x: StoredTensor) -> StoredTensor:
        mean = build.apply("MEAN", x, last := build.integers([2]), KeepDims=True)
        variance = build.apply("MEAN", build.apply("SQUARED_DIFFERENCE", x, mean), last, KeepDims=True)
        return build.apply("MUL", build.apply("SUB", x, mean), build.apply("RSQRT", times(variance, 0.01, "ADD")))

    def swapped(x: StoredTensor) -> StoredTensor:
        return build.apply("TRANSPOSE", x, build.integers([0, 2, 1, 3]))

    x = dense(build.input((1, tokens, 40)), width)
    for _ in range(blocks):
        y = normalized(x)
        query, key, value = (swapped(build.reshape(dense(y, width), 1, tokens, heads, -1)) for _ in range(3))
        scores = build.apply("BATCH_MATMUL", times(query, (width / heads) ** -0.5), key, AdjY=True)
        y = build.apply("BATCH_MATMUL", build.apply("SOFTMAX", scores, Beta=1.0), value)
        x = build.apply("ADD", x, dense(build.reshape(swapped(y), 1, tokens, width), width))
        x = build.apply("ADD", x, dense(build.apply("GELU", dense(normalized(x), 4 * width)), width))
    x = build.dense(build.apply("MEAN", normalized(x), build.integers([1])), classes)
    return build.model(build.apply("SOFTMAX", x, Beta=1.0))


EXAMPLES: dict[str, Callable[[], ModelFile]] = {
    "tiny": tiny,
    "mobilenet-v1": mobilenet_v1,
    "mobilenet-v2": mobilenet_v2,
    "mobilenet-v2-224": partial(mobilenet_v2, 224, 1.0, 1000),
    "resnet": resnet,
    "yolo": yolo,
    "wake-word": wake_word,
    "transformer": transformer,
}


def example(name: str) -> bytes:
    """The contents of a .tflite file."""
    if name not in EXAMPLES:
        raise CoralsimError(f"there is no example {name!r}{suggest(name, EXAMPLES)} There are: {', '.join(EXAMPLES)}")
    return serialize(EXAMPLES[name]())
