"""What a user gives to be built, by kind."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from coralsim.config import Config
from coralsim.errors import CoralsimError
from coralsim.program import read_program_file
from coralsim.program.suffixes import is_c, is_cxx
from coralsim.text import text_of_file
from coralsim.toolchain.compilers import INCLUDE

Paths = Sequence[str | os.PathLike[str]]
Language = Literal["c", "c++", "assembler", "assembler-with-cpp"]

_ASSEMBLY_PRELUDE = '.include "engine_names.s"\n.include "engine_bits.s"\n'
_ASSEMBLY: dict[str, tuple[Language, str]] = {".s": ("assembler", "# 1"), ".S": ("assembler-with-cpp", "#line 1")}
# Upstream's start-up code gives its section no flags. GNU ld takes them from the linker script, and lld does not.
_BARE_INIT_SECTION = re.compile(rb"\.section\s+\._init\b(?!\s*,)")
_INIT_AS_CODE = '.pushsection ._init, "ax"\n.popsection\n'
_ENGINE_NAMES = ("-include", str(INCLUDE / "engine_names.h"))
_COMMENT_OR_STRING = re.compile(r'//.*|/\*(?s:.*?)(?:\*/|\Z)|(?<=")(?!C")[^"\n]*"')
_CXX_SIGN = re.compile(r'#\s*include\s*<\w+>|\w::\w|extern\s*"C"|\b(namespace|class)\s+\w*\s*[{:]|\btemplate\s*<')


class TranslationUnit(NamedTuple):
    """The arguments that name one source to the compiler, and its standard input."""

    language: Language
    arguments: list[str]
    text: bytes = b""


@dataclass
class Sources:
    name: str
    units: list[TranslationUnit] = field(default_factory=list)
    objects: list[Path] = field(default_factory=list)
    scripts: list[Path] = field(default_factory=list)

    @property
    def has_cxx(self) -> bool:
        return any(unit.language == "c++" for unit in self.units)

    def for_plugins(self, config: Config) -> "Sources":
        """These sources, in a form that a compiler's assembler takes though it knows nothing of the plug-ins."""
        if config.additions is None:
            return self
        from coralsim.program.plugin_header import assembler_prelude
        from coralsim.program.portable import spell_for_clang

        def respelt(unit: TranslationUnit) -> TranslationUnit:
            text = "\n".join([*assembler_prelude(config), spell_for_clang(unit.text.decode("latin-1"), config)])
            return unit._replace(text=text.encode("latin-1"))

        return replace(
            self, units=[respelt(each) if each.language.startswith("assembler") else each for each in self.units]
        )


def sources_of_text(text: str, name: str) -> Sources:
    language: Language = "c++" if _CXX_SIGN.search(_COMMENT_OR_STRING.sub("", text)) else "c"
    arguments = [f"-fdebug-prefix-map={Path.cwd()}=.", *_ENGINE_NAMES, f"-x{language}", "-"]
    return Sources(name, [TranslationUnit(language, arguments, f'#line 1 "{name}"\n{text}'.encode())])


def sources_of_files(files: Paths) -> Sources:
    if not files:
        raise CoralsimError("there is nothing to build: the list of files is empty")
    sources = Sources(str(files[0]))
    for file in map(Path, files):
        content = read_program_file(file)
        if is_c(file) or is_cxx(file):
            language: Language = "c++" if is_cxx(file) else "c"
            # A name that starts with - or @ would be an option to the compiler.
            name = f"./{file}" if str(file).startswith(("-", "@")) else str(file)
            sources.units.append(TranslationUnit(language, [*_ENGINE_NAMES, f"-x{language}", name]))
        elif file.suffix in _ASSEMBLY:
            sources.units.append(_assembly_unit(file, content))
        elif file.suffix in (".o", ".a"):
            sources.objects.append(file.absolute())
        elif file.suffix in (".ld", ".lds"):
            sources.scripts.append(file.absolute())
        else:
            raise CoralsimError(
                f"cannot build {file} with other files: only .c, .cc, .cpp, .s, .S, .o, .a and .ld files can be linked"
            )
    return sources


def _assembly_unit(file: Path, content: bytes) -> TranslationUnit:
    language, line_marker = _ASSEMBLY[file.suffix]
    prelude = _ASSEMBLY_PRELUDE + (_INIT_AS_CODE if _BARE_INIT_SECTION.search(content) else "")
    prelude += f"{line_marker} {json.dumps(str(file), ensure_ascii=False)}\n"
    arguments = [f"-I{file.absolute().parent}", f"-I{INCLUDE}", f"-x{language}", "-"]
    return TranslationUnit(
        language, arguments, (prelude + text_of_file(content, file)).encode(errors="surrogateescape")
    )
