"""Two profiles side by side: of two programs, or of one on two machines."""

from collections.abc import Iterable, Mapping
from typing import Any

from coralsim import charts
from coralsim.profile.causes import ASSUMED, WORDS
from coralsim.profile.report import DEFAULT_ROWS, Report
from coralsim.profile.views import page, pictures, tables, terminal
from coralsim.profile.views.tables import Table, percent
from coralsim.program.names import short_name


class Comparison:
    """`names` say what each side is; without them, the file and the settings in which the two differ do."""

    def __init__(self, a: Report, b: Report, names: tuple[str, str] | None = None) -> None:
        self.a = a
        self.b = b
        self.names = names or (_name(a, b), _name(b, a))
        # How many times as fast as A that B is. A run that did not halt says nothing about that.
        self.speedup = a.cycles / b.cycles if a.result.status == b.result.status == "halted" else None

    def to_json(self) -> dict[str, Any]:
        """A's object, with B's under `against`, and what B has more of under `difference`."""
        by_cause = {cause: cycles - self.a.cycles_by_cause[cause] for cause, cycles in self.b.cycles_by_cause.items()}
        difference = {"cycles": self.b.cycles - self.a.cycles, "speedup": self.speedup, "cycles_by_cause": by_cause}
        return {**self.a.to_json(), "against": self.b.to_json(), "difference": difference}

    def text(self, top: int = DEFAULT_ROWS, width: int = 100) -> str:
        sides, scale = self._sides(), max(self.a.cycles, self.b.cycles)
        return terminal.joined(
            [
                [self._answer()],
                *([title, *terminal.verdict_lines(report, width)] for title, report in sides),
                *(terminal.table_lines(table) for table in self._tables(top)),
                *(terminal.table_lines(table) for table in self._what_ifs()),
                *(terminal.timeline_lines(report, width, f"Timeline of {title[0]}", scale) for title, report in sides),
                [tables.footnote(self.a, self.b)] if tables.mark(self.a) or tables.mark(self.b) else [],
            ]
        )

    def svg(self) -> str:
        """Both timelines, to one scale."""
        scale = max(self.a.cycles, self.b.cycles)
        timelines = [
            pictures.timeline_chart(report, pictures.titled(report, name), scale)
            for name, report in zip(self.names, (self.a, self.b), strict=True)
        ]
        return charts.stacked(timelines, f"Timelines of {self.names[0]} and {self.names[1]}")

    def html(self) -> str:
        parts = [page.element("h1", self._answer()), self.svg(), *map(page.table_html, self._tables(DEFAULT_ROWS))]
        for title, report in self._sides():
            parts += ["<hr>", page.element("h2", title), *page.sections(report)]
        return page.document(f"{self.names[0]} against {self.names[1]}", parts)

    def __str__(self) -> str:
        return self.text()

    def _sides(self) -> list[tuple[str, Report]]:
        return [(f"A is {self.names[0]}", self.a), (f"B is {self.names[1]}", self.b)]

    def _answer(self) -> str:
        a, b = (f"{report.cycles:,}{tables.mark(report)}" for report in (self.a, self.b))
        inside = f" in {short_name(self.a.pick.function)}" if self.a.pick.function else ""
        counts = f"{b} cycles{inside} against A's {a}"
        if self.a.pick.cycles:
            return f"B has {counts}, in the picked range"
        if self.speedup is None:
            return f"B has {counts}, but not both runs halted (A: {self.a.result.status}, B: {self.b.result.status})"
        if self.speedup == 1:
            return f"B is as fast as A: {counts}"
        if self.speedup > 1:
            return f"B is {self.speedup:.2f} times as fast as A: {counts}"
        return f"B takes {1 / self.speedup:.2f} times as long as A: {counts}"

    def _what_ifs(self) -> Iterable[Table]:
        for title, report in self._sides():
            table = tables.what_if_table(report)
            yield table._replace(headings=(f"What if, for {title[0]}", *table.headings[1:]))

    def _tables(self, top: int) -> list[Table]:
        a, b = self.a, self.b
        parts = ("total", "compute", "transfer", "waiting", "hidden")
        star = tables.mark(a) or tables.mark(b)
        times = [{part + star: getattr(each.time, part) for part in parts} for each in (a, b)]
        return [
            _differences("Time", times[0], times[1]),
            _differences("Cause", _causes(a), _causes(b), rows=len(WORDS)),
            _differences(f"Function, exclusive{star}", _functions(a), _functions(b), rows=top),
            Table(
                (f"Use{star}", "A", "B"),
                "<>>",
                [
                    *(
                        (f"{unit} MACs", *(percent(each.macs[unit].utilisation) for each in (a, b)))
                        for unit in a.macs
                        if unit in b.macs
                    ),
                    ("DRAM bandwidth", *(percent(each.dram.utilisation) for each in (a, b))),
                    ("bank conflicts", *(f"{sum(each.conflicts_by_bank):,}" for each in (a, b))),
                ],
            ),
        ]


def _name(report: Report, other: Report) -> str:
    same_file_name = tables.name_of(report) == tables.name_of(other)
    name = (
        report.program.name if same_file_name and report.program.name != other.program.name else tables.name_of(report)
    )
    machine = [report.config.preset] if report.config.preset != other.config.preset else []
    changed = {**report.config.changes, **other.config.changes}
    machine += [
        f"{key}={str(report.config[key]).lower()}" for key in changed if report.config[key] != other.config[key]
    ]
    return f"{name} with {', '.join(machine)}" if machine else name


def _causes(report: Report) -> dict[str, int]:
    return {WORDS[cause] + "*" * (cause in ASSUMED): cycles for cause, cycles in tables.ranked_causes(report)}


def _functions(report: Report) -> dict[str, int]:
    cycles: dict[str, int] = {}
    for function in report.functions:
        name = short_name(function.name)
        cycles[name] = cycles.get(name, 0) + function.exclusive
    return cycles


def _differences(title: str, a: Mapping[str, int], b: Mapping[str, int], rows: int | None = None) -> Table:
    """A table of the changes from A to B. With `rows`, it has only that many, the largest first."""
    figures = [(name, a.get(name, 0), b.get(name, 0)) for name in {**a, **b}]
    if rows is not None:
        figures = sorted(figures, key=lambda row: -abs(row[2] - row[1]))[:rows]
    cells = [(name, f"{x:,}", f"{y:,}", f"{y - x:+,}" if x != y else "0") for name, x, y in figures]
    return Table((title, "A", "B", "change"), "<>>>", cells)
