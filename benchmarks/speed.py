"""Time coralsim beside QEMU, beside Spike if it is on PATH, and beside another checkout if one is given.

A figure is the best CPU time: of a whole process beside the peers, and otherwise of the simulation alone.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

KERNELS = Path(__file__).parent / "kernels"
CLIFFS = Path(__file__).parent / "cliffs"
CLIFF_CYCLES = 10_000_000
SIMULATE = [sys.executable, Path(__file__).parent / "simulate.py"]
SCALAR = ("sort_scalar", "fir_f32_scalar")
VECTOR = ("gemm_i8_intrinsics", "depthwise_vectorized")
CORALSIM = [sys.executable, "-m", "coralsim", "run", "--json"]
QEMU = ["qemu-riscv32", "-cpu", "rv32,v=true,vlen=128,elen=32,vext_spec=v1.0"]
SPIKE = ["spike", "--isa=rv32imf_zbb_zve32f_zvl128b", "-m0x10000:0x8000,0x40000:0x10000"]

WRITE_DENSE_LAYER = """
import pathlib, sys
from coralsim.network.builder import Builder
from coralsim.network.writer import serialize

layer = Builder()
pathlib.Path(sys.argv[1]).write_bytes(serialize(layer.model(layer.dense(layer.input((1, 4096)), 4096))))
"""

WAIT = "1: csrr t0, {0}\n andi t0, t0, DONE_BIT\n beqz t0, 1b\n mpause\n"
MATRIX_JOB = """
    li t0, 512
    csrw KSCM_M, t0
    csrw KSCM_N, t0
    csrw KSCM_K, t0
    li t0, 0x100000
    csrw KSCM_ADDR_A, t0
    li t0, 0x180000
    csrw KSCM_ADDR_B, t0
    li t0, 0x200000
    csrw KSCM_ADDR_O, t0
    csrw KISA, START
""" + WAIT.format("MATRIX_STATUS")
DMA_JOB = f"""
    la t0, first
    csrw DMA_DESC_ADDR, t0
    csrw DMA_CTRL, START
    {WAIT.format("DMA_STATUS")}
    .data
