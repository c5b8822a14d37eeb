"""Writing output files so that nothing is lost: a failure leaves an old file as it was, and no input is replaced."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from coralsim.errors import CoralsimError

STANDARD_OUTPUT = ("-", "/dev/stdout")

AnyPath = str | os.PathLike[str]


@dataclass
class _Ledger:
    """What one command reads and writes, by the files' identities, with their names as the user gave them."""

    inputs: dict[object, str] = field(default_factory=dict)
    outputs: dict[object, str] = field(default_factory=dict)


_LEDGER: ContextVar[_Ledger | None] = ContextVar("ledger", default=None)


@contextmanager
def guarded() -> Iterator[None]:
    """Within the block, no file that is read can be written, whichever comes first."""
    token = _LEDGER.set(_Ledger())
    try:
        yield
    finally:
        _LEDGER.reset(token)


def _identity(path: AnyPath) -> object:
    """None for what cannot be lost, such as a pipe."""
    if os.fspath(path) in STANDARD_OUTPUT:
        return None
    try:
        found = Path(path).stat()
    except OSError:
        return os.path.realpath(path)
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def _refuse_to_replace(output: AnyPath, given: AnyPath) -> CoralsimError:
    return CoralsimError(f"the output {output} would replace the input {given}; name another")


def note_input(path: AnyPath) -> None:
    if (ledger := _LEDGER.get()) and (identity := _identity(path)):
        if identity in ledger.outputs:
            raise _refuse_to_replace(ledger.outputs[identity], path)
        ledger.inputs[identity] = os.fspath(path)


def claim_outputs(*paths: AnyPath | None) -> None:
    """Find a mistake in an output's name before the work, not after it."""
    ledger = _LEDGER.get() or _Ledger()
    for path in filter(None, paths):
        require_writable(path)
        identity = _identity(path)
        if identity in ledger.outputs:
            raise CoralsimError(f"two outputs would go to {path}, and one would be lost; name another")
        if identity:
            ledger.outputs[identity] = os.fspath(path)


def require_writable(path: AnyPath) -> None:
    if os.fspath(path) in STANDARD_OUTPUT:
        return
    if (ledger := _LEDGER.get()) and (given := ledger.inputs.get(_identity(path))):
        raise _refuse_to_replace(path, given)
    target = Path(os.path.realpath(path))
    if Path(path).exists() and not Path(path).is_file() and not target.is_dir():
        return
    if target.is_dir() or not target.parent.is_dir():
        raise CoralsimError(f"cannot write {path}: {'it is a folder' if target.is_dir() else 'its folder is missing'}")
    if target.is_file() and not os.access(target, os.W_OK):
        raise CoralsimError(f"cannot write {path}: it is read-only")
    if not os.access(target.parent, os.W_OK):
        raise CoralsimError(f"cannot write {path}: its folder is read-only")


@contextmanager
def atomic_writer(path: AnyPath) -> Iterator[BinaryIO]:
    """Open a binary stream whose content replaces `path` only if the block ends without an exception.

    `-` is standard output. A device or a pipe cannot be replaced, and is written directly.
    """
    if os.fspath(path) in STANDARD_OUTPUT:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    given = Path(path)
    # Resolved, so that a symbolic link stays one and its target changes.
    target = Path(os.path.realpath(given))
    temporary = target.parent / f".{target.name[:40]}.{os.urandom(4).hex()}.tmp"
    try:
        direct = given.exists() and not given.is_file()
        require_writable(given)
        stream = given.open("wb") if direct else temporary.open("xb")
    except OSError as error:
        raise CoralsimError(f"cannot write {given}: {error.strerror}") from None
    try:
        with stream:
            yield stream
        if not direct:
            if target.exists():
                temporary.chmod(stat.S_IMODE(target.stat().st_mode))
            temporary.replace(target)
    finally:
        if not direct:
            temporary.unlink(missing_ok=True)


def write_atomically(path: AnyPath, content: bytes | str) -> None:
    """Replace `path` with `content` in one step. Text is written as UTF-8."""
    with atomic_writer(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)
