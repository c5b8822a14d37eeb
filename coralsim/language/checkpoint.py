"""A model as Hugging Face stores it. Only JSON, safetensors and a template are read, so none of its code can run."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16, which safetensors asks for by name.
import numpy as np
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer

from coralsim.compiler.graph import Array, Shape
from coralsim.errors import CoralsimError
from coralsim.files import note_input
from coralsim.language import hub
from coralsim.language.architecture import HEAD, Architecture, read_architecture
from coralsim.language.text import Codec
from coralsim.text import printable

_FLOATS = ("F32", "F16", "BF16", "F64")
_PREFIXES = ("model.", "language_model.", "model.")
# Tensors that the text does not depend on.
_UNUSED = ("vision_tower.", "multi_modal_projector.", "rotary_emb.inv_freq")


@dataclass(frozen=True)
class Checkpoint:
    name: str
    architecture: Architecture
    codec: Codec
    stops: frozenset[int]
    """The tokens that end an answer."""
    read: Callable[[str, slice], Array]
    """Rows of one of `architecture.tensors`, as float32. No whole model is ever held so."""

    def rows(self, matrix: str, rows: slice = slice(None)) -> Array:
        return self.read(f"{matrix}.weight", rows)

    def gain(self, norm: str) -> Array:
        return self.rows(norm) + np.float32(self.architecture.is_gemma)

    def bias(self, matrix: str) -> Array | None:
        is_biased = matrix.split(".", 2)[-1] in self.architecture.biased
        return self.read(f"{matrix}.bias", slice(None)) if is_biased else None


class _Folder:
    """The files of a model. If it is on Hugging Face, its weights are fetched only when they are asked for."""

    def __init__(self, name: str) -> None:
        self.name, self.path, self.is_local = name, Path(name), Path(name).is_dir()
        if self.path.is_file():
            raise CoralsimError(f"{name} is a file; name the folder that has config.json and the .safetensors files")
        if not self.is_local:
            self.path = hub.fetch_settings(name)

    def find(self, file: str) -> Path | None:
        path = self.path / file
        if not self.is_local and file.endswith(".safetensors"):
            hub.fetch_weights(self.name, file, self.path)
        if not path.is_file():
            return None
        note_input(path)
        return path

    def require(self, file: str, why: str = "") -> Path:
        if path := self.find(file):
            return path
        raise CoralsimError(f"{self.name} has no {printable(file)}{why}")

    def damaged(self, part: str, cause: object) -> CoralsimError:
        return CoralsimError(printable(f"{self.name}: {part} is damaged: {cause}"))

    def text(self, file: str) -> str:
        try:
            return self.require(file).read_text(encoding="utf-8-sig")
        except UnicodeError:
            raise CoralsimError(f"{self.name}: {file} is not UTF-8 text") from None

    def json(self, file: str, optional: bool = False) -> dict[str, Any]:
        if optional and not self.find(file):
            return {}
        try:
            value = json.loads(self.text(file))
        except (ValueError, RecursionError) as error:
            raise self.damaged(file, error) from None
        if not isinstance(value, dict):
            raise CoralsimError(f"{self.name}: {file} is not a JSON object")
        return value


def open_checkpoint(
    source: str | os.PathLike[str], admit: Callable[[Architecture], object] = lambda _: None
) -> Checkpoint:
    """Open a folder, or a name on Hugging Face. `admit` may refuse it before its weights are fetched."""
    folder = _Folder(os.fspath(source))
    config = folder.json("config.json")
    architecture = read_architecture(config, f"{folder.name}: config.json")
    admit(architecture)
    stops = folder.json("generation_config.json", optional=True).get("eos_token_id", config.get("eos_token_id"))
    stops = [] if stops is None else stops if isinstance(stops, list) else [stops]
    if any(type(each) is not int for each in stops):
        raise CoralsimError(f"{folder.name}: eos_token_id is {stops!r:.80}, and must be ids")
    known_stops = frozenset(each for each in stops if 0 <= each < architecture.vocabulary)
    return Checkpoint(folder.name, architecture, _codec(folder), known_stops, _reader(folder, architecture))


def _codec(folder: _Folder) -> Codec:
    text = folder.text("tokenizer.json")
    try:
        tokenizer = Tokenizer.from_str(text)
    except Exception as error:  # The library raises nothing narrower.
        raise folder.damaged("tokenizer.json", error) from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    settings = folder.json("special_tokens_map.json", True) | folder.json("tokenizer_config.json", True)
    template = settings.get("chat_template")
    if folder.find("chat_template.jinja"):
        template = folder.text("chat_template.jinja")
    elif isinstance(template, list):
        named = (each for each in template if isinstance(each, dict) and each.get("name") == "default")
        template = next(named, {}).get("template")
    tokens = {key: each.get("content") if isinstance(each, dict) else each for key, each in settings.items()}
    return Codec(tokenizer, template, {key: each for key, each in tokens.items() if key.endswith("_token") and each})


def _files_of_weights(folder: _Folder) -> list[Path]:
    index = "model.safetensors.index.json"
    if not folder.find(index) or (folder.path / "model.safetensors").exists():
        return [folder.require("model.safetensors", "; coralsim reads weights in no other format")]
    shards = folder.json(index).get("weight_map")
    if not isinstance(shards, dict) or any(
        not isinstance(each, str) or Path(each).name != each for each in shards.values()
    ):
        raise CoralsimError(f"{folder.name}: the weight_map of {index} must name files in its own folder")
    return [folder.require(each, f", which {index} names") for each in sorted(set(shards.values()))]


class _Stored(NamedTuple):
    path: Path
    key: str
    shape: Shape
    kind: str


def _open(folder: _Folder, path: Path) -> Any:
    try:
        return safe_open(path, "numpy")
    except SafetensorError as error:
        raise folder.damaged(path.name, error) from None


def _stored_tensors(folder: _Folder) -> Iterator[tuple[str, _Stored]]:
    for path in _files_of_weights(folder):
        file = _open(folder, path)
        for key in file.keys():
            if not any(each in key for each in _UNUSED):
                name, tensor = reduce(str.removeprefix, _PREFIXES, key), file.get_slice(key)
                yield name, _Stored(path, key, tuple(tensor.get_shape()), tensor.get_dtype())


def _reader(folder: _Folder, architecture: Architecture) -> Callable[[str, slice], Array]:
    found = dict(_stored_tensors(folder))
    shapes = architecture.tensors
    for name, shape in shapes.items():
        if name not in found:
            raise CoralsimError(f"{folder.name}: the weights lack {name}")
        if (stored_shape := found[name].shape) != shape:
            raise CoralsimError(f"{folder.name}: {name} has the shape {stored_shape}, and config.json gives it {shape}")
        if (kind := found[name].kind) not in _FLOATS:
            raise CoralsimError(f"{folder.name}: {name} is {kind}, and coralsim reads {', '.join(_FLOATS)}")
    if strays := sorted(found.keys() - shapes.keys() - {f"{HEAD}.weight"}):
        raise CoralsimError(f"{folder.name}: the weights have {strays[0]!r:.80}, for which config.json has no place")

    @lru_cache(1)
    def mapped(name: str) -> Any:
        """A file that stayed mapped would keep all that was read of it in the process's memory."""
        return _open(folder, found[name].path).get_slice(found[name].key)

    def read(name: str, rows: slice) -> Array:
        start, stop, _ = rows.indices(shapes[name][0])
        values: Array = mapped(name)[start:stop].astype(np.float32)
        if not np.isfinite(values).all():
            raise folder.damaged(name, "it has values that are not finite")
        return values

    return read
