"""What each tool costs, beside a plain run. A figure is the best CPU time of a run, without start-up."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

from speed import DMA_JOB, KERNELS, SCALAR, VECTOR

from coralsim import Machine, Result
from coralsim.check import check
from coralsim.profile import profile


def run_checked(machine: Machine) -> Result:
    check(machine)
    return machine.run()


# Each runs a loaded machine.
TOOLS: dict[str, Callable[[Machine], Result]] = {
    "plain": Machine.run,
    "--check": run_checked,
    "profile": lambda machine: profile(machine).result,
}

TILE_LOOP = (Path(__file__).parent.parent / "asm" / "tile_loop.s").read_text()
LONG_TILE_LOOP = TILE_LOOP.replace("TILES, 8", "TILES, 3000").replace(".rept   \\bytes / 4", ".zero \\bytes; .rept 0")
START = "csrw DMA_DESC_ADDR, {0}\n csrwi DMA_CTRL, START\n"
SMALL_TRANSFERS = f"""
    li s0, 300000                       # eight are always under way
    la s1, ring
    li s2, -8
1:  andi t1, s0, 7
    slli t1, t1, 5
    add t1, t1, s1
2:  csrr t0, DMA_COMPLETED
    bge s2, t0, 2b
    lw t2, 4(t1)
    lw t2, 0(t2)
    {START.format("t1")}
    addi s2, s2, 1
    addi s0, s0, -1
    bnez s0, 1b
3:  csrr t0, DMA_STATUS
    andi t0, t0, BUSY_BIT
    bnez t0, 3b
    mpause
    .data
ring:
    .irp slot, 0, 1, 2, 3, 4, 5, 6, 7
    .word far + 32 * \\slot, slots + 32 * \\slot, 32, 0, 0, 0, 0, 0
    .endr
slots: .zero 256
    .section .extdata, "aw"
far: .zero 256
"""
ROW_CHAINS = f"""
    li s0, 6000
    la s1, rows
1:  {START.format("s1")}
    la a0, gaps                         # the core works between the rows that the DMA fills
    li a1, 64
2:  lw t0, 0(a0)
    sw t0, 4(a0)
    addi a0, a0, 32
    addi a1, a1, -1
    bnez a1, 2b
3:  csrr t0, DMA_STATUS
    andi t0, t0, DONE_BIT
    beqz t0, 3b
    addi s0, s0, -1
    bnez s0, 1b
    mpause
    .data
rows:
    .set row, 0
    .rept 64
    .word far + 256 * row, tile + 32 * row, 16, (rows + 32 * row + 32) & (row < 63), 0, 0, 0, 0
    .set row, row + 1
    .endr
tile: .zero 16
gaps: .zero 2048
    .section .extdata, "aw"
far: .zero 64 * 256
"""
STRIDED_JOBS = """
    li s0, 30000
    li t0, 128
    csrw KSCM_STRIDE_A, t0
    csrw KSCM_STRIDE_B, t0
    csrw KSCM_STRIDE_O, t0
    la t0, tiles
    csrw KSCM_ADDR_A, t0
    addi t0, t0, 16
    csrw KSCM_ADDR_B, t0
    addi t0, t0, 16
    csrw KSCM_ADDR_O, t0
1:  csrwi KISA, START
2:  csrr t0, MATRIX_STATUS
    andi t0, t0, DONE_BIT
    beqz t0, 2b
    addi s0, s0, -1
    bnez s0, 1b
    mpause
    .data
tiles: .zero 2048
"""
PROGRAMS: dict[str, str | Path] = {
    **{f"`{name}`": KERNELS / f"{name}.elf" for name in SCALAR + VECTOR},
    "`asm/tile_loop.s`, 3,000 tiles": LONG_TILE_LOOP,
    "16 MiB DMA": DMA_JOB + '.section .ddr_bss, "aw", @nobits; .zero 16 << 20\n',
    "32-byte transfers": SMALL_TRANSFERS,
    "chains of 64 rows": ROW_CHAINS,
    "strided matrix jobs": STRIDED_JOBS,
}


def measure(source: str | Path, repeats: int) -> dict[str, float]:
    """The tools take turns, so that a change in the host's speed falls on all alike."""
    program = Machine().load(source)
    seconds = dict.fromkeys(TOOLS, float("inf"))
    cycles = set()
    for _ in range(repeats):
        for name, run in TOOLS.items():
            machine = Machine()
            machine.load(program)
            began = time.process_time()
            result = run(machine)
            seconds[name] = min(seconds[name], time.process_time() - began)
            cycles.add(result.cycles)
            if not result.ok or len(cycles) > 1:
                raise SystemExit(f"with {name}, the run failed or took other cycles: {result}")
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("| Program |", " | ".join(f"{name}, s" for name in TOOLS), "|")
    print("|---" * (1 + len(TOOLS)) + "|")
    for title, source in PROGRAMS.items():
        plain, *others = measure(source, arguments.repeats).values()
        print(f"| {title} | {plain:.2f} |", *(f"{each:.2f} ({each / plain:.1f}x) |" for each in others), flush=True)
