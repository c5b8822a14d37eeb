"""One run of a network's code: layer by layer, timed, and compared with the reference."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from coralsim.check import check
from coralsim.machine import Machine, Result
from coralsim.network import reference
from coralsim.network.codegen import LAYER_END, Code, LayerCode
from coralsim.network.graph import Array, Graph, Tensor
from coralsim.profile.causes import main_stall
from coralsim.timing.causes import NAMES

Progress = Callable[[int, int], None]
"""It is told how many layers are done, and how many there are."""


@dataclass(frozen=True)
class LayerResult:
    """`name` is from the file, and `symbol` is the layer's function. `main_stall` is a cause as `profile` names it."""

    operator: str
    name: str
    symbol: str
    shape: tuple[int, ...]
    cycles: int
    macs: int
    bytes_moved: int
    main_stall: str
    kernel: str
    ok: bool


@dataclass(frozen=True)
class Inference:
    """`layers` ends early if the run did. `difference` tells of the first layer that differs from the reference."""

    machine: str
    result: Result
    layers: tuple[LayerResult, ...]
    outputs: tuple[Array, ...] = field(repr=False)
    memory: Mapping[str, int]
    """The bytes in use, by region."""
    difference: str | None

    @property
    def ok(self) -> bool:
        """Whether the run ended well, and every layer equals the reference."""
        return self.result.ok and self.difference is None

    @property
    def cycles(self) -> int:
        return self.result.cycles or 0

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    def to_json(self) -> dict[str, Any]:
        """The object that `coralsim model --json` prints."""
        return {
            **self.result.to_json(),
            "machine": self.machine,
            "ok": self.ok,
            "difference": self.difference,
            "macs": self.macs,
            "memory": dict(self.memory),
            "layers": [asdict(layer) for layer in self.layers],
        }


def infer(
    graph: Graph, code: Code, inputs: Sequence[Array], checked: bool = False, progress: Progress | None = None
) -> Inference:
    machine = Machine(code.config)
    machine.load(code.program)
    for symbol, array in zip(code.inputs, inputs, strict=True):
        machine.write(symbol, array)
    if checked:
        check(machine)
    machine.pipeline.count_stalls()
    values = dict(zip(graph.inputs, inputs, strict=True))
    last_use = {tensor: index for index, layer in enumerate(graph.layers) for tensor in layer.inputs}
    layers: list[LayerResult] = []
    difference, cycles, stalls = None, 0, [0] * len(NAMES)
    for index, each in enumerate(code.layers):
        machine.breakpoints = {machine.address_of(each.symbol) + LAYER_END}
        # The last layer takes the few cycles to the halt as well, so that the layers add up to the whole.
        if index + 1 == len(code.layers):
            machine.breakpoints = set()
        result = machine.run(None, progress=progress and (lambda: progress(len(layers), len(code.layers))))
        if result.status not in ("stopped", "halted"):
            break
        layer = each.layer
        found = values[layer.output] = _read(machine, each)
        # From the operands as they are, so that one wrong layer does not mark all that follow.
        expected = reference.apply(layer, [values[one] if one.data is None else one.data for one in layer.inputs])
        problem = _compare(found, expected)
        difference = difference or problem and f"layer {index}, {layer.operator} {layer.name!r}: {problem}"
        values = {tensor: value for tensor, value in values.items() if last_use.get(tensor, 0) > index}
        before, stalls = stalls, machine.pipeline.stall_cycles()
        cause = main_stall({name: now - then for name, now, then in zip(NAMES, stalls, before, strict=True)})
        spent, cycles = (result.cycles or 0) - cycles, result.cycles or 0
        figures = layer.output.shape, spent, layer.macs, each.moved_bytes, cause, each.choice, not problem
        layers.append(LayerResult(layer.operator, layer.name, each.symbol, *figures))
    outputs = tuple(_array(machine, machine.address_of(symbol), tensor) for symbol, tensor in code.outputs.items())
    text = sum(section.size for section in code.program.sections if section.address < code.config.itcm.end)
    return Inference(code.config.preset, result, tuple(layers), outputs, {"ITCM": text, **code.data_bytes}, difference)


def _array(machine: Machine, address: int, tensor: Tensor) -> Array:
    return machine.read(address, tensor.dtype, tensor.size).reshape(tensor.shape)


def _read(machine: Machine, code: LayerCode) -> Array:
    return _array(machine, machine.address_of(code.output.symbol) + code.output.offset, code.layer.output)


def _compare(found: Array, expected: Array) -> str | None:
    wrong = found != expected
    if not wrong.any():
        return None
    first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    count = f"{wrong.sum():,} of {wrong.size:,} elements differ from the reference"
    return f"{count}; at {first} it has {found[first]} for {expected[first]}"
