"""Programs and helpers for the tests of sweeps."""

import csv
import time

from coralsim import Machine

# N trips to DRAM. 0 faults, and 1 never ends, in a way that the simulator cannot foresee.
LOOP = """
    .if N == 0
    ebreak
    .elseif N == 1
1:  addi t0, t0, 1; add t1, t1, t0; j 1b
    .endif
    li t0, N
    li t1, 0x20000000
2:  lw t2, 0(t1)
    addi t0, t0, -1
    bnez t0, 2b
    mpause
"""

# As many trips as the word at `count` says, times a constant from another file.
COUNTED = """
    .include "factor.inc"
    lw t0, count
    li t1, FACTOR
    mul t0, t0, t1
    li t1, 0x20000000
1:  lw t2, 0(t1)
    addi t0, t0, -1
    bnez t0, 1b
    mpause
    .data
count: .word 1
"""


def cycles_of(path, settings=None, loads=None, **options):
    machine = Machine(settings=settings)
    machine.load(path, **options)
    for where, data in (loads or {}).items():
        machine.write(where, data)
    return machine.run().cycles


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
