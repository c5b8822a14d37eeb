"""A network as users hold it."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from coralsim.config import Config, load_config
from coralsim.network.codegen import Code, generate
from coralsim.network.graph import Array, Graph, Tensor
from coralsim.network.header import c_header, require_function_name
from coralsim.network.inference import Inference, Progress, infer
from coralsim.network.inputs import checked_inputs, random_inputs
from coralsim.network.reader import read
from coralsim.program.elf_writer import write_elf

if TYPE_CHECKING:
    from coralsim.tuning import Runner

DEFAULT_MACHINE = "chip-highmem"

Inputs = Array | Sequence[Array] | None


class End(NamedTuple):
    """An input or an output, at `symbol`. A byte stands for the real number `scale * (byte - zero_point)`."""

    symbol: str
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    scale: float
    zero_point: int


class Network:
    """Made by `compile_model`. Wherever `inputs` is None, they are seeded and random."""

    def __init__(self, graph: Graph, config: Config, dma: bool, choices: Mapping[int, str] | None = None) -> None:
        self.config = config
        self._graph, self._dma, self._choices = graph, dma, choices
        self._code = self._generate(random_inputs(graph))

    @property
    def inputs(self) -> list[End]:
        return _ends(self._code.inputs)

    @property
    def outputs(self) -> list[End]:
        return _ends(self._code.outputs)

    def run(self, inputs: Inputs = None, *, check: bool = False, progress: Progress | None = None) -> Inference:
        """One inference, on an array of exactly the input's type and shape, or on a list with one for each input."""
        return infer(self._graph, self._code, self._arrays(inputs), check, progress)

    def tuned(self, runner: "Runner | None" = None) -> "Network":
        """The network with each layer's kernel and tiles chosen by measuring. It is never slower."""
        from coralsim.network.search import fastest_choices

        return Network(self._graph, self.config, self._dma, fastest_choices(self._graph, self._code, self._dma, runner))

    def assembly(self, inputs: Inputs = None) -> str:
        """The program that `run` times, with the inputs in it. Stock clang assembles it too."""
        return self._generate(self._arrays(inputs)).assembly()

    def elf(self, inputs: Inputs = None) -> bytes:
        return write_elf(self._generate(self._arrays(inputs)).program, {})

    def function(self, name: str) -> tuple[str, str]:
        """The assembly and the C header of a function for other firmware, with a pointer for each input and output."""
        require_function_name(name)
        code = self._generate((), name)
        return code.assembly(), c_header(code)

    def _arrays(self, inputs: Inputs) -> list[Array]:
        return random_inputs(self._graph) if inputs is None else checked_inputs(self._graph, inputs)

    def _generate(self, inputs: Sequence[Array], function: str | None = None) -> Code:
        return generate(
            self._graph, self.config, dma=self._dma, inputs=inputs, function=function, choices=self._choices
        )


def compile_model(
    model: str | os.PathLike[str] | bytes,
    machine: str | os.PathLike[str] | Config | None = None,
    settings: Mapping[str, object] | None = None,
    *,
    dma: bool = True,
) -> Network:
    """From a .tflite file or its contents, by default for chip-highmem. Without `dma` the core moves all data."""
    config = load_config(DEFAULT_MACHINE if machine is None else machine, settings)
    return Network(read(model), config, dma)


def _ends(tensors: Mapping[str, Tensor]) -> list[End]:
    return [End(symbol, t.name, t.shape, t.dtype, t.scale, t.zero_point) for symbol, t in tensors.items()]
