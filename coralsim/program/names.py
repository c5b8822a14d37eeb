"""C++ names: as people read them, cut to fit, and as users type them. Any other name is left as it is."""

import re
from functools import lru_cache
from typing import NamedTuple

from coralsim.text import printable, shortened

_USUAL_WIDTH = 48
_ANONYMOUS = "(anonymous namespace)::"
_CLONE = re.compile(r" \(\.[\w.]+\)$")
_ABI_TAG = re.compile(r"\[abi:\w+\]")
# What has a bracket or a space that divides nothing.
_WORDLIKE = re.compile(r"operator(?: ?(?:\(\)|\[\]|<=>|<<=?|>>=?|->\*?|[<>]=?)| [\w:]+(?:\[\])?)| const(?=::)")
_BRACKET = re.compile(r"[<>(){}]")
_CLOSERS = {"<": ">", "(": ")", "{": "}"}


def decoded_name(stored: bytes) -> str:
    """Names end up on terminals, so control characters must not survive."""
    return printable(stored.decode(errors="replace"))


def is_mangled(symbol: str) -> bool:
    return symbol.startswith("_Z")


def demangled(symbol: str) -> str:
    """`tflite::MicroInterpreter::Invoke()`, with everything that the symbol tells."""
    if not is_mangled(symbol):
        return symbol
    from pycxxfilt import itanium_demangle

    try:
        return itanium_demangle(symbol) or symbol
    except ValueError:
        return symbol


class Name(NamedTuple):
    """`ns::Tile<4>::load(int) const` has the scopes `ns`, `Tile<4>` and `load`, and the parameters `(int) const`."""

    scopes: tuple[str, ...]
    parameters: str

    @property
    def plain(self) -> tuple[str, ...]:
        """The scopes without their arguments."""
        return tuple(scope[: len(re.split(r"(?<=.)[<(]", _outline(scope))[0])] for scope in self.scopes)

    def answers_to(self, typed: "Name") -> bool:
        """Outer scopes, template arguments and parameters may each be left out. A leading `::` rules out outer ones."""
        wanted = typed.scopes if typed.scopes[0] else typed.scopes[1:]
        outer = len(self.scopes) - len(wanted)
        if outer < 0 or (outer and not typed.scopes[0]):
            return False
        parameters = _packed(typed.parameters).replace("(void)", "()")
        return _packed(self.parameters).startswith(parameters) and all(
            _packed(part) in (_packed(scope), _packed(plain))
            for part, scope, plain in zip(wanted, self.scopes[outer:], self.plain[outer:], strict=True)
        )


@lru_cache(maxsize=4096)
def parse_name(text: str) -> Name:
    """Parse a demangled or typed name, dropping its return type, anonymous namespaces and ABI tags."""
    text = _ABI_TAG.sub("", _CLONE.sub("", text.strip()).replace(_ANONYMOUS, ""))
    outline = _outline(text)
    parameters = re.search(r"(?<=.)\([^(:]*$", outline)
    end = parameters.start() if parameters else len(text)
    # Only a template's name states what it returns.
    start = outline.rfind(" ", 0, end) + 1 if parameters and outline[end - 1] == ">" else 0
    cuts = [start - 2, *(match.start() for match in re.compile("::").finditer(outline, start, end)), end]
    return Name(tuple(text[cut + 2 : stop].strip() for cut, stop in zip(cuts, cuts[1:], strict=False)), text[end:])


def fitted(name: str, width: int, with_parameters: bool = True) -> str:
    """As much of a demangled name as fits: first its parameters go, then template arguments, then outer scopes."""
    if name.isidentifier():
        return shortened(name, width)
    parts = parse_name(name)
    qualified, plain = "::".join(parts.scopes), parts.plain
    forms = [qualified + parts.parameters * with_parameters, qualified, "::".join((*plain[:-1], parts.scopes[-1]))]
    forms += ["…" * bool(outer) + "::".join(plain[outer:]) for outer in range(len(plain))]
    return next((form for form in forms if len(form) <= width), shortened(plain[-1], width))


def short_name(symbol: str, width: int = _USUAL_WIDTH) -> str:
    """A name that is short enough for a table or a sentence. Only a C++ name changes."""
    return fitted(demangled(symbol), width, False) if is_mangled(symbol) else symbol


def _packed(text: str) -> str:
    return text.replace(" ", "")


def _outline(text: str) -> str:
    """The text with `_` for each character that is within brackets, or is part of an operator's name."""
    flat = _WORDLIKE.sub(lambda match: "_" * len(match[0]), text)
    outline, opened = list(flat), 0
    awaited: list[str] = []
    for match in _BRACKET.finditer(flat):
        # Within parentheses, < may be a comparison.
        if match[0] in _CLOSERS and not (match[0] == "<" and awaited[-1:] == [")"]):
            opened = opened if awaited else match.end()
            awaited.append(_CLOSERS[match[0]])
        elif awaited[-1:] == [match[0]]:
            awaited.pop()
            if not awaited:
                outline[opened : match.start()] = "_" * (match.start() - opened)
    return "".join(outline)
