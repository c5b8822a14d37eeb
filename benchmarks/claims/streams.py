"""Experiments on stream.s: overlap, slots and banks."""

from statistics import mean
from typing import NamedTuple

import numpy as np
from findings import HERE, NOTHING, Finding, percent, random_int8, run_checked, saving

from coralsim import Observer

BANK_BYTES = 0x2000
SEEDS = range(5)


class Stream(NamedTuple):
    """The cycles of the whole run, and those that each stage was busy for."""

    cycles: int
    load: int
    compute: int
    store: int


class StoreTimer(Observer):
    def __init__(self) -> None:
        super().__init__()
        self.began = self.cycles = 0

    def on_descriptor_begin(self, cycle, job, descriptor):
        self.began = cycle

    def on_descriptor_end(self, cycle, job, descriptor):
        if descriptor.length and descriptor.destination > descriptor.source:
            self.cycles += cycle - self.began


def stream(slots, *, blocks=20, k=256, store=False, first_slot=BANK_BYTES, stride=BANK_BYTES, settings=None) -> Stream:
    """By default the weights and each slot have a bank to themselves."""
    a, w = random_int8(blocks, 16, k), random_int8(k, 16)
    products = a.astype(np.int32) @ w
    expected = {"c": products} if store else {"sums": products.sum(axis=0, dtype=np.int32)}
    defines = {
        "BLOCKS": blocks,
        "K": k,
        "SLOTS": slots,
        "STORE": store,
        "FIRST_SLOT": first_slot,
        "SLOT_STRIDE": stride,
    }
    stores = StoreTimer()
    result = run_checked(HERE / "stream.s", {"a": a, "w": w}, expected, defines, settings, stores).result
    return Stream(result.cycles, result.dma_busy_cycles - stores.cycles, result.matrix_busy_cycles, stores.cycles)


def ping_pong() -> Finding:
    one, two = stream(1), stream(2)
    unit = (one.load + one.compute) / 400
    rows = [["Slots", "Transfer : compute, in units a block", "Cycles", "Units", "The article's units"]]
    for slots, run, claimed in ((1, one, 400), (2, two, 248)):
        ratio = f"{run.load / 20 / unit:.1f} : {run.compute / 20 / unit:.1f}"
        rows.append([slots, ratio, run.cycles, round(run.cycles / unit), claimed])
    close = abs(one.cycles / unit / 400 - 1) < 0.05 and abs(two.cycles / unit / 248 - 1) < 0.05
    return Finding(rows, {"A second buffer takes 20 blocks at 12:8 from 400 units to about 248": close})


def few_blocks() -> Finding:
    runs = {blocks: (stream(1, blocks=blocks), stream(2, blocks=blocks)) for blocks in (1, 2, 3, 4, 20)}
    gains = {blocks: saving(one.cycles, two.cycles) for blocks, (one, two) in runs.items()}
    rows = [[blocks, one.cycles, two.cycles, percent(gains[blocks])] for blocks, (one, two) in runs.items()]
    return Finding(
        [["Blocks", "One slot", "Two slots", "Saved"], *rows],
        {"One block gains nothing": gains[1] < NOTHING, "Two or three blocks gain nothing": gains[3] < NOTHING},
    )


def tiny_blocks() -> Finding:
    runs = {k: [stream(slots, blocks=1024 // k, k=k).cycles for slots in (1, 2)] for k in (256, 64, 16, 4)}
    rows = [[16 * k, 1024 // k, one, two, percent(saving(one, two))] for k, (one, two) in runs.items()]
    return Finding(
        [["Bytes a block", "Blocks", "One slot", "Two slots", "Saved"], *rows],
        {
            "Tiny blocks gain nothing from a second buffer": saving(*runs[4]) < NOTHING,
            "Tiny blocks in two buffers are slower than large blocks in one": runs[4][1] > runs[256][0],
        },
    )


def third_buffer() -> Finding:
    rows, gains = [["DRAM latency", "Jitter", "Transfer : compute", "Two slots", "Three slots", "Saved"]], {}
    for latency, jitter in ((20, 0), (8, 0), (1, 0), (20, 300), (1, 300)):
        settings = [{"dram.latency": latency, "dma.jitter": jitter, "jitter.seed": seed} for seed in SEEDS]
        runs = [[stream(slots, settings=each) for each in settings[: None if jitter else 1]] for slots in (2, 3)]
        two, three = (round(mean(run.cycles for run in group)) for group in runs)
        ratio = mean(8 * run.load / run.compute for run in runs[0])
        gains[latency, jitter] = saving(two, three)
        rows.append([latency, jitter, f"{ratio:.1f} : 8", two, three, percent(gains[latency, jitter])])
    return Finding(
        rows,
        {
            "With steady transfers a third buffer gains nothing": all(
                gain < NOTHING for (_, jitter), gain in gains.items() if not jitter
            ),
            "Under jitter a third buffer helps": any(gain >= NOTHING for (_, jitter), gain in gains.items() if jitter),
        },
    )


def longest_stage() -> Finding:
    rows = [["Block cycles", "Load", "Compute", "Store", "Their sum", "One slot", "Longest", "Two slots"]]
    sums, longest, channel = [], [], []
    for block_cycles in (16, 40, 80):
        one, two = (stream(n, blocks=64, store=True, settings={"matrix.block_cycles": block_cycles}) for n in (1, 2))
        stages = (one.load, one.compute, one.store)
        figures = (*stages, sum(stages), one.cycles, max(stages), two.cycles)
        rows.append([block_cycles, *(round(cycles / 64) for cycles in figures)])
        sums.append(one.cycles / sum(stages))
        longest.append(two.cycles / max(stages))
        channel.append(two.cycles / max(one.load + one.store, one.compute))
    return Finding(
        rows,
        {
            "With one buffer, the time is the sum of the stages": max(sums) < 1.05,
            "With two, it is the longest of load, compute and store": max(longest) < 1.05,
            "With two, it is the longer of compute, and load plus store": max(channel) < 1.05,
        },
    )


def banks() -> Finding:
    places = {
        "Weights and each slot apart": (BANK_BYTES, BANK_BYTES),
        "Both slots in one bank": (BANK_BYTES, 0x900),
        "Both slots and the weights in one bank": (0xC00, 0x900),
    }
    rows, costs = [["Placement", "Cycles", "Cost", "Cycles with `whatif.no_bank_conflicts`"]], []
    for name, (first_slot, stride) in places.items():
        real, ideal = (
            stream(2, k=128, first_slot=first_slot, stride=stride, settings={"whatif.no_bank_conflicts": free}).cycles
            for free in (False, True)
        )
        costs.append(real / ideal - 1)
        rows.append([name, real, percent(costs[-1]), ideal])
    return Finding(rows, {"Two buffers in one bank cost 15% or more": costs[1] >= 0.15})
