import pytest

from coralsim.core.hart import Hart
from coralsim.core.vector.decode import decode_vector
from coralsim.core.vector.operations import OPERATIONS
from coralsim.isa import kinds
from coralsim.isa.operands import Syntax
from coralsim.isa.vector import VECTOR_ROWS
from coralsim.isa.vector_memory import VECTOR_MEMORY_ROWS
from coralsim.isa.vtype import VILL
from coralsim.memory.memory import Memory
from tests.vector.programs import DTCM, prepare, run

ILLEGAL_INSTRUCTION = 2
ROWS = {row.mnemonic: row for row in (*VECTOR_ROWS, *VECTOR_MEMORY_ROWS)}
A0 = 10
MASKED, UNMASKED = 0, 1


def word(mnemonic, *operands):
    """An assembler may refuse to encode these."""
    return f".word {ROWS[mnemonic].encode(operands)}"


def trap_message(source, **registers):
    machine = prepare(source, a0=DTCM, **registers)
    result = machine.run()
    assert (result.status, machine.registers["mcause"]) == ("fault", ILLEGAL_INSTRUCTION)
    return result.diagnostics[0].message


# fmt: off
@pytest.mark.parametrize(("vtype", "instruction", "rule"), [
    ("e8, m2", ("vadd.vv", 1, 2, 4, UNMASKED), "v1 starts a group of 2 registers"),
    ("e8, m4", ("vadd.vv", 4, 8, 14, UNMASKED), "v14 starts a group of 4 registers"),
    ("e8, m1", ("vwadd.vv", 3, 6, 7, UNMASKED), "v3 starts a group of 2 registers"),
    ("e8, m1", ("vle32.v", 2, A0, UNMASKED), "v2 starts a group of 4 registers"),
    ("e8, m1", ("vmv4r.v", 4, 10), "v10 starts a group of 4 registers"),
    ("e8, m1", ("vs2r.v", 1, A0), "v1 starts a group of 2 registers"),
    ("e8, m8", ("vwadd.vv", 0, 16, 24, UNMASKED), "EMUL=16, and the limit is 8"),
    ("e8, m4", ("vluxei32.v", 4, A0, 16, UNMASKED), "EMUL=16, and the limit is 8"),
    ("e8, m8", ("vrgatherei16.vv", 0, 8, 16, UNMASKED), "EMUL=16, and the limit is 8"),
    ("e8, m4", ("vlseg3e8.v", 4, A0, UNMASKED), "3 fields of 4 registers each exceed the limit"),
    ("e8, m1", ("vsseg4e8.v", 30, A0, UNMASKED), "the 4 fields that start at v30 run past v31"),
    ("e8, m1", ("vadd.vv", 0, 1, 2, MASKED), "the destination v0 overlaps the mask in v0"),
    ("e8, m2", ("vmerge.vvm", 0, 2, 4, 0), "the destination v0-v1 overlaps the mask in v0"),
    ("e8, m1", ("vle8.v", 0, A0, MASKED), "overlaps the mask in v0"),
    ("e8, m1", ("vmsbf.m", 0, 1, MASKED), "overlaps the mask in v0"),
    ("e8, m1", ("vwadd.vv", 2, 2, 4, UNMASKED), "only the highest-numbered part"),
    ("e8, mf2", ("vwadd.vv", 2, 2, 4, UNMASKED), "needs EMUL of 1 or more"),
    ("e32, m8", ("vsext.vf4", 8, 12, UNMASKED), "v8-v15 overlaps the source v12-v13"),
    ("e8, m1", ("vnsrl.wi", 3, 2, 1, UNMASKED), "only the lowest-numbered part"),
    ("e8, m2", ("vmseq.vv", 3, 2, 4, UNMASKED), "only the lowest-numbered part"),
    ("e8, m1", ("vrgather.vv", 1, 2, 1, UNMASKED), "which this instruction never allows"),
    ("e8, m1", ("vslideup.vi", 1, 1, 1, UNMASKED), "which this instruction never allows"),
    ("e8, m2", ("vcompress.vm", 2, 4, 3), "which this instruction never allows"),
    ("e8, m2", ("viota.m", 2, 3, UNMASKED), "which this instruction never allows"),
    ("e8, m1", ("vluxseg2ei8.v", 2, A0, 3, UNMASKED), "which this instruction never allows"),
    ("e32, m1", ("vwmul.vv", 2, 4, 5, UNMASKED), "not supported at SEW=32, only at SEW=8 or 16"),
    ("e16, m1", ("vfadd.vv", 1, 2, 3, UNMASKED), "not supported at SEW=16, only at SEW=32"),
    ("e8, m1", ("vzext.vf2", 1, 2, UNMASKED), "not supported at SEW=8"),
    ("e32, m1", ("vfwadd.vv", 2, 4, 5, UNMASKED), "needs 64-bit elements"),
    ("e64, m1", ("vadd.vv", 1, 2, 3, UNMASKED), "vill is set, because the last vsetvl asked for SEW=64"),
    ("e32, mf2", ("vle8.v", 1, A0, UNMASKED), "asked for SEW=32 with LMUL=1/2"),
    ("e8, mf8", ("vmv.x.s", A0, 1), "asked for SEW=8 with LMUL=1/8"),
])
# fmt: on
def test_a_broken_rule_is_named(vtype, instruction, rule):
    message = trap_message(f"vsetvli t0, x0, {vtype}, ta, ma; {word(*instruction)}")
    assert rule in message
    assert instruction[0] in message


