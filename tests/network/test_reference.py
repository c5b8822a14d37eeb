"""The reader and the NumPy reference together give what TFLite Micro gives."""

import numpy as np
import pytest
from hypothesis import given, settings

from coralsim.compiler.graph import reference
from coralsim.network.ends import random_inputs
from coralsim.network.examples import example
from coralsim.network.reading import read
from tests.network import graphs
from tests.network.peers import PUBLIC_MODELS, public_model, tflite_micro


def assert_equals_tflite_micro(content, graph, inputs):
    outputs = reference.call(graph, inputs)
    for found, expected in zip(outputs, tflite_micro(content, inputs, len(outputs)), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
    return outputs


@pytest.mark.parametrize("operator", graphs.STEPS)
def test_each_operator(operator):
    @settings(max_examples=12)
    @given(graphs.single(operator))
    def check(case):
        assert_equals_tflite_micro(case.content, case.graph, case.inputs)

    check()


@settings(max_examples=40)
@given(graphs.networks())
def test_drawn_networks(case):
    assert_equals_tflite_micro(case.content, case.graph, case.inputs)


@pytest.mark.parametrize("name", PUBLIC_MODELS)
def test_public_models(name):
    model = read(path := public_model(name))
    assert_equals_tflite_micro(path.read_bytes(), model.graph, random_inputs(model))


@pytest.mark.parametrize("name", ["tiny", "mobilenet-v1", "mobilenet-v2", "resnet", "yolo"])
def test_examples_respond_to_their_input(name):
    model = read(content := example(name))
    first, second = (assert_equals_tflite_micro(content, model.graph, random_inputs(model, seed)) for seed in (1, 2))
    assert not np.array_equal(first[0], second[0])
