"""Generated code equals the reference on every machine, passes the checker, and stands alone."""

import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralsim import Config, Machine
from coralsim.compiler.graph import reference
from coralsim.network import compile_model, example
from coralsim.network.ends import random_inputs
from coralsim.network.reading import read
from tests.network import graphs
from tests.network.drawing import Drawing
from tests.network.peers import assert_close, public_model, tflite_micro
from tests.support import outside_program

pytestmark = pytest.mark.slow

# The small DTCMs make even a drawn layer need tiles.
MACHINES = [
    Config("chip-highmem"),
    Config("chip", {"dtcm.size": 4096}),
    Config("coralnpu", {"dtcm.size": 8192}),
    Config("chip-vme", {"dtcm.size": 8192}),
]


def assert_exact(case, config, steps=0):
    """Over several calls."""
    network, state = compile_model(case.content, config), reference.Values()
    for inputs in case.calls:
        run = network.run(inputs, check=True)
        assert (run.difference, run.result.diagnostics, run.result.status) == (None, (), "halted")
        assert_close([list(run.outputs)], [reference.call(case.graph, inputs, state)], steps, 1e-2)


@pytest.mark.parametrize("operator", graphs.STEPS)
def test_each_operator(operator):
    # Hypothesis starts with the first kind, so each operator has another there.
    names = graphs.kinds_of(operator)
    kinds = st.sampled_from(np.roll(names, len(operator)).tolist())

    @graphs.trials(5 if "CONV" in operator else 1)
    @given(kinds.flatmap(lambda kind: graphs.single(operator, kind, side=14)))
    def check(case):
        # An int16 LOG_SOFTMAX adds up floats, and the order of those can move a result by a step.
        steps = int(operator == "LOG_SOFTMAX" and case.graph.outputs[0].tensor.dtype == np.int16)
        assert_exact(case, MACHINES[len(case.content) // 16 % len(MACHINES)], steps)

    check()


@graphs.trials(5)
@given(graphs.networks(), st.sampled_from(MACHINES))
def test_drawn_networks(case, config):
    assert_exact(case, config)


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("kws_ref_model", 767_000),
        ("vww_96_int8", 2_480_000),
        ("pretrainedResnet_quant", 2_500_000),
        ("ad01_int8", 97_000),
    ],
)
def test_public_models_meet_their_targets(name, most):
    path = public_model(name)
    inputs = random_inputs(read(path))
    large, small = compile_model(path).run(inputs), compile_model(path, "chip", {"extmem.latency": 4}).run(inputs)
    assert large.ok and small.ok and large.cycles < most and small.cycles < 1.5 * most
    np.testing.assert_array_equal(small.outputs[0], tflite_micro(path.read_bytes(), [inputs])[0][0])


@pytest.mark.parametrize("name", ["mobilenet-v1", "mobilenet-v2", "yolo"])
def test_examples_make_three_macs_a_cycle(name):
    run = compile_model(example(name)).run()
    assert run.ok and run.macs >= 3 * run.cycles == 3 * sum(layer.cycles for layer in run.layers)


def test_each_machine_uses_its_own_units():
    vector, tiles, engine = (compile_model(example("resnet"), name).run() for name in (None, "chip-vme", "coralnpu"))
    assert vector.ok and tiles.ok and engine.ok
    assert tiles.cycles <= 0.4 * vector.cycles and "Zvt unit" in tiles.result.assumptions
    assert engine.result.matrix_busy_cycles and engine.result.dma_busy_cycles
    assert not compile_model(example("tiny"), "coralnpu", dma=False).run().result.dma_busy_cycles


def test_a_wrong_layer_is_named(monkeypatch):
    network, compute = compile_model(example("tiny")), reference._compute

    def wrongly(layer, values):
        compute(layer, values)
        if layer.origin.operator == "FULLY_CONNECTED":
            values.of(layer.output)[...] ^= 1

    monkeypatch.setattr(reference, "_compute", wrongly)
    run = network.run()
    assert not run.ok and "FULLY_CONNECTED" in run.difference and [layer.ok for layer in run.layers].count(False) == 1


@pytest.mark.parametrize("machine", ["chip", "coralnpu", "chip-vme"])
def test_the_assembly_is_the_program_that_was_timed(machine, tmp_path):
    network = compile_model(example("tiny"), machine)
    run = network.run()
    (source := tmp_path / "net.s").write_text(network.assembly())
    clang = [outside_program("clang"), "--target=riscv32", f"-march={Config().march}", "-mabi=ilp32", "-Werror"]
    subprocess.run([*clang, "-c", source, "-o", tmp_path / "net.o"], check=True)
    for program in source, network.elf(), [tmp_path / "net.o"]:
        (simulator := Machine(machine)).load(program)
        result = simulator.run()
        assert result.ok and simulator.read_bytes("output") == run.outputs[0].tobytes()
        assert isinstance(program, list) or result.cycles == run.cycles


@pytest.mark.parametrize("machine", ["chip", "coralnpu"])
def test_a_function_can_be_called_twice_from_c(machine, tmp_path, compiler):
    network = compile_model(content := example("tiny"), machine)
    for name, text in zip(("net.s", "net.h"), network.function("classify"), strict=True):
        (tmp_path / name).write_text(text)
    (tmp_path / "main.c").write_text(
        """#include "net.h"
        __attribute__((section(".extdata"))) int8_t in[2][CLASSIFY_INPUT_SIZE];
        int8_t out[2][CLASSIFY_OUTPUT_SIZE];
        int main(void) { for (volatile int n = 0; n < 2; n++) classify(in[n], out[n]); }"""
    )
    inputs = [random_inputs(read(content), seed)[0] for seed in (1, 2)]
    (simulator := Machine(machine)).load([tmp_path / "main.c", tmp_path / "net.s"])
    simulator.write("in", np.stack(inputs))
    assert simulator.run().ok
    assert simulator.read_bytes("out") == b"".join(network.run(each).outputs[0].tobytes() for each in inputs)


def test_a_function_takes_more_pointers_than_there_are_registers(tmp_path, compiler):
    d = Drawing(0, "int32")
    case = d.case(*(d.apply("NEG", d.activation((4,))) for _ in range(10)), calls=1)
    network = compile_model(case.content, "chip", function="many")
    assert network.run(case.inputs, check=True).ok
    for name, text in zip(("net.s", "net.h"), network.function("many"), strict=True):
        (tmp_path / name).write_text(text)
    pointers = ", ".join(f"{side}[{index}]" for side in ("in", "out") for index in range(10))
    (tmp_path / "main.c").write_text(
        f'#include "net.h"\nint32_t in[10][4], out[10][4];\nint main(void) {{ many({pointers}); }}'
    )
    (simulator := Machine("chip")).load([tmp_path / "main.c", tmp_path / "net.s"])
    simulator.write("in", np.stack(case.inputs))
    assert simulator.run().ok and simulator.read_bytes("out") == (-np.stack(case.inputs)).tobytes()


def test_int4_weights_stay_packed_when_they_come_from_afar():
    d = Drawing(0, "int4")
    x = d.activation((1, 1024))
    case = d.case(d.apply("FULLY_CONNECTED", x, *d.weights(x, (200, 1024), 0, False)), calls=1)
    network = compile_model(case.content, "chip", {"extmem.latency": 20})
    run = network.run(case.inputs, check=True)
    assert run.ok and network.footprint["constants"] < 0.75 * 200 * 1024
    assert_close([list(run.outputs)], tflite_micro(case.content, case.calls))
