"""Regroups mypyc's C files into units that compile side by side, each with only the optimisation that it needs.

Three fifths of the text is glue for Python: types, wrappers, and the bodies of modules. That and the functions that
never run in a loop are not optimised at all. The rest is grouped by package, and a unit sees a copy of the small
functions that it calls in the others, so that it can inline them.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

# A function of the source, as opposed to what mypyc adds, whose opening brace has a line of its own.
_FUNCTION = re.compile(r"^\w[\w *]*?\b(CPyDef_\w+)\(.*\) \{\n(?:.*\n)*?\}\n", re.MULTILINE)
_CALL = re.compile(r"\bCPyDef_\w+")
_PARAMETER = re.compile(r"(\w+)[,)]")
_SMALL_LINES = 70
_GLUE_UNITS = 4
# The optional parts of mypyc's runtime, whose headers it leaves out of the modules' files.
_RUNTIME_PART = re.compile(r"^#include <(.*_(?:api|extra_ops))\.c>$", re.MULTILINE)
# This makes a definition serve for inlining alone.
_COPY = "extern inline __attribute__((gnu_inline)) "
_ALWAYS = "__attribute__((always_inline)) "
_FOR_AVX2 = '__attribute__((target("avx2"))) '


class Function(NamedTuple):
    module: str
    text: str


class Unit(NamedTuple):
    name: str
    text: str
    optimised: bool


def functions_of(modules: Mapping[str, str]) -> dict[str, Function]:
    """By their names in C."""
    return {
        match[1]: Function(module, match[0]) for module, text in modules.items() for match in _FUNCTION.finditer(text)
    }


def with_body(function: Function, body: str) -> Function:
    return function._replace(text=f"{function.text.partition(chr(10))[0]}\n{body}\n}}\n")


def with_wide_copy(name: str, function: Function) -> dict[str, Function]:
    """The function twice, once for AVX2, and in its place a choice between the two by what the host has."""
    head, _, body = function.text.partition("\n")
    call = f"{name}({', '.join(_PARAMETER.findall(head))})"
    plain, wide = (head.replace(name, f"{prefix}_{name}") for prefix in ("plain", "wide"))
    choice = (
        f"#ifdef __x86_64__\n{wide.replace(' {', ';')}\n"
        f'if (__builtin_cpu_supports("avx2")) return wide_{call};\n#endif\n'
        f"{plain.replace(' {', ';')}\nreturn plain_{call};"
    )
    return {
        f"plain_{name}": function._replace(text=f"{plain}\n{body}"),
        f"wide_{name}": function._replace(text=f"#ifdef __x86_64__\n{_FOR_AVX2}{wide}\n{body}#endif\n"),
        name: with_body(function, choice),
    }


def regroup(runtime: str, modules: Mapping[str, str], hot: Mapping[str, Function], inlined: set[str]) -> list[Unit]:
    """`modules` holds each module's C file, and `hot` the functions to optimise, whose text replaces the file's."""
    packages: dict[str, list[str]] = {}
    for name, function in hot.items():
        packages.setdefault(function.module.rpartition(".")[0], []).append(name)
    headers = ["__native_internal_coralsim", *_RUNTIME_PART.findall(runtime)]
    includes = "".join(f'#include "{header}.h"\n' for header in headers)
    units = [
        Unit(package or "top", includes + _optimised_text(names, hot, inlined), True)
        for package, names in packages.items()
    ]
    glue = [_FUNCTION.sub(lambda match: "" if match[1] in hot else match[0], text) for text in modules.values()]
    return units + [
        Unit(f"glue{index}", includes + "".join(glue[index::_GLUE_UNITS]), False) for index in range(_GLUE_UNITS)
    ]


def _optimised_text(own: list[str], hot: Mapping[str, Function], inlined: set[str]) -> str:
    inlinable = inlined | {name for name, function in hot.items() if function.text.count("\n") <= _SMALL_LINES}
    parts = []
    for name in sorted(_reached(own, hot, inlinable) - set(own)):
        parts.append(_COPY + _ALWAYS * (name in inlined) + hot[name].text)
    for name in own:
        parts.append(f"inline {_ALWAYS}" * (name in inlined) + hot[name].text)
    return "".join(parts)


def _reached(callers: Iterable[str], hot: Mapping[str, Function], among: set[str]) -> set[str]:
    reached: set[str] = set()
    pending = list(callers)
    while pending:
        new = among.intersection(_CALL.findall(hot[pending.pop()].text)) - reached
        reached |= new
        pending += new
    return reached
