"""Regroups mypyc's C into files that compile side by side, each with only the optimisation that it needs.

Three fifths of the text is glue for Python: types, wrappers, and the bodies of modules. That and the functions that
never run in a loop are not optimised at all. The rest is grouped by package, and a file sees a copy of the small
functions that it calls in the others, so that it can inline them.
"""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from compiling import hints
from compiling.functions import FUNCTION, Functions, UnmatchedHint

_CALL = re.compile(r"\bCPyDef_\w+")
_INITIALISER = "_____init__"
_SMALL_LINES = 70
_GLUE_FILES = 4
# The optional parts of mypyc's runtime, whose headers it leaves out of the modules' files.
_RUNTIME_PART = re.compile(r"^#include <(.*_(?:api|extra_ops))\.c>$", re.MULTILINE)
_ALWAYS = "__attribute__((always_inline)) "


class CFile(NamedTuple):
    name: str
    text: str
    is_optimised: bool


def hot_ones(functions: Functions) -> Functions:
    hot = dict(functions)
    for hint in hints.COLD:
        cold = [name for name in functions if fnmatchcase(name, f"*[!_]___{hint}")]
        if not cold:
            raise UnmatchedHint(f"compiling/hints.py calls {hint} cold, but nothing compiled is called so")
        for name in cold:
            hot.pop(name, None)
    # Most classes are built once, with the machine.
    initialisers = {name for name in hot if name.endswith(_INITIALISER)}
    others = hot.keys() - initialisers
    kept = others | _reached(others, hot, initialisers)
    return {name: each for name, each in hot.items() if name in kept}


def regroup(runtime: str, modules: Mapping[str, str], hot: Functions) -> list[CFile]:
    """`modules` holds each module's C file, and `hot` the functions to optimise, whose text replaces the file's."""
    packages: dict[str, list[str]] = {}
    # Every optimised caller has its own copy of these. Only a method can be reached through a table.
    left_to_glue = {name: each.text for name, each in hot.items() if each.is_inlined and "cpy_r_self" not in each.head}
    for name, function in hot.items():
        if name not in left_to_glue:
            packages.setdefault(function.module.rpartition(".")[0], []).append(name)
    headers = ["__native_internal_coralsim", *_RUNTIME_PART.findall(runtime)]
    includes = "".join(f'#include "{header}.h"\n' for header in headers)
    files = [
        CFile(package or "top", includes + _optimised_text(names, hot), True) for package, names in packages.items()
    ]
    glue = [
        FUNCTION.sub(lambda match: left_to_glue.get(match[1], "") if match[1] in hot else match[0], text)
        for text in modules.values()
    ]
    return files + [
        CFile(f"glue{index}", includes + "".join(glue[index::_GLUE_FILES]), False) for index in range(_GLUE_FILES)
    ]


def joined_shims(shims: Iterable[str]) -> str:
    """Each has an entry point named for its module, and a spare one whose name they all share."""
    return "".join(text.replace("PyInit___init__", f"spare_{index}") for index, text in enumerate(shims))


def _optimised_text(own: list[str], hot: Functions) -> str:
    inlinable = {name for name, each in hot.items() if each.is_inlined or each.text.count("\n") <= _SMALL_LINES}
    copies = sorted(_reached(own, hot, inlinable) - set(own))
    parts = [f"#define {name} copy_{name}\nstatic inline {hot[name].head.removesuffix(' {')};\n" for name in copies]
    parts += ["static inline " + _ALWAYS * hot[name].is_inlined + hot[name].text for name in copies]
    return "".join(parts + [f"inline {_ALWAYS}" * hot[name].is_inlined + hot[name].text for name in own])


def _reached(callers: Iterable[str], hot: Functions, among: set[str]) -> set[str]:
    reached: set[str] = set()
    pending = list(callers)
    while pending:
        calls = _CALL.findall(hot[pending.pop()].text)
        new = among.intersection(calls + [name + _INITIALISER for name in calls]) - reached
        reached |= new
        pending += new
    return reached
