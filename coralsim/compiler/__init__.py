"""The compiler: from a graph of typed layers, or a tiled loop, to code for a machine."""

from coralsim.compiler.code import Code
from coralsim.compiler.graph import Graph
from coralsim.compiler.options import Options
from coralsim.compiler.session import Call, Session, Spent
from coralsim.compiler.summary import Footprint, Part
from coralsim.config import Config

__all__ = ["Call", "Code", "Footprint", "Options", "Part", "Session", "Spent", "compile_graph"]


def compile_graph(graph: Graph, config: Config, options: Options | None = None) -> Code:
    return Code(graph, config, options or Options())
