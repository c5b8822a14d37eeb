"""What is compiled once, in the user's cache folder. Each entry ends in a digest, so a damaged one is made again."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from coralsim.errors import CoralsimError
from coralsim.files import write_atomically
from coralsim.resources import FIRMWARE

_DIGEST_BYTES = hashlib.sha256().digest_size


class Cache:
    """An entry is written in one step, so processes that share the folder at worst make the same one twice."""

    def __init__(self) -> None:
        self._folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "coralsim")  # noqa: PTH111
        recipes = [
            *Path(__file__).parent.glob("*.py"),
            *(file for folder in ("include", "runtime", "library") for file in (FIRMWARE / folder).rglob("*.*")),
        ]
        self._recipes = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(recipes))).digest()

    def get(self, name: str, inputs: object, make: Callable[[Path], bytes]) -> bytes:
        """`inputs` are all that the entry depends on beside coralsim's own files. `make` is given an empty folder."""
        key = hashlib.sha256(self._recipes + repr((name, inputs)).encode()).digest()
        file = self._folder / f"{Path(name).stem}-{key.hex()[:16]}"
        with contextlib.suppress(OSError):
            stored = file.read_bytes()
            content = stored[:-_DIGEST_BYTES]
            if stored[-_DIGEST_BYTES:] == hashlib.sha256(key + content).digest():
                return content
        with tempfile.TemporaryDirectory(prefix="coralsim-") as scratch:
            content = make(Path(scratch))
        with contextlib.suppress(OSError, CoralsimError):
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(file, content + hashlib.sha256(key + content).digest())
        return content
