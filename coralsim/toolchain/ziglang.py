"""The C and C++ libraries, from the sources that the ziglang package carries: musl, libc++ and compiler-rt.

They are compiled file by file, as the linker asks for their symbols. Part of musl, and all of compiler-rt, are in Zig.
"""

import json
import re
import shutil
from functools import cached_property, partial
from pathlib import Path

from coralsim.resources import FIRMWARE
from coralsim.toolchain.cache import Cache
from coralsim.toolchain.compilers import ZIGLANG_RELEASE, clang_of_ziglang, ziglang_home
from coralsim.toolchain.tools import ask, run

_PORT = FIRMWARE / "library" / "musl"
# No vectors, so that nothing depends on vl, and no half floats: the chip has errata in both.
_TARGET = ("--target=riscv32-unknown-elf", "-mabi=ilp32", "-march=rv32imf_zicsr_zbb", "-msmall-data-limit=0")
_CODE_FLAGS = ("-Os", "-fno-pic", "-fno-math-errno", "-ffunction-sections", "-fdata-sections", "-mno-outline", "-w")
_ZIG_FLAGS = (
    # Zig would pass floats in the f registers if it knew of them. They come in when clang generates the code.
    *("-target", "riscv32-linux-musl", "-mcpu=generic_rv32+m+zbb", "-OReleaseSmall"),
    *("-fno-builtin", "-fsingle-threaded", "-fstrip", "-fno-unwind-tables", "-fno-emit-bin"),
)
# A root file, and those of its parts that would ask for Linux, or that firmware/library replaces.
_ZIG_LEFT_OUT = {
    "c.zig": ("fcntl.zig", "malloc.zig", "pthread.zig", "stropts.zig", "unistd.zig", "sys/*"),
    "compiler_rt.zig": ("atomics.zig", "clear_cache.zig", "emutls.zig", "fmv.zig"),
}
_IR_EDITS = (
    (r' "target-(cpu|features)"="[^"]*"', ""),
    # A private function has no symbol for the profiler to name.
    (r"^define private ", "define internal "),
    # It would keep every operator new for the sake of one.
    (r' section "__lcxx_override"', ""),
    # Two more errata.
    (r"= fdiv (?:\w+ )*?float ([^,\n]+), ([^,\n]+)", r"= call float @__divide_exactly(float \1, float \2)"),
    (r"(call .*)@llvm\.sqrt\.f32\(", r"\1@__root_exactly("),
)
_IR_DECLARATIONS = "\ndeclare float @__divide_exactly(float, float)\ndeclare float @__root_exactly(float)\n"

_MUSL_FOLDERS = (
    *("math/riscv32", "fenv/riscv32", "setjmp/riscv32", "math", "complex", "fenv", "stdio", "stdlib", "string"),
    *("ctype", "errno", "exit", "locale", "multibyte", "prng", "regex", "env", "time", "fcntl", "unistd", "internal"),
    "mman",
)
# The machine has no time of day, and a clock that stood still would be a wrong result.
_CLOCKS = re.compile(r"clock.*|time|times|timespec_get|gettimeofday|ftime|.*sleep")
_C_DEFINITIONS = re.compile(
    r"^(?:weak_alias\(\w+, *(\w+)\)|\.global (\w+)"
    r"|(?!static|extern|typedef)[A-Za-z_][\w *]*?[ *](\w+)(?:\([^;{]*\)\s*\{|(?:\[[^\n=]*\])? *[=;]))",
    re.MULTILINE,
)
# The second flushes the files of the first at exit. Only code that the linker drops refers to it.
_GOES_WITH = {"libc/musl/src/stdio/ofl_add.c": "libc/musl/src/stdio/__stdio_exit.c"}

