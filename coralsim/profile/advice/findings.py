"""A few things worth changing, in plain words. Each rests on counted cycles, and quotes them."""

from collections import defaultdict
from collections.abc import Iterator

from coralsim.engines.arbiter import LINE_BYTES, Arbiter
from coralsim.engines.matrix import BLOCK
from coralsim.events import Operands
from coralsim.memory.memory import EXTMEM
from coralsim.profile.advice.pace import vector_paces
from coralsim.profile.advice.scalar_loops import scalar_products
from coralsim.profile.advice.stakes import capped
from coralsim.profile.causes import ASSUMED
from coralsim.profile.figures import Figures, Finding, WhatIf
from coralsim.profile.recording.recorder import Recorder
from coralsim.profile.recording.sites import Site
from coralsim.profile.resources import STORES, dma_bytes, memory_name
from coralsim.program.names import short_name
from coralsim.timing.causes import DRAM

_MOST_FINDINGS = 4
# Shares of the cycles: a mistake is worth a word long before an ordinary stall is.
_NOTABLE_MISTAKE = 0.02
_NOTABLE_STALL = 0.1

_STALLS = {
    "fetch": (
        "The core runs out of fetched instructions.",
        "Align jump targets to 16 bytes; keep hot data out of the ITCM.",
    ),
    "branch": ("Jumps and taken branches empty the pipeline.", "Unroll short loops, and inline small functions."),
    "operand": ("Instructions wait for the results of those just before.", "Interleave independent work."),
    "divider": ("The core waits for the divider.", "Shift, or multiply by a reciprocal."),
    "float_unit": ("The core waits for the scalar float unit.", "It holds one operation; the vector unit pipelines."),
    "lsu": ("Loads and stores queue for the LSU's one slot.", "Keep values in registers, or use vector accesses."),
    "vector_queue": ("The core waits for the vector unit.", "No one loop, unit or dependency accounts for it."),
    "zvt_unit": ("The core waits for the Zvt unit.", "A move, load or store of a tile waits for every multiply."),
    "csr": (
        "CSR accesses wait for everything before them to retire.",
        "Move those that do not change out of the loop.",
    ),
    "dma_queue": ("The DMA's queue is full, so a start holds up the core.", "Chain descriptors under one start."),
    "poll_matrix": ("The core only polls while the matrix engine works.", "Give it work between start and wait."),
    "poll_device": ("The core only polls while a device works.", "Give it work between start and wait."),
    "plugin_unit": ("The core waits for a plug-in's unit.", "Interleave independent work, or shorten its latency."),
    "sleep": ("The core sleeps until an engine interrupts.", "Give it work between start and wfi."),
}


def find(report: Figures, recorder: Recorder, measured: list[WhatIf]) -> list[Finding]:
    """Mistakes come before the plain stalls that they cause, and otherwise the most cycles come first."""
    mistakes = [
        *_matrix_conflicts(report, recorder),
        *_dma_conflicts(report, recorder),
        *_awaited_transfers(report),
        *_slow_transfers(report, recorder),
        *_thin_matrix_jobs(report),
        *_direct_dram(report),
        *scalar_products(report),
        *vector_paces(report, recorder.trips),
    ]
    mistakes = [each for each in capped(mistakes, report, measured) if each.cycles >= _NOTABLE_MISTAKE * report.cycles]
    stalls = capped(list(_stalls(report, mistakes)), report, measured)
    stalls = [each for each in stalls if each.cycles >= _NOTABLE_STALL * report.cycles]
    chosen = _largest(mistakes)[: _MOST_FINDINGS - bool(stalls)]
    chosen += _largest(stalls)[: min(_MOST_FINDINGS - len(chosen), 2)]
    # What explains the bottleneck leads.
    leading = ("shared_bank", "bank_contention") if report.bottleneck == "bank_conflict" else ()
    return sorted(_largest(chosen), key=lambda each: each.kind not in leading)


def _largest(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: -each.cycles)


def _banks(numbers: set[int]) -> str:
    return f"bank{'s' * (len(numbers) > 1)} {', '.join(map(str, sorted(numbers)))}"


def _refusals(report: Figures, banks: set[int]) -> str:
    return f"{_banks(banks)} refused {sum(report.conflicts_by_bank[bank] for bank in banks):,} accesses"


