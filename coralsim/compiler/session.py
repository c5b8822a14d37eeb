"""Calls of generated code on one machine, which keeps its state from each to the next."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from coralsim.check import check as attach_checker
from coralsim.compiler.code import Code
from coralsim.compiler.comparison import Comparison, difference
from coralsim.compiler.emission.table import STEP_DONE
from coralsim.compiler.graph import Array, End, Origin, Storage, Tensor
from coralsim.compiler.jobs import Address
from coralsim.config import Config
from coralsim.machine import Machine, Result
from coralsim.machine.machine import DEFAULT_MAX_CYCLES
from coralsim.program import Program


@dataclass
class Spent:
    """What one origin's layers took. `stalls` has the cycles by cause."""

    origin: Origin
    cycles: int = 0
    macs: int = 0
    stalls: Counter[str] = field(default_factory=Counter)
    difference: str | None = None
    ddr_bytes: int = 0
    runs: int = 0
    """Of its steps."""

    def add(self, other: "Spent") -> None:
        self.cycles, self.macs = self.cycles + other.cycles, self.macs + other.macs
        self.ddr_bytes, self.runs = self.ddr_bytes + other.ddr_bytes, self.runs + other.runs
        self.stalls.update(other.stalls)
        self.difference = self.difference or other.difference


@dataclass(frozen=True)
class Call:
    """`spent` has each origin of the graph. `difference` tells of the first that differs from the reference."""

    result: Result
    spent: Sequence[Spent]
    outputs: Sequence[Array]
    difference: str | None

    @property
    def ok(self) -> bool:
        return self.result.ok and self.difference is None

    @property
    def cycles(self) -> int:
        return self.result.cycles or 0


class Image(NamedTuple):
    """All that a call needs of the code. It can be sent to another process."""

    config: Config
    program: Program
    inputs: Mapping[str, End]
    outputs: Mapping[str, End]

    @classmethod
    def of(cls, code: Code) -> Self:
        return cls(code.config, code.program(), code.inputs, code.outputs)


class Guest:
    """A machine with the code loaded. `max_cycles` is the limit for each call."""

    def __init__(self, image: Image, max_cycles: int | None = DEFAULT_MAX_CYCLES) -> None:
        self.image, self.machine, self.max_cycles = image, Machine(image.config), max_cycles
        self._addresses = {each.name: each.address for each in self.machine.load(image.program).symbols}
        self.result = self.machine.result
        """How the latest call stands."""

    @property
    def outputs(self) -> list[Array]:
        ends = self.image.outputs.items()
        return [self.machine.read(self._addresses[symbol], e.tensor.dtype, e.tensor.shape) for symbol, e in ends]

    def run(self, inputs: Sequence[Array]) -> Call:
        """A call that stops for nothing: it compares nothing, and tells nothing of layers."""
        self._begin(inputs, set())
        self.result = self.machine.run(self.max_cycles)
        return Call(self.result, (), self.outputs, None)

    def _begin(self, inputs: Sequence[Array], breakpoints: set[int]) -> None:
        self.machine.restart()
        self.machine.breakpoints = breakpoints
        for symbol, array in zip(self.image.inputs, inputs, strict=True):
            self.machine.write(self._addresses[symbol], array)


