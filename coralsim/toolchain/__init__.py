"""C to ELF, with clang and the runtime in firmware/."""

from coralsim.toolchain.build import compile_files, compile_text
from coralsim.toolchain.compilers import find_compiler

__all__ = ["compile_files", "compile_text", "find_compiler"]
