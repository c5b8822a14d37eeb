"""Which modules mypyc compiles, and the choice between the extension and their source.

Python prefers an extension to the source beside it however old the extension is, so the build records a digest of
what it compiled, and a mismatch falls back to the source.
"""

import os
import sys
import zlib
from importlib.machinery import EXTENSION_SUFFIXES, SOURCE_SUFFIXES, FileFinder, SourceFileLoader
from pathlib import Path

PACKAGE = Path(__file__).absolute().parent
STAMP = "_extension.digest"
COMPILED = (
    "check/live/*.py",
    "core/**/*.py",
    "debug/control/probe.py",
    "engines/*.py",
    "events.py",
    "isa/csrs.py",
    "isa/kinds.py",
    "isa/mtype.py",
    "isa/vtype.py",
    "machine/errata/*.py",
    "machine/polling.py",
    "machine/runner.py",
    "machine/sprint.py",
    "memory/*.py",
    "profile/recording/*.py",
    "timing/**/*.py",
)
# The other modules that mypyc reads, and whose constants and layouts it bakes in. To the build, the rest have no types.
CONSULTED = (
    "config/devices.py",
    "errors.py",
    "isa/foreign.py",
    "isa/operands.py",
    "isa/row.py",
    "isa/table.py",
    "isa/traits.py",
)


def compiled_sources() -> list[Path]:
    return sorted(path for pattern in COMPILED for path in PACKAGE.glob(pattern) if path.name != "__init__.py")


def visible_sources() -> list[Path]:
    """All that the build lets mypyc see, so nothing else can find its way into the extension."""
    modules = compiled_sources() + [PACKAGE / name for name in CONSULTED]
    packages = {folder for path in modules for folder in path.parents if PACKAGE in folder.parents}
    return modules + sorted(folder / "__init__.py" for folder in packages)


def source_digest() -> str:
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in visible_sources())):08x}"


def choose_implementation() -> str | None:
    """Make later imports use the source unless the extension is current. Return why it is not in use, if so."""
    stamp = PACKAGE / STAMP
    if os.environ.get("CORALSIM_UNCOMPILED"):
        reason = "CORALSIM_UNCOMPILED is set"
    elif not (stamp.exists() and (PACKAGE / f"events{EXTENSION_SUFFIXES[0]}").exists()):
        reason = "the extension was not built for this Python; install a C compiler, then reinstall coralsim"
    elif stamp.read_text() != source_digest():
        reason = "the source changed after the extension was built; reinstall coralsim, or run `make build`"
    else:
        return None
    for folder in {str(path.parent) for path in compiled_sources()}:
        sys.path_importer_cache[folder] = FileFinder(folder, (SourceFileLoader, SOURCE_SUFFIXES))
    return reason
