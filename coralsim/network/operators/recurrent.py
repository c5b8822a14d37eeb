"""Layers that keep their past from call to call."""

import math
from collections.abc import Callable
from dataclasses import replace
from operator import add

import numpy as np
from tflite import ActivationFunctionType

from coralsim.compiler.graph import Expression, Shape, Tensor, While, load, number
from coralsim.compiler.graph import functions as floats
from coralsim.compiler.graph.expression import BOOL, INT16, INT32
from coralsim.network.operators.fixed_point import scaled, sigmoid_of_shorts
from coralsim.network.operators.node import REAL, Node, operator
from coralsim.network.operators.sums import bias_of, for_each_row, matched, sum_of_products, weights_of
from coralsim.network.operators.values import Format, Value, require

_MOST_UNROLLED = 32
"""Steps of a sequence. A loop costs some cycles a step, and saves the tables of jobs."""
_LSTM_EXTRAS = {"peepholes": (9, 10, 11), "a projection": (16, 17), "layer normalization": (20, 21, 22, 23)}


def _state(node: Node, index: int, shape: Shape, types: list[str]) -> Value:
    stored = node.stored(index)
    held, context = Format.of(stored), node.context
    require(
        stored.is_variable and held.dtype.name in types, f"{held.name!r} must be a variable of {' or '.join(types)}"
    )
    owner = context.handles.setdefault(stored, id(node.operation))
    require(owner == id(node.operation), f"it shares the variable {held.name!r} with another operator")
    values = np.full(node.shape(shape), held.zero_point * (held.dtype == np.int8), held.dtype)
    state = context.variables.setdefault(stored, Tensor.state(values, held.name))
    require(state.shape == shape, f"the variable {held.name!r} has two shapes")
    return held.holding(state)


