from importlib import import_module
from operator import attrgetter

import pytest

from coralsim._c_hints import INLINED, UnmatchedHint, c_names, cold_names
from coralsim._c_units import functions_of, regroup

LOAD = "char CPyDef_core___access___Load___execute(PyObject *self) {\n    return CPyDef_bits___signed(1);\n}\n"
SIGNED = "int64_t CPyDef_bits___signed(int64_t word) {\n    return word;\n}\n"
GLUE = "PyObject *CPyDef_core___access___Load(void)\n{\n    return NULL;\n}\n"
MODULES = {"core.access": GLUE + LOAD, "isa.bits": SIGNED}


def test_every_inlined_function_still_exists():
    for module, functions in INLINED.items():
        for function in functions:
            assert callable(attrgetter(function)(import_module(f"coralsim.{module}")))


def test_a_hint_that_matches_nothing_is_an_error():
    homes = {name: function.module for name, function in functions_of(MODULES).items()}
    assert c_names({"core.access": ["Load.execute"]}, homes) == {
        "core.access.Load.execute": "CPyDef_core___access___Load___execute"
    }
    for table in ({"core.access": ["Load.run"]}, {"timing.access": ["Load.execute"]}, {"core.access": ["execute"]}):
        with pytest.raises(UnmatchedHint):
            c_names(table, homes)
    with pytest.raises(UnmatchedHint):
        cold_names(homes)


def test_each_function_is_defined_once_and_small_ones_are_copied_to_their_callers():
    units = {unit.name: unit for unit in regroup("", MODULES, functions_of(MODULES), set())}
    assert LOAD in units["core"].text and f"gnu_inline)) {SIGNED}" in units["core"].text
    assert f"\n{SIGNED}" in units["isa"].text and LOAD not in units["isa"].text
    glue = "".join(unit.text for unit in units.values() if not unit.optimised)
    assert GLUE in glue and LOAD not in glue and SIGNED not in glue
