"""The report's sentences and tables, which the terminal and the page both show. A `*` marks an assumed figure."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

from coralsim.profile.calls import Call, CallPath
from coralsim.profile.causes import ASSUMED, WAITS, WORDS, main_stall
from coralsim.profile.figures import Figures
from coralsim.profile.resources import DRAM_REGIONS, dma_bytes, memory_name
from coralsim.profile.timeline import UNITS
from coralsim.program.names import short_name

_UNIT_WORDS = {"matrix": "matrix engine", "zvt": "Zvt unit", "vector": "vector unit", "scalar": "scalar core"}
_LONGEST_LISTED_NAME = 100
_DEEPEST_INDENT = 12


class Table(NamedTuple):
    """The first heading is the title. `align` has `<` or `>` for each column."""

    headings: Sequence[str]
    align: str
    rows: Sequence[Sequence[str]]


def percent(share: float) -> str:
    """Never 0% for something, nor 100% for less than all."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def mark(report: Figures) -> str:
    return "*" if report.result.assumptions else ""


def footnote(*reports: Figures) -> str:
    parts = dict.fromkeys(part for report in reports for part in report.result.assumptions)
    if any(any(report.conflicts_by_bank) for report in reports):
        parts["banks"] = None
    return f"* rests on the assumed timing of: {', '.join(parts or ['DRAM'])} (see `coralsim settings`)"


def name_of(report: Figures) -> str:
    return PurePath(report.program.name).name


def heading(report: Figures) -> str:
    (function, cycles), result = report.pick, report.result
    parts = [function and f"in {short_name(function)}", cycles and f"from cycle {cycles[0]:,} up to {cycles[1]:,}"]
    part = " ".join(each for each in parts if each)
    whole = f" {part}, of {result.cycles:,}" if part else ""
    endings = {"halted": "", "limit": "; cut off by the limit", "fault": "; ended in a fault", "stopped": "; stopped"}
    return (
        f"{name_of(report)}: {report.cycles:,} cycles{mark(report)}{whole}; {report.instructions:,} instructions "
        f"({report.instructions / report.cycles:.2f} a cycle){endings[result.status]}"
    )


def verdicts(report: Figures) -> list[tuple[str, str]]:
    """The answer, in two or three lines."""
    time, star, cause = report.time, mark(report), report.bottleneck
    share = percent(report.cycles_by_cause[cause] / report.cycles)
    if cause == "dispatch":
        lines = [("Bottleneck", f"dispatch itself, in {share} of the cycles; no stall is large")]
    elif cause != main_stall(report.cycles_by_cause):
        waits = percent(sum(report.cycles_by_cause[wait] for wait in WAITS) / report.cycles)
        lines = [
            ("Bottleneck", f"{WORDS[cause]}, {share}* of the cycles: the avoidable part of {waits}* spent waiting")
        ]
    else:
        lines = [("Bottleneck", f"{WORDS[cause]}, {share}{'*' * (cause in ASSUMED)} of the cycles")]
    hidden = f"{percent(time.hidden_share)}* of the transfer time is hidden"
    if time.overlap == "overlapped":
        lines.append(("Transfers", f"overlapped with compute: {hidden}"))
    elif time.overlap == "serial":
        waited = percent(time.waiting_on_dma / time.total)
        lines.append(("Transfers", f"serial, waiting on the DMA for {waited}* of the cycles; {hidden}"))
    moving, compute = f"{time.transfer + time.hidden:,}{star}", f"{time.compute:,}{star}"
    longer = max(time.compute, time.transfer + time.hidden)
    reasons = {
        "compute": f"{compute} cycles of compute against {moving} of transfer",
        "bandwidth": f"{moving} cycles of transfer against {compute} of compute",
        "synchronisation": f"with perfect overlap, {longer:,}{star} cycles would do",
    }
    return [*lines, ("Limit", f"{report.roofline.limit}: {reasons[report.roofline.limit]}")]


def _cycles(report: Figures, cycles: int, assumed: bool = False) -> tuple[str, str]:
    return f"{cycles:,}{'*' if assumed and cycles else ' '}", percent(cycles / report.cycles)


def time_table(report: Figures) -> Table:
    time = report.time
    hidden = f"; {time.hidden:,}* more are hidden behind compute" if time.hidden else ""
    rows = [
        ("compute", time.compute, "the core or the matrix engine works"),
        ("transfer", time.transfer, f"the core waits while data moves{hidden}"),
        ("waiting", time.waiting, "nothing works or moves: the core has yet to see that an engine is done"),
    ]
    cells = [(name, *_cycles(report, cycles, bool(mark(report))), note) for name, cycles, note in rows]
    return Table(("Time", "cycles ", "", ""), "<>><", cells)


