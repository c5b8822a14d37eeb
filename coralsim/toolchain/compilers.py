"""Finding a clang that can build for the CoralNPU, and the linker that goes with it."""

import importlib.util
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from coralsim.config import Config
from coralsim.config.extensions import OLDEST_CLANG, macros_of, march_of
from coralsim.errors import CoralsimError

_VERSIONED_NAME = re.compile(r"clang-(\d+)(?:\.exe)?")


@dataclass(frozen=True)
class Compiler:
    clang: tuple[str, ...]
    linker: tuple[str, ...]
    version: str

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    def target_flags(self, config: Config) -> list[str]:
        """The machine's ISA as far as this clang knows it, and the macros of the extensions that no clang knows."""
        march = march_of(config.extensions, self.major)
        clangs_own = macros_of(each for each in config.extensions if each.version)
        macros = [f"-D{name}={value}" for name, value in config.macros.items() if name not in clangs_own]
        isa = [f"-march={march}", "-menable-experimental-extensions"]
        return ["--target=riscv32-unknown-elf", "-mabi=ilp32", *isa, *macros]


class _Unsuitable(Exception):
    pass


def find_compiler() -> Compiler:
    """`clang` on PATH, else the newest `clang-N` there, else that of the ziglang package."""
    return _find_on(os.environ.get("PATH", os.defpath))


@cache
def _find_on(search_path: str) -> Compiler:
    problems = []
    for clang in _clangs(search_path):
        try:
            return _examine(clang, search_path)
        except _Unsuitable as problem:
            problems.append(f"\n  {clang} {problem}")
    if package := importlib.util.find_spec("ziglang"):
        home = Path(package.origin or "").parent
        zig = str(home / "zig")
        return Compiler((zig, "clang", f"-isystem{home / 'lib' / 'include'}"), (zig, "ld.lld"), _version(zig, "clang"))
    raise CoralsimError(
        f"C needs clang {OLDEST_CLANG} or newer with lld, and there is none on PATH. Get one with "
        "`pip install ziglang` (coralsim's ziglang extra), or `apt install clang lld`. Assembly needs no compiler."
        + "".join(problems)
    )


def _clangs(search_path: str) -> Iterator[str]:
    versions = {
        int(match[1])
        for folder in search_path.split(os.pathsep)
        for path in Path(folder).glob("clang-*")
        if (match := _VERSIONED_NAME.fullmatch(path.name))
    }
    for name in ("clang", *(f"clang-{version}" for version in sorted(versions, reverse=True))):
        if found := shutil.which(name, path=search_path):
            yield found


def _examine(clang: str, search_path: str) -> Compiler:
    version = _version(clang)
    if version == "0":
        raise _Unsuitable("does not run")
    major = int(version.partition(".")[0])
    if major < OLDEST_CLANG:
        raise _Unsuitable(f"is version {version}")
    if "riscv32" not in _ask(clang, "--print-targets"):
        raise _Unsuitable("cannot build for RISC-V")
    for name in (str(Path(clang).resolve().with_name("ld.lld")), f"ld.lld-{major}", "ld.lld"):
        if linker := shutil.which(name, path=search_path):
            return Compiler((clang,), (linker,), version)
    raise _Unsuitable(f"has no linker: install lld-{major}")


def _version(*clang: str) -> str:
    match = re.search(r"clang version (\d+(\.\d+)*)", _ask(*clang, "--version"))
    return match[1] if match else "0"


def _ask(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    except OSError:
        return ""
