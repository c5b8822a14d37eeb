import random

import pytest

from coralsim.debug.replay import checkpoints, timeline
from tests.debug.sessions import CALLS, ENGINE_SETTINGS, ENGINES, RACY, User, host_calls, loaded, state

MOVES = "si|si 7|ni|cycle|cycle 13|s|n|c|c|rsi|rsi 5|rni|rsc|rsc 17|rs|rn|rc|rc|goto 150|info pipeline".split("|")
POINTS = ["b handler", "b store", "watch tile", "awatch sums", "catch engine", "catch trap", "watch $s1"]


@pytest.fixture(autouse=True)
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(timeline, "CHECKPOINT_CYCLES", 37)
    monkeypatch.setattr(timeline, "_NEAR", 3)
    monkeypatch.setattr(checkpoints, "MOST_CHECKPOINTS", 6)


def run_plainly(machine, moment):
    machine.step(moment.instructions - machine.instructions)
    if not machine.finished and moment.cycle > machine.hart.cycle:
        machine.run(until_cycle=moment.cycle)
        machine.hart.cycle = moment.cycle


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
def test_a_random_walk_in_time_sees_only_states_of_the_plain_run(seed):
    chance = random.Random(seed)
    settings = {**ENGINE_SETTINGS, "dram.jitter": seed % 3}
    user, plain = User(ENGINES, settings, checked=seed % 2), loaded(ENGINES, settings)
    user(*chance.sample(POINTS, seed % 4))
    edits = []
    for _ in range(40):
        user("rsi" if user.machine.finished else chance.choice(MOVES))
        now = user.debugger.timeline.now
        if seed % 3 and not user.machine.finished and chance.random() < 0.1:
            value = chance.randrange(100)
            user(f"set $s2 = {value}", f"set input[3] = {value}")
            edits = [*(edit for edit in edits if edit[0] <= now), (now, value)]
        plain.reset()
        for moment, value in edits:
            if moment <= now:
                run_plainly(plain, moment)
                plain.registers["s2"] = value
                plain.write("input+12", value.to_bytes(4, "little"))
        run_plainly(plain, now)
        assert state(user.machine) == state(plain)


@pytest.mark.parametrize(
    "command", ["c", *(pytest.param(each, marks=pytest.mark.slow) for each in ("si", "cycle", "n"))]
)
def test_a_debugged_run_takes_the_cycles_of_a_plain_one(command):
    user = User(ENGINES, ENGINE_SETTINGS)
    user(*POINTS)
    while user.debugger.ending is None:
        user(command, "info pipeline" if command != "cycle" else "")
    plain = loaded(ENGINES, ENGINE_SETTINGS)
    assert user.debugger.ending == plain.run()
    assert state(user.machine) == state(plain)
    assert user.value("$cycle") == str(plain.cycles)


@pytest.mark.slow
def test_going_backward_meets_the_stops_of_going_forward():
    user = User(ENGINES, ENGINE_SETTINGS)
    user("b handler", "watch tile", "watch sums", "catch engine")

    def causes(command):
        lines = []
        while ", cycle" in (text := user(command)) and "No more" not in text and "error" not in text:
            lines += [line for line in text.split("\n") if line.startswith(("The ", "Catch", "Break"))]
        return lines

    forward, backward = causes("c"), causes("rc")
    assert len(forward) > 20 and sorted(forward) == sorted(backward)
    assert [line for line in backward if "wrote" in line] == [line for line in reversed(forward) if "wrote" in line]


def test_stepping_back_over_a_jump_and_off_a_breakpoint():
    user = User(CALLS)
    user("si 2")
    before = state(user.machine)
    assert "Breakpoint 1" in user("b outer", "c")
    assert "Breakpoint" not in user("rsi")
    assert state(user.machine) == before
    assert "Breakpoint 1" in user("c")
    assert user("rc").startswith("No more reverse-execution history")
    assert user.machine.instructions == 0


def test_a_watchpoint_stops_just_before_the_store_when_going_backward():
    user = User(CALLS)
    text = user("c", "watch total", "rc")
    assert "Old value = 6\nNew value = 5" in text and "sw a0, total" in text
    assert user.value("*total") == "5"