_LIBCXX_SETTINGS = {
    **dict.fromkeys(("LOCALIZATION", "UNICODE", "WIDE_CHARACTERS", "MUSL_LIBC", "FILESYSTEM", "MONOTONIC_CLOCK"), 1),
    **dict.fromkeys(("THREADS", "TERMINAL", "RANDOM_DEVICE", "TIME_ZONE_DATABASE"), 0),
    "VENDOR_AVAILABILITY_ANNOTATIONS": 0,
}
_LIBCXX_MACROS = (
    *("-D_GNU_SOURCE", "-D_LIBCPP_ABI_VERSION=1", "-D_LIBCPP_ABI_NAMESPACE=__1", "-D_LIBCPP_PSTL_BACKEND_SERIAL"),
    "-D_LIBCPP_HARDENING_MODE_DEFAULT=_LIBCPP_HARDENING_MODE_NONE",
    "-D_LIBCPP_ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_HARDENING_DEPENDENT",
    *(f"-D_LIBCPP_HAS_{name}={value}" for name, value in _LIBCXX_SETTINGS.items()),
)
# The class or function that a mangled name belongs to, and the files that may define it, the likeliest first.
_CXX_OWNER = re.compile(r"_Z(?:T[VTIS]|T[hv][n\d_]+?)?N?K?(?:St3__1|St|10__cxxabiv1)(?:(\d+)(\w+)|[a-z]{2})")
_LIBCXX_FILES = {
    r"__sort": "algorithm",
    r"__next_prime": "hash",
    r"basic_string|to_w?string|sto[a-z]+|": "string",
    r"__throw_bad_alloc|nothrow": "new_helpers",
    r"[gs]et_new_handler": "new_handler",
    r"__shared_(weak_)?count|bad_weak_ptr|align": "memory",
    r"bad_function_call|__hash_memory": "functional",
    r"bad_(optional|variant|any)\w+": "optional variant any",
    r"(logic|runtime|domain|length|range|overflow|underflow)_error|invalid_argument|out_of_range": "stdexcept",
    r"__throw_runtime_error": "stdexcept",
    r"\w*exception\w*|\w*terminate|bad_(alloc|array_new_length|cast|typeid)": "exception",
    r"\w*_category|error_co\w+|(__throw_)?system_error": "system_error error_category",
    r"to_chars|__from_chars\w+|__itoa": "charconv",
    r"__[dfb]2\w+": "ryu/d2s ryu/f2s ryu/d2fixed",
    r"w?c(in|out|err|log)": "iostream",
    r"ios_base|__throw_failure": "ios iostream",
    r"basic_\w*(stream|buf|ios)": "ios.instantiations",
    r"__call_once": "call_once",
    r"placeholders": "bind",
    r"pmr": "memory_resource",
    r"valarray|gslice": "valarray",
    r"regex_error|__get_(collation_|class)name|__match_any_but_newline": "regex",
    r"__rs_\w+": "random_shuffle",
    r"\w*(locale|ctype|codecvt|collate|num|money|time_[gp]|messages|grouping)\w*": "locale",
}
_CXXABI_FILES = {
    r"__\w+_type_info|__dynamic_cast": "private_typeinfo",
    r"type_info": "stdlib_typeinfo",
    r"__cxa_guard_\w+": "cxa_guard",
    r"__cxa_bad_\w+|__cxa_throw_bad_\w+": "cxa_aux_runtime",
    r"__abort_message": "abort_message",
}


