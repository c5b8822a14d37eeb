from importlib import import_module
from operator import attrgetter

from coralsim._c_hints import INLINED, add_hints


def test_every_inlined_function_still_exists():
    for module, functions in INLINED.items():
        for function in functions:
            assert callable(attrgetter(function)(import_module(f"coralsim.{module}")))


def test_only_the_listed_definitions_are_marked_and_only_once(tmp_path):
    listed = "char CPyDef_core___access___Load___execute(PyObject *self) {\n"
    others = "char CPyDef_hart___Hart___execute(PyObject *self);\nchar CPyDef_hart___Hart___trap(PyObject *self) {\n"
    cold = "char CPyDef_hart_____top_level__(void) {\n"
    generated = tmp_path / "native.c"
    generated.write_text(others + listed + cold)
    add_hints(generated)
    add_hints(generated)
    assert (
        generated.read_text()
        == f'{others}__attribute__((always_inline)) inline {listed}__attribute__((optimize("O0"))) {cold}'
    )
