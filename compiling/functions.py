"""The functions in mypyc's C. It writes one statement a line, so a pattern can take them apart."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

# A function of the source, as opposed to what mypyc adds, whose opening brace has a line of its own.
FUNCTION = re.compile(r"^\w[\w *]*?\b(CPyDef_\w+)\(.*\) \{\n(?:.*\n)*?\}\n", re.MULTILINE)


class Function(NamedTuple):
    module: str
    text: str
    is_inlined: bool = False

    @property
    def head(self) -> str:
        return self.text.partition("\n")[0]

    def inlined_as(self, body: str) -> "Function":
        return Function(self.module, f"{self.head}\n{body}\n}}\n", True)


# By their names in C.
Functions = dict[str, Function]


class UnmatchedHint(Exception):
    pass


def functions_of(modules: Mapping[str, str]) -> Functions:
    return {
        match[1]: Function(module, match[0]) for module, text in modules.items() for match in FUNCTION.finditer(text)
    }


def c_name(functions: Functions, module: str, function: str) -> str:
    # mypyc joins the parts with three underscores, and keeps a package's name only where it needs it.
    ending = f"_{module.rpartition('.')[2]}___{function.replace('.', '___')}"
    for name, each in functions.items():
        if each.module == module and name.endswith(ending):
            return name
    raise UnmatchedHint(f"compiling/ names {module}.{function}, but nothing compiled is called so")


def c_names(functions: Functions, table: Mapping[str, Iterable[str]]) -> list[str]:
    return [c_name(functions, module, function) for module, listed in table.items() for function in listed]
