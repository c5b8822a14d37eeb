"""Mechanisms that the corpus does not isolate. Where a test states cycles, they are those of the RTL."""

import struct

import pytest

from coralsim.events import Observer
from coralsim.timing import causes
from tests.timing.programs import cycles_of, dispatch_trace, loaded

INFINITY = float("inf")


def float_operands(first, second):
    words = struct.unpack("<2I", struct.pack("<2f", first, second))
    return f"""
        li t0, {words[0]}; fmv.w.x f1, t0; li t1, {words[1]}; fmv.w.x f2, t1
        vsetivli zero, 4, e32, m1, tu, mu; vmv.v.x v1, t0; vmv.v.x v2, t1
    """


@pytest.mark.parametrize(
    ("instruction", "first", "second", "cycles"),
    [
        ("fdiv.s f3, f1, f2", 1, 3, 16),
        ("fdiv.s f3, f1, f2", 0, 3, 7),
        ("fdiv.s f3, f1, f2", 3, INFINITY, 7),
        ("fsqrt.s f3, f1", 9, 0, 16),
        ("fsqrt.s f3, f1", -2, 0, 7),
        ("fcvt.w.s a0, f1", 1, 0, 7),
        ("fcvt.bf16.s f3, f1", 1, 0, 6),
        ("fclass.s a0, f1", 1, 0, 4),
        ("vfdiv.vv v3, v1, v2", 1, 3, 22),
        ("vfdiv.vv v3, v1, v2", 9, 3, 17),
        ("vfdiv.vv v3, v1, v2", 1 + 2**-9, 1, 19),
        ("vfdiv.vv v3, v1, v2", 1 + 2**-17, 1, 21),
        ("vfdiv.vv v3, v1, v2", 1e38, 1e-37, 16),
        ("vfdiv.vv v3, v1, v2", 3, 0, 16),
        ("vfsqrt.v v3, v1", 1.265625, 0, 18),
        ("vfsqrt.v v3, v1", 3, 0, 22),
    ],
)
def test_float_time_follows_the_operands(instruction, first, second, cycles):
    assert cycles_of(instruction, float_operands(first, second)) == cycles


def test_ecall_and_mret_refetch():
    source = """
        la t0, handler; csrw mtvec, t0; nop; ecall; li a1, 1; li a2, 2; li a1, 1; li a2, 2; mpause
        .balign 64
    handler: csrr t1, mepc; addi t1, t1, 4; csrw mepc, t1; mret
    """
    trace = dispatch_trace(loaded(source))
    assert trace[4:] == ["5 10", "10 40", "11 44", "13 48", "14 4c", "19 14 18", "20 1c 20", "22 24"]


def test_a_dram_load_holds_up_the_dtcm_loads_behind_it():
    setup = "li s0, 0x10000; li s1, 0x20000000"
    use = "lw a1, 0(s0); addi a1, a1, 1; csrr zero, mscratch"

    def dispatch_of_the_use(first_load, latency):
        machine = loaded(f"{setup}; {first_load}; lw a1, 0(s0)\nuse: {use}; mpause", {"dram.latency": latency})
        machine.add_breakpoint("use+8")
        return machine.run().cycles

    assert dispatch_of_the_use("lw a0, 0(s0)", 20) == dispatch_of_the_use("lw a0, 0(s0)", 80)
    assert dispatch_of_the_use("lw a0, 0(s1)", 80) - dispatch_of_the_use("lw a0, 0(s1)", 20) == 60
    assert dispatch_of_the_use("lw a0, 0(s1)", 20) - dispatch_of_the_use("lw a0, 4(s0)", 20) == 21


def test_independent_instructions_do_not_stall():
    assert cycles_of("addi a0, a0, 1; addi a1, a1, 1; addi a2, a2, 1") == cycles_of("addi a0, a0, 1")


def test_the_strict_rule_dispatches_one_memory_instruction_a_cycle():
    source = "li s0, 0x10000; csrr zero, mscratch; .balign 16; lw a0, 0(s0); lw a1, 4(s0); lw a2, 8(s0); mpause"

    def most_loads_in_a_cycle(width):
        trace = dispatch_trace(loaded(source, {"lsu.dispatch_width": width}))
        return max(len({"10", "14", "18"} & set(line.split()[1:])) for line in trace)

    assert most_loads_in_a_cycle(1) == 1
    assert most_loads_in_a_cycle(4) > 1


class Causes(Observer):
    def __init__(self):
        super().__init__()
        self.of_cycle = {}

    def on_instruction(self, cycle, pc, word, kind):
        assert self.of_cycle.setdefault(cycle, "dispatch") == "dispatch"

    def on_stall(self, cycle, pc, cause, cycles):
        assert cycles > 0
        for each in range(cycle, cycle + cycles):
            assert each not in self.of_cycle
            self.of_cycle[each] = causes.NAMES[cause]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("li a0, -1; divu a1, a0, s0", "divider"),
        ("fdiv.s f2, f1, f1", "float_unit"),
        ("lw a0, 0(s1); addi a0, a0, 1", "dram"),
        ("sw a0, 0(s0); sw a0, 4(s0); sw a0, 8(s0); sw a0, 14(s0); sw a0, 30(s0); sw a0, 46(s0)", "lsu"),
        ("vmul.vv v8, v8, v8; vmul.vv v8, v8, v8; vmul.vv v8, v8, v8; vmul.vv v8, v8, v8", "vector_queue"),
        ("beqz zero, 2f; nop; 2: beqz zero, 2f; nop; 2:", "branch"),
        ("mul a0, a0, a0; mul a0, a0, a0; mul a0, a0, a0", "operand"),
        ("csrr a0, mscratch; csrr a0, mscratch; csrr a0, mscratch", "csr"),
    ],
)
def test_every_cycle_has_one_cause(body, cause):
    machine = loaded(f"""
        li s0, 0x10000; li s1, 0x20000000; li s2, 12; fcvt.s.w f1, s2; vsetvli t0, zero, e32, m8, ta, ma
    1:  {body}
        addi s2, s2, -1; bnez s2, 1b; mpause
    """)
    watcher = Causes()
    machine.attach(watcher)
    machine.run()
    assert sorted(watcher.of_cycle) == list(range(machine.cycles))
    stalls = [each for each in watcher.of_cycle.values() if each != "dispatch"]
    assert max(set(stalls), key=stalls.count) == cause
