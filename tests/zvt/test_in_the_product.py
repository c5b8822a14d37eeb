"""Zvt's timing, and Zvt as the tools and the code generators meet it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralsim import Machine
from coralsim.check import check
from coralsim.debug.control.debugger import Debugger
from coralsim.debug.prompt.session import Session
from coralsim.profile import profile
from tests.support import run_cli

SET_UP = "la s0, data; li t0, 16 << 10 | 4 << 5 | 3; li t1, 0x100; msetmtype t0, t1; li t0, 16; msettn zero, t0\n"
MULTIPLY = "vtmms.tvv mt0, v0, v8\n"
LOADS = "".join(f"vle8.v v{2 * row}, (s0)\n" for row in range(8))
END = "mpause\n .data\n .balign 16\ndata: .fill 256, 1, 3\n .bss\nsums: .zero 64\n"
PRODUCT = f"{SET_UP}{LOADS} vtzero mt0\nmultiply: {MULTIPLY} la a0, sums\nstore: vtse32 zero, (a0)\n{END}"


def loaded(source, **settings):
    machine = Machine("chip-vme", settings)
    machine.load(source)
    return machine


@pytest.mark.parametrize(
    ("step", "published"), [(MULTIPLY, {16: 24, 64: 72, 256: 264}), (LOADS + MULTIPLY, {16: 84, 64: 372, 256: 1524})]
)
def test_the_published_cycles(step, published):
    """They run from the first multiply's start to the last one's write, and one alone takes 12."""

    def cycles(k):
        return loaded(f"{SET_UP}{step * (k // 4)} csrr a0, mcycle\n{END}").run().cycles

    assert {k: 12 + cycles(k) - cycles(4) for k in published} == published


def test_a_result_says_that_the_timing_is_assumed_and_other_machines_name_the_preset(tmp_path):
    assert loaded(PRODUCT).run().assumptions == ("Zvt unit",)
    (tmp_path / "product.s").write_text(PRODUCT)
    refusal = run_cli("run", tmp_path / "product.s", "--machine", "chip").stderr
    assert "Zvt" in refusal and "chip-vme" in refusal


def test_the_debugger_shows_a_tile_and_steps_back_over_it():
    lines = []
    session = Session(Debugger(loaded(PRODUCT), 10_000, None), lines.append, pytest.fail, lambda result: result.reason)
    for command in ("break store", "run", "matrix mt0", "print $mt0[15][15]", "break multiply", "reverse-continue"):
        session.execute(command)
    assert "\n".join(lines).count(" 36") == 257
    session.execute("print $mt0[15][15]")
    assert lines[-1].endswith("= 0")


def test_a_snapshot_holds_the_tiles(tmp_path):
    machine = loaded(PRODUCT)
    whole = loaded(PRODUCT).run()
    machine.step(whole.instructions - 3)
    machine.snapshot().save(tmp_path / "state.zip")
    resumed = Machine.from_snapshot(tmp_path / "state.zip")
    assert resumed.run() == whole and resumed.read_bytes("sums", 64) == np.full(16, 36, "<i4").tobytes()


def test_the_trace_and_the_checker_see_tile_accesses(tmp_path):
    (tmp_path / "product.s").write_text(PRODUCT)
    address = loaded(PRODUCT).program.symbol("sums").address
    assert f"{address:x}" in run_cli("run", tmp_path / "product.s", "--machine", "chip-vme", "--trace", "-").stdout
    racy = f"""{SET_UP} li t1, 0x40050000; la t0, chain; sw t0, 8(t1); li t0, 3; sw t0, 0(t1); vtle32 zero, (s0)
        {END} .data; .balign 32
        chain: .word 0x20000000, data, 64 | 4 << 24, 0, 0, 0, 0, 0"""
    check(machine := loaded(racy))
    assert "dma-race" in [each.kind for each in machine.run().diagnostics]


def test_the_profile_has_the_units_use_and_roofline():
    report = profile(loaded(f"{SET_UP}{MULTIPLY * 100}{END}"))
    use = report.macs["zvt"]
    assert (use.macs, use.peak_per_cycle, report.busy_cycles["zvt"]) == (100 * 1024, 256, 400)
    assert use.utilisation > 0.9 and report.roofline.unit == "zvt" and "Zvt unit" in report.html()


@pytest.mark.slow
@settings(max_examples=12)
@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 40) | st.integers(250, 300))
def test_generated_products_are_exact_at_any_shape(m, n, k):
    done = run_cli("gemm", m, n, k, "--machine", "chip-vme", "--check")
    assert done.exit_code == 0
    # The vector unit can be the quicker for a thin product.
    assert "Zvt" in done.stdout + done.stderr or min(m, n, k) < 16


TYPES = {
    "i8": ("int8", "int8"), "u8": ("uint8", "uint8"), "u8_i8": ("uint8", "int8"), "i8_u8": ("int8", "uint8"),
    "i16": ("int16", "int16"), "f32": ("float32", "float32"), "bf16": ("float32", "float32"),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("version", [0.3, 0.4])
def test_the_c_header(compiler, tmp_path, version):
    functions = "".join(
        f"""void {name}(const void *a, const void *b, void *c, int tile) {{
            zvt_zero(tile); zvt_load(tile, c, 11, 9, 11);
            zvt_multiply_{name}(tile, a, 13, b, 11, 13, 11, 7); zvt_store(tile, c, 11, 13, 11); }}\n"""
        for name in TYPES
    )
    source = tmp_path / "tiles.c"
    used = ", ".join(TYPES)
    source.write_text(
        f"#include <coralnpu_zvt.h>\n{functions} char a[512], b[512], c[1024];\n"
        f"void *volatile used[] = {{{used}, a, b, c}}; int main(void) {{ return !used[0]; }}"
    )
    machine, draw = loaded(source, **{"zvt.version": version}), np.random.default_rng(0)
    assert machine.run().ok
    for number, (name, types) in enumerate(TYPES.items()):
        a, b = (draw.integers(-120, 120, (7, width)).astype(each) for width, each in zip((13, 11), types, strict=True))
        start = draw.integers(0, 99, (13, 11)).astype("float32" if "f" in name else "int32")
        for symbol, values in ("a", a), ("b", b):
            machine.write(symbol, (values.view("<u4") >> 16).astype("<u2") if name == "bf16" else values)
        machine.write("c", start)
        machine.call(name, *(machine.program.symbol(each).address for each in "abc"), number % 4 * 4)
        start[9:] = 0
        expected = start + a.T.astype(start.dtype) @ b.astype(start.dtype)
        assert machine.read_bytes("c", expected.nbytes) == expected.tobytes(), name
