"""Finding a compiler that can build for the CoralNPU, and the linker that goes with it."""

import importlib.util
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from coralsim.config import Config
from coralsim.config.extensions import OLDEST_CLANG, macros_of, march_of
from coralsim.errors import CoralsimError
from coralsim.resources import FIRMWARE
from coralsim.toolchain.tools import ask, run

# Every release of ziglang moves more of musl into Zig, and ziglang.py follows one. pyproject.toml pins it too.
ZIGLANG_RELEASE = "0.17"
INSTALL_ZIGLANG = f"`pip install 'ziglang~={ZIGLANG_RELEASE}.0'`"

_VERSIONED_NAME = re.compile(r"clang-(\d+)(?:\.exe)?")
INCLUDE = FIRMWARE / "include"
_COMMON_FLAGS = (
    "-O2",
    f"-isystem{INCLUDE}",
    "-fno-math-errno",
    "-fno-pic",
    # The core has no global pointer set up, and sections.ld keeps a program's variables only if they are not small.
    "-msmall-data-limit=0",
)
# The core has no atomic instructions, so clang would warn that each atomic operation is a call.
_CLANG_FLAGS = ("-nostdlibinc", "-Qunused-arguments", "-Wno-atomic-alignment")


@dataclass(frozen=True)
class Compiler:
    """A clang. It is given no headers but its own."""

    clang: tuple[str, ...]
    linker: tuple[str, ...]
    version: str
    archiver: tuple[str, ...]

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    def target_flags(self, config: Config) -> list[str]:
        """The machine's ISA as far as this clang knows it, and the macros of the extensions that no clang knows."""
        isa = [f"-march={march_of(config.extensions, self.major)}", "-menable-experimental-extensions"]
        return ["--target=riscv32-unknown-elf", "-mabi=ilp32", *isa, *_foreign_macros(config)]

    def command(self, config: Config) -> list[str]:
        return [*self.clang, *self.target_flags(config), *_COMMON_FLAGS, *_CLANG_FLAGS]


@dataclass(frozen=True)
class Gcc:
    """It brings its own C and C++ libraries, which `specs` choose."""

    path: str
    specs: tuple[str, ...]
    version: str

    def command(self, config: Config) -> list[str]:
        flags = [f"-march={self._march(config)}", "-mabi=ilp32", "-mcmodel=medany"]
        flags += [*_foreign_macros(config), *_COMMON_FLAGS, f"-Wa,-I{INCLUDE}"]
        # Two things of clang's that the firmware's headers use.
        flags += ['-D__builtin_debugtrap()=({__asm__ volatile("ebreak");})', "-Dnodebug=artificial"]
        return [self.path, *self.specs, *flags]

    def linker(self, config: Config) -> list[str]:
        """An old gcc finds its libraries only by the very ISA that they were built for."""
        marches = (self._march(config), "rv32imf", "rv32im")
        folders = (ask(self.path, f"-march={each}", "-mabi=ilp32", "-print-multi-directory") for each in marches)
        march = next((each for each, folder in zip(marches, folders, strict=True) if folder != "."), marches[0])
        return [self.path, *self.specs, f"-march={march}", "-mabi=ilp32", "-nostartfiles"]

    def _march(self, config: Config) -> str:
        return _march_for(self.path, config.march, march_of(config.extensions, OLDEST_CLANG))

    def has(self, file: str) -> bool:
        return ask(self.path, f"-print-file-name={file}") != file


def _foreign_macros(config: Config) -> list[str]:
    compilers_own = macros_of(each for each in config.extensions if each.version)
    return [f"-D{name}={value}" for name, value in config.macros.items() if name not in compilers_own]


@cache
def _march_for(gcc: str, whole: str, portable: str) -> str:
    """gcc lets an extension that it does not know pass, and only its assembler objects."""
    with tempfile.TemporaryDirectory(prefix="coralsim-") as scratch:
        try:
            run([gcc, f"-march={whole}", "-mabi=ilp32", "-c", "-xc", "-"], Path(scratch))
        except CoralsimError:
            return portable
    return whole


class _Unsuitable(Exception):
    pass


def named_compiler() -> Compiler | Gcc | None:
    """What CORALSIM_CC names: a program, or `ziglang`."""
    name = os.environ.get("CORALSIM_CC", "").strip()
    try:
        return _examine_named(name, os.environ.get("PATH", os.defpath)) if name else None
    except _Unsuitable as problem:
        raise CoralsimError(f"CORALSIM_CC is {name}, which {problem}") from None


@cache
def _examine_named(name: str, search_path: str) -> Compiler | Gcc:
    if name == "ziglang":
        if home := ziglang_home():
            return clang_of_ziglang(home)
        raise _Unsuitable(f"is not installed: {INSTALL_ZIGLANG}")
    found = shutil.which(os.path.expanduser(name), path=search_path)  # noqa: PTH111
    if found is None:
        raise _Unsuitable("is no program that can be run")
    path = str(Path(found).absolute())
    if "clang version" in ask(path, "--version"):
        return _examine(path, search_path)
    if not ask(path, "-dumpmachine").startswith("riscv"):
        raise _Unsuitable("is neither a clang nor a gcc for RISC-V")
    bare = Gcc(path, (), ask(path, "--version"))
    specs = [f"--specs={file}" for file in ("nano.specs", "picolibc.specs") if bare.has(file)]
    return Gcc(path, tuple(specs[:1]), bare.version)


def ziglang_home() -> Path | None:
    package = importlib.util.find_spec("ziglang")
    return Path(package.origin).parent if package and package.origin else None


@cache
def clang_of_ziglang(home: Path) -> Compiler:
    zig = str(home / "zig")
    clang = (zig, "clang", "-resource-dir", str(home / "lib"))
    return Compiler(clang, (zig, "ld.lld"), _version(zig, "clang"), (zig, "ar"))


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
    if home := ziglang_home():
        return clang_of_ziglang(home)
    raise CoralsimError(
        f"C needs clang {OLDEST_CLANG} or newer with lld, and there is none on PATH. Get one with "
        f"{INSTALL_ZIGLANG} (coralsim's ziglang extra), or `apt install clang lld`. Assembly needs no compiler."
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
    if "riscv32" not in ask(clang, "--print-targets"):
        raise _Unsuitable("cannot build for RISC-V")
    for name in (str(Path(clang).resolve().with_name("ld.lld")), f"ld.lld-{major}", "ld.lld"):
        if linker := shutil.which(name, path=search_path):
            archiver = shutil.which(Path(clang).resolve().with_name("llvm-ar")) or "ar"
            return Compiler((clang,), (linker,), version, (str(archiver),))
    raise _Unsuitable(f"has no linker: install lld-{major}")


def _version(*clang: str) -> str:
    match = re.search(r"clang version (\d+(\.\d+)*)", ask(*clang, "--version"))
    return match[1] if match else "0"
