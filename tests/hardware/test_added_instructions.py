"""What a plug-in's instructions do, and what is refused."""

import numpy as np
import pytest

from coralsim import CoralsimError, Machine
from coralsim.hardware import PluginError, instruction
from tests.hardware import samples


def after(source, **options):
    machine = Machine(plugins=[samples], **options)
    machine.load(f"{source}\n mpause\n .data\n .balign 16\ndata: .word 10, 20, 30, 40, 50, 60, 70, 80\n")
    machine.run()
    return machine


@pytest.mark.parametrize("functional", [False, True])
def test_scalar_operands(functional):
    machine = after(
        """li a1, -1; li a2, 5; absdiff a0, a2, a1; slow a3, zero; li a4, 100; addk a4, a2, -7
        fcvt.s.w f1, a2; fhalf f2, f1; fmv.x.w a5, f2; absdiff zero, a1, a2""",
        functional=functional,
    )
    expected = {"a0": 2**32 - 6, "a3": 2**32 - 1, "a4": 98, "a5": np.float32(2.5).view(np.uint32), "zero": 0}
    assert {name: machine.registers[name] for name in expected} == expected


def test_state_and_csrs_start_afresh_at_a_reset():
    machine = after("li a0, 2; gather a1, a0; csrwi gain, 10; gather a1, a0; csrr a2, gain")
    for _ in range(2):
        assert [machine.registers[name] for name in ("a1", "a2", "gain")] == [26, 10, 10]
        assert machine.plugin_state.seen.tolist() == [0, 0, 2, 0]
        machine.reset()
        assert machine.plugin_state.total == 0
        machine.run()


def test_memory_and_its_faults():
    machine = after("la a0, data; li a1, 7; swap a1, 4(a0); swap a1, 0(zero)")
    assert machine.read("data", np.uint32, 2).tolist() == [10, 7]
    assert machine.registers["a1"] == 20
    assert machine.result.diagnostics[-1].details["mcause"] == 7


def test_a_trap_reaches_the_handler():
    machine = after("la t0, 1f; csrw mtvec, t0; li a0, 1\nhere: invert a1, a0; li a1, 9; 1: csrr a2, mcause")
    assert [machine.registers[name] for name in ("a1", "a2", "mtval", "mepc")] == [0, 24, 1, machine.address_of("here")]


@pytest.mark.parametrize("bits", [8, 16, 32])
@pytest.mark.parametrize("length", [0, 3, 8])
def test_vectors_agree_with_the_standard_instructions(bits, length):
    machine = after(
        f"""vsetvli t0, zero, e{bits}, m2, tu, mu; vid.v v2; li t0, 77; vmul.vx v2, v2, t0; vrsub.vi v4, v2, 9
        vmv.v.i v6, 1; vmv.v.i v8, 1; vmv.v.i v0, 13; vsetivli zero, {length}, e{bits}, m2, tu, mu
        vabsdiff.vv v6, v2, v4, v0.t
        vmaxu.vv v10, v2, v4; vminu.vv v12, v2, v4; vsub.vv v8, v10, v12, v0.t
        vsum a0, v2"""
    )
    assert [machine.registers[name] for name in ("v6", "v7")] == [machine.registers[name] for name in ("v8", "v9")]
    assert machine.registers["a0"] == sum(77 * index % 2**bits for index in range(length))


def test_wide_operands_and_vector_loads():
    machine = after(
        """la a0, data; vsetivli zero, 4, e32, m1, ta, ma; vpick v1, (a0)
        vsetivli zero, 8, e16, m1, ta, ma; li a1, 1; vwsquare.vx v2, v1, a1"""
    )
    wide = np.frombuffer(machine.registers["v2"] + machine.registers["v3"], np.uint32)
    assert wide.tolist() == [1601, 1, 901, 1, 401, 1, 101, 1]


@pytest.mark.parametrize("code", ["e8, m2; vabsdiff.vv v1, v2, v4", "e32, m1; vwsquare.vx v2, v1, a1"])
def test_the_rules_of_the_vector_extension_hold(code):
    result = after(f"vsetivli zero, 4, {code.replace(';', ', ta, ma;')}").result
    assert result.diagnostics[-1].details["mcause"] == 2


def test_an_exception_shows_its_own_traceback_and_the_pc():
    with pytest.raises(PluginError) as caught:
        after("nop\nkernel: nop; invert a0, zero")
    message = str(caught.value)
    assert "pc 0x8 in kernel+0x4" in message and "invert a0, zero" in message
    assert "return 1000 // rs1" in message and "ZeroDivisionError" in message and "port.py" not in message


def declared(syntax, encoding, function=lambda: 0, **options):
    return instruction(syntax, encoding, **options)(lambda: function())


def test_an_overlap_names_both():
    with pytest.raises(CoralsimError, match="encoding of twin of .* overlaps that of mul"):
        Machine(plugins=[declared("twin rd, rs1, rs2", "0000001 rs2 rs1 000 rd 0110011")])
    with pytest.raises(CoralsimError, match="encoding of wider of .* overlaps that of absdiff of .*samples"):
        Machine(plugins=[samples, declared("wider rd, imm", "imm[19:0] rd 0001011")])


@pytest.mark.parametrize(
    ("syntax", "encoding", "options", "words"),
    [
        ("op rd, rs1", "0000001 0000 rs1 000 rd 0001011", {}, "31 bits"),
        ("op rd, rs1", "0000001 rs1 00000 000 rd 0001011", {}, "bits 19 to 15"),
        ("op rd, rs2", "0000001 00000 rs1 000 rd 0001011", {}, "the syntax has rs2"),
        ("add rd", "00000000000000000000 rd 0001011", {}, "add already"),
        ("op rd", "00000000000000000000 rd 0001011", {"like": "mull"}, "mul"),
        ("op rd", "00000000000000000000 rd 0001011", {"like": "mul", "latency": 1}, "leave out latency"),
        ("op rd", "00000000000000000000 rd 0001011", {"like": "vadd.vv"}, "vector operands"),
        ("op rd", "00000000000000000000 rd 0001011", {"latency": 0}, "from 1 to"),
    ],
)
def test_a_wrong_declaration_says_what_is_wrong(syntax, encoding, options, words):
    with pytest.raises(CoralsimError, match=words):
        Machine(plugins=[declared(syntax, encoding, **options)])


def test_a_wrong_result_is_the_plugins_failure():
    machine = Machine(plugins=[declared("op rd", "00000000000000000000 rd 0001011", lambda: 1.5)])
    machine.load("op a0\n mpause")
    with pytest.raises(PluginError, match="must return an integer"):
        machine.run()
