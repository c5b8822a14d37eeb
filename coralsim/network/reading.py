"""From a .tflite file to a graph, or to one refusal with every cause."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np

from coralsim.compiler.graph import End, Graph, Origin, Shape, Tensor
from coralsim.errors import CoralsimError, suggest
from coralsim.network.formats import flatbuffer_in
from coralsim.network.lowering import Lowering, Problem
from coralsim.network.model_file import ModelFile, Signature, StoredTensor, Subgraph, parse
from coralsim.network.operators.values import TYPES, Format, Unsupported, check_size, require
from coralsim.text import printable

LARGEST_FILE = 256 << 20
_MOST_LISTED = 20

_OTHER_CHIPS = {
    "CUSTOM ethos-u": "this model was compiled by Vela, for an Arm Ethos-U. Give the file that Vela was given",
    "CUSTOM edgetpu-custom-op": "this model was compiled for the Edge TPU. Give the file from before that step",
}
# By how an operator's name starts.
_ADVICE = {
    "CUSTOM FlexTensorList": "Give the model a fixed batch size, and convert it without SELECT_TF_OPS",
    "CUSTOM Flex": "It needs TensorFlow itself: replace that layer, and convert without SELECT_TF_OPS",
    "CUSTOM Signal": "Export the network without its audio front end, so that it takes the features",
    "CUSTOM TFLM_DECODE": "Give the model from before it was compressed",
    "CUSTOM": "--replace NAME=FILE.c runs a function of your own in its place",
    "DENSIFY": "Convert the model without EXPERIMENTAL_SPARSITY",
    "NON_MAX_SUPPRESSION": "Export the detector without its post-processing",
}


@dataclass(frozen=True)
class Model:
    graph: Graph
    outputs: int
    """How many of the graph's are the model's. Others keep alive what an operator that was left out would read."""
    spans: tuple[tuple[float, float], ...]
    """For each input of floats, the range that the model expects, as far as it shows one."""
    rows: Mapping[Origin, Shape]
    """Each operation that was not folded, with the shape of its output."""
    signature: str | None
    signatures: tuple[str, ...]
    left_out: tuple[str, ...]
    """What cannot run, and why."""
    content: bytes = field(default=b"", repr=False)


def read(
    source: str | PathLike[str] | bytes,
    signature: str | None = None,
    partial: bool = False,
    functions: Mapping[str, str] | None = None,
) -> Model:
    """Read a file or its contents. Unless it may be `partial`, anything that cannot run raises `CoralsimError`.

    `functions` has the user's own, by the number of a layer or the name of an operator.
    """
    if isinstance(source, bytes):
        content = flatbuffer_in(source)
        return replace(lower(parse(content), signature, partial, functions), content=content)
    try:
        if (Path(source) / "saved_model.pb").is_file():
            source = Path(source) / "saved_model.pb"
        with Path(source).open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
        if len(content) > LARGEST_FILE:
            raise CoralsimError(f"the file is too large: the limit is {LARGEST_FILE >> 20} MiB")
        return read(content, signature, partial, functions)
    except OSError as error:
        raise CoralsimError(f"cannot read {source}: {error.strerror}") from None
    except CoralsimError as error:
        raise CoralsimError(f"{source}: {error}") from None


def lower(
    model: ModelFile, signature: str | None = None, partial: bool = False, functions: Mapping[str, str] | None = None
) -> Model:
    chosen, lowering = _chosen(model, signature), Lowering(model, functions or {})
    graph = model.subgraphs[chosen.subgraph]
    for operation in graph.operations:
        if operation.operator in _OTHER_CHIPS:
            raise CoralsimError(_OTHER_CHIPS[operation.operator])
    if len(set(graph.inputs)) < len(graph.inputs) or not graph.outputs:
        raise CoralsimError("the model lists an input twice, or has no output")
    failure = []
    # Absurd scales overflow to infinity, which is refused where it matters.
    with np.errstate(all="ignore"):
        try:
            inputs = [_end(stored, _blank(stored), chosen.inputs) for stored in graph.inputs]
            results = lowering.call(chosen.subgraph, [end.tensor for end in inputs])
            require(all(each.size for each in results), "an output is empty")
            results = lowering.with_stops(graph.outputs, results)
        except Unsupported as error:
            failure = [printable(str(error))]
    causes = _described(lowering.problems) + failure
    if failure or (causes and not partial):
        if len(causes) > _MOST_LISTED:
            causes[_MOST_LISTED:] = [f"and {len(causes) - _MOST_LISTED} more"]
        offer = ["--partial times the layers that can run."] * (bool(lowering.rows) and not failure)
        raise CoralsimError("\n  ".join(["the model cannot run:", *causes, *offer]))
    if unused := [key for key in functions or {} if key not in lowering.replaced]:
        raise CoralsimError(f"there is no layer and no operator {unused[0]!r} to replace")
    if not lowering.rows:
        lowering.draft.origin = Origin("COPY", graph.outputs[0].name, results[0].shape)
        lowering.rows[lowering.draft.origin] = results[0].shape
    pairs = zip(graph.outputs, results, strict=True)
    outputs = [_end(stored, lowering.as_stored(stored, each), chosen.outputs) for stored, each in pairs]
    outputs += [End("left out", each) for each in dict.fromkeys(lowering.orphans) if each.storage.data is None]
    names = tuple(each.name for each in model.signatures)
    finished = replace(lowering.draft.finish(inputs, outputs), operators=tuple(lowering.rows))
    spans = tuple(_span(graph, stored) for stored in graph.inputs)
    return Model(finished, len(results), spans, lowering.rows, chosen.name or None, names, tuple(causes))


def _chosen(model: ModelFile, name: str | None) -> Signature:
    """The signature of that name. By default it is the first subgraph's, which is what TFLite Micro runs."""
    if name is None:
        return next((each for each in model.signatures if each.subgraph == 0), Signature("", 0, {}, {}))
    known = {each.name: each for each in model.signatures}
    if name not in known:
        names = printable(", ".join(known)) or "none"
        raise CoralsimError(f"the model has no signature {name!r} (it has {names}){printable(suggest(name, known))}")
    return known[name]


