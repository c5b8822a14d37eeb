"""A plug-in: all that one file, module or function declares. Loading a file runs it, so only a user may name one."""

import hashlib
import os
import traceback
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar

from coralsim.config.settings import Setting
from coralsim.errors import CoralsimError
from coralsim.hardware.declarations import DECLARED, MEANS, Variable
from coralsim.hardware.files import Sources, read_source, run_file

Kind = TypeVar("Kind")

_PACKAGE = str(Path(__file__).parent.parent) + os.sep


class PluginError(CoralsimError):
    """A plug-in's own code failed. The message has its traceback."""


class Plugin:
    """Two are equal if they are of the same file with the same content, or have the same declarations."""

    def __init__(self, name: str, declarations: Iterable[object], sources: Sources | None = None) -> None:
        self.name = name
        self.declarations = tuple(declarations)
        # Only of a file.
        self.sources = sources or {}
        self.path = next(iter(self.sources), "")
        if not self.declarations:
            raise CoralsimError(f"the plug-in {name} declares nothing; `from coralsim.hardware import instruction`")

    def all(self, kind: type[Kind]) -> list[Kind]:
        return [each for each in self.declarations if isinstance(each, kind)]

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(b"\0".join(self.sources.values()) or _pickled(self.declarations)).hexdigest()[:16]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plugin) and (self.name, self.declarations) == (other.name, other.declarations)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<plug-in {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Its code travels with it, since a worker of a cluster does not have the user's files."""
        if self.path:
            return _of_sources, (self.sources,)
        return _unpickled, (self.name, _pickled(self.declarations))


Source = str | os.PathLike[str] | ModuleType | Callable[..., Any] | Plugin


def load_plugin(source: Source) -> Plugin:
    """Load a Python file by its path, or take a module, or one decorated function or class."""
    if isinstance(source, Plugin):
        return source
    if isinstance(source, str | os.PathLike):
        return _of_file(Path(source))
    if isinstance(source, ModuleType):
        return Plugin(source.__name__, _declared_in(vars(source)))
    if not _meant_by(source):
        raise CoralsimError(f"{source!r} is no plug-in: name a Python file, a module, or one declaration")
    return Plugin(source.__name__, [*_shared_by(source), *_meant_by(source)])


def _meant_by(meaning: object) -> list[object]:
    return list(vars(meaning).get(MEANS, ())) if isinstance(meaning, FunctionType | type) else []


def _shared_by(meaning: Any) -> Iterable[object]:
    """The settings and the state of its module. A notebook's cell may have run twice, and then the later counts."""
    latest: dict[str, object] = {}
    for each in getattr(meaning, DECLARED):
        if isinstance(each, Setting | Variable):
            latest[each.key if isinstance(each, Setting) else each.name] = each
    return latest.values()


def _declared_in(namespace: dict[str, Any]) -> list[object]:
    """Its own declarations, and those of the functions and classes that it imports."""
    found: list[object] = list(namespace.get(DECLARED, ()))
    for each in list(namespace.values()):
        found += [*_shared_by(each), *meant] if (meant := _meant_by(each)) else []
    return list({id(each): each for each in found}.values())


# A file runs once in a process for as long as it and its neighbours stay, so machines that name it have equal settings.
_loaded: dict[str, Plugin] = {}


def _of_file(path: Path) -> Plugin:
    source, name = read_source(path), str(path.resolve())
    known = _loaded.get(name)
    files = [each for each in known.sources if each != name and Path(each).is_file()] if known else []
    return _of_sources({name: source} | {each: read_source(Path(each)) for each in files})


def _of_sources(sources: Sources) -> Plugin:
    path = next(iter(sources))
    if path not in _loaded or _loaded[path].sources != sources:
        try:
            module = run_file(sources)
        except CoralsimError as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in sources]
            raise CoralsimError(f"{frames[-1].filename}:{frames[-1].lineno}: error: {error}") from None
        except (Exception, SystemExit) as error:
            raise failure(f"the plug-in {Path(path).name} failed as it was loaded", error) from error
        _loaded[path] = Plugin(Path(path).name, _declared_in(vars(module)), sources)
    return _loaded[path]


def failure(what: str, error: BaseException) -> PluginError:
    """An error that shows the traceback of the plug-in's code, and none of coralsim's."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        frame for frame in report.stack if not frame.filename.startswith((_PACKAGE, "coralsim/", "<frozen"))
    ]
    return PluginError(f"{what}:\n{''.join(report.format()).rstrip()}")


def _pickled(declarations: tuple[object, ...]) -> bytes:
    import cloudpickle

    return bytes(cloudpickle.dumps(declarations))


def _unpickled(name: str, pickled: bytes) -> Plugin:
    import pickle

    return Plugin(name, pickle.loads(pickled))
