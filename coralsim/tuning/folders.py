"""The folder of a guest's files as data, so that every point, on any machine, starts from the same ones."""

import os
from collections.abc import Iterable
from pathlib import Path

from coralsim.errors import CoralsimError
from coralsim.program import read_program_file

MOST_BYTES = 256 << 20
MOST_ENTRIES = 10_000

# The content of each relative path; None for a folder.
Folder = dict[str, bytes | None]


def read_folder(folder: Path, leave_out: Iterable[Path]) -> Folder:
    """All that a guest could open in it: no link leads out, and only regular files count."""
    root = Path(os.path.realpath(folder))
    if not root.is_dir():
        raise CoralsimError(f"the guest's files cannot be in {folder}: it is not a folder")
    left_out = {Path(os.path.realpath(path)) for path in leave_out}
    entries: Folder = {}
    size = 0
    for path in root.rglob("*"):
        target = Path(os.path.realpath(path))
        if target.is_relative_to(root) and target not in left_out and (target.is_file() or target.is_dir()):
            size += target.stat().st_size if target.is_file() else 0
            if size > MOST_BYTES or len(entries) == MOST_ENTRIES:
                raise CoralsimError(
                    f"every point gets a copy of {folder}, so it may hold at most {MOST_ENTRIES:,} files and "
                    f"{MOST_BYTES >> 20} MiB; name a folder with only what the guest reads"
                )
            entries[path.relative_to(root).as_posix()] = read_program_file(target) if target.is_file() else None
    return dict(sorted(entries.items()))


def write_folder(root: Path, folder: Folder) -> None:
    for name, content in folder.items():
        if content is None:
            (root / name).mkdir()
        else:
            (root / name).write_bytes(content)
