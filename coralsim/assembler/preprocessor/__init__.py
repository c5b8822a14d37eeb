"""The C preprocessor, as clang runs it on assembly: a line whose first word after `#` names a directive is one."""

from coralsim.assembler.preprocessor.directives import preprocess

__all__ = ["preprocess"]
