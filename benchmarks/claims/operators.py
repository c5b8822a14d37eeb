"""Experiments on generated operators."""

from findings import NOTHING, Finding, percent, saving

from coralsim.pipeline import Operator, Report

HIGHMEM = "coralnpu-highmem"


def run_checked(operator: Operator, **settings) -> Report:
    report = operator.run(settings=settings)
    if not report.ok:
        raise SystemExit(f"{operator.parameters} failed, or differs from NumPy")
    return report


def tile_of(operator: Operator) -> str:
    return "x".join(map(str, operator.parameters["tile"]))


def shrunk_tiles() -> Finding:
    rows, cycles = [["Slots", "Tile", "Roofline", "Cycles"]], []
    for slots in (1, 2, 3, 4):
        gemm = Operator("gemm", (128, 128, 512), slots=slots, strict=True)
        cycles.append(run_checked(gemm).cycles)
        rows.append([slots, tile_of(gemm), gemm.pipeline.lower_bound, cycles[-1]])
    loses = any(saving(more, fewer) >= NOTHING for fewer, more in zip(cycles, cycles[1:], strict=False))
    return Finding(rows, {"Tiles shrunk to fit more buffers can lose": loses})


def convolution() -> Finding:
    shape = (16, 64, 64, 64)
    steps = {
        "16 filters at a time, one slot, buffers side by side": {
            "tile": (64, 16, 64),
            "order": "nyx",
            "slots": 1,
            "placement": "packed",
        },
        "All 64 filters share each input row": {"tile": (64, 64, 64)},
        "Two slots": {"slots": 2},
        "Buffers in different banks": {"placement": "banked"},
    }
    rows, choices, utilisations = [["Step", "Cycles", "MAC utilisation"]], {}, []
    for name, change in steps.items():
        choices |= change
        report = run_checked(Operator("conv3x3", shape, HIGHMEM, **choices))
        utilisations.append(report.mac_utilisation)
        rows.append([name, report.cycles, percent(report.mac_utilisation)])
    small = run_checked(Operator("conv3x3", shape))
    rows.append(["For comparison: untuned, on `coralnpu`", small.cycles, percent(small.mac_utilisation)])
    gains = [saving(after, before) for before, after in zip(utilisations, utilisations[1:], strict=False)]
    return Finding(
        rows,
        {
            "A convolution climbs from about 22% to 85% of the MACs": utilisations[0] < 0.25
            and utilisations[-1] >= 0.85,
            "Every step of that climb gains": min(gains) >= NOTHING,
        },
    )


def preloading() -> Finding:
    workloads = {
        "add": ("add", (32768,), (2048,)),
        "GEMM, B held": ("gemm", (96, 96, 96), (16, 96, 96)),
        "GEMM, both streamed": ("gemm", (64, 64, 512), (32, 64, 64)),
    }
    rows = [["Operator", "Queue depth", "DMA idle", "Cycles", "With preloading", "Saved"]]
    gains, late, won_back = [], [], []
    for label, (name, shape, tile) in workloads.items():
        forms = [Operator(name, shape, tile=tile, preload=preload) for preload in (False, True)]
        runs = {depth: [run_checked(form, **{"dma.queue_depth": depth}) for form in forms] for depth in (16, 1, 0)}
        for depth, (plain, preloaded) in runs.items():
            gains.append(saving(plain.cycles, preloaded.cycles))
            idle = plain.cycles - plain.result.dma_busy_cycles
            rows.append([label, depth, idle, plain.cycles, preloaded.cycles, percent(gains[-1])])
            if (lost := plain.cycles - runs[16][0].cycles) >= NOTHING * plain.cycles:
                late.append(idle - (runs[16][0].cycles - runs[16][0].result.dma_busy_cycles) >= lost / 2)
                won_back.append(plain.cycles - preloaded.cycles >= lost / 2)
    return Finding(
        rows,
        {
            "With a shallow queue, the next transfer can be issued late": any(late),
            "Preloading wins that loss back": any(won_back),
            "Preloading can save about 4%": max(gains) >= 0.03,
        },
    )
