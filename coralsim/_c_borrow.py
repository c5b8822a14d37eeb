"""Takes out of mypyc's C the reference counting that cannot matter, which is a fifth of the time of a hot loop.

The caller keeps a function's arguments alive. So it does their Final attributes, and the Final attributes of those. A
variable that holds one of them needs no reference of its own, unless it hands that on.
"""

import ast
import re
from collections.abc import Iterable
from pathlib import Path

_ASSIGNED = re.compile(r"^\s*(cpy_r_\w+) = ", re.MULTILINE)
_ATTRIBUTE = re.compile(r"^\s*(cpy_r_\w+) = \(\(\w*___([A-Za-z0-9]+)Object \*\)(cpy_r_\w+)\)->m?_(\w+);$", re.MULTILINE)
_COUNTING = re.compile(r"\s*(?:CPy_|VEC_\w+_)(INCREF|X?DECREF|X?DecRef)\((cpy_r_\w+)\);")
_NAME = re.compile(r"\bcpy_r_\w+")
# The uses that leave a reference where it is: a look inside, and a call to a compiled function.
_LOOKING = re.compile(r"\bcpy_r_\w+(?:\.len|\.items)\b|\*\)cpy_r_\w+\)->|\bCPyDef_\w+\(.*")
_DECLARATION = re.compile(r"\s*\w+ \*?cpy_r_\w+(?: = \{.*\})?;")


def final_attributes(sources: Iterable[Path]) -> set[tuple[str, str]]:
    """Each with its class."""
    classes = (
        node
        for source in sources
        for node in ast.parse(source.read_text(encoding="utf-8")).body
        if isinstance(node, ast.ClassDef)
    )
    return {
        (owner.name, node.target.attr)
        for owner in classes
        for node in ast.walk(owner)
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Attribute)
        if ast.unparse(node.annotation).startswith("Final")
    }


def borrowing(function: str, finals: set[tuple[str, str]]) -> str:
    head, *lines = function.split("\n")
    if "_____init__(" in head:
        return function
    assigned = _ASSIGNED.findall(function)
    alive = set(_NAME.findall(head)).difference(assigned)
    arguments = set(alive)
    for variable, owner, holder, attribute in _ATTRIBUTE.findall(function):
        if holder in alive and (owner, attribute) in finals and assigned.count(variable) == 1:
            alive.add(variable)
    borrowed = alive - arguments
    for line in lines:
        if not (_COUNTING.fullmatch(line) or _DECLARATION.fullmatch(line) or _ATTRIBUTE.fullmatch(line)):
            borrowed.difference_update(_NAME.findall(_LOOKING.sub("", line)))
    counts = (_COUNTING.fullmatch(line) for line in lines)
    kept = ("    ;" if count and count[2] in borrowed else line for line, count in zip(lines, counts, strict=True))
    return "\n".join([head, *kept])
