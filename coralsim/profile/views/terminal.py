"""The report as plain text. It has no markup and no escape code, so names and source stay text."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterable

from coralsim.profile.calls import Call
from coralsim.profile.causes import ASSUMED, WORDS
from coralsim.profile.figures import Figures
from coralsim.profile.recording.visits import MOST_LISTED_CALLS
from coralsim.profile.views import tables
from coralsim.profile.views.tables import Table
from coralsim.text import printable, shortened
from coralsim.timing.causes import CAUSES, NAMES

_HEIGHTS = " ▁▂▃▄▅▆▇█"
_LONGEST_NAME = 50
_MOST_PICKED_CALLS = 100
_LETTERS = {cause.name: cause.letter for cause in CAUSES.values()}
_LONGEST_SHOWN_STALL = 8
_PIPELINE_COLUMNS = 48


def table_lines(table: Table, width: int | None = None) -> list[str]:
    """The last column is cut to fit `width`, but never to nothing."""
    if not table.rows:
        return []
    rows = [table.headings, *(("  " + row[0], *row[1:]) for row in table.rows)]
    rows = [(*(shortened(cell, _LONGEST_NAME) for cell in row[:-1]), row[-1]) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(format, row, map("{}{}".format, table.align, widths))).rstrip() for row in rows]
    room = None if width is None or table.align[-1] == ">" else max(width, sum(widths[:-1]) + 2 * len(widths) + 30)
    return [shortened(line, room) if room else line for line in lines]


def joined(blocks: Iterable[list[str]]) -> str:
    """Names and source are the user's, and their control characters must not reach a terminal."""
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def _wrapped(text: str, width: int, first: str, rest: int) -> list[str]:
    return textwrap.wrap(text, width, initial_indent=first.ljust(rest), subsequent_indent=" " * rest)


def verdict_lines(report: Figures, width: int) -> list[str]:
    return [line for name, text in tables.verdicts(report) for line in _wrapped(text, width, f"  {name}", 14)]


def _finding_lines(report: Figures, width: int) -> list[str]:
    lines = []
    for number, each in enumerate(report.findings, 1):
        stake = f"{each.cycles:,}{'*' * each.assumed} cycles at stake ({tables.percent(each.cycles / report.cycles)})"
        lines += _wrapped(f"{each.message} {stake}.", width, f"  {number}.", 5)
        lines += _wrapped(f"{each.evidence} {each.advice}", width, "", 5)
    return ["Findings", *lines] if lines else []


def timeline_lines(report: Figures, width: int, title: str = "Timeline", scale: int | None = None) -> list[str]:
    """The timeline as text. With `scale`, the full width stands for that many cycles."""
    timeline = report.timeline
    scale = scale or report.cycles
    columns = math.ceil(min(width - 12, scale) * report.cycles / scale)
    lines = [f"{title}: the height is the busy share of {tables.figure(report.cycles / columns)} cycles"]
    for unit, name in tables.timeline_rows(report).items():
        shares = timeline.shares(timeline.busy[unit], columns)
        bars = "".join(_HEIGHTS[max(round(8 * share), 1)] if share else " " for share in shares)
        lines.append(f"  {name:7.7}|{bars}|")
    first, last = f"{timeline.first_cycle:,}", f"{timeline.first_cycle + report.cycles:,}"
    return [*lines, f"{'':9}{first} {last:>{max(columns + 1 - len(first), 0)}}"]


def report_text(report: Figures, top: int, width: int) -> str:
    return joined(
        [
            [tables.heading(report), *verdict_lines(report, width)],
            _finding_lines(report, width),
            table_lines(tables.what_if_table(report)),
            table_lines(tables.time_table(report)),
            table_lines(tables.cause_table(report)),
            timeline_lines(report, width),
            table_lines(tables.unit_table(report)),
            table_lines(tables.bytes_table(report)),
            ["Roofline", *_wrapped(tables.roofline_sentence(report), width, "", 2)],
            table_lines(tables.function_table(report, top)),
            table_lines(tables.tree_table(report, top)),
            _call_lines(report, tables.picked_calls(report), max(top, _MOST_PICKED_CALLS)),
            table_lines(tables.label_table(report, top)),
            table_lines(tables.line_table(report, top), width),
            [tables.footnote(report)],
        ]
    )


def _call_lines(report: Figures, calls: list[Call], most: int) -> list[str]:
    lines = table_lines(tables.call_table(report, calls[:most]))
    if len(calls) > most:
        return [*lines, "  and more, which --calls lists"]
    if MOST_LISTED_CALLS in Counter(call.function for call in calls).values():
        return [*lines, f"  only {MOST_LISTED_CALLS:,} calls of a function are kept; see later ones with --cycles"]
    return lines


def call_list(report: Figures, calls: list[Call]) -> str:
    return joined([_call_lines(report, calls, len(calls))]) or "There was no such call; a compiler may have inlined it."


def annotated(report: Figures) -> str:
    return joined([table_lines(tables.listing(report))])


def pipeline_view(report: Figures) -> str:
    """A row for each instruction and a column for each cycle. The picture starts again at the left when it is full."""
    lines = [f"{'Cycle':>11}  {'Instruction':36}"]
    seen = {"dispatch": None}
    column, marks = -1, ""
    last_cycle = None
    for cycle, pc, number, cycles in report.excerpt:
        cause = NAMES[number]
        seen[cause] = None
        if cause != "dispatch":
            letter = _LETTERS[cause]
            marks += letter * cycles if cycles <= _LONGEST_SHOWN_STALL else f"{letter}[{cycles:,}]"
            continue
        if cycle != last_cycle:
            marks += "D"
            column = column + 1 if column + len(marks) < _PIPELINE_COLUMNS else 0
            row, column = " " * column + marks, column + len(marks) - 1
        else:
            row = " " * column + "D"
        lines.append(f"{cycle:>11,}  {shortened(report.code.at[pc].text, 36):36}|{row}")
        marks, last_cycle = "", cycle
    legend = ", ".join(f"{_LETTERS[cause]} {WORDS[cause]}{'*' * (cause in ASSUMED)}" for cause in seen)
    first = next((pc for _, pc, number, _ in report.excerpt if not number), None)
    if first is None:
        return "Pipeline: nothing was dispatched in these cycles"
    return joined([[f"Pipeline, from {report.program.describe(first)}: {legend}", *(line.rstrip() for line in lines)]])
