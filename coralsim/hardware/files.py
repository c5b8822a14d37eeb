"""Running a plug-in's file. The modules beside it that it imports are part of it, and travel with it."""

import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from itertools import count
from pathlib import Path
from types import ModuleType

from coralsim.config.settings import MIB
from coralsim.errors import CoralsimError
from coralsim.files import note_input

# The content of each file by its path, the plug-in's own first.
Sources = dict[str, bytes]

_LARGEST_FILE = 16 * MIB
_numbers = count()


def read_source(path: Path) -> bytes:
    note_input(path)
    try:
        with path.open("rb") as file:
            source = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise CoralsimError(f"cannot read the plug-in {path}: {error.strerror}") from None
    if len(source) > _LARGEST_FILE or b"\0" in source:
        raise CoralsimError(f"{path} is no plug-in, which is a Python file in UTF-8 of at most 16 MiB")
    return source


class _Neighbours(MetaPathFinder, Loader):
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._folder = Path(next(iter(sources))).parent
        self.imported: list[str] = []

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        file = self._folder / f"{name}.py"
        if path is not None or name in sys.stdlib_module_names or not (str(file) in self._sources or file.is_file()):
            return None
        if str(file) not in self._sources:
            self._sources[str(file)] = read_source(file)
        self.imported.append(name)
        return ModuleSpec(name, self, origin=str(file))

    def exec_module(self, module: ModuleType) -> None:
        self.run(module, str(self._folder / f"{module.__name__}.py"))

    def run(self, module: ModuleType, path: str) -> None:
        module.__file__ = path
        exec(compile(self._sources[path], path, "exec", dont_inherit=True), vars(module))


def run_file(sources: Sources) -> ModuleType:
    """It adds to `sources` the neighbours that it reads."""
    module, neighbours = ModuleType(f"coralsim_plugin_{next(_numbers)}"), _Neighbours(sources)
    # Dataclasses look their module up there.
    sys.modules[module.__name__] = module
    sys.meta_path.insert(0, neighbours)
    try:
        neighbours.run(module, next(iter(sources)))
    finally:
        sys.meta_path.remove(neighbours)
        # Another plug-in may have a neighbour of the same name.
        for name in neighbours.imported:
            sys.modules.pop(name, None)
    return module
