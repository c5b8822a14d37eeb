"""A kit is a compiler with the headers, the runtime and the libraries that a program is built against."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from coralsim.config import Config
from coralsim.resources import FIRMWARE
from coralsim.toolchain.cache import Cache
from coralsim.toolchain.compilers import INSTALL_ZIGLANG, Compiler, Gcc
from coralsim.toolchain.sources import Language
from coralsim.toolchain.tools import ask, run
from coralsim.toolchain.ziglang import Ziglang

_RUNTIME, _LIBRARY = FIRMWARE / "runtime", FIRMWARE / "library"
_RUNTIME_HEADERS = f"-isystem{_RUNTIME / 'include'}"
# No debug information: that of a dropped function would claim address 0, where real code is.
_OWN_FLAGS = ("-ffreestanding", "-ffunction-sections", "-fdata-sections", "-fno-tree-vectorize")
_WITH_LIBRARY = "-DWITH_LIBRARY"
# Our files in firmware/library, by the symbols that they define.
_OWN_PIECES = {
    "malloc.c": r"[mc]alloc|realloc|free|aligned_alloc|(posix_)?memalign",
    "heap.c": r"_?sbrk",
    "atomics.c": r"__(atomic|sync)_\w+",
    "threads.c": r"__cxa_thread_atexit|__tls_get_addr",
    "exact.c": r"__\w+_exactly",
    "cxx.c": r"__dso_handle|__cxa_pure_virtual|\w+__libcpp_verbose_abort\w+",
}


class Kit:
    """clang and the small runtime alone."""

    has_libraries = False
    missing_advice = f"The whole C library comes with {INSTALL_ZIGLANG}."
    # For assembly that is to be mended. At -Oz, clang shares code between callers whose element widths may differ.
    listing_flags: tuple[str, ...] = ("-mno-outline",)

    def __init__(self, compiler: Compiler, config: Config, cache: Cache) -> None:
        self._command = compiler.command(config)
        self._own_command = [*self._command, _RUNTIME_HEADERS, *_OWN_FLAGS, "-fno-slp-vectorize"]
        self._version = compiler.version
        self._cache = cache
        self._linker = list(compiler.linker)
        self.archiver = compiler.archiver
        self._runtime = sorted(_RUNTIME.glob("*.[cS]"))

    def compile_command(self, language: Language) -> list[str]:
        return [*self._command, _RUNTIME_HEADERS]

    def link_command(self, flags: Sequence[str], files: Sequence[Path], demangle: bool) -> list[str | Path]:
        return [*self._linker, *([] if demangle else ["--no-demangle", "--error-limit=0"]), *files, *flags]

    def runtime(self) -> bytes:
        """What every program is linked with, as one object file."""
        inputs = (self._version, self._own_command, self._runtime)
        return self._cache.get("runtime", inputs, partial(self._compile_own, [], self._runtime))

    def pieces_for(self, symbol: str) -> list[str]:
        """The pieces of library that may define it, the likeliest first."""
        return [piece for piece, pattern in _OWN_PIECES.items() if re.fullmatch(pattern, symbol)]

    def companions(self, piece: str) -> list[str]:
        return []

    def build(self, piece: str) -> bytes:
        inputs = (self._version, self._own_command)
        return self._cache.get(piece, inputs, partial(self._compile_own, ["-Os"], [_LIBRARY / piece]))

    def _compile_own(self, flags: Sequence[str], files: Sequence[Path], scratch: Path) -> bytes:
        run([*self._own_command, *flags, "-c", *files], scratch)
        run([*self._linker, "-r", *(f"{file.stem}.o" for file in files), "-o", "all.o"], scratch)
        return (scratch / "all.o").read_bytes()


class LibraryKit(Kit):
    """clang and ziglang's libraries. The runtime keeps what is much smaller or faster than theirs."""

    has_libraries = True
    missing_advice = "The libraries have no threads, clocks or exceptions."

    def __init__(self, compiler: Compiler, config: Config, cache: Cache, library: Ziglang) -> None:
        super().__init__(compiler, config, cache)
        self._library = library
        self._own_command.append(_WITH_LIBRARY)
        self._runtime = [file for file in self._runtime if file.name not in ("math.c", "random.c")]

    def compile_command(self, language: Language) -> list[str]:
        return [*self._command, *(self._library.cxx_headers if language == "c++" else self._library.c_headers)]

    def pieces_for(self, symbol: str) -> list[str]:
        return super().pieces_for(symbol) or self._library.pieces_for(symbol)

    def companions(self, piece: str) -> list[str]:
        return self._library.companions(piece)

    def build(self, piece: str) -> bytes:
        return super().build(piece) if piece in _OWN_PIECES else self._library.build(piece)


class GccKit(Kit):
    """A gcc and its own libraries."""

    has_libraries = True
    missing_advice = "A gcc has only the libraries that came with it."
    listing_flags = ()

    def __init__(self, gcc: Gcc, config: Config, cache: Cache) -> None:
        self._command = gcc.command(config)
        self._own_command = [*self._command, *_OWN_FLAGS, _WITH_LIBRARY]
        self._version = gcc.version
        self._cache = cache
        self.archiver = (ask(gcc.path, "-print-prog-name=ar"),)
        self._driver = gcc.linker(config)
        self._linker = [*(each for each in self._driver if not each.startswith("--specs")), "-nostdlib"]
        self._libraries = ["-lstdc++", "-lm"] if gcc.has("libstdc++.a") else ["-lm"]
        self._runtime = [*(_RUNTIME / name for name in ("start.S", "host.c", "dma.c"))]
        self._runtime += [_LIBRARY / name for name in ("gcc.c", "heap.c")]

    def compile_command(self, language: Language) -> list[str]:
        return self._command

    def link_command(self, flags: Sequence[str], files: Sequence[Path], demangle: bool) -> list[str | Path]:
        command: list[str | Path] = [*self._driver, *files]
        for flag in (*flags, *([] if demangle else ["--no-demangle"])):
            # The driver adds a linker script of its own unless it sees one.
            command += [flag] if flag.startswith("-T") else ["-Xlinker", flag]
        return [*command, *self._libraries]
