"""Experiments on what goes to DRAM, and how."""

import numpy as np
from findings import HERE, ROOT, Finding, percent, random_int8, run_checked, saving

EXAMPLES = ROOT / "firmware" / "examples"


def dma_or_direct() -> Finding:
    x = random_int8(16384)
    total = np.array([np.maximum(x.astype(np.int32) + 5, 0).sum()], np.int32)
    rows, wins = [["DRAM latency", "Direct loads", "DMA", "Saved"]], {}
    for latency in (1, 20, 100):
        direct, dma = (
            run_checked(EXAMPLES / name, {"x": x}, {"total": total}, settings={"dram.latency": latency}).cycles
            for name in ("activation_direct.c", "activation_dma.c")
        )
        rows.append([latency, direct, dma, percent(saving(direct, dma))])
        wins[latency] = dma < direct
    return Finding(rows, {"The DMA beats loads straight from DRAM": wins[20] and wins[100]})


def fusion() -> Finding:
    a, b, bias = random_int8(64, 256), random_int8(256, 32), random_int8(32).astype(np.int32) * 100
    out = np.minimum((np.maximum(a.astype(np.int32) @ b + bias, 0) + 512) >> 10, 127).astype(np.int8)
    defines = {"M": 64, "N": 32, "K": 256, "SHIFT": 10}
    rows = [["Layer", "Bytes through the DMA", "Cycles"]]
    for name, file in (("Four operators", "layer_unfused.c"), ("Fused", "layer_fused.c")):
        machine = run_checked(EXAMPLES / file, {"a": a, "b": b, "bias": bias}, {"out": out}, defines)
        rows.append([name, sum(machine.describe_engines()["dma"]["bytes_written"].values()), machine.cycles])
    _, (_, *unfused), (_, *fused) = rows
    return Finding(rows, {"Fusion saves the round trips to DRAM": fused[0] < unfused[0] and fused[1] < unfused[1]})


def chains() -> Finding:
    matrix = random_int8(64, 256)
    rows = [["Bytes a row", "Start and wait for each", "One chain", "Queue each start"]]
    costs = []
    for size in (16, 64, 256):
        defines = {"ROWS": 64, "BYTES": size, "STRIDE": 256}
        waiting, queued, chained = (
            run_checked(HERE / "rows.s", {"matrix": matrix}, {"tile": matrix[:, :size]}, {**defines, "WAY": way}).cycles
            for way in range(3)
        )
        rows.append([size, *(f"{cycles / 64:.1f}" for cycles in (waiting, chained, queued))])
        costs.append(chained < waiting)
    return Finding(rows, {"A chain cuts the cost of each descriptor": all(costs)})
