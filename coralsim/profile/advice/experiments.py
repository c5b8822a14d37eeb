"""The substitution experiments: the same program again, on a machine in which one cost is gone."""

from collections.abc import Callable, Iterator

from coralsim.config import Value
from coralsim.machine import Result
from coralsim.profile.advice.stakes import NO_CONFLICTS
from coralsim.profile.figures import Figures, WhatIf


def run_experiments(
    report: Figures, rerun: Callable[[dict[str, Value]], tuple[Result, int]], only: str | None = None
) -> Iterator[WhatIf]:
    """`rerun` gives the result and the picked cycles. A cost that the run never met needs no rerun."""
    used, before = report.result.assumptions, report.result
    has_devices = any(report.busy_cycles[each] for each in report.timeline.devices)
    accelerator = "each accelerator" if has_devices else "the matrix engine"
    experiments: list[tuple[str, str, dict[str, Value], bool]] = [
        ("transfers free", "the DMA takes no time", {"whatif.free_transfers": True}, "DMA" in used or has_devices),
        (
            "compute free",
            f"{accelerator} takes no time; core and vector unit still do",
            {"whatif.free_matrix": True},
            "matrix engine" in used or has_devices,
        ),
        (
            NO_CONFLICTS,
            "a bank grants every access at once",
            {"whatif.no_bank_conflicts": True},
            "DMA" in used or "matrix engine" in used or has_devices,
        ),
    ]
    if report.cycles_by_cause["dram"]:
        settings: dict[str, Value] = {"dram.latency": 1, "dram.jitter": 0}
        if report.config.is_chip or "extmem.latency" in report.config.changes:
            settings["extmem.latency"] = 1
        experiments.append(("fast DRAM", "all memory answers in one cycle, to the core too", settings, True))
    for name, meaning, settings, matters in (each for each in experiments if only in (None, each[0])):
        result, cycles = rerun(settings) if matters else (before, report.cycles)
        alike = (result.status, result.exit_code, result.pc) == (before.status, before.exit_code, before.pc)
        saved = report.cycles - cycles if alike and result.status != "limit" else None
        yield WhatIf(name, meaning, settings, result.status, cycles, saved)
