"""The same values, however the compiler was told to describe them."""

import pytest

from tests.debug.sessions import SAMPLE, User, compiled

pytestmark = pytest.mark.slow

VALUES = {
    "p": "{x = 1, y = 2, f = 5, g = -3}",
    "packed": "{a = 97 'a', b = -2, c = -4}",
    "c": "RED",
    "(int) GREEN": "200",
    "sizeof(struct point)": "8",
    "layers[1]": "{{bias = 4}, size = {rows = 121 'y'}}",
    "wide": "-5",
    "turn": "{real = 1.5, imag = 0}",
    "below": "-2",
    "calls": "40",
    "*opaque": "<cannot read struct hidden>",
    "huge": "<cannot read long double>",
}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "options", ["-gdwarf-2", "-gdwarf-3", "-gdwarf-4 -fdebug-types-section", "-gdwarf-5 -fdebug-types-section"]
)
def test_values(compiler, options):
    user = User(compiled(compiler, "-std=c++17", *options.split(), source=SAMPLE.with_name("types.cc")))
    assert {expression: user.value(expression) for expression in VALUES} == VALUES
    assert user.value("member").startswith("<cannot read")
    assert "cannot read" in user.refused("print huge + 1")
    assert compiler == "gcc" or user.value("half") == "1.5"


def test_a_variable_that_the_linker_dropped_has_no_value():
    user = User(compiled("gcc", "-fdata-sections", "-Wl,--gc-sections", source=SAMPLE.with_name("types.cc")))
    assert user.value("wide") == "<optimized out>"
