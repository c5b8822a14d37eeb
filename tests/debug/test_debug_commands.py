import re

import numpy as np
import pytest

from coralsim import Observer
from coralsim.debug.commands.table import COMMANDS, INFO
from coralsim.timing import causes
from tests.debug.sessions import CALLS, ENGINE_SETTINGS, ENGINES, User, loaded


@pytest.fixture
def user():
    return User(CALLS)


@pytest.fixture
def engines():
    return User(ENGINES, ENGINE_SETTINGS)


def test_gdbs_abbreviations_mean_what_they_do_in_gdb():
    typed = "b c s n si ni fin u p x i bt l disas tb d disp rs rc rn rsi r f q h wa dis en cond undisp cont"
    meant = (
        "break continue step next stepi nexti finish until print x info backtrace list disassemble tbreak delete "
        "display reverse-step reverse-continue reverse-next reverse-stepi run frame quit help watch "
        "disable enable condition undisplay continue"
    )
    assert [COMMANDS.find(word).name for word in typed.split()] == meant.split()


def test_every_command_has_help(user):
    for prefix, table in (("", COMMANDS), ("info ", INFO)):
        for command in table.distinct():
            assert command.name in user(f"help {prefix}") and len(user(f"help {prefix}{command.name}")) > 20


@pytest.mark.parametrize("location", ["inner", "15", "<source>:14", "*inner", "*0x2c", "outer+0x14", "+13"])
def test_locations(user, location):
    user(f"b {location}", "c")
    assert user.place == "inner"


def test_conditions_counts_and_temporary_breakpoints(user):
    user("b outer if a0 == 2 && *total == 3", "c")
    assert user.value("$s0") == "2"
    user("condition 1", "ignore 1 2", "run")
    assert user.value("$s0") == "1" and "hit 3 times" in user("i b")
    user("disable", "tbreak inner", "run")
    assert user.place == "inner" and user("c") == "mpause"


def test_a_breakpoint_on_the_first_instruction_stops_run_but_not_continue(user):
    assert "Breakpoint 1, _start" in user("b _start", "run")
    assert user("c") == "mpause"


def test_breakpoint_commands_and_displays(user):
    assert user("b inner", "commands", "silent", 'printf "a0=%d\\n", $a0', "c", "end", "c").endswith("=2\na0=1\nmpause")
    assert "1: /x $s0 = 0x3" in user("delete", "restart", "display/x $s0", "si")


def test_stepping_and_backtraces_in_assembly(user):
    walk = (
        "n loop, n loop+0x4, s outer, s outer+0x4, s inner, fin outer+0x8, fin loop+0x8, n loop+0xc, n loop, "
        "ni loop+0x4, ni loop+0x8, rn loop+0x4, n loop+0x8, rs outer+0x10, "
        "rs outer+0x8, rni outer+0x4, reverse-finish loop+0x4"
    )
    for command, place in map(str.split, walk.split(", ")):
        user(command)
        assert user.place == place, command


def test_a_backtrace_needs_no_stack(user):
    assert user("b inner", "c", "bt").endswith(
        "#0  inner () at <source>:15\n#1  0x00000020 in outer () at <source>:11\n"
        "#2  0x0000000c in loop () at <source>:5"
    )


def test_until_leaves_a_loop(user):
    user("until 7", "until")
    assert user.line == 8 and user.value("$s0") == "0"


def test_a_trap_handler_is_a_frame(engines):
    assert re.search(r"#0  handler.*\n +<trap>\n#1 .* in multiply", engines("b handler", "c", "c", "bt"))
    engines("fin")
    assert engines.functions == ["multiply"]


