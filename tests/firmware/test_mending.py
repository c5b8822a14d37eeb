"""C that is built for a chip is kept from three errata. Nothing else is altered."""

import json

import numpy as np
import pytest

from coralsim import CoralsimWarning, Machine
from coralsim.toolchain.mending import describe, mend
from tests.support import run_cli

SCALE = """float x[4] = {1, 2, 3, 4}, y[4] = {9, 9, 9, 9};
__attribute__((noinline)) void scale(float a, float b, float c) {
    for (int i = 0; i < 4; i++) y[i] = (x[i] - a) * (b * c);
}
volatile float a = 10, b = 2, c = 3;
int main(void) { scale(a, b, c); return 0; }
"""
SMALLEST = """#include <stdint.h>
TYPE x[64] = {5, -100, 3};
__attribute__((noinline)) int smallest(const TYPE *p, int n) {
    TYPE m = 127;
    for (int i = 0; i < n; i++) m = p[i] < m ? p[i] : m;
    return m;
}
int main(void) { return smallest(x, 64) != -100; }
"""
OWN_ASSEMBLY = """int main(void) {
    int element;
    __asm__ volatile("vsetivli zero, 4, e8, m1, ta, ma; vmv.v.i v8, -3; vmv.x.s %0, v8" : "=r"(element));
    return element != -3;
}
"""
SHARED_BY_TWO_WIDTHS = """#include <riscv_vector.h>
int8_t bytes[8] = {-1, -2, -3, -4};
int16_t halves[8] = {-1000, -2, -3, -4};
int out[4][4];
#define SMALLEST(name, bits) __attribute__((noinline)) void name(int##bits##_t *p, size_t vl, int *o) { \\
    vint##bits##m1_t v = __riscv_vsub(__riscv_vle##bits##_v_i##bits##m1(p, vl), 100, vl); \\
    int r = __riscv_vmv_x(__riscv_vredmin(v, v, vl)); \\
    o[0] = r, o[1] = r * r, o[2] = r ^ 77, o[3] = r + 5; }
SMALLEST(a, 8) SMALLEST(b, 8) SMALLEST(c, 16) SMALLEST(d, 16)
int main(void) { a(bytes, 4, out[0]), b(bytes, 3, out[1]), c(halves, 4, out[2]), d(halves + 1, 2, out[3]); }
"""
needs_compiler = pytest.mark.usefixtures("compiler")


def run(source, preset="chip", settings=None, **options):
    machine = Machine(preset, settings)
    machine.load(source, **options)
    return machine, machine.run()


def cases(result):
    return [each.details["case"] for each in result.diagnostics]


@needs_compiler
@pytest.mark.slow
def test_the_float_port_is_mended_for_a_chip_only_and_a_note_says_where():
    machine, result = run(SCALE)
    assert result.ok and list(machine.read("y", np.float32)) == [-54, -48, -42, -36]
    assert "the float port at <source>:3 in scale" in result.notes[0]
    assert machine.program.line_at(machine.address_of("scale") + 16).line == 3
    for other, untouched in run(SCALE, "coralnpu"), run(SCALE, settings={"core.revision": "later"}):
        assert untouched.ok and not untouched.notes
        assert cases(run(other.program.image)[1]) == ["float-port"]


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize("element", ["int8_t", "int16_t"])
def test_the_sign_is_mended(element):
    _, result = run(SMALLEST, defines={"TYPE": element})
    assert result.ok and "the sign of vmv.x.s" in result.notes[0]
    unmended, _ = run(SMALLEST, "coralnpu", defines={"TYPE": element})
    assert cases(run(unmended.program.image)[1]) == ["vmv-x-s-sign"]


@needs_compiler
@pytest.mark.slow
def test_code_that_the_compiler_would_share_between_widths_is_mended(monkeypatch):
    monkeypatch.setenv("CORALSIM_CFLAGS", "-Oz")
    machine, result = run(SHARED_BY_TWO_WIDTHS)
    assert result.ok and list(machine.read("out", np.int32)[::4]) == [-104, -103, -1100, -103]


@needs_compiler
@pytest.mark.slow
def test_link_time_optimisation_gives_way_to_mending(monkeypatch):
    monkeypatch.setenv("CORALSIM_CFLAGS", "-flto")
    with pytest.warns(CoralsimWarning, match="-flto is ignored"):
        machine, result = run(SCALE)
    assert result.ok and list(machine.read("y", np.float32)) == [-54, -48, -42, -36]


@needs_compiler
@pytest.mark.slow
def test_a_fence_that_acquires_and_releases_is_mended():
    source = "int main(void) { __atomic_thread_fence(__ATOMIC_ACQ_REL); }"
    _, result = run(source)
    assert result.ok and "fence.tso at <source>:1 in main" in result.notes[0]
    assert cases(run(run(source, "coralnpu")[0].program.image)[1]) == ["fence-tso"]


