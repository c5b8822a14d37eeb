"""Time the debugger beside a plain run, on a kernel of 100 million cycles. A figure is of a whole process."""

import argparse
import sys
import tempfile
from pathlib import Path

from speed import CORALSIM, KERNELS, measure

SESSIONS = {
    "`continue`": ["continue"],
    "`continue`, watching a word that nothing writes": ["watch *0x80000000", "continue"],
    "`continue`, then 100 times `reverse-stepi`": ["continue", *["reverse-stepi"] * 100],
    "`continue`, then `reverse-continue` to a breakpoint at the start": ["continue", "break *4", "reverse-continue"],
}

# The worst case for checkpoints: for 100 million cycles, it changes every page of 16 MiB over and over.
CHURN = """
    li s0, 270
1:  li t0, 0x80000000
    li t1, 0x81000000
2:  sw s0, (t0)
    addi t0, t0, 1024
    bne t0, t1, 2b
    addi s0, s0, -1
    bnez s0, 1b
    mpause
"""


def debugging(file: Path, lines: list[str]) -> list[str | Path]:
    options = [word for line in lines for word in ("-ex", line)]
    return [sys.executable, "-m", "coralsim", "debug", file, "--batch", *options]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    elf = KERNELS / "sort_scalar.elf"
    with tempfile.TemporaryDirectory() as folder:
        churn = Path(folder, "churn.s")
        churn.write_text(CHURN)
        commands = {
            "`coralsim run`": [*CORALSIM, elf],
            **{name: debugging(elf, lines) for name, lines in SESSIONS.items()},
            "`coralsim run`, of a program that keeps rewriting 16 MiB": [*CORALSIM, churn],
            "`continue` and `reverse-stepi`, of that program": debugging(churn, ["continue", "reverse-stepi"]),
        }
        print("| | CPU, s | Peak memory, MB |\n|---|---|---|")
        for name, command in commands.items():
            seconds, memory, _ = measure(command, repeats)
            print(f"| {name} | {seconds:.1f} | {memory:.0f} |", flush=True)
