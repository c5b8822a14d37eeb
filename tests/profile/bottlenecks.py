"""One program for each cause, in which that cause is the bottleneck by construction."""

from functools import cache

from coralsim import Config, Machine
from coralsim.assembler import assemble
from coralsim.profile import profile
from tests.hardware import gadgets, samples

BANKS = [0x10000 + 0x2000 * bank for bank in range(4)]
DATA = """
    .data
    .balign 32
fetch_4k: .word far, 0x12000, 4096, 0, 0, 0, 0, 0
beats:    .word far, 0x12000, 256 | 4 << 24, 0, 0, 0, 0, 0
near:     .zero 1024
    .section .extdata, "aw"
far:      .zero 4096
"""
START_DMA = "la t0, fetch_4k; csrw DMA_DESC_ADDR, t0; csrwi DMA_CTRL, START\n"
WAIT_DMA = "9: csrr t0, DMA_STATUS; andi t0, t0, BUSY_BIT; bnez t0, 9b\n"
WAIT_MATRIX = "9: csrr t0, MATRIX_STATUS; andi t0, t0, DONE_BIT; beqz t0, 9b\n"
MAPPED_COPY = """
    li t1, 0x40050000; la t0, beats; sw t0, 8(t1); li t0, 3; sw t0, 0(t1)
9:  lw t0, 4(t1); andi t0, t0, BUSY_BIT; bnez t0, 9b
"""
ENABLE_WAKING = "li t0, 0x800; csrw mie, t0\n"


def loop(body, trips=20, before=""):
    return f"{before}\n li s11, {trips}\n8: {body}\n addi s11, s11, -1\n bnez s11, 8b\n"


def set_matrix(a=BANKS[0], b=BANKS[1], o=BANKS[2], m=16, n=16, k=128):
    values = {"ADDR_A": a, "ADDR_B": b, "ADDR_O": o, "M": m, "N": n, "K": k}
    return "".join(f"li t0, {value}; csrw KSCM_{name}, t0\n" for name, value in values.items())


def multiply(trips=4, **operands):
    return loop("csrwi KISA, START\n" + WAIT_MATRIX, trips, set_matrix(**operands))


SIX_ADDS = "".join(f"addi a{number}, a{number}, 1\n" for number in range(6))
ZVT_SET_UP = "li t0, 16 << 10 | 4 << 5 | 3; msetmtype t0, zero; li t0, 16; msettn zero, t0"
BY_CAUSE = {
    "dispatch": loop("addi a0, a0, 1\n" * 60, 10),
    # The ITCM has one port, and each of these loads takes it from fetch for two rows.
    "fetch": loop(f"lw t1, 14(s1)\n{SIX_ADDS} lw t2, 14(s1)\n{SIX_ADDS}", 12, "nop"),
    "branch": loop("j 1f; nop; 1: j 1f; nop; 1: j 1f; nop; 1:"),
    "operand": loop("mul a0, a0, a0\n" * 16),
    "divider": loop("divu a2, a0, a1\n" * 4, 8, "li a0, -1; li a1, 3"),
    "float_unit": loop("fdiv.s f2, f0, f1\n" * 4, 8, "li a0, 7; fcvt.s.w f0, a0; li a0, 3; fcvt.s.w f1, a0"),
    "lsu": loop("sw a1, 0(a0)\n" * 16, 10, "la a0, near"),
    "dram": loop("lw a1, 0(a0); addi a0, a0, 4; add a2, a2, a1", 32, "la a0, far"),
    "vector_queue": loop("vmul.vv v8, v16, v24\n" * 8, 10, "vsetvli t0, zero, e8, m8, ta, ma"),
    "csr": loop("csrw mscratch, a0\n" * 16),
    "dma_queue": loop("csrwi DMA_CTRL, START", 24, "la t0, beats; csrw DMA_DESC_ADDR, t0"),
    "sleep": ENABLE_WAKING + START_DMA + "wfi",
    "zvt_unit": loop("vtmms.tvv mt0, v0, v8; vtzero mt4", 30, ZVT_SET_UP),
    "plugin_unit": loop("slow a0, a0\n" * 16),
    "poll_device": "li a0, 0x40090000; li t0, START; sw t0, 0(a0); 1: lw t0, 4(a0); andi t0, t0, BUSY_BIT; bnez t0, 1b",
    "poll_dma": loop(START_DMA + WAIT_DMA, 3),
    "poll_matrix": multiply(),
    "bank_conflict": multiply(b=BANKS[0] + 0x1000),
}
SETTINGS = {"sleep": {"dma.interrupt": True}}


def whole(body):
    return f"_start:\n{body}\n mpause\n{DATA}"


@cache
def _assembled(source):
    return assemble(source, Config()).program


def machine_with(body, settings=None):
    machine = Machine(settings=settings)
    machine.load(_assembled(whole(body)))
    return machine


def profile_of(body, settings=None, **options):
    return profile(machine_with(body, settings), **options)


@cache
def known(cause):
    if cause in ("zvt_unit", "plugin_unit", "poll_device"):
        machine = Machine("chip-vme", plugins=[samples.slow, gadgets.Stack])
        machine.load(whole(BY_CAUSE[cause]))
        return profile(machine)
    return profile_of(BY_CAUSE[cause], SETTINGS.get(cause))
