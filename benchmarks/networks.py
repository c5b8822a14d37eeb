"""Print the table of networks' cycles that docs/compiler.md holds. Each argument is a .tflite file or an example."""

import sys
from pathlib import Path

from coralsim.network import compile_model, example

MACHINES = {
    "RVV": ("chip-highmem", {}),
    "MACs a cycle": None,
    "RVV, 32 KiB": ("chip", {"extmem.latency": 4}),
    "Zvt": ("chip-vme", {}),
    "Article's engine": ("coralnpu", {}),
}


def cells(model: Path | bytes) -> list[str]:
    found = []
    for machine in MACHINES.values():
        if machine:
            inference = compile_model(model, *machine).run()
            if not inference.ok:
                sys.exit(f"on {machine[0]}, the run failed or was not exact")
        found.append(f"{inference.cycles:,}" if machine else f"{inference.macs / inference.cycles:.1f}")
    return found


if __name__ == "__main__":
    print("| Model |", " | ".join(MACHINES), "|\n|---|" + "--:|" * len(MACHINES))
    for name in sys.argv[1:] or ["mobilenet-v2", "yolo"]:
        model = Path(name) if name.endswith(".tflite") else example(name)
        print(f"| `{Path(name).stem}` |", " | ".join(cells(model)), "|", flush=True)
