"""Loops that gather a sequence, as the converter writes them for Keras's recurrent layers."""

import numpy as np
import pytest

from coralsim.network import compile_model
from coralsim.network.model_file import Operation, StoredTensor
from tests.network.drawing import Drawing
from tests.network.graphs import subgraph
from tests.network.peers import assert_close, litert


def running_sums(steps, skip=1, peeks=False):
    """The part after each new element starts `skip` later. If it `peeks`, it also reads the sequence as it was."""
    d = Drawing(0, "float32")
    x = d.activation((steps, 1, 4))

    def part(sequence, start, size):
        output = StoredTensor(f"part_{len(d.operations)}", (1, 1, 1), "float32", dynamic=True)
        d.operations.append(Operation("SLICE", (sequence, start, size), (output,)))
        return output

    def body(time, sequence, total, x):
        total = d.apply("ADD", total, d.apply("GATHER", x, time))
        later = d.apply("ADD", time, d.integers(skip))
        size = d.apply("CONCATENATION", d.reshape(time, 1), d.integers([-1, -1]))
        start = d.apply("CONCATENATION", d.reshape(later, 1), d.integers([0, 0]))
        head, tail = part(sequence, d.integers([0] * 3), size), part(sequence, start, d.integers([-1] * 3))
        joined = StoredTensor("joined", sequence.shape, "float32", dynamic=True)
        d.operations.append(Operation("CONCATENATION", (head, d.reshape(total, 1, 1, 4), tail), (joined,)))
        if peeks:
            total = d.apply("ADD", total, d.apply("GATHER", sequence, time))
        return [d.apply("ADD", time, d.integers(1)), joined, total, x]

    first = d.integers(0), d.constant(d.elements(x.shape)), d.constant(np.zeros((1, 4), np.float32)), x
    test = subgraph(d, first, lambda time, *_: [d.apply("LESS", time, d.integers(steps), type="bool")])
    options = {"CondSubgraphIndex": test, "BodySubgraphIndex": subgraph(d, first, body)}
    last = tuple(StoredTensor(f"last_{index}", each.shape, each.type, dynamic=True) for index, each in enumerate(first))
    d.operations.append(Operation("WHILE", first, last, options, "While"))
    return d.case(last[1])


@pytest.mark.parametrize("options", [{}, {"peeks": True}, {"skip": 0}])
def test_a_sequence_is_gathered_as_litert_gathers_it(options):
    case = running_sums(6, **options)
    network = compile_model(case.content, "chip")
    runs = [network.run(inputs, check=True) for inputs in case.calls]
    assert all(each.ok for each in runs)
    assert_close([list(each.outputs) for each in runs], litert(case.content, case.calls))


def test_a_longer_sequence_takes_no_more_layers_and_no_longer_a_step():
    short, long = (compile_model(running_sums(steps).content) for steps in (10, 100))
    assert len(short.code.given) == len(long.code.given) and long.run().cycles < 10.5 * short.run().cycles
