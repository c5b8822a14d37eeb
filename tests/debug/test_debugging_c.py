import pytest

from coralsim import Machine, Observer
from coralsim.program import parse_elf
from tests.debug.sessions import SAMPLE, User, compiled

pytestmark = pytest.mark.slow

UNOPTIMIZED = [("gcc", "-O0"), ("clang", "-O0")]
every_build = pytest.mark.parametrize("build", [*UNOPTIMIZED, ("gcc", "-O2"), ("clang", "-O2")], ids="".join)


@every_build
def test_a_backtrace_shows_recursion_with_its_arguments(build):
    user = User(compiled(*build))
    user("b fact if n == 1", "c")
    assert user.functions == ["fact"] * 4 + ["main", "_start"]
    assert [user(f"frame {level}", "info args").split("\n")[-1] for level in range(4)] == [
        f"n = {n}" for n in (1, 2, 3, 4)
    ]
    assert user("frame 2", "fin").endswith("Value returned is $1 = 6") and user.value("n") == "4"


@every_build
def test_the_backtrace_is_right_at_every_instruction(build):
    """Prologues and epilogues included. The reference counts the calls and returns of a plain run."""
    depths, plain = [1], Machine()

    class Depth(Observer):
        def on_instruction(self, cycle, pc, word, kind):
            depths.append(depths[-1] + (word & 0xFF7 == 0xE7) - (word == 0x8067))

    plain.load(compiled(*build))
    plain.attach(Depth())
    plain.run()
    user = User(compiled(*build))
    for depth in depths[:-1]:
        functions = [
            frame.name for frame in user.session.frames() if len(frame.scopes) < 2 or frame.routine.kind != "inline"
        ]
        assert len(functions) == depth and functions[-2:] in (["main", "_start"], ["_start"])
        user("si")


@every_build
def test_an_inlined_function_is_a_frame(build):
    user = User(compiled(*build))
    user("b square", "c", "c")
    assert user.functions == ["square", "sum", "main", "_start"] and user.value("v") == "5"
    assert "sample.c:24" in user("up")
    user("down", "delete", "finish")
    assert user.functions[0] == "sum"


@every_build
def test_next_stays_in_its_function_and_reverse_next_retraces_it(build):
    user = User(compiled(*build))
    user("tbreak sum", "c")
    forward = []
    while user.functions[0] != "main":
        assert user.functions[0] == "sum" and 21 <= user.line <= 27
        forward.append((user.line, user.machine.instructions))
        user("next")
    assert [line for line, _ in forward].count(24) >= 3
    user(f"rsi {user.machine.instructions - forward[-1][1]}")
    backward = [(user("rn"), user.line, user.machine.instructions)[1:] for _ in forward[1:]]
    assert backward == forward[-2::-1]


@pytest.mark.parametrize("build", UNOPTIMIZED, ids="".join)
def test_step_follows_the_source_in_both_directions(build):
    user = User(compiled(*build))
    user("start")
    lines = [(user("s"), user.line)[1] for _ in range(9)]
    assert lines == [30, 15, 17, 15, 17, 15, 17, 15, 16]
    assert [(user("rs"), user.line)[1] for _ in range(8)] == lines[-2::-1]


@every_build
def test_variables_by_name(build):
    user = User(compiled(*build))
    user("b sum", "c")
    shown = {
        "origin": '{x = 1, y = 2, name = "home", flag = 1, bits = -3}',
        "table": "{{1, 2, 3}, {4, 5, 6}}",
        "*values@count": "{4, 5, 6}",
        "&table[1][2] - values": "2",
        "(&origin)->name[1]": "111 'o'",
        "shade == GREEN": "1",
        "gain * 2": "3",
        "sizeof(Point)": "20",
    }
    for expression, text in shown.items():
        assert user.value(expression) == text
    assert user.value("greeting").endswith(' "hello"') and user("matrix table").endswith("[1]   4   5   6")
    user("set var origin.bits = 7", "set var shade = BLUE", "set var count = 1")
    assert user.value("origin").endswith("flag = 1, bits = 7}") and user.value("shade") == "BLUE"
    assert user("finish").endswith("= 16")


@pytest.mark.parametrize("build", UNOPTIMIZED, ids="".join)
def test_a_watched_local_fires_only_during_its_call(build):
    user = User(compiled(*build))
    assert "Old value = 0\nNew value = 16" in user("b 24", "c", "delete", "watch total", "c")
    assert "New value = 77" in user("c", "c") and user("c") == "mpause"


@pytest.mark.usefixtures("compiler")
def test_a_c_file_with_vector_variables(monkeypatch):
    monkeypatch.setenv("CORALSIM_CFLAGS", "-O0")
    user = User(
        "#include <riscv_vector.h>\nint data[8] = {1, 2, 3, 4, 5, 6, 7, 8};\nint main(void) {\n"
        "  vint32m2_t loaded = __riscv_vle32_v_i32m2(data, 8);\n"
        "  __riscv_vse32_v_i32m2(data, __riscv_vadd(loaded, 1, 8), 8);\n}\n"
    )
    user("b 5", "c")
    assert user.value("loaded") == "{1, 2, 3, 4, 5, 6, 7, 8}"


@pytest.mark.usefixtures("compiler")
def test_a_function_that_the_linker_dropped_does_not_claim_address_zero(monkeypatch):
    monkeypatch.setenv("CORALSIM_CFLAGS", "-ffunction-sections")
    user = User(
        "#include <stdio.h>\nvolatile int x;\nint unused(void) { return x * x; }\nint main(void) { return x; }\n"
    )
    assert user.functions == ["_start"] and user.machine.program.line_at(0) is None
    assert "no symbol 'unused'" in user.refused("b unused")


@pytest.mark.filterwarnings("ignore:cannot read the program's DWARF")
def test_damaged_dwarf_leaves_symbols_and_instructions():
    image = compiled("gcc", "-O0")
    at = image.index(str(SAMPLE.parent).encode()) - 1200
    user = User(image[:at] + b"\xff" * 1200 + image[at + 1200 :])
    user("b *fact", "c", "si", "bt")
    assert user.machine.pc == parse_elf(image).symbol("fact").address + 4


@every_build
def test_a_breakpoint_shows_the_line_that_was_named_and_not_what_is_inlined_there(build):
    user = User(compiled(*build))
    user("b 24", "c")
    assert (user.functions[0], user.line) == ("sum", 24)
    user("set $pc = main")
    assert user.functions[0] == "main"