class Session(Guest):
    """It knows the layers too, and so can time each and compare it with the reference."""

    def __init__(self, code: Code, check: bool = False, max_cycles: int | None = DEFAULT_MAX_CYCLES) -> None:
        super().__init__(Image.of(code), max_cycles)
        self.code = code
        self._state = list(dict.fromkeys(s for each in code.selected for s in each.step.storages if s.is_state))
        if check:
            attach_checker(self.machine)

    def read(self, tensor: Tensor) -> Array:
        """An input, an output, state or a constant. Other tensors may be gone, or never have been in memory."""
        if (data := tensor.data) is not None:
            return data
        extent = tensor.extent
        elements = self.machine.read(self._address(replace(tensor, offset=extent.start)), tensor.dtype, len(extent))
        return replace(tensor, offset=tensor.offset - extent.start).within(elements)

    def _address(self, tensor: Tensor) -> int:
        symbol, offset = self.code.source.locate(Address.of(tensor))
        return self._addresses[symbol] + offset

    @property
    def state(self) -> dict[Storage, Array]:
        return {storage: self.read(Tensor.over(storage)) for storage in self._state}

    def reset(self, state: Mapping[Storage, Array] | None = None) -> None:
        """Set the state back to what it was at first, or to what `state` gave."""
        for storage in self._state:
            self.machine.write(self._address(Tensor.over(storage)), state[storage] if state else storage.data)

    def call(self, inputs: Sequence[Array], progress: Callable[[int], None] | None = None) -> Call:
        """`progress` is told, many times a second, how many origins have begun."""
        spent, begun, first = {each: Spent(each) for each in self.code.graph.origins}, set[Origin](), None
        for each in self.steps(inputs, progress and (lambda: progress(len(begun)))):
            spent[each.origin].add(each)
            begun.add(each.origin)
            if each.difference and not first:
                origin = each.origin
                first = f"layer {[*spent].index(origin)}, {origin.operator} {origin.name!r}: {each.difference}"
        return Call(self.result, list(spent.values()), self.outputs, first)

    def steps(self, inputs: Sequence[Array], progress: Callable[[], None] | None = None) -> Iterator[Spent]:
        """A call that pauses whenever it goes on to another origin. The cycles add up to those of the call."""
        machine, steps = self.machine, self.code.source.table.steps
        ddr_bytes = {each.step: each.ddr_bytes for each in self.code.selected}
        self._begin(inputs, {self._addresses[STEP_DONE]})
        machine.count_stalls()
        comparison = self._comparison(inputs)
        step, cycles, stalls = steps.get(0), 0, machine.stall_cycles()
        spent = None
        while step:
            spent = spent or Spent(step.layer.origin)
            self.result = machine.run(self.max_cycles, progress=progress)
            if self.result.status == "stopped":
                problem = comparison.after(step)
                spent.add(
                    Spent(spent.origin, 0, step.layer.macs, runs=1, difference=problem, ddr_bytes=ddr_bytes[step])
                )
                step = steps.get(machine.registers["s11"] - self._addresses["jobs.all"])
                if not step:
                    self.result = machine.run(self.max_cycles)
                    if self.result.status == "halted":
                        spent.difference = spent.difference or self._last_difference(comparison)
            else:
                step = None
            if not step or step.layer.origin is not spent.origin:
                before, stalls = stalls, machine.stall_cycles()
                spent.stalls.update(stalls - before)
                spent.cycles, cycles = (self.result.cycles or 0) - cycles, self.result.cycles or 0
                yield spent
                spent = None
        if not cycles:
            self.result = machine.run(self.max_cycles)
            # With no step at all, the way in and out still counts for something.
            yield from (Spent(origin, self.result.cycles or 0) for origin in self.code.graph.origins[:1])

    def _comparison(self, inputs: Sequence[Array]) -> Comparison:
        comparison = Comparison(self.code.given, self.read)
        for end, array in zip(self.code.graph.inputs, inputs, strict=True):
            comparison.values.of(end.tensor)[...] = array
        comparison.values.update(self.state)
        return comparison

    def _last_difference(self, comparison: Comparison) -> str | None:
        """What the call leaves must still be what was compared when it was written."""
        comparison.run_until(len(self.code.given))
        state = [Tensor.over(storage) for storage in self._state]
        tensors = [*(end.tensor for end in self.code.graph.outputs), *state]
        pairs = zip([*self.outputs, *map(self.read, state)], map(comparison.values.of, tensors), strict=True)
        return next(filter(None, (difference(*pair) for pair in pairs)), None)
