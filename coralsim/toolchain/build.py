"""Compiling a program, and linking it with the runtime for one machine's memory map."""

import codecs
import contextlib
import hashlib
import json
import os
import shlex
import subprocess
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from coralsim.config import Config
from coralsim.errors import CoralsimError, CoralsimWarning
from coralsim.files import write_atomically
from coralsim.program import read_program_file
from coralsim.resources import FIRMWARE
from coralsim.toolchain.compilers import Compiler, find_compiler

Paths = Sequence[str | os.PathLike[str]]

_INCLUDE, _RUNTIME = FIRMWARE / "include", FIRMWARE / "runtime"
_FLAGS = (
    "-O2",
    "-nostdlibinc",
    f"-isystem{_INCLUDE}",
    "-fno-math-errno",
    "-fno-pic",
    # The core has no global pointer set up, and sections.ld keeps a program's variables only if they are not small.
    "-msmall-data-limit=0",
    "-Qunused-arguments",
)
# No debug information: that of a dropped function would claim address 0, where real code is.
_RUNTIME_FLAGS = ("-ffreestanding", "-ffunction-sections", "-fdata-sections", "-fno-vectorize", "-fno-slp-vectorize")
_ASSEMBLY_PRELUDE = '.include "engine_names.s"\n.include "engine_bits.s"\n'
_AS_C = ("-include", str(_INCLUDE / "engine_names.h"), "-xc")
_ASSEMBLY_LANGUAGES = {".s": ("-xassembler", "# 1"), ".S": ("-xassembler-with-cpp", "#line 1")}


class _Unit(NamedTuple):
    """The arguments that name one source to clang, and its standard input."""

    arguments: list[str]
    text: bytes = b""


def compile_files(files: Paths, config: Config, defines: Mapping[str, object], include_dirs: Paths) -> bytes:
    """An ELF executable from C files, and any assembly files beside them."""
    if not files:
        raise CoralsimError("there is nothing to build: the list of files is empty")
    return _build([_unit_of(Path(file)) for file in files], str(files[0]), config, defines, include_dirs)


def compile_text(text: str, name: str, config: Config, defines: Mapping[str, object], include_dirs: Paths) -> bytes:
    """The same from one C source, which messages and the line table call `name`."""
    unit = _Unit(["-fdebug-compilation-dir=.", *_AS_C, "-"], f'#line 1 "{name}"\n{text}'.encode())
    return _build([unit], name, config, defines, include_dirs)


def _unit_of(file: Path) -> _Unit:
    content = read_program_file(file)
    if file.suffix.lower() == ".c":
        # A name that starts with - or @ would be an option to clang.
        return _Unit([*_AS_C, f"./{file}" if str(file).startswith(("-", "@")) else str(file)])
    if file.suffix not in _ASSEMBLY_LANGUAGES:
        raise CoralsimError(f"cannot build {file} with other files: only .c, .s and .S files can be linked")
    language, line_marker = _ASSEMBLY_LANGUAGES[file.suffix]
    prelude = f"{_ASSEMBLY_PRELUDE}{line_marker} {json.dumps(str(file), ensure_ascii=False)}\n"
    arguments = [f"-I{file.absolute().parent}", f"-I{_INCLUDE}", language, "-"]
    return _Unit(arguments, os.fsencode(prelude) + content.removeprefix(codecs.BOM_UTF8))


