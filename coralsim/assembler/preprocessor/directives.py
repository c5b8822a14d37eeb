"""The preprocessor's way through a file: lines, directives and includes."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from coralsim.assembler.diagnostics import Diagnostic, Line, Problem, diagnose, error_at
from coralsim.assembler.includes import Includes
from coralsim.assembler.preprocessor.conditions import holds
from coralsim.assembler.preprocessor.expansion import Expander, Macro, parse_macro
from coralsim.assembler.preprocessor.predefined import PREDEFINED
from coralsim.assembler.preprocessor.tokens import IDENTIFIER, Token, spell, tokenize
from coralsim.assembler.sections import MAX_WARNINGS
from coralsim.assembler.text import MAX_EXPANDED_LENGTH, Cleaner, split_lines

# What a source earns for each character of its own, so that a long one is not refused for its length.
_WORK_PER_CHARACTER = 10
_DIRECTIVE = re.compile(
    r"[\s\ufeff]*#(\s*)(define|undef|include(?:_next)?|import"
    r"|(?:el)?if(?:n?def)?|else|endif|line|pragma|error|warning)\b(.*)"
)
_CLOSED_COMMENT = re.compile(r"^\s*/\*.*?\*/|(?<=#)\s*/\*.*?\*/")
_OPENING, _OTHERWISE = ("if", "ifdef", "ifndef"), ("elif", "elifdef", "elifndef", "else")
_FILE_NAME = r'\s*(?:"([^"]+)"|<([^>]+)>)'
_HAS_INCLUDE = re.compile(rf"\b__has_include\s*\({_FILE_NAME}\s*\)")
_MACRO_PRAGMA = re.compile(r'(push|pop)_macro\s*\(\s*"(\w+)"\s*\)')
# What follows the first word of a comment such as `# if the tile is ready`, which is no valid directive.
_PROSE = re.compile(r"[^\"<]*\w\s+\w.*|\w*")
_AS_COMMENT = "; in a .S file this line is a directive, as it is for clang, so start it with // if it is a comment"


def preprocess(
    text: str, file: str, defines: Mapping[str, str], includes: Includes, warnings: list[Diagnostic]
) -> list[tuple[str, Line]]:
    """Each line of code after preprocessing, without comments."""
    engine = _Preprocessor(includes, warnings)
    try:
        for name, value in {**PREDEFINED, **defines}.items():
            macro = parse_macro(tokenize(f"{name} {value}"))
            engine.macros[macro.name] = macro
        engine.read(text, file, None)
    except Problem as problem:
        raise error_at(problem, engine.line) from None
    except RecursionError:
        raise error_at(Problem("preprocessor macros are nested too deeply"), engine.line) from None
    return engine.code


@dataclass
class _Condition:
    line: Line
    is_active: bool
    is_decided: bool
    has_else: bool = False


def _logical_lines(text: str, file: str, caller: Line | None) -> Iterator[tuple[str, Line]]:
    """Joined at backslashes, and without C's comments. One of those that spans lines continues a directive."""
    cleaner = Cleaner()
    lines = (Line(file, number, original, caller) for number, original in enumerate(split_lines(text), 1))
    for first in lines:
        code = ""
        line: Line | None = first
        while line:
            parts = [line.text]
            while parts[-1].rstrip().endswith("\\") and (following := next(lines, None)):
                parts[-1:] = [parts[-1].rstrip()[:-1], following.text]
            joined = line._replace(text="".join(parts)) if parts[1:] else line
            is_directive = (bool(code) or not cleaner.open_comment) and bool(
                _DIRECTIVE.match(code + _CLOSED_COMMENT.sub(" ", joined.text))
            )
            code += cleaner.clean(joined, keep_hashes=is_directive)
            line = next(lines, None) if cleaner.open_comment and code.lstrip().startswith("#") else None
        if code.strip():
            yield code, first
    cleaner.finish()


