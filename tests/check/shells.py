"""Small programs for the checker, and their verdicts under many timings."""

from coralsim import Machine
from coralsim.check import check

PRELUDE = r"""
    .equ DMA_BASE, 0x40050000
    .macro start chain
    la t6, \chain; csrw DMA_DESC_ADDR, t6; csrwi DMA_CTRL, START
    .endm
    .macro start_mapped chain
    li t5, DMA_BASE; la t6, \chain; sw t6, 8(t5); li t6, ENABLE | START; sw t6, 0(t5)
    .endm
    .macro multiply a, b, o, control=START
    la t6, \a; csrw KSCM_ADDR_A, t6; la t6, \b; csrw KSCM_ADDR_B, t6; la t6, \o; csrw KSCM_ADDR_O, t6
    csrwi KISA, \control
    .endm
    .macro set_csr csr, value
    li t6, \value; csrw \csr, t6
    .endm
    .macro wait status=DMA_STATUS
9:  csrr t6, \status; andi t6, t6, DONE_BIT; beqz t6, 9b
    .endm
    .macro wait_count count
    li t5, \count
9:  csrr t6, DMA_COMPLETED; bltu t6, t5, 9b
    .endm
    .macro wait_mapped
    li t5, DMA_BASE
9:  lw t6, 4(t5); andi t6, t6, BUSY_BIT; bnez t6, 9b
    .endm
    .macro dawdle
    li t6, 150
9:  addi t6, t6, -1; bnez t6, 9b
    .endm
    .macro descriptor source, destination, length, next=0
    .word \source, \destination, \length, \next, 0, 0, 0, 0
    .endm
    .globl _start
_start:
"""
DATA = """
    mpause
    .data
fill_x: descriptor far, x, 64
fill_y: descriptor far + 64, y, 64
send_x: descriptor x, far + 128, 64
fill_both: descriptor far, x, 64, fill_y
wide_x: descriptor far, x, 64 | 4 << 24
wide_y: descriptor far, y, 64 | 4 << 24
    .zero 32
x:  .zero 64
y:  .zero 64
    .zero 128
a:  .zero 256
b:  .zero 256
o:  .zero 1024
flag: .word 0, 0
    .section .extdata, "aw"
far: .fill 2048, 1, 7
    .data
    .balign 32
"""
# With the first two, an engine is over before the program looks; with the last it never is.
TIMINGS = ({"functional": True}, {"dram.latency": 1}, {"dram.latency": 300, "matrix.start_cycles": 700})


def checked(source, functional=False, **settings):
    machine = Machine(settings=settings, functional=functional)
    machine.load(source)
    check(machine)
    return machine


def shell(text, data=""):
    return PRELUDE + text + DATA + data


def kinds_of(result):
    return [each.kind for each in result.diagnostics]


def findings(text, data="", **settings):
    """The diagnostics at the slowest timing, once all timings are seen to give the same kinds at the same places."""
    program = Machine().load(shell(text, data))
    results = [checked(program, **timing, **settings).run(200_000) for timing in TIMINGS]
    places = [[(each.kind, each.pc) for each in result.diagnostics] for result in results]
    assert places[0] == places[1] == places[2]
    return results[-1].diagnostics


def verdict(text, data="", **settings):
    return " ".join(each.kind for each in findings(text, data, **settings))
