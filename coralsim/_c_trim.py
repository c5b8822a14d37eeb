"""Takes out of mypyc's C the reference counts and the tests that cannot matter, which weigh on every hot loop."""

import ast
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

_ASSIGNED = re.compile(r"^\s*(cpy_r_\w+) = ", re.MULTILINE)
_ATTRIBUTE = re.compile(r"^\s*(cpy_r_\w+) = \(\(\w*___([A-Za-z0-9]+)Object \*\)(cpy_r_\w+)\)->m?_(\w+);$", re.MULTILINE)
_COUNTING = re.compile(r"\s*(?:CPy_|VEC_\w+_)(INCREF|X?DECREF|X?DecRef)\((cpy_r_\w+)\);")
_NAME = re.compile(r"\bcpy_r_\w+")
# The uses that leave a reference where it is: a look inside, and a call to a compiled function.
_LOOKING = re.compile(r"\bcpy_r_\w+(?:\.len|\.items)\b|\*\)cpy_r_\w+\)->|\bCPyDef_\w+\(.*")
_DECLARATION = re.compile(r"\s*\w+ \*?cpy_r_\w+(?: = \{.*\})?;")
_INDEX_CHECK = re.compile(r"(    (cpy_r_\w+) = \(uint64_t\)\w+ < \(uint64_t\)\w+;\n    if) \(\2\) goto")
# A function that returns a number signals an error with -113.
_CHECKED_CALL = re.compile(r"( = (CPyDef_\w+)\(.*\);\n    cpy_r_\w+ = )cpy_r_\w+ == -113(?:\.0)?;")
_FAILURE = re.compile(r"\bCPy_\w*(?:Traceback|Error)\w*\(|\bPyErr_Set")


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
    """The caller keeps a function's arguments alive. So it does their Final attributes, and theirs in turn. A variable
    that holds one of them needs no reference of its own, unless it hands that on.
    """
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


def with_likely_indices(function: str) -> str:
    """mypyc does not say that an index is seldom negative, so the usual case would take two jumps."""
    return _INDEX_CHECK.sub(r"\1 (likely(\2)) goto", function)


def infallible(functions: Mapping[str, str]) -> set[str]:
    """Those whose only ways to fail are calls to others of them."""
    callees = {name: [callee for _, callee in _CHECKED_CALL.findall(text)] for name, text in functions.items()}
    candidates = [name for name, text in functions.items() if len(_FAILURE.findall(text)) == len(callees[name])]
    found: set[str] = set()
    while new := {name for name in candidates if found.issuperset(callees[name])} - found:
        found |= new
    return found


def trusting(function: str, callees: set[str]) -> str:
    """Without the test for an error after a call to one of these."""
    return _CHECKED_CALL.sub(lambda call: f"{call[1]}0;" if call[2] in callees else call[0], function)
