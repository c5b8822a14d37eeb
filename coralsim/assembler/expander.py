"""Decides which statements are assembled: includes, conditions, repeats and macro calls."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from coralsim.assembler.diagnostics import Line, Problem, error_at
from coralsim.assembler.includes import Includes
from coralsim.assembler.macros import (
    Body,
    Macro,
    parse_macro,
    plain_arguments,
    split_arguments,
    substitute,
    unquote,
    with_backslashes,
)
from coralsim.assembler.symbols import Scope
from coralsim.assembler.syntax import parse_expression, parse_name, parse_text
from coralsim.assembler.text import MAX_EXPANDED_LENGTH, Statement, code_lines, split_operands, split_statements

MAX_NESTING = 1000
MAX_EXPANDED_STATEMENTS = 1_000_000
# Towards that limit, a macro call counts as several statements, and so does a long statement.
_COST_OF_CALL = 8
_CHARACTERS_PER_STATEMENT = 32
# How much of a repeat runs before its total is estimated from that part.
_SAMPLE = 20_000

Statements = Iterator[tuple[Statement, Line]]

_REPEATS = (".rept", ".rep", ".irp", ".irpc")
_MACRO_ENDS = (".endm", ".endmacro")
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    ".if": operator.ne,
    ".elseif": operator.ne,
    ".ifne": operator.ne,
    ".ifeq": operator.eq,
    ".ifge": operator.ge,
    ".ifgt": operator.gt,
    ".ifle": operator.le,
    ".iflt": operator.lt,
}
_TESTS = (".ifdef", ".ifndef", ".ifnotdef", ".ifb", ".ifnb", ".ifc", ".ifnc", ".ifeqs", ".ifnes")
_CONDITIONS = frozenset((*_COMPARISONS, *_TESTS, ".else", ".endif"))


@dataclass
class _Condition:
    line: Line
    is_active: bool
    # No later branch may run.
    is_decided: bool
    has_else: bool = False


@dataclass
class _Frame:
    statements: Statements
    is_macro: bool = False
    conditions: list[_Condition] = field(default_factory=list)


class Expander:
    def __init__(self, scope: Scope, includes: Includes) -> None:
        self.scope = scope
        self.output = scope.output
        self.includes = includes
        self.macros: dict[str, Macro] = {}
        self.frames: list[_Frame] = []
        self.expanded = 0
        self.calls = 0
        self.is_alternate = False
        self.calls_by_name: Counter[str] = Counter()
        self.directives: dict[str, Callable[[str], None]] = {
            ".macro": self._define,
            ".altmacro": lambda _: self._set_alternate(True),
            ".noaltmacro": lambda _: self._set_alternate(False),
            ".purgem": self._purge,
            ".exitm": self._exit,
            ".rept": self._rept,
            ".rep": self._rept,
            ".irp": lambda rest: self._irp(rest, by_letter=False),
            ".irpc": lambda rest: self._irp(rest, by_letter=True),
            ".include": self._include,
            ".end": lambda _: self.frames.clear(),
        }

    def expand(self, lines: Iterable[tuple[str, Line]]) -> Iterator[Statement]:
        """The statements to assemble, one at a time, as a condition may depend on the one before."""
        self.frames = [_Frame(_statements(lines))]
        output = self.output
        while self.frames:
            frame = self.frames[-1]
            conditions = frame.conditions
            for statement, line in frame.statements:
                keyword = statement.keyword
                output.line, output.statement = line, statement.text
                if keyword in _CONDITIONS:
                    self._condition(keyword, statement.rest, conditions)
                elif conditions and not conditions[-1].is_active:
                    continue
                elif keyword in self.macros:
                    self._call(self.macros[keyword], statement.rest)
                    break
                elif keyword in self.directives:
                    self.directives[keyword](statement.rest)
                    break
                elif keyword == ".endr" or keyword in _MACRO_ENDS:
                    raise Problem(f"{keyword} has no {'.rept' if keyword == '.endr' else '.macro'} before it")
                else:
                    yield statement
            else:
                if conditions:
                    raise error_at(Problem("this condition has no .endif"), conditions[-1].line)
                self.frames.pop()

    def _condition(self, keyword: str, rest: str, conditions: list[_Condition]) -> None:
        if keyword.startswith(".if"):
            is_skipped = bool(conditions) and not conditions[-1].is_active
            holds = not is_skipped and self._holds(keyword, rest)
            conditions.append(_Condition(self.output.line, holds, holds or is_skipped))
        elif not conditions:
            raise Problem(f"{keyword} has no .if before it")
        elif keyword == ".endif":
            conditions.pop()
        else:
            condition = conditions[-1]
            if condition.has_else:
                raise Problem(f"{keyword} cannot follow .else")
            if keyword == ".else" and rest:
                raise Problem(".else takes no condition; did you mean .elseif?", rest)
            condition.has_else = keyword == ".else"
            condition.is_active = not condition.is_decided and (condition.has_else or self._holds(keyword, rest))
            condition.is_decided |= condition.is_active

    def _holds(self, keyword: str, rest: str) -> bool:
        if keyword in _COMPARISONS:
            return _COMPARISONS[keyword](self.scope.constant(parse_expression(rest)), 0)
        is_negated = keyword.startswith(".ifn")
        if keyword.endswith("def"):
            return self.scope.is_defined(parse_name(rest)) != is_negated
        if keyword.endswith("b"):
            return bool(rest) == is_negated
        texts = split_operands(rest)
        if len(texts) < 2:
            raise Problem(f"the form is '{keyword} text, text'")
        return (unquote(texts[0]) == unquote(",".join(texts[1:]))) != is_negated

    def _collect(self, starts: tuple[str, ...], ends: tuple[str, ...]) -> Body:
        body: Body = []
        depth = 1
        for entry in self.frames[-1].statements:
            depth += (entry[0].keyword in starts) - (entry[0].keyword in ends)
            if depth == 0:
                return body
            body.append(entry)
        raise Problem(f"this block has no {ends[0]}")

    def _push(self, statements: Statements, *, is_macro: bool = False) -> None:
        if len(self.frames) > MAX_NESTING:
            raise Problem(f"macros and repeats are nested more than {MAX_NESTING:,} deep; does a recursion never end?")
        self.frames.append(_Frame(statements, is_macro))

    def _spend(self, statements: int, expected: int = 0) -> None:
        self.expanded += statements
        if self.expanded + expected > MAX_EXPANDED_STATEMENTS:
            raise Problem(
                f"macros, .rept and .include expand to more than {MAX_EXPANDED_STATEMENTS:,} statements, the limit; "
                "use a loop for code, and .fill or .incbin for data"
            )

    def _define(self, header: str) -> None:
        macro = parse_macro(header, self._collect((".macro",), _MACRO_ENDS))
        if macro.name.lower() in self.macros:
            raise Problem(f"the macro '{macro.name}' is already defined; .purgem removes it", macro.name)
        self.macros[macro.name.lower()] = macro

    def _set_alternate(self, is_alternate: bool) -> None:
        self.is_alternate = is_alternate

    def _plain(self, arguments: str) -> str:
        if not self.is_alternate:
            return arguments
        return plain_arguments(arguments, lambda text: self.scope.constant(parse_expression(text)))

    def _purge(self, name: str) -> None:
        if self.macros.pop(name.lower(), None) is None:
            raise Problem(f"there is no macro '{name}'", name)

    def _exit(self, _: str) -> None:
        if not any(frame.is_macro for frame in self.frames):
            raise Problem(".exitm is outside any macro")
        while not self.frames.pop().is_macro:
            pass

    def _call(self, macro: Macro, arguments: str) -> None:
        values = macro.bind(self._plain(arguments))
        values |= {"()": "", "@": str(self.calls), "+": str(self.calls_by_name[macro.name])}
        declarations = [statement for statement, _ in macro.body if self.is_alternate and statement.keyword == "local"]
        for name in (name for each in declarations for _, name in split_arguments(each.rest)):
            values[name] = f".L{name}.{self.calls}"
        self.calls += 1
        self.calls_by_name[macro.name] += 1
        self._spend(_COST_OF_CALL + _cost(macro.body))
        caller = self.output.line
        body = [
            (statement, Line(*line[:3], caller, macro.name))
            for statement, line in macro.body
            if statement not in declarations
        ]
        self._push(self._substituted(body, values), is_macro=True)

    def _substituted(self, body: Body, values: Mapping[str, str]) -> Statements:
        depth = 0
        for statement, line in body:
            # `\()` in an inner block is that block's, as it may follow a parameter that is not replaced yet.
            depth -= statement.keyword in (".endr", *_MACRO_ENDS)
            text = with_backslashes(statement.text, values) if self.is_alternate else statement.text
            if "\\" in text:
                pieces = substitute(text, values, is_nested=depth > 0)
                length = sum(map(len, pieces))
                if length > MAX_EXPANDED_LENGTH:
                    raise error_at(Problem(f"this expands to more than {MAX_EXPANDED_LENGTH:,} characters"), line)
                self._spend(1 + length // _CHARACTERS_PER_STATEMENT)
                for result in split_statements("".join(pieces)):
                    yield result, line
            else:
                yield statement, line
            depth += statement.keyword in (".macro", *_REPEATS)

    def _rept(self, rest: str) -> None:
        count = self.scope.constant(parse_expression(rest))
        if count < 0:
            raise Problem(f".rept cannot repeat {count} times", rest)
        body = self._collect(_REPEATS, (".endr",))
        is_counted = any("\\+" in statement.text for statement, _ in body)
        self._repeat(body, count if body else 0, lambda trip: {"+": str(trip), "()": ""} if is_counted else None)

    def _irp(self, rest: str, *, by_letter: bool) -> None:
        name, *values = [unquote(text) for _, text in split_arguments(self._plain(rest))] or [""]
        name = parse_name(name)
        values = (list("".join(values)) if by_letter else values) or [""]
        body = self._collect(_REPEATS, (".endr",))
        self._repeat(body, len(values), lambda trip: {name: values[trip], "()": "", "+": str(trip)})

    def _repeat(self, body: Body, count: int, values_of: Callable[[int], Mapping[str, str] | None]) -> None:
        line, text = self.output.line, self.output.statement
        self._spend(count * _cost(body))

        def trips() -> Statements:
            start = self.expanded
            for trip in range(count):
                if self.expanded - start > _SAMPLE and trip > 1:
                    # The first trips may be the heaviest, so only half of the estimate counts.
                    self.output.line, self.output.statement = line, text
                    self._spend(0, (self.expanded - start) * (count - trip) // (2 * trip))
                values = values_of(trip)
                yield from body if values is None else self._substituted(body, values)

        self._push(trips())

    def _include(self, rest: str) -> None:
        line = self.output.line
        path = self.includes.find(parse_text(rest), line)
        text = self.includes.read(path, line)
        if not self.includes.is_new(str(path)):
            self._spend(text.count("\n") + len(text) // _CHARACTERS_PER_STATEMENT)
        self._push(_statements(code_lines(text, str(path), line)))


def _statements(lines: Iterable[tuple[str, Line]]) -> Statements:
    return ((statement, line) for code, line in lines for statement in split_statements(code))


def _cost(body: Body) -> int:
    return sum(1 + len(statement.text) // _CHARACTERS_PER_STATEMENT for statement, _ in body)
