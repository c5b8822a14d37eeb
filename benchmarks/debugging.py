"""Time the debugger beside a plain run, on a kernel of 100 million cycles. A figure is of a whole process."""

import argparse
import sys

from speed import CORALSIM, KERNELS, measure

SESSIONS = {
    "`continue`": ["continue"],
    "`continue`, watching a word that nothing writes": ["watch *0x80000000", "continue"],
    "`continue`, then 100 times `reverse-stepi`": ["continue", *["reverse-stepi"] * 100],
    "`continue`, then `reverse-continue` to a breakpoint at the start": ["continue", "break *4", "reverse-continue"],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", default="sort_scalar")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    elf = KERNELS / f"{arguments.kernel}.elf"
    commands = {"`coralsim run`": [*CORALSIM, elf]}
    for name, lines in SESSIONS.items():
        options = [word for line in lines for word in ("-ex", line)]
        commands[name] = [sys.executable, "-m", "coralsim", "debug", elf, "--batch", *options]
    print("| | CPU, s | Peak memory, MB |\n|---|---|---|")
    for name, command in commands.items():
        seconds, memory, _ = measure(command, arguments.repeats)
        print(f"| {name} | {seconds:.1f} | {memory:.0f} |", flush=True)
