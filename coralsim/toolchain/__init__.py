"""C and C++ to ELF, with clang or a named compiler, the runtime in firmware/ and ziglang's libraries."""

from coralsim.toolchain.build import compile_archive, compile_files, compile_text, preprocess_files
from coralsim.toolchain.compilers import find_compiler

__all__ = ["compile_archive", "compile_files", "compile_text", "find_compiler", "preprocess_files"]
