"""Users' own functions, in the place of a layer or of an operator that coralsim does not know."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from coralsim.errors import CoralsimError
from coralsim.files import note_input


class Replacement(NamedTuple):
    source: Path
    function: str


def replacements_of(given: Mapping[int | str, str | os.PathLike[str]]) -> dict[str, Replacement]:
    """The replacements by a layer's number or an operator's name.

    Each is FILE:FUNCTION, or a FILE named after its function.
    """
    found = {}
    for key, text in given.items():
        named = re.fullmatch(r"(.+):(\w+)", os.fspath(text), re.ASCII | re.DOTALL)
        source = Path(named[1] if named else text).expanduser()
        function = named[2] if named else source.stem
        if not (function.isascii() and function.isidentifier()):
            raise CoralsimError(f"{function!r} cannot name a C function: name it, as in {source}:my_function")
        if not source.is_file():
            raise CoralsimError(f"cannot read {source}: there is no such file")
        note_input(source)
        found[str(key).strip()] = Replacement(source, function)
    return found
