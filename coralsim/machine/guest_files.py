"""The files that a guest opens, all inside one folder. Failures are OSErrors, whose numbers the guest receives."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from coralsim.errors import CoralsimError

MOST_OPEN_FILES = 256
LARGEST_FILE = 1 << 31

# The guest passes Linux's flags, whatever the host is.
_ACCESS_MODES = (os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_RDWR)
_CREATION_FLAGS = {0x40: os.O_CREAT, 0x80: os.O_EXCL, 0x200: os.O_TRUNC}
_APPEND = 0x400
_SAFETY_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_FIRST_NUMBER = 3


class Refused(PermissionError):
    """coralsim, not the host's system, denied the access."""

    def __init__(self, reason: str) -> None:
        super().__init__(errno.EACCES, reason)


class _OpenFile(NamedTuple):
    name: str
    flags: int
    position: int


class GuestFiles:
    """No host file stays open between calls, so the open files are plain data that a snapshot can hold."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self.folder = None if folder is None else Path(os.path.realpath(folder))
        if self.folder is not None and not self.folder.is_dir():
            raise CoralsimError(f"the guest's files cannot be in {folder}: it is not a folder")
        self._files: dict[int, _OpenFile] = {}

    def open(self, name: str, flags: int) -> int:
        if len(self._files) >= MOST_OPEN_FILES:
            raise OSError(errno.EMFILE, "too many open files")
        creation = sum(host_flag for flag, host_flag in _CREATION_FLAGS.items() if flags & flag)
        with self._opened(name, _ACCESS_MODES[flags & 3] | creation):
            number = next(each for each in range(_FIRST_NUMBER, 2 * MOST_OPEN_FILES) if each not in self._files)
            self._files[number] = _OpenFile(name, flags, 0)
        return number

    def close(self, number: int) -> None:
        self._file(number)
        del self._files[number]

    def read(self, number: int, size: int) -> bytes:
        with self._positioned(number) as handle:
            return os.read(handle, min(size, os.fstat(handle).st_size))

    def write(self, number: int, data: bytes) -> int:
        with self._positioned(number) as handle:
            position = os.lseek(handle, 0, os.SEEK_END if self._files[number].flags & _APPEND else os.SEEK_CUR)
            if position + len(data) > LARGEST_FILE:
                raise OSError(errno.EFBIG, "file too large")
            return os.write(handle, data)

    def seek(self, number: int, offset: int, whence: int) -> int:
        if whence not in (os.SEEK_SET, os.SEEK_CUR, os.SEEK_END):
            raise OSError(errno.EINVAL, "unknown origin")
        with self._positioned(number) as handle:
            return os.lseek(handle, offset, whence)

    def save(self) -> list[list[Any]]:
        return [[number, *file] for number, file in self._files.items()]

    def restore(self, saved: list[list[Any]]) -> None:
        self._files = {number: _OpenFile(*file) for number, *file in saved}

    def _file(self, number: int) -> _OpenFile:
        if number not in self._files:
            raise OSError(errno.EBADF, "not an open file")
        return self._files[number]

    @contextmanager
    def _positioned(self, number: int) -> Iterator[int]:
        file = self._file(number)
        with self._opened(file.name, _ACCESS_MODES[file.flags & 3]) as handle:
            os.lseek(handle, file.position, os.SEEK_SET)
            yield handle
            self._files[number] = file._replace(position=os.lseek(handle, 0, os.SEEK_CUR))

    @contextmanager
    def _opened(self, name: str, flags: int) -> Iterator[int]:
        if self.folder is None:
            raise Refused(f"the guest may not open {name!r}: name a folder with --files DIR, or Machine(files=DIR)")
        path = Path(os.path.realpath(self.folder / name))
        if not path.is_relative_to(self.folder):
            raise Refused(f"the guest may not open {name!r}: it is outside {self.folder}")
        if path.exists() and not stat.S_ISREG(path.stat().st_mode):
            raise Refused(f"the guest may not open {name!r}: it is not a regular file")
        handle = os.open(path, flags | _SAFETY_FLAGS, 0o666)
        try:
            yield handle
        finally:
            os.close(handle)
