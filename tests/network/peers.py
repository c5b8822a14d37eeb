"""TFLite Micro itself, and the public models that lie beside a developer's clone."""

import pytest

from tests.support import shared_path

PUBLIC_MODELS = (
    "ad01_int8",
    "kws_ref_model",
    "vww_96_int8",
    "pretrainedResnet_quant",
    "mobilenet_v1_025_224_int8_real",
)


def public_model(name):
    return shared_path(f"models/{name}.tflite")


def tflite_micro(content, inputs, outputs=1):
    """The model's outputs."""
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime", reason="tflite-micro is not installed")
    interpreter = runtime.Interpreter.from_bytes(content, arena_size=8 << 20)
    for index, values in enumerate(inputs):
        interpreter.set_input(values, index)
    interpreter.invoke()
    return [interpreter.get_output(index) for index in range(outputs)]
