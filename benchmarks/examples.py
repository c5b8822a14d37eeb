"""Print the table of the examples' cycles that docs/firmware.md holds."""

from coralsim import Machine
from coralsim.resources import FIRMWARE
from coralsim.toolchain import find_compiler

EXAMPLES = FIRMWARE / "examples"
RUNS = (
    ("gemm_serial.c", {}, None),
    ("gemm_double_buffered.c", {}, None),
    ("layer_unfused.c", {}, None),
    ("layer_fused.c", {}, None),
    ("activation_direct.c", {}, None),
    ("activation_dma.c", {}, None),
    ("embedding_gather.c", {}, None),
    ("embedding_gather.c", {"RANDOM_INDICES": 1}, None),
    ("ping_pong.c", {}, "interrupts.toml"),
)

print(f"Built with clang {find_compiler().version}.\n")
print("| Example | Cycles | DMA busy | Matrix engine busy | Cycles at `dram.latency=100` |\n|---|--:|--:|--:|--:|")
for name, defines, machine_file in RUNS:
    results = []
    for settings in ({}, {"dram.latency": 100}):
        machine = Machine(machine_file and EXAMPLES / machine_file, settings)
        machine.load(EXAMPLES / name, defines=defines)
        results.append(machine.run())
        assert results[-1].ok
    usual, slow = results
    command = " ".join(
        [name, *(f"-D {macro}" for macro in defines), *(["--machine", machine_file] * bool(machine_file))]
    )
    shares = (f"{busy / usual.cycles:.0%}" for busy in (usual.dma_busy_cycles, usual.matrix_busy_cycles))
    print(f"| `{command}` | {usual.cycles:,} | {' | '.join(shares)} | {slow.cycles:,} |")
