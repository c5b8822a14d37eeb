"""A machine's whole state, in memory and as a file."""

import json
import os
import sys
import warnings
import zlib
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from typing import IO, TYPE_CHECKING, Any

from coralsim.config import Config
from coralsim.config.config import PLUGINS, with_plugins
from coralsim.errors import CoralsimError, CoralsimWarning
from coralsim.files import atomic_writer
from coralsim.machine.early_inputs import EarlyInput
from coralsim.machine.loader import HardFloatProgram
from coralsim.machine.result import Diagnostic
from coralsim.memory.pages import PAGE_SIZE
from coralsim.program import Program, Section, Symbol

if TYPE_CHECKING:
    from coralsim.hardware.plugin import Source as PluginSource

FORMAT = "coralsim-snapshot"
FILE_VERSION = 1
# Of the state of the pipeline. Raise it with any change to a `record` method, and have `Tape` read the old one too.
TIMING_LAYOUT = 2
# The first release wrote a checksum of its source in that place.
_FIRST_TIMING_LAYOUT = 3677893724
_LARGEST_STATE = 64 << 20


@dataclass(frozen=True)
class Snapshot:
    """Everything that decides how a run goes on. Snapshots of one machine share the pages that did not change."""

    cycles: int | None
    instructions: int
    config: Config = field(repr=False)
    program: Program = field(repr=False)
    _state: dict[str, Any] = field(repr=False)
    _pages: dict[int, bytes] = field(repr=False)
    _output: tuple[bytes, ...] = field(repr=False, compare=False)
    _diagnostics: tuple[Diagnostic, ...] = field(repr=False)
    _early_inputs: tuple[EarlyInput, ...] = field(default=(), repr=False)
    _companions: dict[object, Any] = field(default_factory=dict, repr=False, compare=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `Machine.from_snapshot`."""
        import zipfile

        program = self.program
        header = {
            "format": FORMAT,
            "version": FILE_VERSION,
            "cycles": self.cycles,
            "instructions": self.instructions,
            "preset": self.config.preset,
            "settings": self.config.changes,
            "plugins": [[each.name, each.digest] for each in self.config.plugins],
            "program": {
                "name": program.name,
                "entry": program.entry,
                "hard_float": isinstance(program, HardFloatProgram),
                "sections": program.sections,
                "symbols": program.symbols,
            },
            "timing_model": TIMING_LAYOUT,
            "state": self._state,
            "diagnostics": [asdict(each) for each in self._diagnostics],
            "pages": list(self._pages),
            "early_inputs": [(address, len(content)) for address, content in self._early_inputs],
        }
        with atomic_writer(path) as stream, zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("state.json", json.dumps(header))
            archive.writestr("output.bin", b"".join(self._output))
            contents = [*self._pages.values(), *(each.content for each in self._early_inputs)]
            archive.writestr("memory.bin", b"".join(contents), compresslevel=1)


def unshared_size(snapshot: Snapshot, other: Snapshot) -> int:
    """About how many bytes of the host's memory a snapshot takes, beside what it shares with another."""
    unshared = sum(page is not other._pages.get(address) for address, page in snapshot._pages.items())
    return unshared * PAGE_SIZE + sys.getsizeof(snapshot._pages)


def read_snapshot(path: str | os.PathLike[str], plugins: "Collection[PluginSource]" = ()) -> Snapshot:
    """If another timing model wrote the file, the state has no "pipeline"."""
    import zipfile

    loaded = with_plugins({}, plugins)
    try:
        with zipfile.ZipFile(path) as archive:
            with archive.open("state.json") as stream:
                header = json.loads(stream.read(_LARGEST_STATE))
            if header["format"] != FORMAT:
                raise ValueError(header["format"])
            if header["version"] != FILE_VERSION:
                raise CoralsimError(
                    f"{path} is a snapshot of version {header['version']}, and this coralsim reads version "
                    f"{FILE_VERSION}: upgrade coralsim"
                )
            is_same_hardware = _compare_plugins(path, header.get("plugins", []), loaded)
            config = Config(header["preset"], header["settings"] | loaded)
            with archive.open("output.bin") as stream:
                output = stream.read(_LARGEST_STATE)
            with archive.open("memory.bin") as stream:
                pages = {address: stream.read(PAGE_SIZE) for address in header["pages"]}
                early = tuple(_read_early_input(stream, config, *each) for each in header.get("early_inputs", ()))
        for address, page in pages.items():
            if address % PAGE_SIZE or len(page) != PAGE_SIZE or config.region_at(address) is None:
                raise ValueError(f"the page at {address}")
        stored = header["program"]
        program = (HardFloatProgram if stored["hard_float"] else Program)(
            entry=stored["entry"],
            segments=(),
            sections=tuple(Section(*each) for each in stored["sections"]),
            symbols=tuple(Symbol(*each) for each in stored["symbols"]),
            name=stored["name"],
        )
        state = header["state"]
        if header["timing_model"] not in (TIMING_LAYOUT, _FIRST_TIMING_LAYOUT) or not is_same_hardware:
            del state["pipeline"]
        diagnostics = tuple(Diagnostic(**each) for each in header["diagnostics"])
        counts = header["cycles"], header["instructions"]
        return Snapshot(*counts, config, program, state, pages, (output,), diagnostics, early)
    except OSError as error:
        raise CoralsimError(f"cannot read {path}: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise damaged(path, error) from None


def _read_early_input(stream: IO[bytes], config: Config, address: int, size: int) -> EarlyInput:
    if size < 0 or config.region_at(address, size) is None or len(content := stream.read(size)) != size:
        raise ValueError(f"the input at {address}")
    return EarlyInput(address, content)


def _compare_plugins(path: str | os.PathLike[str], needed: list[list[str]], loaded: dict[str, Any]) -> bool:
    """Whether they are just those that it was taken with, in their order, so that their units' state still fits."""
    given = [[each.name, each.digest] for each in loaded[PLUGINS].plugins] if loaded else []
    for name, digest in needed:
        if [name, digest] in given:
            continue
        if name not in dict(given):
            raise CoralsimError(
                f"{path} needs the plug-in {name!r}, and a snapshot runs no code by itself: "
                f"pass plugins=[{name!r}] to Machine.from_snapshot if you trust it"
            )
        warnings.warn(f"the plug-in {name} has changed since {path} was saved", CoralsimWarning, stacklevel=4)
    return given == needed


def damaged(path: str | os.PathLike[str], error: Exception) -> CoralsimError:
    return CoralsimError(f"{path} is not a coralsim snapshot, or is damaged ({type(error).__name__}: {error})")
