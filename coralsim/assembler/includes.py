"""Finding and reading included files, for `#include`, `.include` and `.incbin` alike."""

import os
from collections.abc import Iterable
from pathlib import Path

from coralsim.assembler.diagnostics import Line, Problem
from coralsim.assembler.text import read_source
from coralsim.errors import CoralsimError

MAX_INCLUDE_DEPTH = 64
MAX_INCLUDES = 10_000


class Includes:
    def __init__(self, folders: Iterable[str | os.PathLike[str]]) -> None:
        self.folders = [Path(folder) for folder in folders]
        self._texts: dict[Path, str] = {}
        self._seen: set[str] = set()
        self._count = 0

    def find(self, name: str, line: Line) -> Path:
        """Looks beside the including file, then in each -I folder, then in the current one."""
        folders = list(dict.fromkeys([Path(line.file).parent, *self.folders, Path()]))
        for folder in folders:
            if os.path.exists(folder / name):  # noqa: PTH110 (Path.exists raises on an over-long name)
                return folder / name
        searched = ", ".join(str(folder) for folder in folders)
        raise Problem(f"cannot find '{name}' in {searched}; name its folder with -I", name)

    def read(self, path: Path, line: Line) -> str:
        """A file may include itself behind a condition, so a cycle shows only by never ending."""
        self._count += 1
        if self._count > MAX_INCLUDES:
            raise Problem(f"more than {MAX_INCLUDES:,} includes")
        chain = [str(path), line.file]
        while line.caller is not None:
            if not line.macro:
                chain.append(line.caller.file)
            line = line.caller
        if len(chain) > MAX_INCLUDE_DEPTH:
            names = [os.path.realpath(file) for file in chain]
            if names[0] not in names[1:]:
                raise Problem(f"includes are nested more than {MAX_INCLUDE_DEPTH} deep")
            cycle = chain[: names.index(names[0], 1) + 1]
            raise Problem(f"include cycle: {' includes '.join(Path(file).name for file in reversed(cycle))}")
        if path not in self._texts:
            try:
                self._texts[path] = read_source(path)
            except CoralsimError as error:
                raise Problem(str(error)) from None
        return self._texts[path]

    def is_new(self, file: str) -> bool:
        """True the first time that it is asked about a file."""
        count = len(self._seen)
        self._seen.add(os.path.realpath(file))
        return len(self._seen) > count
