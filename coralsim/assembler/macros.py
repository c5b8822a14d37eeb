"""A macro's parameters, the arguments of a call, and putting the one in place of the other."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from coralsim.assembler.diagnostics import Line, Problem
from coralsim.assembler.text import NAME, QUOTED, STRING, Statement

Body = list[tuple[Statement, Line]]

_PIECE = re.compile(rf"{QUOTED}|\s+|[\w.$]+|.")
_STRING = re.compile(STRING)
_OPERATORS = frozenset("+-*/%<>=!&|^")
_MODIFIER = re.compile(r"%[a-z_]+\(")
_HEADER = re.compile(rf"({NAME})\s*,?(.*)")
_PARAMETER = re.compile(r"(\w+)(?::(req|vararg))?(?:\s*=\s*(.*))?")
_KEYWORD_ARGUMENT = re.compile(r"(\w+)\s*=(?!=)\s*(.*)")
_BRACKETED = r"<(?:[^<>!]|!.|<[^<>]*>)*>"
_ALTERNATE_ARGUMENT = re.compile(rf"{QUOTED}|(?<![^\s,=])(?:({_BRACKETED})|%(?!\s|(?:hi|lo|\w+rel_\w+)\()([^,]+))")
_BARE_REFERENCE = re.compile(rf"\\\w+|{STRING}|&?([\w.$]+)&?")
_REFERENCE = re.compile(r"\\(\(\)|[@+]|\w+)")


class Parameter(NamedTuple):
    name: str
    qualifier: str | None
    default: str


class Macro(NamedTuple):
    name: str
    parameters: tuple[Parameter, ...]
    body: Body

    def bind(self, text: str) -> dict[str, str]:
        values = {parameter.name: "" for parameter in self.parameters}
        positional = iter(self.parameters)
        for start, argument in split_arguments(text):
            keyword = _KEYWORD_ARGUMENT.fullmatch(argument)
            if keyword and keyword[1] in values:
                values[keyword[1]] = unquote(keyword[2])
                continue
            parameter = next(positional, None)
            if parameter is None:
                raise Problem(f"'{argument}' is one argument too many; the form is '{self._form()}'", argument)
            if parameter.qualifier == "vararg":
                values[parameter.name] = text[start:]
                break
            values[parameter.name] = unquote(argument)
        for parameter in self.parameters:
            if parameter.qualifier == "req" and not values[parameter.name]:
                raise Problem(f"the argument {parameter.name} is missing; the form is '{self._form()}'")
        return {parameter.name: values[parameter.name] or parameter.default for parameter in self.parameters}

    def _form(self) -> str:
        return f"{self.name} {', '.join(parameter.name for parameter in self.parameters)}".rstrip()


def parse_macro(header: str, body: Body) -> Macro:
    found = _HEADER.fullmatch(header)
    if found is None:
        raise Problem("the form is '.macro name parameter, ...'")
    parameters = []
    for _, text in split_arguments(found[2].strip()):
        parameter = _PARAMETER.fullmatch(text)
        if parameter is None:
            raise Problem(f"'{text}' is no parameter: write name, name=default, name:req or name:vararg", text)
        parameters.append(Parameter(parameter[1], parameter[2], unquote(parameter[3] or "")))
    return Macro(found[1], tuple(parameters), body)


def split_arguments(text: str) -> Iterator[tuple[int, str]]:
    """Each argument, and where it starts. Spaces separate them as commas do, except next to an operator."""
    start = depth = 0
    for found in _PIECE.finditer(text):
        piece = found[0]
        depth += (piece in "([") - (piece in ")]" and depth > 0)
        if depth == 0 and piece.isspace():
            following = text[found.end() : found.end() + 1]
            joins = following in _OPERATORS and not _MODIFIER.match(text, found.end())
            if start == found.start():
                start = found.end()
            elif not (joins or following == "," or text[found.start() - 1] in _OPERATORS):
                yield start, text[start : found.start()]
                start = found.end()
        elif depth == 0 and piece == ",":
            yield start, text[start : found.start()].strip()
            start = found.end()
    if start < len(text):
        yield start, text[start:]


def unquote(text: str) -> str:
    return text[1:-1] if _STRING.fullmatch(text) else text


def substitute(text: str, values: Mapping[str, str], *, is_nested: bool) -> list[str]:
    """The pieces of the result, which the caller can measure before it joins them."""
    pieces = _REFERENCE.split(text)
    is_waiting = False
    for index in range(1, len(pieces), 2):
        name = pieces[index]
        stays = name not in values or (name == "()" and is_nested and is_waiting and not pieces[index - 1])
        pieces[index], is_waiting = f"\\{name}" if stays else values[name], stays
    return pieces


def plain_arguments(text: str, value_of: Callable[[str], int]) -> str:
    """Under .altmacro, `%expression` is its value, and `<text>` is quoted, with `!` to escape a character."""

    def plain(found: re.Match[str]) -> str:
        if found[1]:
            text = re.sub("!(.)", r"\1", found[1][1:-1])
            return text if '"' in text else f'"{text}"'
        return str(value_of(found[2].strip())) if found[2] else found[0]

    return _ALTERNATE_ARGUMENT.sub(plain, text)


def with_backslashes(text: str, values: Mapping[str, str]) -> str:
    """Under .altmacro a parameter needs no backslash, and `&` joins it to its neighbours."""
    return _BARE_REFERENCE.sub(lambda found: f"\\{found[1]}\\()" if found[1] in values else found[0], text)
