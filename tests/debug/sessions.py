"""What the debugger's tests share: small guests, and a session whose output they can read."""

import functools
import subprocess
import tempfile
from pathlib import Path

from coralsim import Machine
from coralsim.check import check
from coralsim.debug.control.debugger import Debugger
from coralsim.debug.prompt.session import Session
from tests.support import outside_program

SAMPLE = Path(__file__).with_name("sample.c")

CALLS = """\
_start:
    li s0, 3
loop:
    mv a0, s0
    jal outer
    addi s0, s0, -1
    bnez s0, loop
    mpause
outer:
    mv s1, ra
    jal inner
    sw a0, total, t0
    jr s1
inner:
    lw t1, total
    add a0, a0, t1
    ret
    .data
total: .word 0
other: .word 9
"""

# Both engines, a full DMA queue, sleep, interrupts, a DRAM load and vector work.
ENGINES = """\
_start:
    la t0, handler
    csrw mtvec, t0
    li t0, 0x800
    csrw mie, t0
    csrsi mstatus, 8
    la t0, descriptor
    csrw DMA_DESC_ADDR, t0
first_start:
    csrwi DMA_CTRL, START
    csrwi DMA_CTRL, START
    la t0, tile
    csrw KSCM_ADDR_A, t0
    csrw KSCM_ADDR_B, t0
    la t1, sums
    csrw KSCM_ADDR_O, t1
    csrwi KSCM_M, 2
sleep:
    wfi
multiply:
    csrwi KISA, START
    wfi
    lw t2, input + 12
    add s2, s2, t2
    vsetivli zero, 8, e32, m2, ta, ma
    vle32.v v2, (t1)
    vadd.vx v4, v2, s2
store:
    vse32.v v4, (t1)
    csrr s3, mcycle
    mpause
handler:
    addi s1, s1, 1
    csrwi DMA_STATUS, DONE_BIT
    csrwi MATRIX_STATUS, DONE_BIT
    mret
    .data
    .balign 32
descriptor: .word input, tile, 64, 0, 0, 0, 0, 0
tile: .zero 256
sums: .zero 128
    .section .extdata
input: .fill 64, 1, 3
"""
ENGINE_SETTINGS = {"dma.interrupt": True, "matrix.interrupt": True, "dma.queue_depth": 0}

RACY = """\
_start:
    la t0, descriptor
    csrw DMA_DESC_ADDR, t0
    csrwi DMA_CTRL, START
early:
    lw a0, tile
1:  csrr t0, DMA_STATUS
    andi t0, t0, DONE_BIT
    beqz t0, 1b
    mpause
    .data
    .balign 32
descriptor: .word input, tile, 64, 0, 0, 0, 0, 0
tile: .zero 64
    .section .extdata
input: .fill 64, 1, 3
"""


def host_calls(*requests, data=""):
    """A guest that makes these HTIF calls, each given as the text of its words."""
    code = "".join(f"call{n}: la t0, request{n}\n sw t0, tohost, t1\n" for n in range(len(requests)))
    words = "".join(f"request{n}: .word {', 0, '.join(each.split())}\n .zero 64\n" for n, each in enumerate(requests))
    return f"{code}end: mpause\n .data\ntohost: .zero 8\n{words}{data}\n"


@functools.cache
def _program(source):
    return Machine().load(source)


def loaded(source, settings=None, **options):
    machine = Machine(settings=settings, **options)
    machine.load(source if "plugins" in options else _program(source))
    return machine


@functools.cache
def compiled(compiler, *options, source=SAMPLE):
    """Its ELF image."""
    tools = {
        "gcc": [outside_program("riscv64-unknown-elf-gcc"), "-mno-relax", "-fno-reorder-functions"],
        "clang": [outside_program("clang"), "--target=riscv32", "-fuse-ld=lld", "-Wl,--image-base=0"],
    }
    flags = ["-march=rv32imf", "-mabi=ilp32", "-g", *options, "-nostdlib", "-Wl,-Ttext=0,-Tdata=0x10000"]
    with tempfile.TemporaryDirectory() as folder:
        start, image = Path(folder, "start.s"), Path(folder, "sample.elf")
        start.write_text(".globl _start\n_start: li sp, 0x18000\n call main\n .word 0x08000073\n")
        subprocess.run([*tools[compiler], *flags, start, source, "-o", image], check=True)
        return image.read_bytes()


class User:
    """Calling it runs commands, and returns what they printed. An error fails the test, unless it is `refused`."""

    def __init__(self, source, settings=None, checked=False, **options):
        self.machine = loaded(source, settings, **options)
        self.debugger = Debugger(self.machine, 100_000, check(self.machine) if checked else None)
        self._lines, self._errors = [], []
        self.session = Session(self.debugger, self._lines.append, self._errors.append, lambda result: result.reason)

    def __call__(self, *commands):
        self._lines.clear()
        for command in commands:
            self.session.execute(command)
            assert not self._errors, (command, self._errors)
        return "\n".join(self._lines)

    def refused(self, command):
        self.session.execute(command)
        return self._errors.pop()

    def value(self, expression):
        return self(f"output {expression}")

    @property
    def place(self):
        return self.machine.program.describe(self.machine.pc)

    @property
    def line(self):
        return self.session.frame.line.line

    @property
    def functions(self):
        return [frame.name for frame in self.session.frames()]


def state(machine):
    """All that a user can see of a machine."""
    memory = machine.read_bytes(0x10000, 1024)
    return dict(machine.registers), machine.instructions, machine.cycles, memory, machine.describe_engines()
