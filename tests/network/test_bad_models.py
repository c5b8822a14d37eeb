"""A model that is damaged, absurd or too large runs exactly, or is refused with a message."""

import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis.errors import UnsatisfiedAssumption

from coralsim import CoralsimError
from coralsim.network import compile_model
from coralsim.network.builder import Builder
from coralsim.network.model_file import ModelFile, Operation, StoredTensor, Subgraph
from coralsim.network.reading import read
from coralsim.network.writer import serialize
from tests.network import graphs
from tests.network.peers import FUZZ_SCALE

NUMBERS = (0, 1, -1, 2, 3, -2, 5, 7, 100, 2**31 - 1, -(2**31))
TYPES = ("int8", "uint8", "int16", "int32", "int64", "float32", "bool", "int4", "float16", "resource", "string")


def changed_tensor(tensor, draw):
    shape = [draw.choice((size, size, *NUMBERS[:9])) for size in tensor.shape]
    shape = tuple(draw.choice((shape, tensor.shape[1:], (1, *tensor.shape), tensor.shape[::-1], ())))
    odd = np.float32([draw.choice((0, -1, 1e-44, 1e38, 300, np.nan, np.inf))] * draw.choice((0, 1, 1, 3)))
    words = np.int32([draw.choice(NUMBERS) for _ in range(min(len(tensor.data) // 4, 16))]).tobytes()
    type = draw.choice(TYPES)
    size = len(tensor.data) and int(np.prod(tensor.shape)) * np.dtype(type if type in TYPES[:7] else "i1").itemsize
    changes = [
        {"shape": shape, "dynamic": draw.random() < 0.5, "data": (bytes(tensor.data) * 99)[: _bytes(tensor, shape)]},
        {"type": type, "data": (bytes(tensor.data) * 8)[:size]},
        {"scales": odd, "zero_points": np.int64([draw.choice(NUMBERS)]), "channel_axis": draw.choice(NUMBERS)},
        {"data": words + tensor.data[len(words) :]},
        {"data": b"", "is_variable": not tensor.is_variable},
    ]
    return replace(tensor, **draw.choice(changes))


def _bytes(tensor, shape):
    return len(tensor.data) * int(np.prod(shape)) // max(int(np.prod(tensor.shape)), 1)


def changed_operation(operation, tensors, draw):
    inputs, options = list(operation.inputs), dict(operation.options)
    if options and draw.random() < 0.5:
        name = draw.choice(list(options))
        kinds = {
            float: (0.0, -1.0, np.nan, np.inf, 1e30),
            int: NUMBERS if "Index" in name or "Mask" in name else range(-2, 9),
        }
        options[name] = draw.choice(kinds.get(type(options[name]), (options[name],)))
    elif inputs:
        inputs[draw.randrange(len(inputs))] = draw.choice((None, *tensors))
    return replace(operation, inputs=tuple(inputs), options=options)


def mutated(model, draw):
    """Still a well-formed file, with one thing in it changed."""
    graph = draw.choice(model.subgraphs)
    tensors = [each for operation in graph.operations for each in (*operation.inputs, *operation.outputs) if each]
    changes = {}
    for each in draw.sample([*tensors, *graph.operations], min(draw.choice((1, 1, 2)), len(tensors))):
        is_tensor = isinstance(each, StoredTensor)
        changes[each] = changed_tensor(each, draw) if is_tensor else changed_operation(each, tensors, draw)

    def new(items):
        return tuple(changes.get(each, each) for each in items)

    operations = tuple(
        replace(each, inputs=new(each.inputs), outputs=new(each.outputs)) for each in new(graph.operations)
    )
    changed = Subgraph(new(graph.inputs), new(graph.outputs), operations)
    return serialize(ModelFile(tuple(changed if each is graph else each for each in model.subgraphs)))


def damaged(content, draw):
    content = bytearray(content)
    for _ in range(draw.randint(1, 3)):
        content[draw.randrange(len(content))] = draw.choice((0, 1, 255, draw.randrange(256)))
    return bytes(content)


@pytest.mark.slow
def test_a_changed_model_runs_exactly_or_is_refused():
    draw, outcomes = random.Random(0), set()
    for seed, operator in enumerate(([*graphs.STEPS] * FUZZ_SCALE)[::2]):
        try:
            case = graphs.drawn([operator], seed, side=4, channels=8, kind=draw.choice(graphs.kinds_of(operator)))
        except (CoralsimError, UnsatisfiedAssumption):
            continue
        for turn in range(5):
            content = mutated(case.model, draw) if turn else damaged(case.content, draw)
            try:
                is_small = all(each.tensor.size < 9999 for each in read(content).graph.outputs)
                run = is_small and not draw.randrange(10) and compile_model(content).run(max_cycles=10**7)
                assert not run or run.ok or run.result.status == "limit", (operator, seed, run.difference)
                outcomes.add("ran" if run else "read")
            except CoralsimError:
                outcomes.add("refused")
    assert outcomes == {"refused", "read", "ran"}


def counter(name):
    return StoredTensor(name, (1,), "int32")


def loop(test, body, *inputs):
    outputs = tuple(replace(each) for each in inputs)
    return Operation("WHILE", inputs, outputs, {"CondSubgraphIndex": test, "BodySubgraphIndex": body}, "While")


def test_a_loop_that_never_ends_meets_the_cycle_limit():
    build, a, b, c, flag = Builder(), *map(counter, "abc"), StoredTensor("flag", (1,), "bool")
    build.operations.append(endless := loop(1, 2, build.input((1,), None, "int32")))
    build.subgraphs += [
        Subgraph((a,), (flag,), (Operation("EQUAL", (a, a), (flag,)),)),
        Subgraph((b,), (c,), (Operation("ADD", (b, build.integers([1])), (c,)),)),
    ]
    run = compile_model(serialize(build.model(*endless.outputs))).run(max_cycles=3_000_000)
    assert not run.ok and run.result.status == "limit"


def test_a_loop_that_gathers_a_sequence_is_unrolled():
    """Its shapes change from turn to turn, as in a Keras LSTM that returns its sequence."""
    build, flag = Builder(), StoredTensor("flag", (1,), "bool")
    n, m, later = map(counter, ("n", "m", "later"))
    x, y, longer = (StoredTensor(name, (1,), "int32", dynamic=True) for name in "xyz")
    build.operations.append(growing := loop(1, 2, build.integers([0]), build.input((2,), None, "int32")))
    build.operations[0] = growing = replace(growing, outputs=(counter("last"), replace(x)))
    body = Operation("ADD", (m, build.integers([1])), (later,)), Operation("CONCATENATION", (y, later), (longer,))
    build.subgraphs += [
        Subgraph((n, x), (flag,), (Operation("LESS", (n, build.integers([3])), (flag,)),)),
        Subgraph((m, y), (later, longer), body),
    ]
    run = compile_model(serialize(build.model(growing.outputs[1]))).run(np.int32([8, 9]))
    assert run.ok and run.outputs[0].tolist() == [8, 9, 1, 2, 3]


def test_a_subgraph_that_calls_itself_is_refused():
    a, b, flag = counter("a"), counter("b"), StoredTensor("flag", (1,), "bool", data=b"\1")
    again = Operation("IF", (flag, a), (b,), {"ThenSubgraphIndex": 0}, "If")
    with pytest.raises(CoralsimError, match="nest more than 16 deep"):
        read(serialize(ModelFile((Subgraph((a,), (b,), (again,)),))))


@pytest.mark.parametrize(
    ("shape", "count", "words"), [((1 << 14, 1 << 14), 1, "elements"), ((1 << 13, 1 << 13), 3, "512 MiB")]
)
def test_too_much_state_is_refused(shape, count, words):
    operations = []
    for index in range(count):
        handle, value = StoredTensor("handle", (), "resource"), StoredTensor("value", shape, "float32")
        operations += [
            Operation("VAR_HANDLE", (), (handle,), {"SharedName": str(index)}, "VarHandle"),
            Operation("READ_VARIABLE", (handle,), (value,)),
        ]
    with pytest.raises(CoralsimError, match=f"too large.*{words}"):
        read(serialize(ModelFile((Subgraph((), (value,), tuple(operations)),))))


def test_a_refusal_lists_every_cause_once():
    build = Builder()
    x = build.input((1, 4))
    for operator in "CUSTOM FlexErf", "CUSTOM FlexErf", "TOPK_V2", "LOGICAL_NOT":
        build.operations.append(Operation(operator, (x,), (x := replace(x),)))
    with pytest.raises(CoralsimError) as refusal:
        read(serialize(build.model(x)))
    _, flex, unknown, wrong_type = str(refusal.value).splitlines()
    assert "operator 0 and 1 more" in flex and "SELECT_TF_OPS" in flex
    assert "TOPK_V2 (operator 2)" in unknown and "is int8, where it takes bool" in wrong_type