def test_a_watchpoint_names_who_wrote(engines):
    program = engines.machine.program
    assert re.search(
        r"The DMA wrote 16 bytes at \w+ <tile> in cycle \d+,\n  for start 1, made at \w+ <first_start> \(<source>:10\)"
        r" in cycle \d+\nOld value = \{0, .*\nNew value = \{3, ",
        engines("watch tile", "c"),
    )
    # It stops in that very cycle, though the core is stalled.
    assert engines.machine.read_bytes("tile", 32) == bytes([3] * 16 + [0] * 16)
    assert "for start 2" in engines("ignore 1 3", "c") and "Value = {3" in engines("c")
    text = engines("d", f"watch *{program.symbol('sums').address + 4}", "c")
    assert "The matrix engine wrote" in text and "<multiply>" in text and "New value = 36" in text
    assert re.search(r"The core wrote .*\n  by the instruction at \w+ <store>", engines("c"))


def test_read_and_register_watchpoints(user):
    assert "The core read 4 bytes" in user("rwatch total", "c")
    assert "(8 bytes at 0x10000)" in user("watch total 8") and "(2 bytes at 0x10001)" in user("watch total+1:2")
    assert "Old value = 3\nNew value = 2" in user("d", "watch $s0", "c")


def test_catching_engines(engines):
    assert "the DMA took start 1" in engines("catch dma start", "catch matrix finish", "c")
    assert "the matrix engine finished start 1" in engines("c", "c")
    assert engines.value("$MATRIX_STATUS") == "2"
    engines("reverse-cycle")
    assert engines.value("$MATRIX_STATUS") == "1"


@pytest.mark.parametrize(
    ("expression", "shown"),
    [
        ("1 + 2 * 3 - -4", "11"),
        ("-7 / 2 * 10 + -7 % 2", "-31"),
        ("1 << 4 | 3 & 1 ^ 0b10", "19"),
        ("-1 < 0u", "0"),
        ("0x7fffffff + 1", "-2147483648"),
        ("0 && 1 / 0 ? 5 : 010", "8"),
        ("7 / 2.0", "3.5"),
        ("(unsigned char) 257", "1"),
        ("'a'", "97 'a'"),
        ("other", "0x10004 <other> holds 9"),
        ("*other + total[1] + (int) other + *(short *) (total + 4) + {u8} 0x10004", "45"),
        ("*total@2", "{0, 9}"),
        ("$pc + 4", "0x4 <loop>"),
        ("sizeof(long long) + DONE_BIT", "10"),
        ("/x -1", "0xffffffff"),
        ("/t 5", "101"),
        ("/x $misa", "0x40201120"),
    ],
)
def test_expressions(user, expression, shown):
    assert user.value(expression) == shown


def test_setting_registers_and_memory(user):
    user("set $a0 = -2", "set var $fa0 = 1.5", "set {short} other = 0x1234", "set $mine = $a0", "p $mine *= 3")
    registers = user.machine.registers
    assert (registers["a0"], registers["fa0"], user.value("$ + $1")) == (0xFFFFFFFE, 0x3FC00000, "-12")
    assert user("x/2xh other") == "0x10004 <other>:\t0x1234\t0x0000"
    assert user("set $pc = inner", "x/i $pc").startswith("=> 0x2c <inner>:\tauipc t1")


def test_vector_registers_follow_vtype(engines):
    engines("b store", "c", "set $v2 = {1, 2, 3, 4, 5}", "set $v2[7] = -1", "set $v6.f32[1] = 0.1")
    lanes = np.frombuffer(engines.machine.registers["v2"] + engines.machine.registers["v3"], np.int32)
    assert lanes.tolist() == [1, 2, 3, 4, 5, 36, 36, -1]
    assert engines.value("$v2") == "{1, 2, 3, 4, 5, 36, 36, -1}"
    assert engines.value("/f $v6").startswith("{0, 0.1, 0")
    assert engines.value("$v3.u16") == "{5, 0, 36, 0, 36, 0, 65535, 65535}"
    assert "e32, m2, ta, ma" in (text := engines("set $vl = 3", "info vector")) and "{1, 2, 3 | 4, 5," in text