def _build(
    units: Sequence[_Unit],
    name: str,
    config: Config,
    defines: Mapping[str, object],
    include_dirs: Paths,
) -> bytes:
    compiler = find_compiler()
    flags = [*compiler.target_flags(config), *_FLAGS, "-g", *_user_flags()]
    flags += [f"-D{macro}={_macro_text(value)}" for macro, value in defines.items()]
    flags += [f"-I{Path(folder).absolute()}" for folder in include_dirs]
    with tempfile.TemporaryDirectory(prefix="coralsim-") as temporary:
        scratch = Path(temporary)
        objects = [f"{index}.o" for index in range(len(units))]
        for unit, output in zip(units, objects, strict=True):
            _run([*compiler.clang, *flags, "-c", *unit.arguments, "-o", str(scratch / output)], text=unit.text)
        (scratch / "runtime.o").write_bytes(_runtime(compiler, config))
        (scratch / "memory.ld").write_text(_memory_command(config))
        scripts = ["-T", "memory.ld", "-T", str(FIRMWARE / "sections.ld")]
        link = [*compiler.linker, *scripts, "--gc-sections", "--nmagic", *objects, "runtime.o"]
        try:
            _run([*link, "-o", "program.elf"], scratch)
        except CoralsimError as error:
            raise CoralsimError(_explain_link_failure(str(error), name, config)) from None
        return (scratch / "program.elf").read_bytes()


def _user_flags() -> list[str]:
    try:
        return shlex.split(os.environ.get("CORALSIM_CFLAGS", ""))
    except ValueError as error:
        raise CoralsimError(f"cannot read CORALSIM_CFLAGS: {error}") from None


def _macro_text(value: object) -> object:
    return 1 if value is None else int(value) if isinstance(value, bool) else value


def _memory_command(config: Config) -> str:
    regions = (f"{each.name} : ORIGIN = {each.start:#x}, LENGTH = {each.size:#x}\n" for each in config.regions)
    return f"MEMORY {{\n{''.join(regions)}}}\n"


def _runtime(compiler: Compiler, config: Config) -> bytes:
    """The runtime as one object file, which is kept in the user's cache folder."""
    sources = sorted(_RUNTIME.glob("*.[cS]"))
    command = [*compiler.clang, *compiler.target_flags(config), *_FLAGS, *_RUNTIME_FLAGS, "-c", *map(str, sources)]
    digest = hashlib.sha256(repr((compiler.version, command)).encode())
    for file in sorted((*_INCLUDE.glob("*.*"), *_RUNTIME.glob("*.*"))):
        digest.update(file.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "coralsim")  # noqa: PTH111
    cached = cache / f"runtime-{digest.hexdigest()[:16]}.o"
    with contextlib.suppress(OSError):
        return cached.read_bytes()
    with tempfile.TemporaryDirectory(prefix="coralsim-") as scratch:
        _run(command, Path(scratch))
        _run([*compiler.linker, "-r", *(f"{source.stem}.o" for source in sources), "-o", "all.o"], Path(scratch))
        runtime = Path(scratch, "all.o").read_bytes()
    with contextlib.suppress(OSError, CoralsimError):
        cache.mkdir(parents=True, exist_ok=True)
        write_atomically(cached, runtime)
    return runtime


def _run(command: list[str], folder: Path | None = None, text: bytes = b"") -> None:
    """Pass on the tool's own messages: as an error if it fails, and otherwise as a warning."""
    try:
        done = subprocess.run(command, cwd=folder, input=text, capture_output=True)
    except (OSError, ValueError) as error:
        raise CoralsimError(f"cannot run {command[0]}: {error}") from None
    messages = done.stderr.decode(errors="replace").strip()
    if done.returncode:
        raise CoralsimError(messages or f"{command[0]} failed with status {done.returncode}")
    if messages:
        warnings.warn(messages, CoralsimWarning, stacklevel=2)


def _explain_link_failure(messages: str, name: str, config: Config) -> str:
    lines = [line.split("error: ", 1)[-1] for line in messages.splitlines() if not line.startswith(">>>    ")]
    if overflow := next((line for line in lines if "will not fit" in line), None):
        larger = "" if config.preset == config.largest_preset else f", use --machine {config.largest_preset}"
        return f"{name} does not fit: {overflow}; put large arrays in DRAM_DATA{larger}, or --set a larger size"
    if "undefined symbol" in messages:
        lines.append("Define it, or #include the file that does. The runtime has only a small part of the C library.")
    return f"cannot link {name}: " + "\n".join(filter(None, lines))