def ranked_causes(report: Figures) -> list[tuple[str, int]]:
    return sorted(((cause, n) for cause, n in report.cycles_by_cause.items() if n), key=lambda item: -item[1])


def cause_table(report: Figures) -> Table:
    rows = [
        (WORDS[cause], *_cycles(report, cycles, cause in ASSUMED), "█" * round(30 * cycles / report.cycles))
        for cause, cycles in ranked_causes(report)
    ]
    return Table(("Cause", "cycles ", "", ""), "<>><", rows)


def unit_table(report: Figures) -> Table:
    star, dram = mark(report), report.dram
    notes = {"core": "", "lsu": "", "dma": f"{dma_bytes(report.bytes_by_region):,} bytes"}
    for unit, use in report.macs.items():
        peak = f"{figure(use.peak_per_cycle)} a cycle"
        notes[unit] = f"MAC utilisation {percent(use.utilisation)}{star if use.macs else ''}"
        notes[unit] += f": {use.macs:,} MACs, at a peak of {peak}" if use.macs else ""
    names = {"core": "core", "lsu": "LSU", "vector": "vector unit", "matrix": "matrix engine", "dma": "DMA"}
    names = {unit: name for unit, name in names.items() if unit in ("core", "lsu", *report.config.units)}
    if "zvt" in notes:
        names["zvt"] = "Zvt unit"
    names |= report.timeline.devices
    rows = [
        (name, *_cycles(report, report.busy_cycles[unit], bool(star)), notes.get(unit, ""))
        for unit, name in names.items()
    ]
    used = f"{figure(dram.bytes_per_cycle)}* bytes a cycle, {percent(dram.utilisation)}* of the peak of "
    rows.append(("DRAM", "", "", f"{used}{figure(dram.peak_bytes_per_cycle)}*" if dram.bytes else "no traffic"))
    conflicts = ", ".join(f"{count:,}* in bank {bank}" for bank, count in enumerate(report.conflicts_by_bank) if count)
    rows.append(("banks", "", "", f"conflicts: {conflicts}" if conflicts else "no conflicts"))
    return Table(("Unit", "busy ", "", ""), "<>><", rows)


def bytes_table(report: Figures) -> Table:
    agents = {"core": "core", "dma": "DMA", "matrix": "matrix engine"}
    shown = {agent: name for agent, name in agents.items() if agent in ("core", *report.config.units)}
    shown |= {"devices": "devices"} if report.timeline.devices else {}
    rows = [
        (
            f"{region} ({memory_name(region, report.config)})" if region in DRAM_REGIONS else region,
            *(
                f"{each['read']:,} / {each['written']:,}" if any(each.values()) else "-"
                for each in map(agents.__getitem__, shown)
            ),
        )
        for region, agents in report.bytes_by_region.items()
        if any(any(each.values()) for each in agents.values())
    ]
    return Table(("Bytes read / written", *shown.values()), "<" + ">" * len(shown), rows)


def timeline_rows(report: Figures) -> dict[str, str]:
    own = {unit: name for unit, name in UNITS.items() if unit in ("core", *report.config.units)}
    return own | report.timeline.devices


def roofline_sentence(report: Figures) -> str:
    roof, star = report.roofline, mark(report)
    if roof.operations_per_byte is None:
        place = f"no DRAM traffic, so it is under the compute roof (the ridge is at {figure(roof.ridge)}*)"
    else:
        place = (
            f"{figure(roof.operations_per_byte)} operations a DRAM byte against a ridge of {figure(roof.ridge)}*, "
            f"so it is under the {roof.roof} roof"
        )
    return (
        f"The {_UNIT_WORDS[roof.unit]} has {place}. It does {figure(roof.operations_per_cycle)}{star} operations a "
        f"cycle, of the {figure(roof.attainable_operations_per_cycle)}{star} that this roof allows."
    )


def stall_note(by_cause: Mapping[str, int]) -> str:
    cause = main_stall(by_cause)
    return "" if cause == "dispatch" else f"{WORDS[cause]} {percent(by_cause[cause] / sum(by_cause.values()))}"


def is_assumed(by_cause: Mapping[str, int]) -> bool:
    return any(cause in by_cause for cause in ASSUMED)


def _own_cycles(report: Figures, by_cause: Mapping[str, int]) -> tuple[str, str]:
    return _cycles(report, sum(by_cause.values()), is_assumed(by_cause))


def function_table(report: Figures, top: int) -> Table:
    rows = [
        (
            short_name(each.name),
            *_own_cycles(report, each.cycles_by_cause),
            *_cycles(
                report,
                each.inclusive,
                bool(mark(report)) if each.inclusive > each.exclusive else is_assumed(each.cycles_by_cause),
            ),
            f"{each.calls:,}",
            stall_note(each.cycles_by_cause),
        )
        for each in report.functions[:top]
    ]
    return Table(("Function", "exclusive ", "", "inclusive ", "", "calls", "main stall"), "<>>>>><", rows)


