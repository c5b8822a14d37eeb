"""A network as users hold it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from coralsim.compiler import Code, Options, Session, compile_graph, graph
from coralsim.compiler.rewriting.wide import without_int64
from coralsim.config import Config, load_config
from coralsim.config.settings import parse_integer
from coralsim.errors import CoralsimError
from coralsim.network.advice import Advice, advise
from coralsim.network.classes import accuracy_of, checked_labels, packed_class_names
from coralsim.network.ends import End, Inputs, as_held, checked_calls, random_inputs
from coralsim.network.header import c_header, require_function_name
from coralsim.network.inference import Inference, Progress, infer
from coralsim.network.reading import Model, read
from coralsim.network.replacing import replacements_of
from coralsim.program import Program
from coralsim.program.elf_writer import write_elf

if TYPE_CHECKING:
    from coralsim.tuning import Runner

DEFAULT_MACHINE = "chip-highmem"


class Network:
    """Made by `compile_model`. Wherever `inputs` is None, they are seeded and random."""

    def __init__(self, model: Model, config: Config, options: Options) -> None:
        self.config, self.signature, self.signatures = config, model.signature, model.signatures
        self.left_out = model.left_out
        self._model, self.code = model, compile_graph(without_int64(model.graph), config, options)
        self._session: Session | None = None
        self._is_checked = False
        self.inputs = _ends(self.code.inputs, model.graph.inputs)
        self.outputs = _ends(self.code.outputs, model.graph.outputs[: model.outputs])

    @property
    def footprint(self) -> dict[str, int]:
        """The bytes of `code`, of `constants`, and of the `arena`, which is all that a call writes."""
        return self.code.footprint.totals()

    @property
    def least_arena(self) -> int:
        """The least `arena` that it could be compiled for."""
        return self.code.least_arena

    @property
    def classes(self) -> list[str]:
        """Their names, if the file's metadata has them."""
        return packed_class_names(self._model.content, self.outputs[0])

    def run(
        self,
        inputs: Inputs = None,
        *,
        labels: graph.Array | None = None,
        check: bool = False,
        max_cycles: int | None = None,
        runner: "Runner | None" = None,
        progress: Progress | None = None,
    ) -> Inference:
        """One call, on an array of exactly the input's type and shape, or on a list or a dict with one for each input.

        With one more leading axis they are a stream of calls. State is kept from each call to the next, until `reset`.
        If there is none, a `runner` spreads the calls. `labels` has the right class for each, and gives an accuracy.
        """
        calls, is_stream = self._calls(inputs)
        labels = None if labels is None else checked_labels(np.asarray(labels), len(calls), self.outputs[0])
        if self._session is None or check != self._is_checked:
            state = self._session.state if self._session else None
            self._session, self._is_checked = Session(self.code, check), check
            self._session.reset(state)
        inference = infer(self._model, self._session, calls, is_stream, check, max_cycles, runner, progress)
        if inference.result.status != "halted":
            self._session = None
        if labels is None or not inference.ok or inference.partial:
            return inference
        return replace(inference, accuracy=accuracy_of(inference.outputs[0], labels, self.outputs[0]))

    def advice(self, inference: Inference, inputs: Inputs = None) -> list[Advice]:
        """The changes that would gain most over that run, each measured on the first call of those inputs."""
        return advise(self.code, self._calls(inputs)[0][0], inference)

    def reset(self) -> None:
        """Forget all earlier calls."""
        self._session = None

    def tuned(self, runner: "Runner | None" = None) -> "Network":
        """The network with its fusion, layout, kernels and tiles chosen by measuring. It is never slower."""
        from coralsim.network.search import fastest_options

        return Network(self._model, self.config, fastest_options(self.code, self._calls(None)[0][0], runner))

    def assembly(self, inputs: Inputs = None) -> str:
        """The program that `run` times, with the inputs of the first call in it. Stock clang assembles it too."""
        return self._whole().assembly(self._calls(inputs)[0][0])

    def program(self, inputs: Inputs = None) -> Program:
        """The program that `assembly` gives, in the form that `Machine.load` takes."""
        return self._whole().program(self._calls(inputs)[0][0])

    def elf(self, inputs: Inputs = None) -> bytes:
        return write_elf(self.program(inputs), {})

    def function(self, name: str) -> tuple[str, str]:
        """The assembly and the C header of a function for other firmware, with a pointer for each input and output."""
        require_function_name(name)
        code = self._whole()
        if code.options.function != name:
            code = compile_graph(code.graph, self.config, replace(code.options, function=name))
        return code.assembly(), c_header(code, [*self.inputs, *self.outputs])

    def _whole(self) -> Code:
        if self.left_out:
            raise CoralsimError("a partial network computes nothing of use, so it cannot be written out")
        return self.code

    def _calls(self, inputs: Inputs) -> tuple[list[list[graph.Array]], bool]:
        calls, is_stream = checked_calls(self.inputs, random_inputs(self._model) if inputs is None else inputs)
        return list(map(as_held, calls)), is_stream


def compile_model(
    model: str | os.PathLike[str] | bytes,
    machine: str | os.PathLike[str] | Config | None = None,
    settings: Mapping[str, object] | None = None,
    *,
    dma: bool = True,
    arena: int | str | None = None,
    function: str | None = None,
    signature: str | None = None,
    partial: bool = False,
    replace: Mapping[int | str, str | os.PathLike[str]] | None = None,
) -> Network:
    """Compile a .tflite file, a C array of one, or the contents of either, by default for chip-highmem.

    Without `dma` the core moves all data. The other options are those of `coralsim model`.
    """
    config = load_config(DEFAULT_MACHINE if machine is None else machine, settings)
    if function is not None:
        require_function_name(function)
    own = replacements_of(replace or {})
    sources = tuple(dict.fromkeys(each.source.resolve() for each in own.values()))
    options = Options(dma=dma, arena=arena_cap(arena), function=function, sources=sources)
    return Network(read(model, signature, partial, {key: each.function for key, each in own.items()}), config, options)


def arena_cap(arena: int | str | None) -> int | Literal["min"] | None:
    if arena is None or str(arena).strip().lower() == "min":
        return None if arena is None else "min"
    size = parse_integer(str(arena))
    if size is None or size <= 0:
        raise CoralsimError(f"the arena must be `min` or a size, such as 48KiB or 50000, and not {arena!r}")
    return size


def _ends(symbols: Mapping[str, object], ends: Sequence[graph.End]) -> list[End]:
    return [
        End(symbol, end.name, end.tensor.shape, end.tensor.dtype, end.scale, end.zero_point)
        for symbol, end in zip(symbols, ends, strict=False)
    ]
