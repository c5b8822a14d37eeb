"""The code for a graph: its assembly, its program, and what it is made of."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from coralsim.compiler.emission.entries import MOST_ARGUMENTS
from coralsim.compiler.emission.source import Source, fixed_bytes, named
from coralsim.compiler.graph import Array, Graph, Origin
from coralsim.compiler.options import Options
from coralsim.compiler.placing import RESET, CodeTooLarge, least_arena, place, require_within_cap, stack_bytes
from coralsim.compiler.rewriting import improved
from coralsim.compiler.selection import Selector
from coralsim.compiler.steps import in_line
from coralsim.compiler.summary import Footprint, Part, parts_of
from coralsim.compiler.targets import target_of
from coralsim.config import Config
from coralsim.errors import CoralsimError
from coralsim.program import Program

_LEAST_DTCM = 4096


class Code:
    """`inputs` and `outputs` are by their symbols in the program."""

    def __init__(self, graph: Graph, config: Config, options: Options) -> None:
        if config.dtcm.size < _LEAST_DTCM:
            raise CoralsimError(f"generated code needs a DTCM of {_LEAST_DTCM:,} bytes or more")
        if options.function and len(graph.inputs) + len(graph.outputs) > MOST_ARGUMENTS:
            raise CoralsimError(f"a function can have at most {MOST_ARGUMENTS} inputs and outputs in all")
        self.graph, self.config, self.options, self.target = graph, config, options, target_of(config)
        self.inputs, self.outputs = named("input", graph.inputs), named("output", graph.outputs)
        self.given = list(in_line(graph.layers))
        selector = Selector(self.target, options.dma)
        around = fixed_bytes(graph, self.target, options)
        try:
            self._steps = improved(graph, self.given, selector.cycles, options.fuses, options.has_views)
            self._placed = place(graph, self._steps, selector, options, around)
        except CodeTooLarge:
            # Layers that stay apart are more alike, so they share more routines.
            self._steps = improved(graph, self.given, selector.cycles, False, options.has_views)
            self._placed = place(graph, self._steps, selector, options, around)
        self.selected = [each for each in self._placed.selected if each.step.position != RESET]
        self.source = Source(graph, self.target, options, self._placed)
        written = sum(pool.size for pool in self._placed.layout.pools if pool.kind != "constants")
        require_within_cap(written + stack_bytes(self.target, options), options)

    def assembly(self, inputs: Sequence[Array] = ()) -> str:
        """Stock clang assembles it too. A whole program holds the inputs."""
        return self.source.assembly(inputs)

    def program(self, inputs: Sequence[Array] = ()) -> Program:
        """What `assembly` gives. A function gets a caller, which has buffers for the inputs and outputs."""
        return replace(self.source.program(inputs), machine_file=self.config.to_toml().encode())

    @cached_property
    def parts(self) -> list[Part]:
        """One for each origin."""
        return parts_of(self.graph, self.selected, self.source.functions, self.target)

    @cached_property
    def least_arena(self) -> int:
        """The least cap that it could be compiled for."""
        return least_arena(self.graph, self._steps, self.target, self.options)

    @property
    def arenas(self) -> dict[str, int]:
        """The bytes at the symbol of each."""
        return {self.source.symbol_of(pool): pool.size for pool in self._placed.layout.pools if pool.kind == "arena"}

    @cached_property
    def footprint(self) -> Footprint:
        config, layout = self.config, self._placed.layout
        code = Counter({config.itcm.name: self.source.itcm_bytes})
        code[config.extmem.name] = sum(each.nbytes for each in self._placed.routines.overlaid)
        constants, arena = Counter[str](), Counter({config.dtcm.name: stack_bytes(self.target, self.options)})
        for pool in layout.pools:
            (constants if pool.kind == "constants" else arena)[pool.region.name] += pool.size
        in_use = Counter[Origin]()
        lasting = sum(pool.size for pool in layout.pools if pool.kind == "data")
        for index, (step, *_) in enumerate(self.selected):
            held = lasting + layout.in_use(index)
            in_use[step.layer.origin] = max(in_use[step.layer.origin], held)
        return Footprint(dict(+code), dict(+constants), dict(+arena), dict(in_use))
