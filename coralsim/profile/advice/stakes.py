"""No finding may put more cycles at stake than taking its whole cause away would save."""

from dataclasses import replace

from coralsim.profile.figures import Figures, Finding, WhatIf

NO_CONFLICTS = "no bank conflicts"
# The experiment that takes away the cause of each kind of finding.
_EXPERIMENTS = {
    **dict.fromkeys(("shared_bank", "bank_contention"), NO_CONFLICTS),
    **dict.fromkeys(("dma_awaited", "slow_transfers", "poll_dma", "dma_queue"), "transfers free"),
    **dict.fromkeys(("thin_matrix_jobs", "poll_matrix"), "compute free"),
    **dict.fromkeys(("direct_dram", "code_in_dram"), "fast DRAM"),
}


def needs_measuring(findings: list[Finding]) -> bool:
    """A conflict delays two engines that overlap, and only a rerun tells how much of that the program feels."""
    return any(_EXPERIMENTS.get(each.kind) == NO_CONFLICTS for each in findings)


def capped(findings: list[Finding], report: Figures, measured: list[WhatIf]) -> list[Finding]:
    """Limit each finding's stake to what a cure could save: as measured, or else as the other units' work allows."""
    busy = report.busy_cycles
    unhindered = {unit: busy[unit] - sum(report.conflicts_by_bank) for unit in ("dma", "matrix")}
    savings = {
        "transfers free": report.cycles - max(unhindered["matrix"], busy["core"]),
        "compute free": report.cycles - max(unhindered["dma"], busy["core"]),
        **{each.name: max(each.saved, 0) for each in measured if each.saved is not None},
    }
    return [
        replace(each, cycles=min(each.cycles, savings.get(_EXPERIMENTS.get(each.kind, ""), each.cycles)))
        for each in findings
    ]