def _blank(stored: StoredTensor) -> Tensor:
    require(stored.type in (*TYPES, "uint8"), f"the input {stored.name!r} is {stored.type}")
    require(
        min(stored.shape, default=1) > 0, f"the input {stored.name!r} has the shape {stored.shape}: give it a fixed one"
    )
    check_size(stored.name, stored.shape)
    Format.of(stored)
    return Tensor.empty(stored.shape, stored.type, stored.name)


def _span(graph: Subgraph, stored: StoredTensor) -> tuple[float, float]:
    for operation in graph.operations:
        if operation.operator == "QUANTIZE" and operation.inputs == (stored,) and stored.type == "float32":
            with suppress(Unsupported):
                held = Format.of(operation.outputs[0])
                if held.is_quantized and held.scale < 1e30:
                    limits = np.iinfo(held.dtype)
                    return (limits.min - held.zero_point) * held.scale, (limits.max - held.zero_point) * held.scale
    return -1, 1


def _end(stored: StoredTensor, tensor: Tensor, names: Mapping[StoredTensor, str]) -> End:
    held = Format.of(stored)
    scale = float(held.scales[0]) if held.scales.size else 0.0
    return End(names.get(stored) or stored.name, tensor, scale, held.zero_point + 128 * held.was_unsigned)


def _described(problems: Sequence[Problem]) -> list[str]:
    """One line for each cause, however many operations have it."""
    places = defaultdict(list)
    for operator, place, cause in dict.fromkeys(problems):
        advice = next((f". {text}" for start, text in _ADVICE.items() if operator.startswith(start)), "")
        places[operator, cause or f"it is not supported{advice}"].append(place)
    return [
        printable(f"{operator} ({first}{f' and {len(others)} more' if others else ''}): {cause}")
        for (operator, cause), (first, *others) in places.items()
    ]
