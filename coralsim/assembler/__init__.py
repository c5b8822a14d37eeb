"""The assembler and linker: GNU-syntax source in, a `Program` or an ELF file out."""

from coralsim.assembler.assembly import Assembly, assemble, assemble_file
from coralsim.assembler.diagnostics import AssemblyError, Diagnostic

__all__ = ["Assembly", "AssemblyError", "Diagnostic", "assemble", "assemble_file"]