class _Preprocessor:
    def __init__(self, includes: Includes, warnings: list[Diagnostic]) -> None:
        self.code: list[tuple[str, Line]] = []
        self.line = Line("<command line>", 1, "")
        self._includes, self._warnings = includes, warnings
        self._expander = Expander()
        self.macros = self._expander.macros
        self._read_once: set[Path] = set()
        self._pushed: dict[str, list[Macro | None]] = {}
        self._renumbered: dict[str, int] = {}
        self._depth = -1
        counter = count()
        changing: dict[str, Callable[[], str]] = {
            "__LINE__": lambda: str(self.line.number + self._renumbered.get(self.line.file, 0)),
            "__FILE__": lambda: json.dumps(self.line.file, ensure_ascii=False),
            "__FILE_NAME__": lambda: json.dumps(Path(self.line.file).name, ensure_ascii=False),
            "__COUNTER__": lambda: str(next(counter)),
            "__INCLUDE_LEVEL__": lambda: str(self._depth),
            # What a compiler gives when it does not know the time. A program must not change from run to run.
            "__DATE__": lambda: '"??? ?? ????"',
            "__TIME__": lambda: '"??:??:??"',
            "__has_include": lambda: "",
        }
        self.macros |= {name: Macro(name, None, False, text) for name, text in changing.items()}
        self._directives: dict[str, Callable[[str], None]] = {
            "define": self._define,
            "undef": self._undefine,
            **dict.fromkeys(("include", "include_next"), self._include),
            "import": lambda rest: self._include(rest, once=True),
            "line": self._renumber,
            "pragma": self._pragma,
            "error": self._fail,
            "warning": lambda rest: self._warn(f"#warning {rest}"),
        }

    def read(self, text: str, file: str, caller: Line | None) -> None:
        self._expander.spend(-_WORK_PER_CHARACTER * len(text) if self._includes.is_new(file) else len(text) // 20)
        self._depth += 1
        lines = _logical_lines(text, file, caller)
        ahead: list[tuple[str, Line]] = []
        conditions: list[_Condition] = []

        def following() -> tuple[str, Line] | None:
            return ahead.pop() if ahead else next(lines, None)

        def take() -> tuple[str, Line] | None:
            """The next line of code, after doing the directives before it."""
            while entry := following():
                code, self.line = entry
                if found := _DIRECTIVE.match(code):
                    self._directive(found, conditions)
                elif not conditions or conditions[-1].is_active:
                    return entry
            return None

        def more(must_open: bool) -> list[Token]:
            entry = following() if must_open else take()
            if entry and must_open and not entry[0].lstrip().startswith("("):
                ahead.append(entry)
                return []
            return tokenize(" " + entry[0]) if entry else []

        while entry := take():
            code, line = entry
            if not self.macros.keys().isdisjoint(IDENTIFIER.findall(code)):
                try:
                    code = spell(self._expander.expand(self._tokens(code), more))
                except Problem as problem:
                    raise error_at(problem, line) from None
            self.code.append((Cleaner().clean(line._replace(text=code)), line))
        if conditions:
            spaced = _DIRECTIVE.match(conditions[-1].line.text)
            hint = _AS_COMMENT * bool(spaced and spaced[1])
            raise error_at(Problem(f"this condition has no #endif{hint}"), conditions[-1].line)
        self._depth -= 1

    @staticmethod
    def _tokens(code: str) -> list[Token]:
        if len(code) > MAX_EXPANDED_LENGTH:
            raise Problem(f"this line uses the preprocessor, and has over {MAX_EXPANDED_LENGTH:,} characters")
        return tokenize(code)

    def _directive(self, found: re.Match[str], conditions: list[_Condition]) -> None:
        word, rest, line, depth = found[2], found[3].strip(), self.line, len(conditions)
        try:
            if word in (*_OPENING, *_OTHERWISE, "endif"):
                self._condition(word, rest, conditions)
            elif not conditions or conditions[-1].is_active:
                self._directives[word](rest)
        except Problem as problem:
            is_spaced = bool(found[1]) and self.line is line
            problem.message += _AS_COMMENT * is_spaced
            if not (is_spaced and word in ("if", "else", "include", "line") and _PROSE.fullmatch(rest)):
                raise
            del conditions[depth:]
            self._warn(f"clang would refuse this line, which is taken for a comment: {problem.message}")

    def _condition(self, word: str, rest: str, conditions: list[_Condition]) -> None:
        if word in _OPENING:
            conditions.append(_Condition(self.line, False, bool(conditions) and not conditions[-1].is_active))
        elif not conditions:
            raise Problem(f"#{word} has no #if before it")
        if word in ("else", "endif") and rest and not rest.startswith("#"):
            self._warn(f"what follows #{word} is ignored{_AS_COMMENT}")
        if word == "endif":
            conditions.pop()
            return
        condition = conditions[-1]
        if condition.has_else:
            raise Problem(f"#{word} cannot follow #else")
        condition.has_else = word == "else"
        condition.is_active = not condition.is_decided and (condition.has_else or self._holds(word, rest))
        condition.is_decided |= condition.is_active

    def _holds(self, word: str, rest: str) -> bool:
        if word.endswith("def"):
            return (self._name(word, rest) in self.macros) != word.endswith("ndef")
        rest = _HAS_INCLUDE.sub(lambda found: str(int(self._exists(found[1] or found[2]))), rest)
        return holds(self._expander.expand(self._tokens(rest), in_condition=True), self.macros)

    def _exists(self, name: str) -> bool:
        try:
            return bool(self._includes.find(name, self.line))
        except Problem:
            return False

    @staticmethod
    def _name(word: str, rest: str) -> str:
        if not (found := IDENTIFIER.match(rest)):
            raise Problem(f"#{word} needs a macro's name")
        return found[0]

    def _define(self, rest: str) -> None:
        macro = parse_macro(self._tokens(rest))
        if self.macros.get(macro.name, macro).definition != macro.definition:
            self._warn(f"the macro {macro.name} had another definition, which this one replaces")
        self.macros[macro.name] = macro

    def _undefine(self, rest: str) -> None:
        self.macros.pop(self._name("undef", rest), None)

    def _include(self, rest: str, once: bool = False) -> None:
        line = self.line
        written = re.match(_FILE_NAME, rest) or re.match(_FILE_NAME, spell(self._expander.expand(self._tokens(rest))))
        if written is None:
            raise Problem('expected #include "file" or #include <file>')
        path = self._includes.find(written[1] or written[2], line)
        if path.resolve() not in self._read_once:
            self._read_once |= {path.resolve()} if once else set()
            self.read(self._includes.read(path, line), str(path), line)

    def _renumber(self, rest: str) -> None:
        """Follow a `#line`, but only for `__LINE__`. Messages keep to the real lines."""
        number = re.match(r"\s*(\d{1,10})\b", spell(self._expander.expand(self._tokens(rest))))
        if number is None:
            raise Problem("#line needs a number")
        self._renumbered[self.line.file] = int(number[1]) - self.line.number - 1

    def _pragma(self, rest: str) -> None:
        if rest == "once":
            self._read_once.add(Path(self.line.file).resolve())
        elif rest.split()[:2] == ["GCC", "error"]:
            self._fail(rest)
        elif found := _MACRO_PRAGMA.match(rest):
            name, stack = found[2], self._pushed.setdefault(found[2], [])
            if found[1] == "push":
                stack.append(self.macros.get(name))
            elif stack:
                self.macros.pop(name, None)
                self.macros |= {name: macro} if (macro := stack.pop()) else {}

    def _fail(self, rest: str) -> None:
        raise Problem(f"#error {rest}")

    def _warn(self, message: str) -> None:
        if len(self._warnings) < MAX_WARNINGS:
            self._warnings.append(diagnose("warning", Problem(message), self.line))