@pytest.mark.parametrize(
    ("vtype", "instruction"),
    [
        ("e8, m1", ("vwadd.vv", 2, 3, 4, UNMASKED)),
        ("e8, m1", ("vwadd.wv", 2, 2, 4, UNMASKED)),
        ("e32, m8", ("vsext.vf4", 8, 14, UNMASKED)),
        ("e8, m1", ("vnsrl.wi", 2, 2, 1, UNMASKED)),
        ("e8, m2", ("vmseq.vv", 0, 0, 4, MASKED)),
        ("e8, m2", ("vmadc.vvm", 0, 2, 4, 0)),
        ("e8, m8", ("vredsum.vs", 0, 0, 3, MASKED)),
        ("e8, m8", ("vwredsum.vs", 9, 8, 9, UNMASKED)),
        ("e8, m8", ("vmand.mm", 1, 1, 3)),
        ("e8, m8", ("vmv.s.x", 3, A0)),
        ("e8, m1", ("vslidedown.vi", 1, 1, 1, UNMASKED)),
        ("e8, m1", ("vluxei8.v", 1, A0, 1, UNMASKED)),
        ("e8, m1", ("vse8.v", 0, A0, MASKED)),
        ("e64, m1", ("vl2re16.v", 2, A0)),
    ],
)
def test_what_the_specification_allows_runs(vtype, instruction):
    assert run(f"vsetvli t0, x0, {vtype}, ta, ma; {word(*instruction)}", a0=DTCM).result.ok


def test_vill_is_set_from_reset():
    assert "run vsetvli first" in trap_message("vadd.vv v1, v2, v3")


@pytest.mark.parametrize("vtype", [0x04, 0x100, VILL])
def test_a_reserved_vtype_sets_vill_and_clears_vl(vtype):
    source = "vsetivli t0, 4, e8, m1, ta, ma; vsetvl t0, t0, t1"
    registers = run(source, t1=vtype).registers
    assert (registers["t0"], registers["vl"], registers["vtype"]) == (0, 0, VILL)
    assert f"the reserved vtype {vtype:#x}" in trap_message(source + "; vid.v v1", t1=vtype)


@pytest.mark.parametrize("instruction", ["vredsum.vs v1, v2, v3", "vcpop.m a0, v1", "vcompress.vm v1, v2, v3"])
def test_some_instructions_cannot_resume(instruction):
    assert "vstart is 1" in trap_message(f"vsetivli x0, 4, e8, m1, ta, ma; csrwi vstart, 1; {instruction}")


def test_a_reserved_rounding_mode_stops_only_float_instructions():
    source = "vsetivli x0, 4, e32, m1, ta, ma; 1: vadd.vv v1, v2, v3; vfadd.vv v1, v2, v3; csrwi frm, 5; j 1b"
    assert "vfadd.vv is illegal here: frm holds the reserved rounding mode 5" in trap_message(source)


def test_the_verdict_follows_vtype():
    machine = prepare("1: vsetvl t0, x0, t1; vadd.vi v2, v2, 1; addi t1, t1, 1; j 1b")
    assert "v2 starts a group of 4" in machine.run().diagnostics[0].message
    assert (machine.registers["v2"], machine.registers["v3"]) == (b"\2" * 16, b"\1" * 16)


def test_every_row_runs_at_each_width_that_the_table_allows():
    hart = Hart(Memory())
    hart.write_x(A0, DTCM)
    groups = {"rd": 8, "rs1": 16, "rs2": 24}
    rows = [row for row in ROWS.values() if row.kind != kinds.VECTOR_CONFIGURE and row.sews != ()]
    for row in rows:
        values = [groups[each.name] if each.syntax is Syntax.V else A0 * each.is_base for each in row.operands]
        instruction = decode_vector(0, row.encode(values), row)
        for sew in row.sews or (8,):
            hart.vector.configure({8: 0x06, 16: 0x0F, 32: 0x10}[sew], 4)
            hart.execute(instruction)
            assert not hart.trapped, hart.trap_message
    assert {row.operation for row in rows} == set(OPERATIONS)