first: .word 0x80000000, 0x90000000, 8 << 20, second, 0, 0, 0, 0
second: .word 0x80800000, 0x90800000, 8 << 20, 0, 0, 0, 0, 0
"""
HIGHMEM = ("--machine", "coralnpu-highmem", "--set", "dtcm.size=2MiB")
SMALL_JOBS = {"one instruction": "mpause", "512x512x512 matrix job": MATRIX_JOB, "16 MiB DMA": DMA_JOB}


def measure(command: list[str | Path], repeats: int, expected: int = 0) -> tuple[float, float, bytes]:
    """The least CPU seconds, the peak memory in MB, and the output."""
    runs = []
    for _ in range(repeats):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(status) != expected:
            sys.exit(f"{' '.join(map(str, command))} failed")
        runs.append((usage.ru_utime + usage.ru_stime, megabytes(usage), output))
    return min(runs)


def megabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def time_kernels(repeats: int) -> None:
    peers = {"QEMU": (QEMU, ".linux.elf"), "Spike": (SPIKE, ".spike.elf")}
    peers = {name: peer for name, peer in peers.items() if shutil.which(peer[0][0])}
    columns = ["timed", "functional", *peers]
    print("| Kernel | Million cycles | Million cycles a second |", " | ".join(f"{name}, s" for name in columns), "|")
    print("|---" * (3 + len(columns)) + "|")
    seconds: dict[str, dict[str, float]] = {name: {} for name in columns}
    for kernel in SCALAR + VECTOR:
        seconds["timed"][kernel], _, output = measure([*CORALSIM, KERNELS / f"{kernel}.elf"], repeats)
        seconds["functional"][kernel] = measure([*CORALSIM, "--functional", KERNELS / f"{kernel}.elf"], repeats)[0]
        for name, (command, suffix) in peers.items():
            seconds[name][kernel] = measure([*command, KERNELS / (kernel + suffix)], repeats)[0]
        cycles = json.loads(output)["cycles"] / 1e6
        times = " | ".join(f"{seconds[name][kernel]:.2f}" for name in columns)
        print(f"| `{kernel}` | {cycles:.0f} | {cycles / seconds['timed'][kernel]:.0f} | {times} |", flush=True)

    if "QEMU" not in peers:
        print("\nqemu-riscv32 is not on PATH, so there are no ratios.")
        return
    q = geometric_mean(seconds["QEMU"][kernel] for kernel in VECTOR)
    print(f"\nQ, the geometric mean of QEMU on the vector kernels, is {q:.2f} s.\n")
    for name in ["timed", "functional", *peers.keys() - {"QEMU"}]:
        for group, kernels in (("vector", VECTOR), ("scalar", SCALAR)):
            print(f"- {name}, {group} kernels: {geometric_mean(seconds[name][each] for each in kernels) / q:.2f} Q")


def time_small_jobs(repeats: int) -> None:
    print("\n| ELF file | Cycles | CPU, s | Peak memory, MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        source, elf = Path(folder, "job.s"), Path(folder, "job.elf")
        for name, text in SMALL_JOBS.items():
            source.write_text(text)
            subprocess.run([sys.executable, "-m", "coralsim", "asm", source, "-o", elf, *HIGHMEM], check=True)
            seconds, memory, output = measure([*CORALSIM, elf, *HIGHMEM], repeats)
            print(f"| {name} | {json.loads(output)['cycles']:,} | {seconds:.2f} | {memory:.0f} |")


def build_examples(folder: Path) -> dict[str, list[str | Path]]:
    """Each with its arguments for `simulate.py`."""
    # A process inherits its parent's peak memory, so this one must stay small.
    subprocess.run([sys.executable, "-c", WRITE_DENSE_LAYER, folder / "dense.tflite"], check=True)
    examples = {
        "`mobilenet-v2` on `chip`": (["model", "--example", "mobilenet-v2"], "v2.elf", "chip"),
        "`mobilenet-v2-224`": (["model", "--example", "mobilenet-v2-224"], "v2-224.elf", "chip-highmem"),
        "a layer with 16 MiB of weights in DDR": (["model", folder / "dense.tflite"], "dense.elf", "chip-highmem"),
        "`gemm 1024 1024 1024` on the engines": (["gemm", "1024", "1024", "1024"], "gemm.s", "coralnpu"),
    }
    print("\n| Example | To build, run and check, s |\n|---|--:|")
    for name, (command, file, machine) in examples.items():
        print(f"| {name} | {measure([*CORALSIM[:3], *command, '--machine', machine, '-o', folder / file], 1)[0]:.2f} |")
    return {name: [folder / file, "--machine", machine] for name, (_, file, machine) in examples.items()}


def simulate(arguments: list[str | Path], checkout: Path | None) -> tuple[float, int, float]:
    """The CPU seconds, the cycles and the peak memory in MB."""
    environment = os.environ | ({"PYTHONPATH": str(checkout)} if checkout else {})
    figures = json.loads(subprocess.check_output([*SIMULATE, *arguments], env=environment))
    return figures["seconds"], figures["cycles"], figures["megabytes"]


def time_simulation(examples: dict[str, list[str | Path]], repeats: int, other: Path | None) -> None:
    """A cliff is a loop whose steps hardly recur. Its first line has its options."""
    jobs = {f"`{kernel}`": [KERNELS / f"{kernel}.elf"] for kernel in SCALAR + VECTOR} | examples
    for path in sorted(CLIFFS.glob("*.s")):
        jobs[f"`{path.stem}`"] = [path, "--max-cycles", str(CLIFF_CYCLES), *path.read_text().split("\n")[0].split()[2:]]
    for tool in ("check", "profile"):
        jobs |= {f"`{kernel}`, {tool}": [KERNELS / f"{kernel}.elf", "--tool", tool] for kernel in SCALAR}
    columns = ["Program", "Million cycles a second", "CPU, s", "Peak memory, MB", *["Times as fast"] * bool(other)]
    print("\n|", " | ".join(columns), "|\n|---|" + "--:|" * (len(columns) - 1))
    for name, arguments in jobs.items():
        # The two take turns, so that a change in the host's speed falls on both alike.
        turns = [[simulate(arguments, each) for each in [None, *[other] * bool(other)]] for _ in range(repeats)]
        (seconds, cycles, memory), *others = map(min, zip(*turns, strict=True))
        ratios = (f"{theirs[0] / seconds:.2f} |" for theirs in others)
        print(f"| {name} | {cycles / 1e6 / seconds:.1f} | {seconds:.2f} | {memory:.0f} |", *ratios, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--against", type=Path, metavar="FOLDER", help="a checkout that is built, to run the same files"
    )
    arguments = parser.parse_args()
    time_kernels(arguments.repeats)
    with tempfile.TemporaryDirectory() as folder:
        time_simulation(build_examples(Path(folder)), arguments.repeats, arguments.against)
    time_small_jobs(4 * arguments.repeats)  # they are short, so a busy host upsets them more