@needs_compiler
@pytest.mark.slow
def test_what_is_not_mended_ends_the_run():
    _, result = run(OWN_ASSEMBLY)
    assert cases(result) == ["vmv-x-s-sign"] and not result.notes
    half = "volatile float x = 3.14f; volatile unsigned short y;\nint main(void) {{ {} return y != 0x4049; }}"
    assert cases(run(half.format("__bf16 h = x; y = *(unsigned short *)&h;"))[1])[0].startswith("half-")
    advised = "union { float f; unsigned u; } v = {x}; y = (v.u + 0x7fff + (v.u >> 16 & 1)) >> 16;"
    assert run(half.format(advised))[1].ok


@needs_compiler
@pytest.mark.slow
def test_the_commands_give_the_note(tmp_path):
    (source := tmp_path / "scale.c").write_text(SCALE)
    assert "scale.c:3" in json.loads(run_cli("run", source, "--machine", "chip", "--json").stdout)["notes"][0]
    assert "scale.c:3" in run_cli("asm", source, "-o", tmp_path / "scale.elf", "--machine", "chip").stderr
    assert run_cli("run", tmp_path / "scale.elf", "--machine", "chip").exit_code == 0


def mended(*units):
    listings = [unit.replace(";", "\n").split("\n") for unit in units]
    mend(listings)
    return [tidy(";".join(lines)) for lines in listings]


def tidy(text):
    return "; ".join(each.strip() for each in text.replace("\n", ";").split(";"))


VICTIM = "vfadd.vf v1, v1, fa0"
WAIT = "fmv.s fa0, fa0;"


@pytest.mark.parametrize(
    ("before", "added"),
    [
        ("fmul.s fa1, fa2, fa3;", "nop;"),
        ("fneg.s fa1, fa2;.L1:;", "nop;"),
        ("fcvt.s.w fa1, a0; addi a1, a1, 1; flw fa4, 0(a1);", WAIT),
        ("fdiv.s fa1, fa2, fa3; beqz a0, .L1; ret;.L1:;", WAIT),
        ("fsqrt.s fa1, fa2; jr a0; .word .L1; ret;.L1:;", WAIT),
        ("#APP; fmul.s fa1, fa2, fa3;#NO_APP;", "nop;"),
        ("fadd.s fa1, fa2, fa3;", ""),
        ("fmul.s fa0, fa2, fa3;", ""),
        ("fmul.s fa1, fa0, fa3;", ""),
        ("fmul.s fa1, fa2, fa3; addi a0, a0, 1;", ""),
        ("fdiv.s fa1, fa2, fa3; fsw fa1, 0(a0);", ""),
        ("fcvt.w.s a0, fa2; lw a1, 0(a0);", ""),
        ("fcvt.s.w fa1, a0;" + " flw fa4, 0(a1);" * 4, ""),
        ("fmul.s fa1, fa2, fa3;#APP;", ""),
    ],
)
def test_only_a_vector_instruction_that_may_clash_is_held_up(before, added):
    assert mended(f"f:; {before} {VICTIM}") == [tidy(f"f:; {before} {added} {VICTIM}")]


def test_a_division_is_followed_through_a_loop_a_call_and_a_return():
    assert WAIT in mended(f"f:;.L1:; {VICTIM}; fdiv.s fa1, fa2, fa3; bnez a0, .L1")[0]
    assert WAIT in mended("main:; fdiv.s fa1, fa2, fa3; call f; ret", f"f:; {VICTIM}; ret")[1]
    assert WAIT in mended(f"main:; call f; {VICTIM}; ret", "f:; fdiv.s fa1, fa2, fa3; ret")[0]
    assert WAIT not in mended(f"g:; fdiv.s fa1, fa2, fa3; ret;f:; {VICTIM}; ret")[0]


@pytest.mark.parametrize(("width", "added"), [("e8", "sext.b a0, a0;"), ("e16", "sext.h a0, a0;"), ("e32", "")])
def test_the_width_of_a_move_is_that_of_the_path_to_it(width, added):
    start = f"f:; vsetivli zero, 1, {width}, m1, ta, ma; j .L2;.L1:; vsetvli a1, a2, e8, m1, ta, ma; ret;.L2:;"
    assert mended(f"{start} vmv.x.s a0, v8; ret") == [tidy(f"{start} vmv.x.s a0, v8; {added} ret")]


def test_a_note_on_many_places_stays_short():
    lines = [
        "f:",
        '.file 1 "k.c"',
        *(each for n in range(1, 31) for each in (f".loc 1 {n}", "fneg.s fa1, fa2", VICTIM)),
    ]
    assert describe(mend([lines])).endswith("the float port at k.c:12 in f, and 18 more")
