"""The rewrites of mypyc's C: what each changes, and above all what it must leave alone."""

import ctypes
import shutil
import subprocess
from importlib import import_module
from operator import attrgetter
from random import Random

import pytest
from librt.vecs import vec
from mypy_extensions import u8, u32

from compiling import hints, rewrites
from compiling.functions import Function, UnmatchedHint, c_name, functions_of
from compiling.primitives import PRIMITIVES
from compiling.regrouping import hot_ones, joined_shims, regroup
from coralsim.core import bits
from coralsim.memory import unchecked

LOAD = "char CPyDef_core___access___Load___execute(PyObject *cpy_r_self) {\n    return CPyDef_bits___signed(1);\n}\n"
SIGNED = "int64_t CPyDef_bits___signed(int64_t word) {\n    return word;\n}\n"
GLUE = "PyObject *CPyDef_core___access___Load(void)\n{\n    return NULL;\n}\n"
MODULES = {"core.access": GLUE + LOAD, "isa.bits": SIGNED}


@pytest.mark.parametrize("table", [hints.INLINED, hints.WIDE, PRIMITIVES])
def test_every_function_that_a_table_names_exists(table):
    for module, functions in table.items():
        for function in functions:
            assert callable(attrgetter(function)(import_module(f"coralsim.{module}")))


def test_a_hint_that_matches_nothing_is_an_error():
    functions = functions_of(MODULES)
    assert c_name(functions, "core.access", "Load.execute") == "CPyDef_core___access___Load___execute"
    for hint in (("core.access", "Load.run"), ("timing.access", "Load.execute"), ("core.access", "execute")):
        with pytest.raises(UnmatchedHint):
            c_name(functions, *hint)
    with pytest.raises(UnmatchedHint):
        hot_ones(functions)


def test_each_function_is_defined_once_and_small_ones_are_copied_to_their_callers():
    files = {file.name: file for file in regroup("", MODULES, functions_of(MODULES))}
    assert LOAD in files["core"].text and f"static inline {SIGNED}" in files["core"].text
    assert f"\n{SIGNED}" in files["isa"].text and LOAD not in files["isa"].text
    glue = "".join(file.text for file in files.values() if not file.is_optimised)
    assert GLUE in glue and LOAD not in glue and SIGNED not in glue


def test_an_inlined_function_is_optimised_only_in_its_callers_and_a_method_on_its_own_too():
    functions = {name: each._replace(is_inlined=True) for name, each in functions_of(MODULES).items()}
    files = regroup("", MODULES, functions)
    (optimised,) = (file.text for file in files if file.is_optimised)
    glue = "".join(file.text for file in files if not file.is_optimised)
    assert LOAD in optimised and LOAD not in glue
    assert f"static inline __attribute__((always_inline)) {SIGNED}" in optimised and SIGNED in glue


def test_a_class_is_initialised_by_optimised_code_only_if_such_code_builds_it(monkeypatch):
    monkeypatch.setattr(hints, "COLD", ())
    callees = {"step": "Tape", "Tape_____init__": "Queue", "Queue_____init__": "step"}
    callees |= {"Runner_____init__": "Hart", "Hart_____init__": "Tape"}
    text = "".join(f"char CPyDef_{name}(void) {{\n    CPyDef_{callee}();\n}}\n" for name, callee in callees.items())
    hot = hot_ones(functions_of({"core.bits": text}))
    assert list(hot) == ["CPyDef_step", "CPyDef_Tape_____init__", "CPyDef_Queue_____init__"]


def test_joined_shims_define_no_name_twice():
    shims = [f"PyInit_{name}(void) {{}}\nPyInit___init__(void) {{}}\n" for name in ("fetch", "lsu")]
    lines = joined_shims(shims).splitlines()
    assert len(set(lines)) == 4 and {"PyInit_fetch(void) {}", "PyInit_lsu(void) {}"} < set(lines)


def test_local_bytes_of_a_constant_size_move_to_the_stack_and_are_never_freed():
    text = """char CPyDef_add(int64_t cpy_r_size) {
    cpy_r_r1 = CPyDef_unchecked___local_bytes(64);
    cpy_r_r10 = CPyDef_unchecked___local_bytes(cpy_r_size);
    VEC_U8_DECREF(cpy_r_r1);
    VEC_U8_DECREF(cpy_r_r10);
}
"""
    rewritten = rewrites.with_local_bytes(text)
    assert "items[64]" in rewritten and "local_bytes(64)" not in rewritten and "DECREF(cpy_r_r1)" not in rewritten
    assert "local_bytes(cpy_r_size)" in rewritten and "DECREF(cpy_r_r10)" in rewritten


SOURCE = """
class Errata:
    def __init__(self):
        self.kept: Final = []
        self.replaced: list[int] = []
        self.named: Finalizer = []
"""
FINALS = rewrites.final_attributes("check.errata", SOURCE)


def reading(attribute, use="CPyDef_look(cpy_r_r0);", module="check___errata", before=";", name="follow"):
    return f"""char CPyDef_Errata___{name}(PyObject *cpy_r_self) {{
    PyObject *cpy_r_r0;
    {before}
    cpy_r_r0 = ((coralsim___{module}___ErrataObject *)cpy_r_self)->_{attribute};
    CPy_INCREF(cpy_r_r0);
    {use}
    CPy_DECREF(cpy_r_r0);
}}
"""


