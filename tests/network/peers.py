"""TFLite Micro and LiteRT themselves, and the models that lie beside a developer's clone."""

import os

import numpy as np
import pytest

from tests.support import shared_path

FUZZ_SCALE = int(os.environ.get("CORALSIM_FUZZ_SCALE", "1"))
PUBLIC_MODELS = (
    *("ad01_int8", "kws_ref_model", "vww_96_int8", "pretrainedResnet_quant", "mobilenet_v1_025_224_int8_real"),
    *("okay_nabu", "dtln_noise_suppression", "keyword_scrambled", "bcresnet_sc35_int8", "pretrainedResnet_float"),
)


def public_model(name):
    return shared_path(f"models/{name}.tflite")


def micro_interpreter(content):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime", reason="tflite-micro is not installed")
    return runtime.Interpreter.from_bytes(content, arena_size=8 << 20)


def tflite_micro(content, calls, outputs=1):
    """The outputs of each call, or None if it cannot run the model."""
    results = []
    try:
        interpreter = micro_interpreter(content)
        for inputs in calls:
            for index, values in enumerate(inputs):
                interpreter.set_input(values, index)
            interpreter.invoke()
            results.append([interpreter.get_output(index).copy() for index in range(outputs)])
    except RuntimeError:
        return None
    return results


def litert(content, calls):
    """The same, from its reference kernels."""
    runtime = pytest.importorskip("ai_edge_litert.interpreter", reason="ai-edge-litert is not installed")
    results, kernels = [], runtime.OpResolverType.BUILTIN_REF
    try:
        interpreter = runtime.Interpreter(model_content=content, experimental_op_resolver_type=kernels)
        interpreter.allocate_tensors()
        for inputs in calls:
            for end, values in zip(interpreter.get_input_details(), inputs, strict=True):
                interpreter.set_tensor(end["index"], values)
            interpreter.invoke()
            results.append([interpreter.get_tensor(end["index"]) for end in interpreter.get_output_details()])
    except (RuntimeError, ValueError):
        return None
    return results


def assert_close(found, expected, steps=0, share=1e-4):
    """Each is a list of calls' outputs. Integers may differ by `steps`, and floats by a `share` of the largest."""
    for ours, theirs in zip(sum(found, []), sum(expected, []), strict=True):
        assert (ours.dtype, ours.size) == (theirs.dtype, theirs.size)
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0.01) if ours.dtype.kind == "f" else 0
        ours, theirs = (each.ravel().astype(np.float64) for each in (ours, theirs))
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=share * largest or steps)
