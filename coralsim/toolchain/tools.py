"""Running compilers and linkers."""

import os
import shlex
import subprocess
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from coralsim.errors import CoralsimError

Item = TypeVar("Item")
Made = TypeVar("Made")


def run(command: Sequence[str | Path], folder: Path | None = None, text: bytes = b"") -> str:
    """Return the tool's messages, or raise them if it fails."""
    # The linker's messages are read, so they must be in English.
    environment = os.environ | {"LANGUAGE": "en"}
    try:
        done = subprocess.run(command, cwd=folder, input=text, capture_output=True, env=environment)
    except (OSError, ValueError) as error:
        raise CoralsimError(f"cannot run {command[0]}: {error}") from None
    messages = done.stderr.decode(errors="replace").strip()
    if done.returncode:
        raise CoralsimError(messages or f"{command[0]} failed with status {done.returncode}")
    return messages


def ask(*command: str) -> str:
    """What a tool prints, or nothing if it fails."""
    try:
        done = subprocess.run(command, input="", capture_output=True, text=True, errors="replace")
    except OSError:
        return ""
    return "" if done.returncode else done.stdout.strip()


def side_by_side(make: Callable[[Item], Made], items: Iterable[Item]) -> list[Made]:
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        return list(pool.map(make, items))
    finally:
        pool.shutdown(cancel_futures=True)


def flags_in(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise CoralsimError(f"cannot read {variable}: {error}") from None
