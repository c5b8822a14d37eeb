"""The changes to mypyc's functions that make them faster. Each takes them all, and returns those that it changes."""

import ast
import re
from collections.abc import Callable
from pathlib import Path

from compiling import hints
from compiling.functions import Function, Functions, c_name, c_names
from compiling.primitives import PRIMITIVES

_PACKAGE = Path(__file__).parent.parent / "coralsim"

_ASSIGNED = re.compile(r"^\s*(cpy_r_\w+) = ", re.MULTILINE)
_ATTRIBUTE = re.compile(r"^\s*(cpy_r_\w+) = \(\((\w+)Object \*\)(cpy_r_\w+)\)->m?_(\w+);$", re.MULTILINE)
_COUNTING = re.compile(r"\s*(?:CPy_|VEC_\w+_)(INCREF|X?DECREF|X?DecRef)(?:_NO_IMM)?\((cpy_r_\w+)\);")
_NAME = re.compile(r"\bcpy_r_\w+")
# The uses that leave a reference where it is: a look inside, and a call to a compiled function.
_LOOKING = re.compile(r"\bcpy_r_\w+(?:\.len|\.items)\b|\*\)cpy_r_\w+\)->|\bCPyDef_\w+\(.*")
_DECLARATION = re.compile(r"\s*(?!return )\b\w+ \*?cpy_r_\w+(?: = \{.*\})?;")
# A primitive calls nothing, so nothing can replace an attribute while it has it.
_LENT_TO_PRIMITIVE = re.compile(
    r"    VEC_\w+_INCREF\((cpy_r_\w+)\);\n(    \w+ = CPyDef_unchecked___\w+\(.*\);\n)    VEC_\w+_DECREF\(\1\);\n"
)
# A function that returns a number signals an error with -113, or with 239 if the number is unsigned.
_CHECKED_CALL = re.compile(r"( = (CPyDef_\w+)\(.*\);\n    cpy_r_\w+ = )cpy_r_\w+ == (?:-113(?:\.0)?|239);")
_FAILURE = re.compile(r"\bCPy_\w*(?:Traceback|Error)\w*\(|\bPyErr_Set")
_LOCAL_BYTES = re.compile(r"(cpy_r_\w+) = CPyDef_unchecked___local_bytes\((\d+)\);")
_PARAMETER = re.compile(r"(\w+)[,)]")


def use_primitives(functions: Functions) -> Functions:
    bodies = {
        c_name(functions, module, name): body for module in PRIMITIVES for name, body in PRIMITIVES[module].items()
    }
    return {name: functions[name].inlined_as(body.replace("$", "cpy_r_")) for name, body in bodies.items()}


def put_on_stack(functions: Functions) -> Functions:
    return {name: each._replace(text=with_local_bytes(each.text)) for name, each in functions.items()}


def with_local_bytes(function: str) -> str:
    """In place of the calls to `local_bytes`. They have a reference to spare, so nothing frees them."""
    for call in _LOCAL_BYTES.finditer(function):
        variable, size = call.groups()
        local = f"local_{variable}"
        function = function.replace(
            call[0],
            f"struct {{ PyVarObject head; uint8_t items[{size}]; }} {local};"
            f" {local}.head = (PyVarObject) {{ PyObject_HEAD_INIT(NULL) {size} }}; Py_SET_REFCNT(&{local}.head, 2);"
            f" {variable} = (VecU8) {{ {size}, {local}.items }};",
        )
        function = re.sub(rf"\bVEC_U8_DECREF\({variable}\);", ";", function)
    return function


def inline(functions: Functions) -> Functions:
    return {name: functions[name]._replace(is_inlined=True) for name in c_names(functions, hints.INLINED)}


def borrow_references(functions: Functions) -> Functions:
    finals = set()
    for module in {each.module for each in functions.values()}:
        finals |= final_attributes(module, (_PACKAGE / f"{module.replace('.', '/')}.py").read_text(encoding="utf-8"))
    return {
        name: each._replace(text=_LENT_TO_PRIMITIVE.sub(r"\2", borrowing(each.text, finals)))
        for name, each in functions.items()
    }


def final_attributes(module: str, source: str) -> set[tuple[str, str]]:
    """Each with the name of its class in C, which has the module's in it, since two classes may share a name."""
    return {
        (f"coralsim.{module}.{owner.name}".replace(".", "___"), node.target.attr)
        for owner in ast.parse(source).body
        if isinstance(owner, ast.ClassDef)
        for node in ast.walk(owner)
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Attribute)
        if ast.unparse(node.annotation).partition("[")[0] == "Final"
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


def drop_error_tests(functions: Functions) -> Functions:
    """After a call to a function whose only ways to fail are calls to others like it."""
    callees = {name: [callee for _, callee in _CHECKED_CALL.findall(each.text)] for name, each in functions.items()}
    candidates = [name for name, each in functions.items() if len(_FAILURE.findall(each.text)) == len(callees[name])]
    infallible: set[str] = set()
    while new := {name for name in candidates if infallible.issuperset(callees[name])} - infallible:
        infallible |= new

    def untested(call: re.Match[str]) -> str:
        return f"{call[1]}0;" if call[2] in infallible else call[0]

    return {name: each._replace(text=_CHECKED_CALL.sub(untested, each.text)) for name, each in functions.items()}


def copy_for_avx2(functions: Functions) -> Functions:
    copies: Functions = {}
    for name in c_names(functions, hints.WIDE):
        copies |= with_avx2_copy(name, functions[name])
    return copies


def with_avx2_copy(name: str, function: Function) -> Functions:
    """The function twice, and in its place a choice between the two by what the host has.

    GCC's `target_clones` does the same, but only with glibc, and through an indirect jump.
    """
    head, _, body = function.text.partition("\n")
    call = f"{name}({', '.join(_PARAMETER.findall(head))})"
    plain, wide = (head.replace(name, f"{prefix}_{name}").removesuffix(" {") for prefix in ("plain", "wide"))
    wide = f'__attribute__((target("avx2"))) {wide}'
    choice = (
        f'#ifdef __x86_64__\n{wide};\nif (__builtin_cpu_supports("avx2")) return wide_{call};\n#endif\n'
        f"{plain};\nreturn plain_{call};"
    )
    return {
        f"plain_{name}": function._replace(text=f"{plain} {{\n{body}"),
        f"wide_{name}": function._replace(text=f"#ifdef __x86_64__\n{wide} {{\n{body}#endif\n"),
        name: function.inlined_as(choice),
    }


REWRITES: tuple[Callable[[Functions], Functions], ...] = (
    use_primitives,
    put_on_stack,
    inline,
    borrow_references,
    drop_error_tests,
    copy_for_avx2,
)
