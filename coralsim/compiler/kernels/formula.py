"""An expression apart from its tensors and numbers, so that layers which differ only in those share a routine."""

from typing import NamedTuple

import numpy as np

from coralsim.compiler.graph import Expression, Tensor
from coralsim.compiler.graph.expression import tensors_of
from coralsim.compiler.graph.tensor import DType

# With more numbers than this, they are put in the code: a job's record has no room for them.
_MOST_FIELDS = 16


class Node(NamedTuple):
    operation: str
    dtype: DType
    operands: tuple[int, ...] = ()
    """By their places in the formula."""
    detail: int | str = 0
    """Which load or table it is, or a number's field, or else its bits."""


Formula = tuple[Node, ...]
"""Each node follows its operands, and the last is the result."""


class Split(NamedTuple):
    formula: Formula
    loads: list[Tensor]
    tables: dict[str, Tensor]
    """By the field that must hold the address of each."""
    numbers: dict[str, int]
    """By field."""


def split(expression: Expression, prefix: str = "") -> Split:
    """`prefix` starts the name of each field."""
    loads, numbers = tensors_of(expression), dict[str, int]()
    tables = {table: f"{prefix}table{index}" for index, table in enumerate(tensors_of(expression, "lookup"))}
    has_fields = sum(node.operation == "number" for node in expression.nodes) <= _MOST_FIELDS
    places: dict[Expression, int] = {}
    nodes: dict[Node, int] = {}

    def add(node: Node) -> int:
        return nodes.setdefault(node, len(nodes))

    for node in expression.nodes:
        operands = tuple(places[each] for each in node.operands)
        detail: int | str = 0
        if node.operation == "load":
            detail = loads.index(node.value)
        elif node.operation == "number":
            detail = int(np.float32(node.value).view(np.int32) if node.dtype.kind == "f" else node.value)
            if has_fields:
                numbers[name := f"{prefix}number{len(numbers)}"] = detail
                detail = name
        elif node.operation == "lookup":
            detail, size = tables[node.value], node.operands[0].dtype.itemsize
            # The core counts an index in bytes.
            needed = np.min_scalar_type(node.value.nbytes - 1)
            operands = (add(Node("bits", np.dtype(f"u{size}"), operands)),)
            operands = (add(Node("cast", needed, operands)),) if needed.itemsize > size else operands
        places[node] = add(Node(node.operation, node.dtype, operands, detail))
    return Split(tuple(nodes), loads, {name: table for table, name in tables.items()}, numbers)
