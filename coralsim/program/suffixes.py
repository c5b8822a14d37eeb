"""Which files are for a compiler."""

from pathlib import Path


def is_c(file: Path) -> bool:
    return file.suffix.lower() == ".c"


def is_cxx(file: Path) -> bool:
    return file.suffix.lower() in (".cc", ".cpp", ".cxx", ".c++")
