"""Compile the hot path with mypyc. Without a C compiler the package installs uncompiled and says so when it runs."""

import gc
import os
import runpy
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mypyc.build import mypycify
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import BaseError, CCompilerError

# A build front end does not put this folder on the path.
sys.path.insert(0, str(Path(__file__).parent))
from compiling.functions import functions_of
from compiling.regrouping import hot_ones, joined_shims, regroup
from compiling.rewrites import REWRITES

extension = runpy.run_path("coralsim/_extension.py")

LIBRARY = "coralsim__mypyc"
MODULE_FILE = "__native_coralsim___"
# The vector unit's loops are written to become SIMD code, which GCC does not try at -O2 unless asked.
# A tree of branches picks an operation faster than a jump table on hosts that restrict indirect prediction.
OPTIMISED = ["-ftree-vectorize", "-fno-jump-tables"]
UNOPTIMISED = ["-O0"]
# mypyc's runtime and the core both need signed arithmetic to wrap. Python's own flags say so, but CFLAGS replaces them.
WRAPPING = ["-fwrapv"]
# A new compiler's new warning must not cost a user the extension. These two would mean that a rewrite has gone wrong.
WARNINGS = ["-Wno-error", "-Werror=implicit-function-declaration", "-Werror=return-type"]
# This one finds nothing in generated code, and takes a quarter of GCC's time to look.
WARNINGS += ["-Wno-misleading-indentation"]


def write_files(sources: list[str]) -> dict[Path, list[str]]:
    """Regroup the library's C files. Return each with its flags, the longest to compile first."""
    paths = {Path(source) for source in sources}
    (runtime,) = (path for path in paths if not path.name.startswith(MODULE_FILE))
    modules = {
        path.stem.removeprefix(MODULE_FILE).replace("___", "."): path.read_text(encoding="utf-8")
        for path in sorted(paths - {runtime})
    }
    functions = functions_of(modules)
    for rewrite in REWRITES:
        functions |= rewrite(functions)
    written = {runtime: []}
    regrouped = regroup(runtime.read_text(encoding="utf-8"), modules, hot_ones(functions))
    for file in sorted(regrouped, key=lambda file: (not file.is_optimised, -len(file.text))):
        path = runtime.with_name(f"group_{file.name}.c")
        path.write_text(file.text, encoding="utf-8")
        written[path] = OPTIMISED if file.is_optimised else UNOPTIMISED
    return written


class BuildIfPossible(build_ext):
    def run(self) -> None:
        # The shims are useless without the library that they load, so one failure abandons them all.
        try:
            super().run()
        except (BaseError, CCompilerError) as error:
            print(f"coralsim: installing uncompiled, because the C build failed: {error}", file=sys.stderr)
            return
        package = Path("coralsim") if self.inplace else Path(self.build_lib, "coralsim")
        (package / extension["STAMP"]).write_text(digest)

    def build_extensions(self) -> None:
        self.parallel = self.force = True
        if self.compiler.compiler_type != "unix":
            super().build_extensions()
            return
        packages: dict[str, list[Extension]] = {}
        for each in self.extensions:
            each.extra_compile_args = [*each.extra_compile_args, *WRAPPING, *WARNINGS]
            if each.name == LIBRARY:
                self.compile_files(each)
                self.build_extension(each)
            else:
                packages.setdefault(each.name.rpartition(".")[0], []).append(each)
        for shims in packages.values():
            self.build_shims(shims)

    def build_shims(self, shims: list[Extension]) -> None:
        """Each module has a shim that loads the library. One file can serve for all those of a package."""
        first, *others = shims
        source = Path(first.sources[0]).with_name("group_shims.c")
        source.write_text(joined_shims(Path(each.sources[0]).read_text(encoding="utf-8") for each in shims))
        first.sources, first.extra_compile_args = [str(source)], first.extra_compile_args + UNOPTIMISED
        self.build_extension(first)
        for each in others:
            shutil.copy(self.get_ext_fullpath(first.name), self.get_ext_fullpath(each.name))

    def compile_files(self, library: Extension) -> None:
        """setuptools would compile one extension's files one after another, and all with the same flags."""

        def compile_file(path: Path, flags: list[str]) -> str:
            arguments = library.extra_compile_args + flags
            return self.compiler.compile([str(path)], self.build_temp, None, library.include_dirs, 0, None, arguments)[
                0
            ]

        written = write_files(library.sources)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            library.extra_objects = list(pool.map(compile_file, written, written.values()))
        library.sources = []


class BuildWithResources(build_py):
    def run(self) -> None:
        super().run()
        # An editable install finds these folders beside the package.
        if not self.editable_mode:
            for folder in ("asm", "firmware"):
                target = Path(self.build_lib, "coralsim", folder)
                shutil.rmtree(target, ignore_errors=True)
                shutil.copytree(folder, target, ignore=shutil.ignore_patterns(".*", "__pycache__"))


modules = []
# A front end runs this script once or twice for the metadata alone, and mypyc takes ten seconds each time.
is_for_metadata = sys.argv[1:2] in (["egg_info"], ["dist_info"]) and "bdist_wheel" not in sys.argv
# The primitives read a guest's words as the host's own.
if not (os.environ.get("CORALSIM_UNCOMPILED") or is_for_metadata) and sys.byteorder == "little":
    digest = extension["source_digest"]()
    gc.disable()  # mypyc makes millions of objects and frees few
    modules = mypycify(
        ["--ignore-missing-imports", "--follow-imports=skip", "--config-file=", f"--cache-dir={os.devnull}"]
        + [os.path.relpath(path) for path in extension["visible_sources"]()],
        only_compile_paths=[os.path.relpath(path) for path in extension["compiled_sources"]()],
        group_name="coralsim",
        multi_file=True,
        include_runtime_files=True,
        opt_level=os.environ.get("CORALSIM_OPT_LEVEL", "2"),
        debug_level="0",
    )

setup(
    ext_modules=modules, cmdclass={"build_py": BuildWithResources} | ({"build_ext": BuildIfPossible} if modules else {})
)
