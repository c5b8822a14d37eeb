"""Where a statement came from, and the errors and warnings that point there."""

import re
from typing import NamedTuple

from coralsim.errors import CoralsimError
from coralsim.text import printable

_SHOWN_WIDTH = 160
_SHOWN_CALLS = 4


class Line(NamedTuple):
    """A line of a source file, as its author sees it."""

    file: str
    number: int
    text: str
    # The line that included this one or called its macro.
    caller: "Line | None" = None
    macro: str = ""

    def outermost_call(self) -> "Line":
        line = self
        while line.macro and line.caller is not None:
            line = line.caller
        return line


class Problem(Exception):
    """Something wrong in the current statement. Whoever knows the statement's place makes it an `AssemblyError`."""

    def __init__(self, message: str, culprit: str = "", after: int = 0) -> None:
        super().__init__(message)
        self.message = message
        # The text to point at: the first match that follows `after` commas.
        self.culprit = culprit
        self.after = after


class Diagnostic(NamedTuple):
    severity: str
    message: str
    file: str
    line: int
    column: int
    # The source line, a caret under the column, and any macro calls and includes that led there.
    context: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: {self.severity}: {self.message}\n{self.context}"


class AssemblyError(CoralsimError):
    """Source that does not assemble."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.diagnostic = diagnostic


def diagnose(severity: str, problem: Problem, line: Line, statement: str = "") -> Diagnostic:
    """`statement` is the text that was assembled, which differs from the line's if a macro had a hand in it."""
    start = re.sub(r"\s", " ", line.text).find(re.sub(r"\s", " ", statement))
    if start >= 0 and statement:
        column = start + max(_find_culprit(statement, problem), 0)
    else:
        column = _find_culprit(line.text, problem)
        if column < 0:
            column = len(line.text) - len(line.text.lstrip())
    skipped = max(column - _SHOWN_WIDTH // 2, 0) if len(line.text) > _SHOWN_WIDTH else 0
    shown = line.text[skipped : skipped + _SHOWN_WIDTH]
    indent = len(shown[: column - skipped].expandtabs())
    context = [f"    {printable(shown.expandtabs())}", f"    {' ' * indent}^"]
    if start < 0:
        context.append(f"  which expands to: {printable(statement[:_SHOWN_WIDTH])}")
    calls = []
    inner = line
    while inner.caller is not None:
        how = f"in macro '{inner.macro}', called" if inner.macro else "included"
        calls.append(printable(f"  {how} from {inner.caller.file}:{inner.caller.number}"))
        inner = inner.caller
    if len(calls) > _SHOWN_CALLS:
        calls[_SHOWN_CALLS - 1 : -1] = [f"  ... {len(calls) - _SHOWN_CALLS} more"]
    message = printable(problem.message if len(problem.message) < 1000 else f"{problem.message[:1000]}...")
    return Diagnostic(severity, message, line.file, line.number, column + 1, "\n".join(context + calls))


def error_at(problem: Problem, line: Line, statement: str = "") -> AssemblyError:
    return AssemblyError(diagnose("error", problem, line, statement))


def _find_culprit(text: str, problem: Problem) -> int:
    if not problem.culprit:
        return -1
    rest = text.split(",", problem.after)[-1] if problem.after else text.split(None, 1)[-1] if text.strip() else ""
    found = text.find(problem.culprit, len(text) - len(rest))
    return found if found >= 0 else text.find(problem.culprit)
