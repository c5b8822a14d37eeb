"""For each erratum, programs that go wrong on the RTL, and programs that are near them or follow our advice.

All but the reads of nothing were run on the RTL: it differs from the specification on the first, and not on the second.
They start with s0 at `data`, which counts up from 0x81, and s1 at `out`.
"""

from typing import NamedTuple

from coralsim.core import errata


class Cases(NamedTuple):
    wrong: list[str]
    sound: list[str]


def whole(body):
    ramp = ", ".join(str((0x81 + index) & 0xFF) for index in range(128))
    return f"_start: la s0, data; la s1, out; la sp, top\n{body}\nend: csrr zero, mcause; mpause\n{_RESUME}" + (
        f".data\ndata: .byte {ramp}\nout: .zero 256\ntop:\n"
    )


_RESUME = "resume: csrr t5, mepc; addi t5, t5, 4; csrw mepc, t5; mret\n"
HANDLED = "la t0, resume; csrw mtvec, t0;"
BYTES = "vsetivli zero, 8, e8, m1, tu, mu; vle8.v v1, (s0);"
WORDS = "vsetivli zero, 4, e32, m1, tu, mu; vle32.v v1, (s0);"
HALVES = "vsetivli zero, 4, e16, m1, tu, mu; vle16.v v1, (s0);"
COUNTING = "addi a1, a1, 1; addi a1, a1, 1; sw a1, 0(s1)"
FLAGS = f"{WORDS} vmv.v.i v2, 0; vfdiv.vv v3, v1, v2;"


def port(between, vector="vfmv.v.f v2, f2"):
    floats = "".join(f"li a0, {value}; fcvt.s.w f{number}, a0;" for number, value in ((1, 5), (2, 3), (10, 7)))
    return f"{WORDS} {floats} vmv.v.i v2, 0; csrr zero, mcause\n.p2align 4\n{between}; {vector}; vse32.v v2, (s1)"


def steps(count):
    """A cycle each."""
    return "addi t1, t1, 1;" * count


def indexed(length, access):
    base = "s0" if access.startswith("vl") else "s1"
    setup = f"vsetivli zero, {length}, e32, m1, tu, mu; vid.v v4; vsll.vi v4, v4, 2; vle32.v v8, (s0)"
    return f"{setup}; {access} v8, ({base}), v4; addi a0, s1, 64; vse32.v v8, (a0)"


def masked(length, then, load="vle32.v v8, (s0), v0.t"):
    setup = f"{BYTES} vmv1r.v v0, v1; vsetivli zero, {length}, e32, m4, tu, mu; vid.v v16; vsll.vi v20, v16, 2"
    return f"{setup}; {load}; {then}"


def moved(then, setup=BYTES):
    return f"{setup} vmv.x.s a0, v1; {then}"