def _banks_of_operands(job: Operands, arbiter: Arbiter) -> dict[str, set[int]]:
    shapes = {
        "A": (job.a, job.m, job.k, job.stride_a),
        "B": (job.b, job.k, job.n, job.stride_b),
        "O": (job.o, job.m, 4 * job.n, job.stride_o),
    }
    return {
        name: {arbiter.bank_of(start + row * stride + at) for row in range(rows) for at in range(0, size, LINE_BYTES)}
        for name, (start, rows, size, stride) in shapes.items()
    }


def _place(report: Figures, pc: int) -> str:
    cost = report.code.at.get(pc)
    return cost.place if cost else report.program.describe(pc)


def _rivals(job: Operands, arbiter: Arbiter, refusing: set[int]) -> tuple[str, set[int]]:
    """The two operands that share a bank, or nothing if the engine's rival is the LSU; and the banks in question."""
    banks = _banks_of_operands(job, arbiter)
    # O is written beside the reads only if another tile follows.
    for pair in ("AB", "AO", "BO") if max(job.m, job.n) > BLOCK else ("AB",):
        if shared := banks[pair[0]] & banks[pair[1]] & refusing:
            return pair, shared
    used = set.union(*banks.values())
    return "", used & refusing or used


def _matrix_conflicts(report: Figures, recorder: Recorder) -> Iterator[Finding]:
    """One finding for each pair of rivals, however many starts have it, with the costliest as its evidence."""
    refusing = {bank for bank, count in enumerate(report.conflicts_by_bank) if count}
    arbiter, cases = Arbiter(report.config), defaultdict(list)
    for cycles, job in sorted(recorder.jobs.late.values(), key=lambda case: -case[0]):
        assert job.operands is not None
        pair, banks = _rivals(job.operands, arbiter, refusing)
        cases[pair].append((cycles, banks, job.pc, job.operands))
    for pair, group in cases.items():
        cycles, banks = sum(case[0] for case in group), set.union(*(case[1] for case in group))
        pc, operands = group[0][2:]
        evidence = (
            f"{_place(report, pc)} has A at {operands.a:#x}, B at {operands.b:#x} and O at {operands.o:#x}; "
            f"{_refusals(report, banks)}."
        )
        if pair:
            message = f"{pair[0]} and {pair[1]} share {_banks(banks)}."
            yield Finding("shared_bank", message, evidence, "Move one of them to another bank.", cycles, pc)
        else:
            message = f"The core's loads and stores keep the matrix engine out of {_banks(banks)}."
            yield Finding("bank_contention", message, evidence, "Keep the core's data in other banks.", cycles, pc)


def _dma_conflicts(report: Figures, recorder: Recorder) -> Iterator[Finding]:
    if cycles := recorder.ledger.lost_through_dma:
        worst = max(range(len(report.conflicts_by_bank)), key=report.conflicts_by_bank.__getitem__)
        evidence = f"It gives way to the core and the matrix engine, and {_refusals(report, {worst})} in all."
        advice = "Transfer into a bank that nothing else is using, and copy between different banks."
        yield Finding("bank_contention", "Bank conflicts hold up the DMA.", evidence, advice, cycles, None)


def _awaited_transfers(report: Figures) -> Iterator[Finding]:
    if sites := [site for site in report.code.sites.values() if site.awaited]:
        worst = max(sites, key=lambda site: site.awaited_cycles)
        times, cycles = sum(site.awaited for site in sites), sum(site.awaited_cycles for site in sites)
        # Even a perfect pipeline has to wait for its first transfer and its last.
        if times <= 2 and report.time.overlap == "overlapped":
            return
        evidence = (
            f"After {times:,} start{'s' * (times > 1)} the core did little but wait for the DMA to finish, "
            f"longest after {_place(report, worst.pc)}."
        )
        spare = report.time.compute - report.time.hidden
        advice = f"Start the next transfer before computing: {spare:,} cycles of compute have none beside them."
        message = "The DMA is awaited straight after its start."
        yield Finding("dma_awaited", message, evidence, advice, cycles, worst.pc)


def _slow_transfers(report: Figures, recorder: Recorder) -> Iterator[Finding]:
    busy, moved, peak = report.busy_cycles["dma"], dma_bytes(report.bytes_by_region), report.dram.peak_bytes_per_cycle
    if (descriptors := recorder.meter.descriptors) and moved < (
        busy - int(recorder.ledger.lost_through_dma)
    ) * peak / 2:
        evidence = (
            f"It moved {moved / busy:.2g} bytes a busy cycle, where long bursts move {peak:.2g}; "
            f"a descriptor had {moved / descriptors:,.0f} bytes on average."
        )
        advice = "Use fewer and longer descriptors, with beat size 0."
        cycles = min(report.time.waiting_on_dma, round(busy - moved / peak))
        yield Finding("slow_transfers", "The DMA runs far below its peak rate.", evidence, advice, cycles, None)


