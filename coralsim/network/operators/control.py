"""Variables, branches and loops."""

from collections.abc import Sequence

import numpy as np

from coralsim.compiler.graph import If, Tensor, While
from coralsim.compiler.graph.expression import BOOL, INT32
from coralsim.network.operators.node import Node, operator
from coralsim.network.operators.values import Value, require


@operator("VAR_HANDLE", options="VarHandle")
def handle(node: Node) -> Tensor:
    handles, name = node.context.handles, (node.option("Container", "") or "", node.option("SharedName", ""))
    return Tensor.constant(np.array(handles.setdefault(name, len(handles)), INT32))


def _variable(node: Node, like: Value) -> Tensor:
    """It holds zeros until it is assigned. While the model is initialized it is a constant, and after that state."""
    variables, (number,) = node.context.variables, node.integers(0, "variable", 1)
    held = variables.get(number) or Tensor.constant(np.array(like.zero_point, like.dtype)).broadcast_to(like.shape)
    require(held.dtype == like.dtype, f"its variable is {held.dtype}, not {like.dtype}")
    if node.context.is_initializing:
        require(held.data is not None, "it comes after the variable's first use")
    elif held.data is not None:
        held = variables[number] = Tensor.state(held.data.copy(), like.name)
    return held


@operator("READ_VARIABLE")
def read_variable(node: Node) -> Tensor:
    like = node.output.holding(Tensor.empty(node.shape(node.stored_output.shape), node.output.dtype))
    return node.draft.copy(_variable(node, like))


@operator("ASSIGN_VARIABLE")
def assign_variable(node: Node) -> list[Tensor]:
    source = node.input(1)
    variable = _variable(node, source)
    if node.context.is_initializing:
        require(source.tensor.data is not None, "a variable's first value must be constant")
        node.context.variables[node.integers(0, "variable")[0]] = source.tensor
    else:
        require(variable.size == source.tensor.size, f"it assigns {source.shape} to a variable of {variable.shape}")
        node.draft.copy(source.tensor, node.draft.reshape(variable, source.shape))
    return []


@operator("CALL_ONCE", options="CallOnce")
def call_once(node: Node) -> list[Tensor]:
    """It runs here, and so gives the values that the variables have at first and after a reset."""
    context, key = node.context, ("once", node.option("InitSubgraphIndex"))
    if key not in context.handles:
        context.handles[key] = len(context.handles)
        was_initializing, context.is_initializing = context.is_initializing, True
        try:
            context.call(key[1], [])
        finally:
            context.is_initializing = was_initializing
    return []


def _arguments(node: Node, first: int) -> list[Tensor]:
    return [node.input(index, empty=True).tensor for index in range(first, len(node.operation.inputs))]


def _flag(tensors: Sequence[Tensor]) -> Tensor:
    require([(each.size, each.dtype) for each in tensors] == [(1, BOOL)], "its condition must be one bool")
    return tensors[0]


def _store(node: Node, sources: Sequence[Tensor], targets: Sequence[Tensor]) -> None:
    """All at once, as in `a, b = b, a`."""
    kinds = [[(each.shape, each.dtype) for each in side] for side in (sources, targets)]
    require(kinds[0] == kinds[1], "the shapes or types that it passes on depend on the model's input")
    pairs = [
        (source, target) for source, target in zip(sources, targets, strict=True) if source != target and source.size
    ]
    written = {target.storage for _, target in pairs}
    for source, target in [(node.draft.copy(a) if a.storage in written else a, b) for a, b in pairs]:
        node.draft.copy(source, target)


def _blank(like: Tensor) -> Tensor:
    return Tensor.empty(like.shape, like.dtype, like.storage.name)


@operator("IF", options="If")
def branch(node: Node) -> list[Tensor]:
    flag, arguments, draft = _flag([node.input().tensor]), _arguments(node, 1), node.draft
    subgraphs = node.option("ThenSubgraphIndex"), node.option("ElseSubgraphIndex")
    if flag.data is not None:
        return node.context.call(subgraphs[not flag.data.item()], arguments)
    with draft.block() as chosen:
        results = node.context.call(subgraphs[0], arguments)
        _store(node, results, outputs := list(map(_blank, results)))
    with draft.block() as otherwise:
        _store(node, node.context.call(subgraphs[1], arguments), outputs)
    draft.layers.append(If(draft.origin, flag, (tuple(chosen), tuple(otherwise))))
    return outputs


@operator("WHILE", options="While")
def loop(node: Node) -> list[Tensor]:
    context, draft, arguments = node.context, node.draft, _arguments(node, 0)
    test, body = node.option("CondSubgraphIndex"), node.option("BodySubgraphIndex")

    def in_the_guest() -> list[Tensor]:
        require(0 <= body < len(context.model.subgraphs), f"it calls subgraph {body}, which the file lacks")
        graph, flag = context.model.subgraphs[body], Tensor.empty((), BOOL)
        require(len(graph.inputs) == len(graph.outputs) == len(arguments), "its body takes or gives other tensors")
        # What the body merely passes on stays where it is, and constant if it was.
        ends = zip(arguments, graph.inputs, graph.outputs, strict=True)
        carried = [each if taken is given else _blank(each) for each, taken, given in ends]
        _store(node, arguments, carried)
        with draft.block() as first:
            draft.copy(draft.reshape(_flag(context.call(test, carried)), ()), flag)
        with draft.block() as second:
            _store(node, context.call(body, carried, gives=True), carried)
        draft.layers.append(While(draft.origin, flag, (tuple(first), tuple(second))))
        return carried

    def unrolled() -> list[Tensor]:
        """Unroll a body whose shapes depend on a counter, as when it reads ever more of a sequence."""
        values = arguments
        while (flag := _flag(context.call(test, values, listed=False)).data) is not None and flag.item():
            values = context.call(body, values, listed=False)
        require(flag is not None, "its condition is not constant")
        return values

    # The last attempt only reports why the first failed.
    return context.attempt(in_the_guest) or context.attempt(unrolled) or in_the_guest()
