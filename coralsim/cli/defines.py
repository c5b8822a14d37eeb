"""Points out a -D that the program never looks at, which is most often misspelt."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from coralsim.config import Config
from coralsim.errors import CoralsimError, CoralsimWarning
from coralsim.program import ELF_MAGIC, read_program_file
from coralsim.program.suffixes import is_c, is_cxx

# In place of a macro's value. A program that merely has the same value as its default still shows that it cares.
_OTHER_VALUE = "7919"


def warn_of_idle_defines(
    files: Sequence[str], config: Config, defines: Mapping[str, str], include_dirs: Sequence[str]
) -> None:
    if not defines or read_program_file(files[0]).startswith(ELF_MAGIC) and len(files) == 1:
        return

    def outcome(macros: Mapping[str, str]) -> object:
        from coralsim.assembler import assemble_file
        from coralsim.toolchain import preprocess_files

        try:
            with warnings.catch_warnings(action="ignore"):
                if len(files) > 1 or is_c(Path(files[0])) or is_cxx(Path(files[0])):
                    return preprocess_files(files, config, macros, include_dirs)
                return assemble_file(files[0], config, defines=macros, include_dirs=include_dirs).program.segments
        except CoralsimError:
            return object()

    given = outcome(defines)
    for name, value in defines.items():
        without = {other: text for other, text in defines.items() if other != name}
        if outcome(without) == given and outcome({**without, name: _OTHER_VALUE}) == given:
            message = f"-D {name}={value} changes nothing: {files[0]} does not use {name}, or defines it itself"
            warnings.warn(message, CoralsimWarning, stacklevel=1)
