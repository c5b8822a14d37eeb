"""What is to be computed, with no word of any file format or machine."""

from coralsim.compiler.graph.draft import Draft
from coralsim.compiler.graph.expression import Expression, load, lookup, number, total, where
from coralsim.compiler.graph.layers import End, External, Gather, Graph, If, Layer, Map, Origin, Reduce, While
from coralsim.compiler.graph.tensor import Array, Shape, Storage, Tensor

__all__ = [
    "Array",
    "Draft",
    "End",
    "Expression",
    "External",
    "Gather",
    "Graph",
    "If",
    "Layer",
    "Map",
    "Origin",
    "Reduce",
    "Shape",
    "Storage",
    "Tensor",
    "While",
    "load",
    "lookup",
    "number",
    "total",
    "where",
]