def test_a_change_is_undone_backward_and_made_again_forward():
    user = User(CALLS)
    user("b inner", "c", "c", "set total = 100", "set $s0 = 1", "delete", "c")
    ended = state(user.machine)
    assert user.value("*total") == "102"
    user("rc")
    assert user.value("*total") == "0"
    assert "Replayed your change to total" in user("c")
    assert state(user.machine) == ended
    user("run")
    assert user.value("*total") == "6"


def test_a_change_in_the_past_replaces_the_future():
    user = User(CALLS)
    user("b inner", "c", "c", "set total = 100", "rc", "set $a0 = 50", "delete", "c")
    assert user.value("*total") == "53"


def test_output_is_not_repeated_unless_it_changes():
    printed = []
    source = host_calls("64 1 one 4", "64 1 two 4", data='one: .ascii "one\\n"\ntwo: .ascii "two\\n"')
    user = User(source, on_output=printed.append)
    user("c", "rc", "c", "rc", "set $s5 = 1", "c")
    assert printed == [b"one\n", b"two\n"]
    user("rc", "set {char} two = 'T'", "c")
    assert printed[2:] == [b"Two\n"]
    assert user.machine.result.output == "one\nTwo\n"
    user("run")
    assert printed[3:] == [b"one\n", b"two\n"]


def test_a_replay_does_not_touch_the_guests_files_again(tmp_path):
    append, data = 0x402, 'name: .asciz "log"\ntext: .ascii "ab"\ncopy: .zero 4'
    (tmp_path / "log").write_text("x")
    user = User(host_calls(f"56 0 name 4 {append}", "63 3 copy 4", "64 3 text 2", data=data), files=tmp_path)
    user("c", "rc", "c")
    assert (tmp_path / "log").read_text() == "xab"
    assert user.machine.read_bytes("copy", 4) == b"x\0\0\0"


def test_findings_come_and_go_with_their_moment():
    user = User(RACY, checked=True)
    first = user("c")
    assert "dma-race" in first and user.place == "early+0x8"
    assert "dma-race" not in user("rsi", "info findings")
    assert user("c") == first
    assert "dma-race" not in user("c")
    assert user("rc") == first
    assert "dma-race" in user("rc", "set stop-on-check off", "c") and user.machine.finished


def test_history_stays_within_its_bounds(monkeypatch):
    monkeypatch.setattr(checkpoints, "MOST_BYTES", 8000)
    user = User("li t0, 0x10000\n1: sw t0, (t0)\n addi t0, t0, 100\n addi s0, s0, 1\n slti t1, s0, 300\n bnez t1, 1b")
    user("c")
    kept = user.debugger.timeline.checkpoints
    assert len(kept) <= 3 or kept.size <= 8000
    user("b *8 if $s0 == 17", "rc")
    assert user.value("{int} (0x10000 + 1800)") == "0" and user.value("$s0") == "17"


@pytest.mark.parametrize("handler", ["", "la t0, fail; csrw mtvec, t0"])
def test_a_fault_stops_at_its_instruction_and_can_be_mended(handler):
    user = User(f"{handler}\n jal f\n mpause\nf: li a0, 0x7000\n li a1, 1\nbad: lw a1, (a0)\n ret\nfail: ebreak")
    assert "load-access-fault" in user("c")
    assert user.place == "bad" and len(user.functions) == 2
    user("rs")
    assert user.place == "f+0x4"
    assert "load-access-fault" in user("c", "c")
    assert user("set $a0 = 0x10000", "c") == "mpause"


def test_the_limit_and_ctrl_c_leave_a_run_that_goes_on():
    user = User("1: addi a0, a0, 1\n j 1b")
    assert "set max-cycles" in user("set max-cycles 200", "c")
    asked = iter(range(100))
    user.debugger.is_interrupted = lambda: next(asked) == 3
    assert "Interrupted" in user("set max-cycles 1e3", "c")
    assert 200 < user.machine.cycles < 1000
    user("c")
    plain = loaded("1: addi a0, a0, 1\n j 1b")
    assert user.debugger.ending.instructions == plain.run(1000).instructions
