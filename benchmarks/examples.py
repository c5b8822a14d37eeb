"""Print the table of the examples' cycles that docs/firmware.md holds."""

from pathlib import Path

from coralsim import Machine, Result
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


def run(name: str, defines: dict[str, int], config: Path | str | None, settings: dict[str, int]) -> Result:
    machine = Machine(config, settings)
    machine.load(EXAMPLES / name, defines=defines)
    result = machine.run()
    assert result.ok
    return result


print(f"Built with clang {find_compiler().version}.\n")
print("| Example | Cycles | DMA busy | Matrix engine busy | At `dram.latency=100` | On `chip` |")
print("|---|--:|--:|--:|--:|--:|")
for name, defines, machine_file in RUNS:
    config = machine_file and EXAMPLES / machine_file
    usual, slow = (run(name, defines, config, settings) for settings in ({}, {"dram.latency": 100}))
    on_chip = "-" if usual.matrix_busy_cycles else f"{run(name, defines, 'chip', {}).cycles:,}"
    command = " ".join(
        [name, *(f"-D {macro}" for macro in defines), *(["--machine", machine_file] * bool(machine_file))]
    )
    shares = (f"{busy / usual.cycles:.0%}" for busy in (usual.dma_busy_cycles, usual.matrix_busy_cycles))
    print(f"| `{command}` | {usual.cycles:,} | {' | '.join(shares)} | {slow.cycles:,} | {on_chip} |")