def tree_table(report: Figures, top: int) -> Table:
    """The paths with the most cycles, apart from those that only pass them on. Empty if that shows no call."""
    tree = report.call_tree
    ends = [path.cycles for path, after in zip(tree, [*tree[1:], None], strict=True) if not _leads_to(path, after)]
    least = sorted(ends, reverse=True)[:top][-1] if ends else 0
    rows = [
        (
            " " * min(path.depth, _DEEPEST_INDENT) + short_name(path.function, 36),
            *_cycles(report, path.cycles, bool(mark(report))),
            f"{path.calls:,}",
        )
        for path in tree
        if path.cycles >= least
    ]
    return Table(("Call tree", "cycles ", "", "calls"), "<>>>", rows[: 8 * top] if len(rows) > 1 else [])


def _leads_to(path: CallPath, after: CallPath | None) -> bool:
    return after is not None and after.depth > path.depth and 2 * after.cycles > path.cycles


def call_table(report: Figures, calls: Sequence[Call]) -> Table:
    rows = [
        (
            f"{number:,}",
            short_name(call.function),
            f"{call.first_cycle:,}",
            *_cycles(report, call.cycles, bool(mark(report))),
            short_name(call.caller),
        )
        for number, call in enumerate(calls, 1)
    ]
    return Table(("Call", "of", "from cycle", "cycles ", "", "by"), "<<>>><", rows)


def picked_calls(report: Figures) -> list[Call]:
    """Nothing if there was one only, which the heading has told."""
    calls = [call for call in report.calls if call.function == report.pick.function]
    return calls if len(calls) > 1 else []


def label_table(report: Figures, top: int) -> Table:
    """Empty if it would only repeat the functions, as it does for compiled code."""
    labels = report.labels[:top] if any(each.name != each.function for each in report.labels[:top]) else []
    rows = [
        (
            short_name(each.name),
            *_own_cycles(report, each.cycles_by_cause),
            short_name(each.function),
            stall_note(each.cycles_by_cause),
        )
        for each in labels
    ]
    return Table(("Label", "cycles ", "", "in", "main stall"), "<>><<", rows)


def line_table(report: Figures, top: int) -> Table:
    """The costliest source lines, or the costliest instructions if the program has no line table."""
    places = [(f"{PurePath(each.file).name}:{each.line}", each.cycles_by_cause, each.text) for each in report.lines]
    if not places:
        hottest = sorted(report.disassembly, key=lambda each: -each.cycles)[:top]
        places = [(report.program.describe(each.pc), each.cycles_by_cause, each.text) for each in hottest]
    rows = [(place, *_own_cycles(report, causes), stall_note(causes), text) for place, causes, text in places[:top]]
    return Table(("Line" if report.lines else "Instruction", "cycles ", "", "main stall", ""), "<>><<", rows)


def what_if_table(report: Figures) -> Table:
    rows = []
    for each in report.what_if:
        if each.saved is None:
            cut_off = "limit" in (each.status, report.result.status)
            why = "a run hit the limit" if cut_off else f"this run ended otherwise ({each.status})"
            rows.append((each.name, f"{each.cycles:,}{mark(report) or ' '}", "", "", f"not comparable: {why}"))
        else:
            cycles, _ = _cycles(report, each.cycles, bool(mark(report)))
            rows.append((each.name, cycles, *_cycles(report, each.saved, True), each.meaning))
    return Table(("What if", "cycles ", "saves ", "", ""), "<>>><", rows)


def listing(report: Figures, functions: set[str] | None = None) -> Table:
    """The annotated disassembly. A row that names a label or shows source has only its last cell."""
    rows: list[Sequence[str]] = []
    label, line = None, None
    for each in report.disassembly:
        if functions is not None and each.function not in functions:
            continue
        if label != (label := (each.function, each.label)):
            rows.append(("", "", "", "", "", f"{short_name(each.label, _LONGEST_LISTED_NAME)}:"))
        text = f"  {each.text}"
        if line != (line := (each.file, each.line)) and each.file and each.line:
            place, source = f"{PurePath(each.file).name}:{each.line}", report.code.source(each.file, each.line)
            # A line of assembly would mostly say the same again.
            if source.split()[:1] in ([], each.text.split()[:1]):
                text = f"{text:38}  # {place}"
            else:
                rows.append(("", "", "", "", "", f"  # {place}  {source}"))
        cycles = _own_cycles(report, each.cycles_by_cause) if each.cycles else ("", "")
        rows.append((f"{each.pc:08x}", f"{each.executed:,}", *cycles, stall_note(each.cycles_by_cause), text))
    return Table(("Address", "executed", "cycles ", "", "main stall", ""), "<>>><<", rows)
