"""The reader and the NumPy reference together give what TFLite Micro gives, or else LiteRT."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given

from coralsim.compiler.graph import reference
from coralsim.network.builder import Builder, quantization_of
from coralsim.network.ends import random_inputs
from coralsim.network.examples import EXAMPLES, example
from coralsim.network.model_file import ModelFile, StoredTensor, Subgraph
from coralsim.network.operators import OPERATORS
from coralsim.network.reading import read
from coralsim.network.writer import serialize
from tests.network import graphs
from tests.network.peers import FUZZ_SCALE, PUBLIC_MODELS, assert_close, litert, public_model, tflite_micro

# It pads with memory that it never set, and not with the zero point.
WRONG_IN_MICRO = {"SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"}
# They ignore the scales, or shift by more than 31 bits.
WRONG_IN_BOTH = {("NEG", "int8"), ("NEG", "int16"), ("DIV", "int16")} | {
    (name, "int16") for name, step in graphs.STEPS.items() if step is graphs.comparison
}


def outputs_of(graph, calls):
    state = reference.Values()
    return [reference.call(graph, inputs, state) for inputs in calls]


def from_a_peer(content, calls, outputs, is_micro_right=True):
    """The outputs, and the steps by which ours may differ."""
    if expected := is_micro_right and tflite_micro(content, calls, outputs):
        return expected, 0
    return litert(content, calls), 1


def real(stored, values):
    scale, zero_point = quantization_of(stored)
    return np.asarray((values.astype(np.float32) - np.float32(zero_point)) * np.float32(scale))


def assert_like_its_twin_in_floats(case, type, found, noise=0):
    """For a type that neither peer has."""
    twins = {None: None}

    def twin(stored):
        if stored not in twins:
            data = stored.data and stored.type == type and real(stored, np.frombuffer(stored.data, type)).tobytes()
            twins[stored] = StoredTensor(stored.name, stored.shape, "float32", data=data or b"")
        return twins[stored] if stored and stored.type == type else stored

    def all_twins(tensors):
        return tuple(map(twin, tensors))

    subgraphs = [
        Subgraph(
            all_twins(graph.inputs),
            all_twins(graph.outputs),
            tuple(
                replace(each, inputs=all_twins(each.inputs), outputs=all_twins(each.outputs))
                for each in graph.operations
            ),
        )
        for graph in case.model.subgraphs
    ]
    main = case.model.subgraphs[0]
    calls = [
        [real(s, x) if s.type == type else x for s, x in zip(main.inputs, each, strict=True)] for each in case.calls
    ]
    expected, _ = from_a_peer(serialize(ModelFile(tuple(subgraphs))), calls, len(main.outputs))
    for stored, ours, theirs in zip(main.outputs * len(calls), sum(found, []), sum(expected, []), strict=True):
        if len(stored.scales):
            theirs = theirs.clip(*real(stored, np.array([np.iinfo(type).min, np.iinfo(type).max])))
        step = noise + 1.01 * sum(stored.scales.tolist())
        np.testing.assert_allclose(real(stored, ours).ravel(), theirs.ravel().astype(float), rtol=1e-5, atol=step)


def is_beyond_the_peers(case, operator, kind):
    """Their HARD_SWISH would shift an int16 by 16 bits or more, or their table for EXP would overflow a float."""
    if (operator, kind) not in {("EXP", "int16"), ("HARD_SWISH", "int8"), ("HARD_SWISH", "uint8")}:
        return False
    source, output = case.graph.inputs[0].scale, case.graph.outputs[0].scale
    return 32768 * source - np.log(output) > 88 if operator == "EXP" else output >= 256 * source


def enlarges_its_products(case):
    (multiply,) = (each for each in case.model.subgraphs[0].operations if len(each.inputs) == 2)
    a, b, output = (quantization_of(each)[0] for each in (*multiply.inputs, *multiply.outputs))
    return a * b > output


def test_an_int16_product_that_overflows_when_it_is_scaled_wraps_as_in_tflite_micro():
    build = Builder()
    a, b = (build.input((2,), (2.0**-14, 0), "int16") for _ in range(2))
    content = serialize(build.model(build.apply("MUL", a, b, quantization=(2.0**-29, 0))))
    calls = [[np.array([32767, 3], np.int16), np.array([-32768, -5], np.int16)]]
    found = outputs_of(read(content).graph, calls)
    assert found[0][0].tolist() == [32767, -30]
    assert_close(found, tflite_micro(content, calls, 1))


def test_a_bounded_relu_saturates_where_its_scaling_would_overflow():
    build = Builder()
    y = build.apply("RELU_N1_TO_1", build.input((5,), (0.11, 0), "int16"), quantization=(3e-8, 0))
    (found,) = reference.call(
        read(serialize(build.model(y))).graph, [np.array([-30000, -700, 0, 700, 30000], np.int16)]
    )
    assert found.tolist() == [-32768, -32768, 0, 32767, 32767]


def test_an_int16_exp_saturates_where_a_float_overflows():
    build = Builder()
    y = build.apply("EXP", build.input((3,), (0.005, 0), "int16"), quantization=(0.5, 0))
    (found,) = reference.call(read(serialize(build.model(y))).graph, [np.array([-30000, 0, 30000], np.int16)])
    assert found.tolist() == [0, 2, 32767]


@pytest.mark.parametrize("operator", [name for name in OPERATORS if not name.startswith("CUSTOM")])
def test_each_operator_in_each_type(operator):
    for kind in graphs.kinds_of(operator):

        @graphs.trials(3 if kind == "int8" else 1)
        @given(graphs.single(operator, kind, side=6, channels=20))
        def check(kind, case):
            found = outputs_of(case.graph, case.calls)
            expected, steps = from_a_peer(case.content, case.calls, len(found[0]), operator not in WRONG_IN_MICRO)
            if is_beyond_the_peers(case, operator, kind):
                return
            if (operator, kind) == ("UNIDIRECTIONAL_SEQUENCE_LSTM", "dynamic range"):
                # LiteRT's result for this depends on what its memory held before.
                assert_like_its_twin_in_floats(case, "int8", found, noise=0.15)
            elif kind == "uint8" and operator in ("CONCATENATION", "L2_NORMALIZATION"):
                assert_close(found, expected)
            elif expected is None and (operator, kind) == ("MUL", "int16") and enlarges_its_products(case):
                return  # The peers refuse its activation, and floats do not wrap as their arithmetic does.
            elif expected is None or (operator, kind) in WRONG_IN_BOTH:
                assert_like_its_twin_in_floats(case, kind, found)
            else:
                # Where a float falls half way between two steps, dynamic range may take either.
                assert_close(found, expected, steps, 1e-2 if kind == "dynamic range" else 1e-4)

        check(kind)


@graphs.trials(15)
@given(graphs.networks())
def test_drawn_networks(case):
    found = outputs_of(case.graph, case.calls)
    # It refuses a slice whose start is computed.
    assume(expected := tflite_micro(case.content, case.calls, len(found[0])))
    assert_close(found, expected)


@pytest.mark.parametrize("name", PUBLIC_MODELS)
def test_public_models(name):
    model = read(path := public_model(name))
    calls = [random_inputs(model, seed) for seed in range(1 if model.graph.macs > 10**6 else 4)]
    assert_close(outputs_of(model.graph, calls), tflite_micro(path.read_bytes(), calls))


@pytest.mark.parametrize("name", [name for name in EXAMPLES if FUZZ_SCALE > 1 or "mobilenet" not in name])
def test_examples_respond_to_their_input(name):
    model = read(content := example(name))
    first, second = outputs_of(model.graph, calls := [random_inputs(model, seed) for seed in (1, 2)])
    assert_close([first, second], *from_a_peer(content, calls, len(first)))
    assert not np.array_equal(first[0], second[0])
