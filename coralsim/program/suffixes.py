"""Which files are for a compiler."""

from pathlib import Path


def is_c(file: Path) -> bool:
    return file.suffix.lower() == ".c"


def is_cxx(file: Path) -> bool:
    return file.suffix.lower() in (".cc", ".cpp", ".cxx", ".c++")


def is_source(file: Path) -> bool:
    others = ".s", ".sx", ".asm", ".inc", ".h", ".hh", ".hpp", ".ld", ".lds", ".toml", ".py"
    return is_c(file) or is_cxx(file) or file.suffix.lower() in others