@operator("SVDF", ("int8", "float32"), "SVDF")
def svdf(node: Node) -> Tensor:
    """Features of the input join a history, which is filtered along time. The history has time as its first axis."""
    source, draft, rank = node.input(rank=2), node.draft, node.option("Rank")
    features = weights_of(node, 1, source, 2)
    times = node.input(2, ["int8", "float32" if source.is_float else "int16"], 2)
    (batch, depth), (filters, memory) = source.shape, times.shape
    require(
        features.shape == (filters, depth) and rank > 0 and filters % rank == 0,
        f"weights of {features.shape} and {times.shape}, at a rank of {rank}, do not suit an input of {source.shape}",
    )
    times = (
        Format.of(node.stored(4)).holding(draft.map(times.real)) if source.is_float else replace(times, zero_point=0)
    )
    past = _state(node, 4, (max(memory - 1, 1), batch, filters), [times.dtype.name])

    def held(steps: Expression) -> Expression:
        # TFLite Micro adds the zero point after it has saturated.
        return steps + past.zero_point if past.zero_point else steps

    rows = for_each_row(matched(draft, source, features, 1, node.option("AsymmetricQuantizeInputs")))
    history = sum_of_products(draft, rows, features, 1, None, replace(past, zero_point=0), held)[None]
    if memory > 1:
        history = draft.concatenate([past.tensor, history], 0)
        draft.copy(history[1:], past.tensor)
    taps = past.viewed(history.windows(2, rank, rank).transposed(1, 2, 3))
    weights = times.viewed(draft.reshape(times.tensor, (filters // rank, rank, memory)))
    bias, then = bias_of(node, 3, source, filters // rank), node.activated if source.is_float else lambda x: x
    return sum_of_products(draft, taps, weights, 2, bias, node.output, then, is_wide=False)


@operator("UNIDIRECTIONAL_SEQUENCE_LSTM", REAL, "UnidirectionalSequenceLSTM")
def lstm(node: Node) -> Tensor:
    """The four gates are one product, and the input's share of them is found for all steps at once."""
    source, draft = node.input(rank=3), node.draft
    extras = [name for name, indices in _LSTM_EXTRAS.items() if any(map(node.has, indices))]
    extras += ["coupled input and forget gates"] * (not node.has(1))
    extras += ["another activation than tanh"] * (node.option("FusedActivationFunction") != ActivationFunctionType.TANH)
    require(not extras, f"it has {' and '.join(extras)}, which TFLite Micro lacks too")
    order, units = (0, 1) if node.option("TimeMajor") else (1, 0), node.input(1, REAL, 2).shape[0]
    sequence, is_asymmetric = source.tensor.transposed(*order), node.option("AsymmetricQuantizeInputs")
    _, batch, depth = sequence.shape
    hidden = _state(node, 18, (batch, units), [source.dtype.name])
    cell = _state(node, 19, (batch, units), ["float32" if source.is_float else "int16"])
    gate = cell if source.is_float else Format("gates", INT16, np.array([2.0**-12]))
    forward, recurrent = _gate_weights(node, 1, source, (units, depth)), _gate_weights(node, 5, source, (units, units))
    biases = [bias_of(node, index, source, units) for index in range(12, 16)]
    require(all(biases) and len({each.dtype for each in biases if each}) == 1, "it needs four biases of one type")
    rows = for_each_row(matched(draft, source.viewed(sequence), forward, 1, is_asymmetric))
    shares = sum_of_products(draft, rows, forward, 1, draft.concatenate([*filter(None, biases)], 0), gate, lambda x: x)
    output = Tensor.empty(node.shape((*source.shape[:2], units)), source.dtype, node.output.name)

    def step(share: Tensor, last: Tensor, into: Tensor) -> None:
        rows = for_each_row(matched(draft, hidden.viewed(last), recurrent, 1, is_asymmetric))
        join = add if source.is_float else Expression.add_saturating
        gates = sum_of_products(draft, rows, recurrent, 1, None, gate, lambda x: join(x, load(share)))
        _update(node, [load(gates.sliced(1, n * units, (n + 1) * units)) for n in range(4)], cell, hidden.viewed(into))

    _for_each_step(node, shares, hidden.tensor, output.transposed(*order), step)
    return output


def _gate_weights(node: Node, first: int, source: Value, shape: Shape) -> Value:
    parts = [weights_of(node, index, source, centre=False) for index in range(first, first + 4)]
    fits = all((each.shape, each.dtype) == (shape, parts[0].dtype) for each in parts)
    require(fits and all(each.scales.size in (0, 1, shape[0]) for each in parts), f"its weights must all be {shape}")
    scales = np.concatenate([np.resize(each.scales, shape[0] * bool(each.scales.size)) for each in parts])
    return replace(parts[0], scales=scales, tensor=node.draft.concatenate([each.tensor for each in parts], 0))


def _update(node: Node, gates: list[Expression], cell: Value, hidden: Value) -> None:
    """The gates are those of the input, forgetting, the cell and the output."""
    clip = node.option("CellClip")
    if cell.is_float:
        admit, forget, emit = (floats.logistic(gates[index]) for index in (0, 1, 3))
        state = forget * cell.raw + admit * floats.tanh(gates[2])
        node.draft.map(state.clip(-clip, clip) if clip > 0 else state, cell.tensor)
        node.draft.map(emit * floats.tanh(cell.raw), hidden.tensor)
        return
    admit, forget, new, emit = (sigmoid_of_shorts(each.cast(INT32) * 3, index == 2) for index, each in enumerate(gates))
    shorts, power = cell.raw.cast(INT32), round(math.log2(cell.scale)) + 12
    require(abs(power) < 15, f"the scale of its cell is {cell.scale:g}")
    kept, added = scaled(forget * shorts, 2.0**-15), scaled(admit * new, 2.0**-30 / cell.scale)
    state, limit = (
        kept.saturate(INT16).add_saturating(added.saturate(INT16)),
        int(min(max(0, clip) / cell.scale, 32767)),
    )
    node.draft.map(state.clip(-limit, limit) if clip > 0 else state, cell.tensor)
    squashed = sigmoid_of_shorts(shorts * (3 << power) if power >= 0 else (shorts * 3).shift_nearest(-power), True)
    node.draft.map(hidden.from_steps(scaled(squashed * emit, 2.0**-30 / hidden.scale)), hidden.tensor)


def _for_each_step(
    node: Node, inputs: Tensor, state: Tensor, outputs: Tensor, step: Callable[[Tensor, Tensor, Tensor], None]
) -> None:
    """`step` is given an input, the output before, and where its own goes. `state` keeps the last."""
    draft, count = node.draft, inputs.shape[0]
    if count <= _MOST_UNROLLED:
        for index in range(count):
            step(inputs[index], outputs[index - 1] if index else state, outputs[index])
        draft.copy(outputs[-1], state)
        return
    # A scatter is compared with the reference on all of its table, which must therefore have a value.
    draft.map(number(0, outputs.dtype), outputs)
    time, flag = draft.map(number(0, INT32), Tensor.empty([1], INT32)), Tensor.empty([1], BOOL)
    with draft.block() as test:
        draft.map(load(time) < count, flag)
    with draft.block() as body:
        step(draft.gather(inputs, time)[0], state, state)
        draft.scatter(state[None], time, outputs)
        draft.map(load(time) + 1, time)
    draft.layers.append(While(draft.origin, flag, (tuple(test), tuple(body))))