def test_a_final_attribute_of_an_argument_is_borrowed():
    borrowed = rewrites.borrowing(reading("kept"), FINALS)
    assert "REF" not in borrowed and "CPyDef_look(cpy_r_r0)" in borrowed


@pytest.mark.parametrize(
    "function",
    [
        reading("replaced"),
        reading("named"),
        reading("kept", module="core___errata"),
        reading("kept", use="return cpy_r_r0;"),
        reading("kept", use="PyList_SET_ITEM(cpy_r_list, 0, cpy_r_r0);"),
        reading("kept", use="((OtherObject *)cpy_r_other)->_field = cpy_r_r0;"),
        reading("kept", before="cpy_r_r0 = PyList_New(0);"),
        reading("kept", before="cpy_r_self = CPyDef_another();"),
        reading("kept", name="__init__"),
    ],
)
def test_a_reference_that_may_matter_is_still_counted(function):
    assert rewrites.borrowing(function, FINALS) == function


@pytest.mark.parametrize(("callee", "is_counted"), [("unchecked___unchecked_item", False), ("memo___clear", True)])
def test_only_a_primitive_borrows_an_attribute_that_may_be_replaced(callee, is_counted):
    text = f"""char CPyDef_get(PyObject *cpy_r_self) {{
    cpy_r_r0 = ((coralsim___timing___table___TableObject *)cpy_r_self)->_cells;
    VEC_I64_INCREF(cpy_r_r0);
    cpy_r_r1 = CPyDef_{callee}(cpy_r_r0, 1);
    VEC_I64_DECREF(cpy_r_r0);
}}
"""
    (function,) = rewrites.borrow_references({"CPyDef_get": Function("timing.table", text)}).values()
    assert function.text.count("REF") == 2 * is_counted and callee in function.text


def calling(name, callee, more="", error=-113):
    text = f"""int64_t CPyDef_{name}(void) {{
    cpy_r_r0 = CPyDef_{callee}();
    cpy_r_r1 = cpy_r_r0 == {error};
    CPy_AddTraceback();
    {more}
}}
"""
    return {f"CPyDef_{name}": Function("core.bits", text)}


def test_an_error_is_still_tested_for_wherever_one_can_arise():
    functions = functions_of({"core.bits": SIGNED})
    functions |= calling("safe", "bits___signed") | calling("after_safe", "safe")
    functions |= calling("raising", "safe", "PyErr_SetString();") | calling("after_raising", "raising")
    functions |= calling("twice_removed", "after_raising") | calling("after_unknown", "elsewhere")
    tested = {name for name, each in rewrites.drop_error_tests(functions).items() if "-113" in each.text}
    assert tested == {"CPyDef_after_raising", "CPyDef_twice_removed", "CPyDef_after_unknown"}
    functions |= calling("unsigned", "safe", error=239) | calling("unsigned_unknown", "elsewhere", error=239)
    tested = {name for name, each in rewrites.drop_error_tests(functions).items() if "239" in each.text}
    assert tested == {"CPyDef_unsigned_unknown"}


@pytest.mark.skipif(not shutil.which("cc"), reason="it needs a C compiler")
def test_a_function_with_a_copy_for_avx2_compiles_and_gets_its_arguments(tmp_path):
    function = Function("core.bits", "int CPyDef_less(int cpy_r_a, int cpy_r_b) {\n    return cpy_r_a - cpy_r_b;\n}\n")
    copies = rewrites.with_avx2_copy("CPyDef_less", function)
    (tmp_path / "less.c").write_text("".join(each.text for each in reversed(copies.values())))
    subprocess.run(["cc", "-Wall", "-Werror", "-shared", "-fPIC", "less.c", "-o", "less.so"], cwd=tmp_path, check=True)
    library = ctypes.CDLL(tmp_path / "less.so")
    assert library.CPyDef_less(7, 2) == library.plain_CPyDef_less(7, 2) == 5


def test_the_primitives_do_what_python_does():
    """This runs on the compiled core and on its source, and so holds both bodies of each to one meaning."""
    random = Random(0)
    model = bytearray(random.randbytes(64))
    data = vec[u8](bytes(model))
    for _ in range(300):
        size, start, first = random.choice((1, 2, 4)), random.randrange(32), random.randrange(32)
        assert unchecked.unchecked_read(data, start, size) == int.from_bytes(model[start : start + size], "little")
        value = random.randrange(-(2**62), 2**62)
        unchecked.unchecked_write(data, first, size, value)
        model[first : first + size] = (value % 256**size).to_bytes(size, "little")
        size, fresh = random.choice((0, 3, 16, 32)), random.randbytes(64)
        unchecked.unchecked_move(data, first, data, start, size)
        model[first : first + size] = model[start : start + size]
        unchecked.unchecked_import(data, start, fresh, first, size // 2)
        model[start : start + size // 2] = fresh[first : first + size // 2]
        assert bytes(data) == model
        words = vec[u32]([7, value % 2**32])
        unchecked.unchecked_set_word(words, 0, unchecked.unchecked_word(words, 1))
        assert list(words) == [value % 2**32] * 2
        assert bits.trailing_zeros((abs(value) >> 32 | 1) << start) == start
        assert bits.significant_bits(abs(value) >> 2 * start) == (abs(value) >> 2 * start).bit_length()
