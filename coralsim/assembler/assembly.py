"""From source to a program: the preprocessor, then each statement, then the linker."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from coralsim.assembler import runtime
from coralsim.assembler.data import DataDirectives
from coralsim.assembler.diagnostics import Diagnostic, Line, Problem, error_at
from coralsim.assembler.directives import Directives
from coralsim.assembler.expander import Expander
from coralsim.assembler.includes import Includes
from coralsim.assembler.instructions import Instructions
from coralsim.assembler.linker import Linker
from coralsim.assembler.sections import Output
from coralsim.assembler.symbols import Scope
from coralsim.assembler.syntax import parse_expression
from coralsim.assembler.text import code_lines, read_source
from coralsim.config import Config
from coralsim.errors import CoralsimError, suggest
from coralsim.isa.table import replacing_rows
from coralsim.program import Program
from coralsim.program.dwarf.writer import DebugInformation
from coralsim.program.elf_writer import write_elf
from coralsim.resources import ASSEMBLY_EXAMPLES

Folders = Iterable[str | os.PathLike[str]]

_PREPROCESSED_SUFFIXES = (".S", ".sx")
_C_SUFFIXES = (".c", ".cc", ".cpp")
_SPACED_COMMENT = re.compile(r"^[ \t]*#[ \t](?![ \t]*define [A-Z_]).*", re.MULTILINE)
_ENDIF = re.compile(r"^[ \t]*#[ \t]*endif\b", re.MULTILINE)
_PREPROCESSOR_LINE = re.compile(r"^[ \t]*#(?:define|include|if|ifdef|ifndef)\b.*", re.MULTILINE)


@dataclass(frozen=True)
class Assembly:
    program: Program
    warnings: tuple[Diagnostic, ...]
    _debug: DebugInformation = field(repr=False)

    def elf(self) -> bytes:
        """An executable with the program's symbols and source lines."""
        return write_elf(self.program, self._debug.build_sections())


def assemble_file(
    path: str | os.PathLike[str],
    config: Config | None = None,
    *,
    defines: Mapping[str, object] | None = None,
    include_dirs: Folders = (),
) -> Assembly:
    """Assemble a source file for a machine's memory map. A .S file goes through the C preprocessor."""
    file = Path(path)
    if file.suffix in _C_SUFFIXES:
        raise CoralsimError(f"{file} is C or C++, not assembly; compile it to an ELF file, or to assembly with -S")
    preprocess = file.suffix in _PREPROCESSED_SUFFIXES
    return _Assembler(str(file), config, include_dirs).assemble(read_source(file), defines or {}, preprocess, {})


def assemble(
    source: str,
    config: Config | None = None,
    *,
    name: str = "<source>",
    defines: Mapping[str, object] | None = None,
    include_dirs: Folders = (),
) -> Assembly:
    """Assemble text. It goes through the C preprocessor if it has a directive such as `#define`, or with `defines`."""
    has_directives = _PREPROCESSOR_LINE.search(source) is not None
    # Text that is preprocessed only for the sake of `defines` may have comments such as `# if it is ready`.
    text = source if has_directives or _ENDIF.search(source) or not defines else _SPACED_COMMENT.sub("", source)
    assembler = _Assembler(name, config, include_dirs)
    return assembler.assemble(text, defines or {}, has_directives or bool(defines), {name: source})


class _Assembler:
    def __init__(self, name: str, config: Config | None, include_dirs: Folders) -> None:
        self.name = name
        self.config = config or Config()
        self.includes = Includes(include_dirs)
        self.output = Output(Line(name, 1, ""))
        self.scope = Scope(self.output, self.config.additions.symbols(self.config) if self.config.additions else {})
        own_rows = replacing_rows(self.config.extension_names) | {row.mnemonic: row for row in self.config.added_rows}
        self.instructions = Instructions(self.scope, own_rows)
        self.directives = Directives(self.scope, self.instructions, DataDirectives(self.scope, self.includes))

    def assemble(self, text: str, defines: Mapping[str, object], preprocess: bool, sources: dict[str, str]) -> Assembly:
        output = self.output
        output.section.line = Line(self.name, 1, text[:1000].partition("\n")[0])
        values = {name: str(int(value) if isinstance(value, bool) else value) for name, value in defines.items()}
        try:
            self._statements(self._preprocessed(text, self.name, values) if preprocess else self._plain(text, values))
            if runtime.needs_startup(self.scope):
                self._statements(self._preprocessed(runtime.startup_source(), "<start-up>", {}))
            if runtime.is_wanted(self.scope, "_ret"):
                self._statements(code_lines(runtime.RESULT_SOURCE, "<start-up>", None))
            linker = Linker(self.scope, self.config, self.name)
            program = linker.link(sources)
        except Problem as problem:
            if not preprocess and _PREPROCESSOR_LINE.search(text):
                problem.message += " (#define and #include take effect only in a file whose name ends in .S)"
            if "bias_ptr" in output.statement and "KSCM_ADDR_A" in text and not self.scope.is_defined("DESC_BASE"):
                command = shlex.join(
                    ["coralsim", "run", str(ASSEMBLY_EXAMPLES / "article_loop.S"), "-D", f"LISTING={self.name}"]
                )
                problem.message += f". This looks like the article's listing, which needs a set-up: {command}"
            raise error_at(problem, output.line, output.statement) from None
        except RecursionError:
            too_deep = Problem("this value is defined through too long a chain of symbols")
            raise error_at(too_deep, output.line, output.statement) from None
        debug = DebugInformation(self.name, linker.sequences, self.directives.files, linker.unloaded)
        return Assembly(program, tuple(output.warnings), debug)

    def _preprocessed(self, text: str, file: str, defines: Mapping[str, str]) -> Iterable[tuple[str, Line]]:
        from coralsim.assembler.preprocessor import preprocess

        machine = {name: str(value) for name, value in self.config.macros.items()}
        return preprocess(text, file, {**machine, **defines}, self.includes, self.output.warnings)

    def _plain(self, text: str, defines: Mapping[str, str]) -> Iterable[tuple[str, Line]]:
        """The lines of a file that is not preprocessed. There, -D defines a symbol."""
        for name, value in defines.items():
            self.output.line = Line("<command line>", 1, f"-D {name}={value}")
            self.scope.assign(name, parse_expression(value.strip()))
        if found := _PREPROCESSOR_LINE.search(text):
            self.output.line = Line(self.name, text.count("\n", 0, found.start()) + 1, found[0].rstrip())
            self.output.warn(Problem("this line is a comment here; name the file .S to use the C preprocessor"))
        return code_lines(text, self.name, None)

    def _statements(self, lines: Iterable[tuple[str, Line]]) -> None:
        expander = Expander(self.scope, self.includes)
        directives, assemble_instruction = self.directives.table, self.instructions.assemble
        for statement in expander.expand(lines):
            keyword = statement.keyword
            if keyword in directives:
                directives[keyword](statement.rest)
            elif not keyword.startswith("."):
                assemble_instruction(statement)
            # Frame information serves exception unwinding and backtraces; debuggers can read prologues instead.
            elif not keyword.startswith(".cfi_"):
                known = [*directives, *expander.directives, ".if", ".else", ".elseif", ".endif", ".endm", ".endr"]
                raise Problem(f"there is no directive '{keyword}'{suggest(keyword[:40], known)}")
