"""Where `Machine.call` puts a float."""

import numpy as np
import pytest

from coralsim import CoralsimError, Machine
from coralsim.assembler import assemble
from coralsim.testing import Guest

SCALE = "vsetivli zero, 4, e32, m1, ta, ma; vle32.v v1, (a0); vfmul.vf v1, v1, fa0; vse32.v v1, (a0); ret"
AS_INTEGER = f"fmv.w.x fa0, a0; mv a0, a1; {SCALE}"


def scaled(source, **options):
    machine, values = Machine(), np.array([1, 2, 3, 4], np.float32)
    machine.load(source)
    assert machine.call("scale", 3.0, values, **options).ok
    return list(values)


@pytest.mark.parametrize(
    "body",
    [
        SCALE,
        AS_INTEGER,
        f"tail other\nebreak\nother: {SCALE}",
        f"mv s1, ra; call other; jr s1\nother: {AS_INTEGER}",
        f"bnez a0, 1f; fmv.w.x fa0, zero\n1: {SCALE}",
        f"mv s1, ra; jal other; mv ra, s1; {SCALE}\nother: fmv.w.x fa0, a0; mv a0, a1; ret",
    ],
)
def test_assembly_gets_a_float_where_it_looks_for_it(body):
    assert scaled(f"scale: {body}\n") == scaled(assemble(f"scale: {body}\n").elf()) == [3, 6, 9, 12]


def test_the_abi_can_be_named():
    assert scaled(f"scale: la t0, other; jr t0\nother: {SCALE}\n", abi="ilp32f") == [3, 6, 9, 12]
    assert scaled(f"scale: fsw fa0, -4(sp); {AS_INTEGER}\n", abi="ilp32") == [3, 6, 9, 12]
    with pytest.raises(CoralsimError, match="'ilp32' or 'ilp32f'"):
        scaled(f"scale: {SCALE}\n", abi="hard")


def test_the_testing_kit_takes_the_result_from_fa0_too():
    guest = Guest("sum: fadd.s fa0, fa0, fa1\nret", "sum", returns=np.float32)
    assert list(guest.run([1.5, 2.0]).results.values()) == [3.5]


@pytest.mark.slow
def test_compiled_code_keeps_its_abi_and_assembly_beside_it_does_not(compiler, tmp_path):
    (tmp_path / "a.c").write_text('void scale(float by, float *x) { asm("fmv.s ft0, fa0"); *x *= by; }')
    (tmp_path / "b.c").write_text("int unused;")
    (tmp_path / "b.s").write_text(f".globl scale\nscale: {SCALE}\n")
    assert scaled(tmp_path / "a.c") == [3, 2, 3, 4]
    assert scaled([tmp_path / "b.c", tmp_path / "b.s"]) == [3, 6, 9, 12]
