"""The files that `coralsim model` reads its inputs and labels from, and writes its results to."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import click
import numpy as np

from coralsim.cli.data_files import read_array
from coralsim.compiler.graph import Array
from coralsim.errors import CoralsimError
from coralsim.files import STANDARD_OUTPUT, note_input, write_atomically
from coralsim.network import End, Inference, Network
from coralsim.network.classes import class_names, folder_labels
from coralsim.network.ends import place_of
from coralsim.network.header import require_function_name, require_ours_or_absent
from coralsim.network.media import Range, is_media, read_media
from coralsim.program import read_program_file
from coralsim.text import printable, text_of_file

_ASSEMBLY_SUFFIXES = (".s", ".S")
_BY_FOLDER = "folders"
_RANGE = re.compile(r"\s*\[?\s*([-+]?[\d.]+)\s*(?:,|:|\.\.|to)\s*([-+]?[\d.]+)\s*\]?\s*")


@dataclass
class Data:
    """`remarks` say what was done to the files."""

    arrays: list[Array] = field(default_factory=list)
    labels: Array | None = None
    classes: Sequence[str] = ()
    remarks: dict[str, str] = field(default_factory=dict)


def read_data(
    network: Network,
    inputs: Sequence[str],
    quantizes: bool,
    span: str | None,
    labels: str | None,
    classes: str | None,
) -> Data:
    data, scores, files = Data(), network.outputs[0], list[Path]()
    for place, path in sorted(placed(inputs, network.inputs, "input").items()):
        end = network.inputs[place]
        if is_media(Path(path)):
            note_input(path)
            array, found, remark = read_media(path, end, _parsed_range(span))
            files = files or list(found)
            data.arrays.append(array[0] if len(array) == 1 and not Path(path).is_dir() else array)
            data.remarks[end.symbol] = printable(remark + "; --range sets another" * (span is None))
            continue
        data.arrays.append(array := read_array(path))
        if quantizes and array.dtype.kind == "f" and array.dtype != end.dtype:
            data.arrays[-1], clipped = end.quantized(array), end.count_clipped(array)
            data.remarks[end.symbol] = (
                f"made {end.dtype} from {array.dtype}; {clipped:,} of {array.size:,} were clipped"
            )
    if span is not None and not files:
        raise CoralsimError("--range is for pictures and sounds, and no --input is one")
    if not inputs:
        data.remarks["input"] = "seeded and random; give your own with --input"
    if classes is None:
        data.classes = network.classes
    else:
        data.classes = class_names(text_of_file(read_program_file(classes), classes), scores, classes)
    if labels is not None and (not inputs or (labels == _BY_FOLDER and not files)):
        raise CoralsimError(f"--labels {labels} needs an --input{' that is a folder' * (labels == _BY_FOLDER)}")
    if labels == _BY_FOLDER:
        data.labels, data.classes = folder_labels(files, data.classes, scores)
        order = f", where class 0 is {data.classes[0]!r}" if data.classes else ""
        data.remarks["labels"] = printable(f"from each file's folder{order}")
    elif labels is not None:
        data.labels = read_array(labels)
    return data


def _parsed_range(text: str | None) -> Range | None:
    if text is None:
        return None
    try:
        low, high = map(float, found.groups() if (found := _RANGE.fullmatch(text)) else ())
    except ValueError:
        raise click.BadParameter(f"{text!r} is not LOW,HIGH, as in 0,1 or -1,1", param_hint="--range") from None
    return low, high


def header_for(program: str | None, function: str | None) -> str | None:
    if program and program not in STANDARD_OUTPUT and Path(program).suffix not in (*_ASSEMBLY_SUFFIXES, ".elf"):
        raise CoralsimError(f"cannot tell the format of {program}: end its name in .elf or .s")
    if function is None:
        return None
    require_function_name(function)
    if not program or Path(program).suffix not in _ASSEMBLY_SUFFIXES:
        raise CoralsimError("--function needs -o FILE.s, beside which it writes FILE.h")
    require_ours_or_absent(header := Path(program).with_suffix(".h"))
    return str(header)


def placed(texts: Sequence[str], ends: Sequence[End], kind: str) -> dict[int, str]:
    """The file for each end's place. Those without a name take the places that are left, in order."""
    if len(texts) > len(ends):
        raise CoralsimError(f"the model has {len(ends)} {kind}(s), and --{kind} is given {len(texts)} times")
    named, unnamed = {}, []
    for text in texts:
        known = [name for end in ends for name in (end.name, end.symbol) if text.startswith(f"{name}=")]
        name = max(known, key=len, default=text.partition("=")[0])
        # A file's own name may hold a `=`.
        if not known and (name == text or Path(text).exists() or Path(name).is_absolute() or name.startswith(".")):
            unnamed.append(text)
        elif (place := place_of(name, ends, kind)) in named:
            raise CoralsimError(f"the {kind} {name!r} is given twice")
        else:
            named[place] = text[len(name) + 1 :]
    return named | dict(zip((each for each in range(len(ends)) if each not in named), unnamed, strict=False))


def save(
    network: Network,
    run: Inference,
    arrays: list[Array] | None,
    outputs: dict[int, str],
    program: str | None,
    function: str | None,
    header: str | None,
) -> None:
    if program and function and header:
        for path, text in zip((program, header), network.function(function), strict=True):
            write_atomically(path, text)
    elif program:
        write_atomically(program, network.elf(arrays) if program.endswith(".elf") else network.assembly(arrays))
    for place, path in outputs.items():
        np.save(stream := io.BytesIO(), run.outputs[place])
        write_atomically(path, stream.getvalue())
