"""Compile the hot path with mypyc. Without a C compiler the package installs uncompiled and says so when it runs."""

import os
import runpy
import shutil
import sys
from pathlib import Path

from mypyc.build import mypycify
from setuptools import setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import BaseError, CCompilerError

extension = runpy.run_path("coralsim/_extension.py")
add_hints = runpy.run_path("coralsim/_c_hints.py")["add_hints"]

# Calls between compiled functions are inlined only if the linker may not replace them.
# The vector unit's loops are written to become SIMD code, which GCC does not try at -O2 unless asked.
# A tree of branches picks an operation faster than a jump table on hosts that restrict indirect prediction.
GCC_FLAGS = ["-fno-semantic-interposition", "-ftree-vectorize", "-fno-jump-tables", "-Wno-error"]


class BuildIfPossible(build_ext):
    def run(self) -> None:
        self.parallel = True
        # The shims are useless without the library that they load, so one failure abandons them all.
        try:
            super().run()
        except (BaseError, CCompilerError) as error:
            print(f"coralsim: installing uncompiled, because the C build failed: {error}", file=sys.stderr)
            return
        package = Path("coralsim") if self.inplace else Path(self.build_lib, "coralsim")
        (package / extension["STAMP"]).write_text(extension["source_digest"]())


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
if not os.environ.get("CORALSIM_UNCOMPILED"):
    modules = mypycify(
        ["--ignore-missing-imports", "--follow-imports=silent", "--config-file="]
        + [os.path.relpath(path) for path in extension["compiled_sources"]()],
        group_name="coralsim",
        opt_level=os.environ.get("CORALSIM_OPT_LEVEL", "2"),
        debug_level="0",
    )
    if sys.platform != "win32":
        for module in modules:
            module.extra_compile_args = [*module.extra_compile_args, *GCC_FLAGS]
            for source in module.sources:
                add_hints(Path(source))

setup(
    ext_modules=modules, cmdclass={"build_py": BuildWithResources} | ({"build_ext": BuildIfPossible} if modules else {})
)
