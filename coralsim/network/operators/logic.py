"""Comparisons, truth values and bits."""

from operator import and_, ge, gt, le, lt, or_, xor

import numpy as np

from coralsim.compiler.graph import Expression, load, where
from coralsim.network.operators.fixed_point import scaled
from coralsim.network.operators.node import NUMBERS, Node, operator

_COMPARISONS = {
    "EQUAL": Expression.equals,
    "NOT_EQUAL": Expression.differs,
    "LESS": lt,
    "LESS_EQUAL": le,
    "GREATER": gt,
    "GREATER_EQUAL": ge,
}


@operator("EQUAL", (*NUMBERS, "bool"))
@operator("NOT_EQUAL", (*NUMBERS, "bool"))
@operator("LESS", NUMBERS)
@operator("LESS_EQUAL", NUMBERS)
@operator("GREATER", NUMBERS)
@operator("GREATER_EQUAL", NUMBERS)
def compare(node: Node) -> Expression:
    a, b = node.operands()
    if not (a.is_quantized and a.scales.size):
        left, right = a.raw, b.raw
    elif a.dtype == np.int8 and max(a.scale, b.scale) < 1:
        left, right = (scaled(each.steps << 8, each.scale) for each in (a, b))
    else:
        left, right = a.real, b.real
    result: Expression = _COMPARISONS[node.operator](left, right)
    return result


@operator("LOGICAL_AND", ("bool",))
@operator("LOGICAL_OR", ("bool",))
@operator("BITWISE_XOR", ("int8", "int16", "int32", "uint32"))
def combine(node: Node) -> Expression:
    a, b = node.operands()
    result: Expression = {"LOGICAL_AND": and_, "LOGICAL_OR": or_, "BITWISE_XOR": xor}[node.operator](a.raw, b.raw)
    return result ^ -128 if a.was_unsigned else result


@operator("LOGICAL_NOT", ("bool",))
def negate(node: Node) -> Expression:
    return node.input().raw ^ True


@operator("SELECT")
@operator("SELECT_V2")
def select(node: Node) -> Expression:
    condition, (a, b) = node.input(0, ["bool"]).tensor, node.operands(1)
    if node.operator == "SELECT" and len(condition.shape) == 1:
        condition = condition[(slice(None), *[None] * (len(a.shape) - 1))]
    node.broadcast(condition.shape, a.shape, b.shape)
    return where(load(condition), a.raw, b.raw)