class Ziglang:
    """A piece is a source file, named by its path in the package's `lib`, or by its whole path if it is ours."""

    def __init__(self, home: Path, version: str, cache: Cache, rtti: bool) -> None:
        self.compiler = clang_of_ziglang(home)
        self._zig, self._lib = str(home / "zig"), home / "lib"
        self._version = version
        self._cache = cache
        self._rtti = rtti

    @classmethod
    def find(cls, cache: Cache, rtti: bool) -> "Ziglang | None":
        home = ziglang_home()
        version = ask(str(home / "zig"), "version") if home else ""
        return cls(home, version, cache, rtti) if home and version.startswith(f"{ZIGLANG_RELEASE}.") else None

    @property
    def c_headers(self) -> list[str]:
        folders = ("riscv32-linux-musl", "generic-musl")
        return [f"-idirafter{self._lib / 'libc' / 'include' / folder}" for folder in folders]

    @property
    def cxx_headers(self) -> list[str]:
        folders = [f"-isystem{self._lib / library / 'include'}" for library in ("libcxx", "libcxxabi")]
        return [*_LIBCXX_MACROS, *folders, *self.c_headers]

    def pieces_for(self, symbol: str) -> list[str]:
        """The pieces of the libraries that may define a symbol, the likeliest first."""
        if symbol.startswith(("_Zn", "_Zd")):
            return ["libcxx/src/new.cpp"]
        if symbol in self._index:
            return self._index[symbol]
        found = _CXX_OWNER.match(symbol)
        owner = symbol if found is None else found[2][: int(found[1])] if found[1] else ""
        for library, table in (("libcxxabi", _CXXABI_FILES), ("libcxx", _LIBCXX_FILES if found else {})):
            for pattern, stems in table.items():
                if re.fullmatch(pattern, owner):
                    return [f"{library}/src/{stem}.cpp" for stem in stems.split()]
        return ["compiler_rt.zig"] if symbol.startswith("__") else []

    @staticmethod
    def companions(piece: str) -> list[str]:
        return [_GOES_WITH[piece]] if piece in _GOES_WITH else []

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        return dict(json.loads(self._cache.get("symbols", (self._version, str(_PORT)), self._make_index)))

    def _make_index(self, _scratch: Path) -> bytes:
        index: dict[str, list[str]] = {}

        def add(piece: str, names: list[str]) -> None:
            for name in dict.fromkeys(names):
                index.setdefault(name, []).append(piece)

        for file in sorted(_PORT.glob("*.c")):
            add(str(file), c_definitions(file))
        musl = self._lib / "libc" / "musl" / "src"
        files = [file for folder in _MUSL_FOLDERS for file in sorted((musl / folder).glob("*.[cS]"))]
        for file in (*files, musl / "thread" / "__syscall_cp.c"):
            if not _CLOCKS.fullmatch(file.stem):
                add(file.relative_to(self._lib).as_posix(), c_definitions(file))
        for root in _ZIG_LEFT_OUT:
            for file in (self._lib / root, *sorted(self._zig_parts(root))):
                add(root, re.findall(r'\bsymbol\([^"\n]*"(\w+)"', file.read_text(encoding="utf-8")))
        return json.dumps(index).encode()

    def _zig_parts(self, root: str) -> set[Path]:
        folder = (self._lib / root).with_suffix("")
        return set(folder.rglob("*.zig")) - {file for each in _ZIG_LEFT_OUT[root] for file in folder.glob(each)}

    def build(self, piece: str) -> bytes:
        rtti = piece.endswith(".cpp") and (self._rtti or "typeinfo" in piece)
        return self._cache.get(piece, (self._version, rtti), partial(self._make, piece, rtti))

    def _make(self, piece: str, rtti: bool, scratch: Path) -> bytes:
        clang = [*self.compiler.clang, *_TARGET, *_CODE_FLAGS, "-nostdlibinc"]
        source, code, output = self._lib / piece, scratch / "piece.ll", scratch / "piece.o"
        if source.suffix == ".S":
            run([*clang, "-c", source, "-o", output])
            return output.read_bytes()
        if source.suffix == ".zig":
            self._translate_zig(piece, code)
        else:
            flags = self._musl_flags() if source.suffix == ".c" else self._libcxx_flags(rtti)
            run([*clang, *flags, "-S", "-emit-llvm", source, "-o", code])
        text = code.read_text(encoding="utf-8")
        for pattern, replacement in _IR_EDITS:
            text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
        generate = ["-Xclang", "-disable-llvm-passes", "-c", "-xir", "-", "-o", str(output)]
        run([*clang, *generate], text=(text + _IR_DECLARATIONS).encode())
        return output.read_bytes()

    def _musl_flags(self) -> list[str]:
        musl = self._lib / "libc" / "musl"
        folders = [_PORT, *(musl / each for each in ("arch/riscv32", "arch/generic", "src/include", "src/internal"))]
        folders += [musl / "include", self._lib / "libc" / "include" / "riscv32-linux-musl"]
        flags = ["-std=c99", "-ffreestanding", "-fno-strict-aliasing", "-D_XOPEN_SOURCE=700"]
        return [*flags, *(f"-I{folder}" for folder in folders)]

    def _libcxx_flags(self, rtti: bool) -> list[str]:
        flags = ["-std=c++23", "-fno-exceptions", "-frtti" if rtti else "-fno-rtti", "-fno-threadsafe-statics"]
        flags += ["-DNDEBUG", "-D_LIBCPP_BUILDING_LIBRARY", "-D_LIBCXXABI_BUILDING_LIBRARY"]
        flags += ["-D_LIBCXXABI_HAS_NO_THREADS", "-D_LIBCPP_REMOVE_TRANSITIVE_INCLUDES", "-DLIBC_NAMESPACE=__llvm_libc"]
        return [*flags, *(f"-I{self._lib / 'libcxx' / each}" for each in ("src", "libc")), *self.cxx_headers]

    def _translate_zig(self, root: str, code: Path) -> None:
        """Zig compiles a library whole, so it is given a copy in which the parts left out are empty."""
        scratch, stem = code.parent, Path(root).stem
        shutil.copyfile(self._lib / root, scratch / root)
        wanted = self._zig_parts(root)
        for file in (self._lib / stem).rglob("*.zig"):
            copy = scratch / file.relative_to(self._lib)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(file.read_bytes() if file in wanted else b"")
        caches = ["--cache-dir", "cache", "--global-cache-dir", "cache"]
        libc = ["-lc"] if stem == "c" else []
        run([self._zig, "build-obj", root, *_ZIG_FLAGS, *libc, *caches, f"-femit-llvm-ir={code.name}"], scratch)


def c_definitions(file: Path) -> list[str]:
    """The global names that a file in musl's style may define."""
    text = file.read_text(encoding="utf-8", errors="replace")
    return [file.stem, *("".join(groups) for groups in _C_DEFINITIONS.findall(text))]