def test_memory_as_a_matrix(engines):
    values = np.arange(-12, 12, dtype=np.int16).reshape(4, 6)
    engines.machine.write("tile", values)
    for command in ("matrix tile int16 4x3 stride 12", "matrix (short *) tile 4 3 stride 12"):
        rows = engines(command).split("\n")[2:]
        assert [[int(cell) for cell in row.split()[1:]] for row in rows] == values[:, :3].tolist()
    assert "2x16 int32_t at 0x10120 <sums>" in engines("b store", "c", "matrix engine O")


def test_the_engines_and_the_banks(engines):
    text = engines("watch tile", "c", "info dma", "info banks", "why")
    assert "running (burst, 48 bytes left): start 1" in text and "64 bytes from 0x20000000 <input> to 0x10020" in text
    assert "DMA writes 0x10030" in text and "dma_queue" in text
    text = engines("d", "catch matrix start", "c", "cycle 3", "info matrix", "why")
    assert "M 2, N 16, K 16" in text and "computing" in text and "stall: sleep" in text


@pytest.mark.slow
def test_why_agrees_with_the_stalls_of_the_run():
    source = "li a0, 0x20000000\n lw a1, (a0)\n add a2, a1, a1\n div a3, a2, a0\n csrr a4, mcycle\n j 1f\n1: mpause"
    stalled = {}

    class Stalls(Observer):
        def on_stall(self, cycle, pc, cause, cycles):
            stalled.update(dict.fromkeys(range(cycle, cycle + cycles), causes.NAMES[cause]))

    plain, user = loaded(source), User(source)
    plain.attach(Stalls())
    for cycle in range(1, plain.run().cycles):
        text = user("cycle", "info pipeline")
        assert text.partition("stall: ")[2].partition(",")[0] == stalled.get(cycle, "")
        if cycle == 10:
            assert "load for a1, on the bus to DRAM" in text and "It waits for a1" in text


def test_listing_goes_on(user):
    assert "2 =>\t    li s0, 3" in user("list") and user(user.session.repeat).startswith("11\t")
    assert user("list 4,5") == "4\t    mv a0, s0\n5\t    jal outer"
    assert user("disas/s outer").count("\n") == 8


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("contineu", "did you mean continue"),
        ("re", "could be any of"),
        ("info regsiters", "did you mean registers"),
        ("b iner", "did you mean inner"),
        ("b 999", "no code at line 999"),
        ("b other.s:3", "no code from a file other.s"),
        ("b *2", "no instruction at 0x2"),
        ("b inner if a0 = 1", "write =="),
        ("b inner if $a00", "did you mean $a0"),
        ("watch *0x7000", "cannot access"),
        ("p total == 5", "the word there is *total"),
        ("p __import__('os')", "cannot call"),
        ("p 1 / 0", "division by zero"),
        ("p " + "(" * 500 + "1", "nested"),
        ("p 1" + "+1" * 5000, "limit"),
        ("x/999999999x 0", "at most"),
        ("x/q 0", "no format letter"),
        ("set $a0", "needs an assignment"),
        ("set 5 = 1", "cannot be set"),
        ("delete 7", "no breakpoint 7"),
        ("si -1", "must be positive"),
        ("finish", "outermost"),
        ("matrix total int7 2x2", "no element type int7"),
        ("source /nowhere", "cannot read"),
    ],
)
def test_a_mistake_is_explained_and_loses_nothing(user, command, message):
    user("b outer", "si")
    assert message in user.refused(command)
    assert user.machine.instructions == 1 and list(user.debugger.points.by_number) == [1]


def test_a_return_past_its_caller_ends_both_calls():
    user = User("_start: jal outer\n nop\nend: mpause\nouter: mv s1, ra\n jal inner\ninner: mv ra, s1\n ret")
    user("b inner", "b end", "c")
    assert len(user.functions) == 3
    user("c")
    assert len(user.functions) == 1