# fmt: off
CASES = {
    errata.EMPTY_VECTOR: Cases(
        [f"vsetivli zero, 0, e8, m1, tu, mu; {each}" for each in ("vadd.vv v1, v2, v3", "vle8.v v1, (s0)")],
        ["vsetivli a0, 0, e8, m1, tu, mu; beqz a0, 1f; vadd.vv v1, v2, v3; 1: vcpop.m a0, v1; vmv1r.v v1, v2"],
    ),
    errata.PAST_THE_END: Cases(
        [f"{BYTES} csrwi vstart, 8; vadd.vv v1, v2, v3", f"{BYTES} csrwi vstart, 1; vmv.s.x v1, s0"],
        [f"{BYTES} csrwi vstart, 8; csrwi vstart, 0; vadd.vv v1, v2, v3"],
    ),
    errata.ILLEGAL_VECTOR: Cases([f"{HANDLED} {BYTES} vwadd.vv v1, v4, v5"], [f"{BYTES} vwadd.vv v2, v4, v5"]),
    errata.ILLEGAL_ACCESS: Cases([f"{HANDLED} {BYTES} vle16.v v1, (s0)"], [f"{BYTES} vle16.v v2, (s0)"]),
    errata.RESERVED_ROUNDING: Cases(
        [f"{HANDLED} {WORDS} fsrmi 5; {each}"
         for each in ("fcvt.w.s a0, f0", "fsqrt.s f0, f1", "fcvt.bf16.s f0, f1", "vfadd.vv v1, v2, v3")],
        [f"{HANDLED} fsrmi 5; fadd.s f0, f0, f0; fcvt.s.w f0, a0; fcvt.w.s a0, f0, rtz; fneg.s f0, f0"],
    ),
    errata.WHOLE_WITHOUT_TYPE: Cases(["vl1re8.v v1, (s0)"], [f"{BYTES} vl1re8.v v1, (s0)"]),
    errata.HALF_CONVERSION: Cases(
        [f"{HALVES} vfwcvt.f.x.v v2, v1", f"{HALVES} vfncvt.x.f.w v1, v2"],
        [f"{HALVES} vsetivli zero, 4, e32, m1, tu, mu; vsext.vf2 v2, v1; vfcvt.f.x.v v2, v2; vse32.v v2, (s1)"],
    ),
    errata.SHORT_SCATTER: Cases([indexed(2, "vsuxei32.v")], [indexed(3, "vsuxei32.v")]),
    errata.SHORT_GATHER: Cases([indexed(2, "vluxei32.v")], [indexed(3, "vluxei32.v")]),
    errata.FENCE_TSO: Cases(["fence.tso"], ["fence rw, rw"]),
    errata.HALF_MOVE: Cases(
        ["fmv.x.h a0, f0", "fmv.h.x f0, a0"],
        ["flw f0, 0(s0); fcvt.bf16.s f0, f0; fmv.x.w a0, f0; sh a0, 0(s1)"],
    ),
    errata.HALF_ACCESS: Cases(
        [
            *(f"flh f0, 0(s0); {each}; fsw f1, 0(s1)" for each in ("fcvt.s.bf16 f1, f0", "fmv.s f1, f0")),
            "flw f0, 0(s0); fsh f0, 0(s1)",
            "li a0, 0x17ffe; flh f0, 0(a0)",
        ],
        [
            "lhu a0, 0(s0); li a1, 0xffff0000; or a0, a0, a1; fmv.w.x f0, a0; fcvt.s.bf16 f0, f0; fsw f0, 0(s1)",
            f"{HALVES} flh f0, 2(s0); fmv.s f1, f0; vfwmaccbf16.vf v2, f1, v1; vse32.v v2, (s1)",
        ],
    ),
    errata.UNBOXED_SCALAR: Cases(
        [f"{HALVES} li a0, 0x4000; fmv.w.x f0, a0; vfwmaccbf16.vf v2, f0, v1; vse32.v v2, (s1)"],
        [f"{HALVES} li a0, 0xffff4000; fmv.w.x f0, a0; vfwmaccbf16.vf v2, f0, v1; vse32.v v2, (s1)"],
    ),
    errata.UNANSWERED: Cases(
        [f"{HANDLED} {BYTES} li a0, 0x60000000; {each}"
         for each in ("lw t1, 0(a0)", "flw f0, 0(a0)", "vle8.v v1, (a0)", "jr a0", "li a0, 0x17ffe; lw t1, 0(a0)")],
        ["li a0, 0x20000000; lw t1, 0(a0)"],
    ),
    errata.FLOAT_PORT: Cases(
        [
            *(port(each) for each in ("fmul.s f3, f10, f1", "fmul.s f10, f10, f1", "fmadd.s f3, f1, f2, f2")),
            *(port(each) for each in ("fmin.s f3, f10, f1", "fmv.x.w a1, f10", "fle.s zero, f10, f1", "fneg.s f3, f1")),
            *(port("fmul.s f3, f1, f1", each) for each in ("vfadd.vf v2, v2, f2", "vfmv.s.f v2, f2")),
            port("fmul.s f3, f1, f1", "vfslide1up.vf v2, v1, f2"),
            port(f"fcvt.s.w f3, a0; {steps(3)}"),
            port(f"fcvt.w.s a1, f1; {steps(3)}"),
            port(f"fdiv.s f3, f10, f10; {steps(13)}"),
            port("fdiv.s f3, f10, f10; j 1f; nop; 1: nop"),
            port(f"fmv.s f4, f2; fdiv.s f3, f4, f4; flw f4, 0(s0); {steps(6)}"),
        ],
        [
            *(port(each) for each in ("fadd.s f3, f10, f1", "fsub.s f3, f10, f1", "fmv.w.x f3, a0", "flw f3, 0(s0)")),
            *(port(f"{each}; fmv.s f2, f2") for each in ("fmul.s f3, f1, f1", "fdiv.s f3, f1, f1", "fcvt.s.w f3, a0")),
            *(port(each) for each in ("fmul.s f3, f1, f1; nop", "fmul.s f2, f1, f1", "fmul.s f3, f2, f1")),
            port("fmv.s f4, f2; fmul.s f4, f4, f1"),
            port(f"fcvt.s.w f3, a0; {steps(4)}"),
            port(f"fdiv.s f3, f10, f10; {steps(14)}"),
            port("fdiv.s f3, f10, f10; fsw f3, 64(s1)"),
        ],
    ),
    errata.UNSIGNED_MOVE: Cases(
        [
            *(moved(each) for each in ("sw a0, 0(s1)", "sh a0, 0(s1)", "srli a0, a0, 4; sb a0, 0(s1)")),
            moved("sw a0, 0(s1)", HALVES),
            moved("bgez a0, 1f; sw s0, 0(s1); 1:"),
            moved("add a1, s1, a0; sw s0, 200(a1)"),
            moved("fcvt.s.w f0, a0; fsw f0, 0(s1)"),
            moved("vsetivli zero, 4, e16, m1, tu, mu; vmv.v.x v2, a0; vse16.v v2, (s1)"),
            moved("addi sp, sp, -16; sw a0, 4(sp); li a0, 0; lb a1, 5(sp); sb a1, 0(s1)"),
            moved("li a1, 600; 1: addi a1, a1, -1; bnez a1, 1b; jal 2f; sw a0, 0(s1); j end; 2: ret"),
        ],
        [
            *(moved(f"{each}; sw a0, 0(s1)") for each in ("sext.b a0, a0", "andi a0, a0, 255", "li a0, -127")),
            *(moved(each) for each in ("", "sb a0, 0(s1)", "beqz a0, 1f; sw s0, 0(s1); 1:")),
            moved("sext.h a0, a0; sw a0, 0(s1)", HALVES),
            moved("mul a0, a0, s0; addi a1, a0, 3; slli a1, a1, 24; sw a1, 0(s1)"),
            moved("vadd.vx v2, v1, a0; vse8.v v2, (s1)"),
            moved("addi sp, sp, -16; sw a0, 4(sp); lw a1, 4(sp); sb a1, 0(s1); sw zero, 4(sp)"),
            moved("addi sp, sp, -16; sw a0, 4(sp); sw zero, 4(sp); lw a2, 4(sp); sw a2, 4(s1)"),
            f"{BYTES} vmv.v.i v1, 3; vmv.x.s a0, v1; sw a0, 0(s1)",
        ],
    ),
    errata.SILENT_FLAGS: Cases(
        [f"{FLAGS} {each} a0; sw a0, 0(s1)" for each in ("frflags", "frcsr", "csrci fflags, 1; frflags")],
        [
            f"{FLAGS} vmfne.vv v0, v3, v3; vcpop.m a0, v0; sw a0, 0(s1)",
            f"{FLAGS} frflags a0; vfadd.vv v3, v1, v1; fsflags a0",
            f"{FLAGS} fsflags zero; frflags a0; sw a0, 0(s1)",
            f"{FLAGS} frcsr a0; srli a0, a0, 5; sw a0, 0(s1)",
            f"{FLAGS} flw f0, 0(s0); fdiv.s f0, f0, f1; frflags a0; sw a0, 0(s1)",
        ],
    ),
    errata.STALE_START: Cases(
        [
            f"{BYTES} csrwi vstart, 3; {each}"
            for each in (
                "vadd.vv v2, v1, v1; vse8.v v1, (s1)",
                "vle8.v v2, (s0); csrr a0, vstart; sw a0, 0(s1)",
                "vsetivli zero, 8, e8, m1, tu, mu; vse8.v v1, (s1)",
            )
        ],
        [f"{BYTES} csrwi vstart, 3; vadd.vv v2, v1, v1; csrwi vstart, 0; vse8.v v2, (s1)"],
    ),
    errata.LEFT_OVER_MASK: Cases(
        [
            masked(12, "vse32.v v16, (s1)"),
            masked(9, "vle32.v v4, (s0); vse32.v v16, (s1)", "li a0, 8; vlse32.v v8, (s0), a0, v0.t"),
            masked(12, "vluxei32.v v4, (s0), v20; vslidedown.vi v4, v4, 9; vmv.x.s a0, v4; sw a0, 0(s1)"),
        ],
        [
            *(masked(length, "vse32.v v8, (s1)") for length in (8, 13)),
            masked(12, "vmerge.vvm v8, v16, v8, v0; vse32.v v8, (s1)", "vle32.v v8, (s0)"),
        ],
    ),
    errata.COLLIDING_STORE: Cases(
        [
            f"{WORDS} vmv.v.i v2, 0; li a0, 2; {each}"
            for each in ("vsuxei32.v v1, (s1), v2", "vsse32.v v1, (s1), zero", "vsse32.v v1, (s1), a0")
        ],
        [
            f"{WORDS} vmv.v.i v2, 0; li a0, 0; {each}"
            for each in ("vsoxei32.v v1, (s1), v2", "vsse32.v v1, (s1), a0", "vmv.v.i v1, 7; vsuxei32.v v1, (s1), v2")
        ],
    ),
    errata.FIRST_FAULT: Cases(
        ["li a0, 0x17ff8; vsetivli zero, 16, e8, m1, tu, mu; vle8ff.v v8, (a0)"],
        ["li a0, 0x17ff8; vsetivli zero, 8, e8, m1, tu, mu; vle8ff.v v8, (a0); csrr a0, vl; sw a0, 0(s1)"],
    ),
    errata.RESERVED_TYPE: Cases(
        [
            *(f"li t1, 99; li t2, {each}; vsetvl a1, t1, t2; sw a1, 0(s1)" for each in (0x100, 0x200, 0x80000000)),
            ".word 0x200075d7; sw a1, 0(s1)",
        ],
        [f"li t1, 99; li t2, {each}; vsetvl a1, t1, t2; sw a1, 0(s1)" for each in (0xC0, 0x118)],
    ),
    errata.LATE_TRAP: Cases(
        [f"{HANDLED} {each}; {COUNTING}" for each in ("sw a0, 64(zero)", "vadd.vv v1, v2, v3")],
        [f"{HANDLED} {each}; csrr zero, mcause; {COUNTING}" for each in ("sw a0, 64(zero)", "vadd.vv v1, v2, v3")],
    ),
}
# fmt: on
