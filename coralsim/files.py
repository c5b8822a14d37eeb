"""Writing output files so that a failure leaves an existing file as it was."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from coralsim.errors import CoralsimError

STANDARD_OUTPUT = ("-", "/dev/stdout")


@contextmanager
def atomic_writer(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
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
        if given.is_file() and not os.access(given, os.W_OK):
            raise CoralsimError(f"cannot write {given}: it is read-only")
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


def write_atomically(path: str | os.PathLike[str], content: bytes | str) -> None:
    """Replace `path` with `content` in one step. Text is written as UTF-8."""
    with atomic_writer(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)
