"""The compiler: from a graph of typed layers, or a tiled loop, to code for a machine."""

from contextlib import suppress
from dataclasses import replace

from coralsim.compiler.code import Code
from coralsim.compiler.graph import Graph
from coralsim.compiler.memory import OutOfMemory
from coralsim.compiler.options import Options
from coralsim.compiler.session import Call, Session, Spent
from coralsim.compiler.sizes import round_up
from coralsim.compiler.summary import Footprint, Part
from coralsim.config import Config
from coralsim.errors import CoralsimError

__all__ = ["Call", "Code", "Footprint", "Options", "Part", "Session", "Spent", "compile_graph"]


def compile_graph(graph: Graph, config: Config, options: Options | None = None) -> Code:
    """What is too large for the machine runs in stripes, or is refused with the size that would do."""
    options = options or Options()
    with suppress(OutOfMemory):
        return Code(graph, config, options)
    with suppress(OutOfMemory):
        if options.arena is None:
            return Code(graph, config, replace(options, arena="min"))
    raise CoralsimError(f"the model does not fit in the memory of {config.preset}{_enough(graph, config, options)}")


def _enough(graph: Graph, config: Config, options: Options) -> str:
    """Words for the size of the machine's outermost memory with which the graph would fit."""
    key = "ddr.size" if config.ddr.size else "extmem.size"
    setting, options = config.table[key], replace(options, arena=options.arena or "min")
    with suppress(OutOfMemory):
        footprint = Code(graph, config.with_settings({key: setting.maximum}), options).footprint
        size = round_up(footprint.by_region()[key.removesuffix(".size").upper()], setting.multiple_of)
        # Where things go depends on the size, so only a trial proves one.
        while size < setting.maximum and not _fits(graph, config.with_settings({key: size}), options):
            size = min(setting.maximum, round_up(size + size // 32 + 1, setting.multiple_of))
        needs = ", ".join(f"{nbytes:,} bytes of {kind}" for kind, nbytes in footprint.totals().items())
        return f": it needs {needs}; --set {key}={size >> 10}KiB would do"
    return f", even with the largest {key}"


def _fits(graph: Graph, config: Config, options: Options) -> bool:
    with suppress(OutOfMemory):
        return bool(Code(graph, config, options))
    return False