def _thin_matrix_jobs(report: Figures) -> Iterator[Finding]:
    use, waited = report.macs["matrix"], report.cycles_by_cause["poll_matrix"]
    busy, needed = report.busy_cycles["matrix"], round(use.macs / use.peak_per_cycle)
    if 3 * needed < busy - report.cycles_by_cause["bank_conflict"]:
        message = "The matrix engine multiplies in few of its busy cycles."
        evidence = f"It was busy for {busy:,} cycles, and its {use.macs:,} MACs need {needed:,}."
        advice = "Writing a tile takes as long as a K of 64: use a deeper K, and multiples of 16."
        yield Finding("thin_matrix_jobs", message, evidence, advice, min(waited, busy - needed), None)


def _dram_bytes(site: Site) -> int:
    return sum(site.bytes[EXTMEM:])


def _direct_dram(report: Figures) -> Iterator[Finding]:
    for function in report.code.functions:
        cycles = function.cycles_by_cause.get("dram", 0)
        if cycles < _NOTABLE_MISTAKE * report.cycles:
            continue
        sites = [report.code.sites[each.pc] for each in report.code.instructions if each.function == function.name]
        accesses = [site for site in sites if _dram_bytes(site)]
        name = short_name(function.name)
        if sites[0].pc >= report.config.extmem.start:
            memory = memory_name("EXTMEM" if sites[0].pc < report.config.extmem.end else "DDR", report.config)
            evidence = f"Its code is at {sites[0].pc:#x}, and there is no cache."
            message = f"The instructions of {name} are fetched from {memory}."
            yield Finding("code_in_dram", message, evidence, "Put it in the ITCM.", cycles, sites[0].pc)
        elif accesses:
            worst = max(accesses, key=lambda site: (site.stalls[DRAM], _dram_bytes(site)))
            region, setting = ("EXTMEM", "extmem.latency") if worst.bytes[EXTMEM] else ("DDR", "dram.latency")
            verbs = sorted({"writes" if site.instruction.kind in STORES else "reads" for site in accesses})
            who = f"A loop in {name}" if worst.executed > max(function.calls, 1) else name
            evidence = (
                f"{sum(site.executed for site in accesses):,} accesses moved {sum(map(_dram_bytes, accesses)):,} "
                f"bytes, at {report.config[setting]} cycles for each 16-byte row; "
                f"{worst.stalls[DRAM]:,} of the cycles are waits for {_place(report, worst.pc)}."
            )
            mover = (
                "Let the DMA move the data" if report.config.dma_outruns_core else "Copy what is used more than once"
            )
            message = f"{who} {' and '.join(verbs)} {memory_name(region, report.config)} directly."
            yield Finding("direct_dram", message, evidence, f"{mover} to the DTCM and back.", cycles, worst.pc)


def _stalls(report: Figures, mistakes: list[Finding]) -> Iterator[Finding]:
    awaited = any(each.kind == "dma_awaited" for each in mistakes)
    explained = {each.kind for each in mistakes} | ({"sleep"} if awaited else set())
    for cause, (message, advice) in _STALLS.items():
        if (cycles := report.cycles_by_cause[cause]) and cause not in explained:
            worst = report.code.worst_for(cause)
            evidence = f"The stall is longest at {worst.place}, with {worst.cycles_by_cause[cause]:,} cycles."
            if cause in ("poll_matrix", "poll_device"):
                evidence = f"It ran {worst.place} {worst.executed:,} times."
            yield Finding(cause, message, evidence, advice, cycles, worst.pc, cause in ASSUMED)
    time = report.time
    if report.cycles_by_cause["poll_dma"] and not awaited:
        worst = report.code.worst_for("poll_dma")
        evidence = (
            f"The DMA was busy for {report.busy_cycles['dma']:,} cycles, {time.hidden:,} of them beside compute; "
            f"the longest wait is at {worst.place}."
        )
        message, advice = "Compute does not cover all of the transfers.", "Move fewer bytes, or start them earlier."
        cycles = min(time.waiting_on_dma, report.cycles_by_cause["poll_dma"])
        yield Finding("poll_dma", message, evidence, advice, cycles, worst.pc)
