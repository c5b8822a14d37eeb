"""The C preprocessor for .S files, by pcpp, taught that `#` also starts a comment."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import pcpp
from pcpp.parser import LexToken

from coralsim.assembler.diagnostics import Diagnostic, Line, Problem, diagnose, error_at
from coralsim.assembler.includes import Includes
from coralsim.assembler.text import MAX_EXPANDED_LENGTH, Cleaner, split_lines

MAX_EXPANSION_WORK = 1_000_000
# What a source earns for each character of its own, so that a long one is not refused for its length.
_WORK_PER_CHARACTER = 10

# fmt: off
# Beside those of the machine's extensions.
PREDEFINED = {
    "__ASSEMBLER__": 1, "__ELF__": 1, "__coralsim__": 1,
    "__riscv_float_abi_soft": 1, "__SIZEOF_INT__": 4, "__SIZEOF_LONG__": 4, "__SIZEOF_POINTER__": 4,
}
# fmt: on

_DIRECTIVE = re.compile(r"\s*#(\s*)(define|undef|include|if|ifdef|ifndef|elif|else|endif|error|warning|pragma)\b(.*)")
_ENDIF = re.compile(r"^[ \t]*#[ \t]*endif\b", re.MULTILINE)
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*")
_TWO_WORDS = re.compile(r"\b(?!defined\b)\w+\s+\w")
_TRAILING_COMMENT = re.compile(r"(//|/\*|#).*")
_BUILT_IN = frozenset(("__LINE__", "__COUNTER__"))


def preprocess(
    text: str, file: str, defines: Mapping[str, str], includes: Includes, warnings: list[Diagnostic]
) -> list[tuple[str, Line]]:
    """Each line of code after preprocessing, without comments."""
    engine = _Preprocessor(includes, warnings)
    for name, value in {**PREDEFINED, **defines}.items():
        engine.define(f"{name} {value}")
    engine.opened = (file, None)
    lines = []
    pieces: list[str] = []
    try:
        for token in engine.parsegen(text, file, file):
            if token.value != "\n":
                pieces.append(str(token.value))
            elif code := "".join(pieces):
                line = token.source
                lines.append((Cleaner().clean(line._replace(text=code)), line))
                pieces = []
    except Problem as problem:
        raise error_at(problem, engine.line) from None
    except RecursionError:
        raise error_at(Problem("preprocessor macros are nested too deeply"), engine.line) from None
    except (IndexError, AttributeError, TypeError, AssertionError):
        # pcpp does not check that a directive has its arguments.
        raise error_at(Problem("the preprocessor cannot read this line"), engine.line) from None
    return lines


def _is_directive(text: str, *, has_conditionals: bool, depth: int, follows_directive: bool) -> bool:
    """`#define` always is one. With a space, as in `# if the tile is ready`, it must also read like one."""
    found = _DIRECTIVE.match(text)
    if found is None or not found[1]:
        return found is not None
    word, rest = found[2], _TRAILING_COMMENT.sub("", found[3]).strip()
    if word == "include":
        return rest.startswith(('"', "<"))
    if word in ("define", "undef"):
        name, _, value = rest.replace("\t", " ").partition(" ")
        return bool(_IDENTIFIER.match(name)) and not (
            name.isalpha() and name.islower() and (not value or _TWO_WORDS.search(value) or value.isalpha())
        )
    if word in ("error", "warning"):
        return depth > 0 and follows_directive
    if word in ("else", "endif"):
        return depth > 0 and not rest
    if word == "pragma":
        return rest == "once"
    return has_conditionals and (depth > 0 or word != "elif") and bool(rest) and not _TWO_WORDS.search(rest)


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    """A token's `source` is its `Line`, which pcpp copies onto whatever a macro expands to."""

    def __init__(self, includes: Includes, warnings: list[Diagnostic]) -> None:
        super().__init__()
        self.includes = includes
        self.warnings = warnings
        self.auto_pragma_once_enabled = False
        self.rewrite_paths: list[Any] = []
        self.line = Line("<command line>", 1, "")
        self.opened: tuple[str, Line | None] = ("", None)
        self.work_left = MAX_EXPANSION_WORK
        self.expansion_depth = 0

    def group_lines(self, text: str, _: str) -> Iterator[list[Any]]:
        """Only lines that mention a macro are split into tokens, since pcpp is slow over each token."""
        file, caller = self.opened
        self.work_left += _WORK_PER_CHARACTER * len(text) if self.includes.is_new(file) else -len(text) // 20
        cleaner = Cleaner()
        lines = (Line(file, number, original, caller) for number, original in enumerate(split_lines(text), 1))
        has_conditionals = _ENDIF.search(text) is not None
        depth = 0
        is_directive = False
        for line in lines:
            is_directive = cleaner.open_comment is None and _is_directive(
                line.text, has_conditionals=has_conditionals, depth=depth, follows_directive=is_directive
            )
            parts = [cleaner.clean(line, keep_hashes=is_directive).rstrip()]
            words = _IDENTIFIER.findall(parts[0])
            if is_directive:
                depth += words[0].startswith("if") - (words[0] == "endif")
            used = [self.macros[word] for word in words if word in self.macros]
            in_call = not is_directive and any(macro.arglist is not None for macro in used)
            unclosed = _unclosed(parts[0]) if in_call else 0
            while (unclosed > 0 or parts[-1].endswith("\\")) and (following := next(lines, None)):
                parts[-1] = parts[-1][:-1] if parts[-1].endswith("\\") else parts[-1] + " "
                parts.append(cleaner.clean(following, keep_hashes=is_directive).rstrip())
                unclosed += _unclosed(parts[-1]) if in_call else 0
            code = "".join(parts)
            if not code:
                continue
            self.line = line
            if is_directive or used or len(parts) > 1 or not _BUILT_IN.isdisjoint(words):
                if len(code) > MAX_EXPANDED_LENGTH:
                    raise Problem(f"this line uses the preprocessor, and has over {MAX_EXPANDED_LENGTH:,} characters")
                tokens = self.tokenize(code)
            else:
                tokens = [_token("CODE", code)]
            tokens.append(_token(self.t_NEWLINE, "\n"))
            for token in tokens:
                token.source, token.lineno = line, line.number
            yield tokens
        cleaner.finish()

    def expand_macros(self, tokens: list[Any], expanding_from: list[str] | None = None) -> list[Any]:
        if self.expansion_depth:
            return self._expand(tokens, expanding_from or [])
        # pcpp hands over all the lines between two directives, and takes quadratic time over a long list.
        expanded: list[Any] = []
        start = 0
        for end, token in enumerate(tokens, 1):
            if token.value == "\n" or end == len(tokens):
                self.line = token.source or self.line
                expanded += self._expand(tokens[start:end], [])
                start = end
        return expanded

    def _expand(self, tokens: list[Any], expanding_from: list[str]) -> list[Any]:
        self.expansion_depth += 1
        self._spend(_weight(tokens))
        expanded: list[Any] = super().expand_macros(tokens, expanding_from)
        self._spend(_weight(expanded) if self.expansion_depth > 1 else 0)
        self.expansion_depth -= 1
        return expanded

    def _spend(self, work: int) -> None:
        self.work_left -= work
        if self.work_left < 0:
            raise Problem(f"the preprocessor's macros and includes expand to more than {MAX_EXPANSION_WORK:,} tokens")

    def include(self, tokens: list[Any], original_line: list[Any]) -> Iterator[Any]:
        line = self.line = original_line[0].source
        written = re.match(r'"([^"]+)"|<([^>]+)>', "".join(token.value for token in tokens))
        if written is None:
            raise Problem('expected #include "file" or #include <file>')
        path = self.includes.find(written[1] or written[2], line)
        if str(path.resolve()) not in self.include_once:
            self.opened = (str(path), line)
            yield from self.parsegen(self.includes.read(path, line), str(path), str(path.resolve()))

    def on_error(self, source: Any, number: int, message: str) -> None:
        if message.startswith("Could not evaluate"):
            message = "cannot evaluate this condition"
        raise error_at(Problem(message[:1].lower() + message[1:]), source if isinstance(source, Line) else self.line)

    def on_directive_unknown(self, directive: Any, tokens: list[Any], *_: Any) -> bool:
        problem = Problem(f"#{directive.value} {''.join(token.value for token in tokens)}")
        if directive.value == "error":
            raise error_at(problem, directive.source)
        if directive.value == "warning":
            self.warnings.append(diagnose("warning", problem, directive.source))
        return True


def _weight(tokens: list[Any]) -> int:
    return sum(1 + len(token.value) // 4 for token in tokens if token.type != "CODE")


def _unclosed(code: str) -> int:
    return code.count("(") - code.count(")")


def _token(kind: str, value: str) -> Any:
    token = LexToken()
    token.type, token.value = kind, value
    return token
