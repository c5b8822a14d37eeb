"""An operator as one layer of a network. Where the core does everything in turn, a loop of tiles seldom beats that."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property

from coralsim.compiler import Code, Options
from coralsim.compiler.graph import Draft, End, Graph, Origin, Tensor
from coralsim.compiler.memory import OutOfMemory
from coralsim.compiler.sizes import ROW_BYTES, ceil_div
from coralsim.compiler.targets import target_of
from coralsim.config import Config
from coralsim.errors import CoralsimError
from coralsim.pipeline.language.loop import Loop

Describe = Callable[[Draft, Mapping[str, Tensor]], object]

# A layer has a job for each tile, so beyond this many MACs and bytes for each byte of the DTCM, only a loop will do.
_MOST_MACS, _MOST_BYTES = 1 << 14, 1 << 8


class Whole:
    """It has the members of a `Pipeline`. Its `loop` only describes it: the planner tiles it, and moves what pays."""

    preload = False

    def __init__(self, loop: Loop, code: Code) -> None:
        self.loop, self.config, self._code = loop, code.config, code
        self._plans = [each.plan for each in code.selected if each.plan]
        self.estimate = self.placed_estimate = sum(plan.cycles for plan in self._plans)
        self.slot_counts = {buffer.name: 1 for buffer in loop.buffers}
        self.notes = [f"it runs as a network's layer would: {max(self._plans, key=lambda plan: plan.cycles)}"]
        self.macs = code.graph.macs

    @classmethod
    def of(cls, loop: Loop, describe: Describe, config: Config) -> "Whole | None":
        """None if it does not suit the machine, or is too large."""
        if target_of(config).dma.counts_starts:
            return None
        tensors = {each.name: Tensor.empty(each.shape, each.dtype, each.name) for each in loop.tensors}
        describe(draft := Draft(Origin("operator", loop.title)), tensors)
        inputs = tuple(End(name, tensor) for name, tensor in tensors.items() if name != "c")
        graph, size = Graph(inputs, (End("c", tensors["c"]),), tuple(draft.layers)), config.dtcm.size
        is_small = graph.macs <= _MOST_MACS * size and sum(e.nbytes for e in tensors.values()) <= _MOST_BYTES * size
        with suppress(OutOfMemory, CoralsimError):
            if is_small:
                return cls(loop, Code(graph, config, Options(has_far_ends=True)))
        return None

    @property
    def slots(self) -> str:
        routes = [route for plan in self._plans for route in plan.routes]
        lines = [f"{route.buffer.name:12}{route.slots} x {route.buffer.nbytes:,} bytes" for route in routes]
        return "\n".join(lines) or "every operand is used where it lies"

    @property
    def plan(self) -> str:
        return "\n".join([*map(str, self._plans), f"{self.dtcm_bytes:,} of {self.config.dtcm.size:,} bytes"])

    @property
    def schedule(self) -> str:
        return "\n".join(str(plan.schedule) for plan in self._plans)

    @property
    def dtcm_bytes(self) -> int:
        return self._code.footprint.by_region().get(self.config.dtcm.name, 0)

    @property
    def lower_bound(self) -> int:
        """Each tensor passes the LSU or the DMA once, at no more than a row in a cycle for each."""
        rows = sum(ceil_div(tensor.size, ROW_BYTES) for tensor in self.loop.tensors)
        return max(rows // 2 * (not self.config["whatif.free_transfers"]), int(self.macs / self._code.target.most_macs))

    @cached_property
    def assembly(self) -> str:
        ends = (self._code.inputs | self._code.outputs).items()
        names = [f"    .globl {e.name}; .set {e.name}, {at}; .size {e.name}, {e.tensor.nbytes}\n" for at, e in ends]
        return "".join([f"# {self.loop.title}\n", self._code.assembly(), *names])
