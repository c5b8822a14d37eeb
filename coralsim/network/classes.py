"""A classifier's classes: their names, the right one for each call, and how often a network finds it."""

import io
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from math import prod
from pathlib import Path

import numpy as np

from coralsim.compiler.graph import Array
from coralsim.errors import CoralsimError
from coralsim.network.ends import End
from coralsim.text import decoded

_LARGEST_LIST = 4 << 20


def _count(scores: End) -> int:
    """A single score is the chance of class 1."""
    return max(2, prod(scores.shape))


def class_names(text: str, scores: End, source: object) -> list[str]:
    names = [line.strip() for line in text.strip().splitlines()]
    if len(names) != _count(scores):
        raise CoralsimError(f"{source} has {len(names):,} lines, and the model has {_count(scores):,} classes")
    # Some tools start each line with its number.
    numbered = [re.fullmatch(rf"{index}[:,]?\s+(.+)", name) for index, name in enumerate(names)]
    return [each[1] for each in numbered if each] if all(numbered) else names


def packed_class_names(model: bytes, scores: End) -> list[str]:
    """TFLite's metadata is a zip archive at the end of the file. Empty if it has no list that fits."""
    with suppress(Exception), zipfile.ZipFile(io.BytesIO(model)) as archive:
        for name in (each for each in archive.namelist()[:16] if each.endswith(".txt")):
            with suppress(CoralsimError), archive.open(name) as file:
                return class_names(decoded(file.read(_LARGEST_LIST)), scores, name)
    return []


def folder_labels(files: Sequence[Path], names: Sequence[str], scores: End) -> tuple[Array, Sequence[str]]:
    """Each file's folder names its class. With no `names`, the folders are in order of number, or else of name."""
    folders = [each.parent.name for each in files]
    if not names and all(each.isascii() and each.isdigit() for each in folders):
        return np.array(list(map(int, folders))), names
    if not names and len(names := sorted(set(folders))) != _count(scores):
        raise CoralsimError(
            f"there are {len(names):,} folders for {_count(scores):,} classes: name the classes in order with --classes"
        )
    numbers = {name: index for index, name in enumerate(names)}
    if strays := [each for each in folders if each not in numbers]:
        raise CoralsimError(f"the folder {strays[0]!r} is not the name of a class")
    return np.array([numbers[each] for each in folders]), names


def checked_labels(labels: Array, calls: int, scores: End) -> Array:
    """One class for each call. It may come as a row that is 1 at that class and 0 elsewhere."""
    labels, count = np.atleast_1d(labels), _count(scores)
    if len(labels) != calls or labels.dtype.kind not in "biuf":
        raise CoralsimError(
            f"the labels are {labels.dtype} of {labels.shape}, and must be a class for each of {calls:,} calls"
        )
    rows = labels.reshape(calls, -1)
    if rows.shape[1] == count and np.isin(rows, (0, 1)).all() and (rows.sum(1) == 1).all():
        return np.asarray(rows.argmax(1))
    is_index = scores.dtype.kind == "i" and not scores.scale and prod(scores.shape) == 1
    if rows.shape[1] != 1 or not (is_index or np.isin(rows, np.arange(count)).all()):
        raise CoralsimError(f"each label must be a whole number from 0 to {count - 1:,}, or a row with a single 1")
    return rows[:, 0]


def accuracy_of(outputs: Array, labels: Array, scores: End) -> float:
    """A single integer that is not quantized is taken for the class itself, as ARG_MAX gives it."""
    rows = scores.real(outputs).reshape(len(labels), -1)
    is_chance = scores.scale or scores.dtype.kind == "f"
    found = rows.argmax(1) if rows.shape[1] > 1 else rows[:, 0] > 0.5 if is_chance else rows[:, 0]
    return float(np.mean(found == labels))
