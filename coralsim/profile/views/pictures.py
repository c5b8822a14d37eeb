"""The report's SVG charts."""

from collections.abc import Sequence
from itertools import groupby
from zlib import crc32

from coralsim import charts
from coralsim.charts import Axis, Chart
from coralsim.profile.causes import ASSUMED, WORDS, WORK
from coralsim.profile.figures import Figures
from coralsim.profile.views import tables
from coralsim.program.names import short_name
from coralsim.text import shortened

_CORE_LAYERS = (
    ("core works", WORK, charts.BLUE),
    ("waits for the DMA", ("poll_dma", "dma_queue"), "#f3c9a5"),
    ("waits for the matrix engine", ("poll_matrix",), "#b4dcc6"),
    ("waits for a device", ("poll_device",), "#d9c9ec"),
    ("sleeps", ("sleep",), "#d5d9de"),
    ("waits for DRAM", ("dram",), charts.YELLOW),
    ("bank conflict", ("bank_conflict",), charts.RED),
)
_UNIT_COLORS = {"vector": charts.PURPLE, "dma": charts.ORANGE, "matrix": charts.GREEN}
_CAUSE_COLORS = {cause: color for _, causes, color in _CORE_LAYERS for cause in causes}
_FLAME_COLORS = ("#f3c9a5", "#b4dcc6", "#b9d0ee", "#e8dca4", "#d9c9ec", "#f0bdb9")
_FLAME_ROW = 20
_ROW_HEIGHT = 0.76
_LEVELS = 8  # of a row's height; equal neighbours then join, which keeps the picture small


def titled(report: Figures, name: str) -> str:
    """The title of a timeline that stands alone, with no footnote."""
    share = tables.percent(report.time.hidden_share)
    hidden = f", {share} of the transfer time hidden" if report.time.overlap else ""
    return f"{name}: {report.cycles:,} cycles{hidden}" + (" (assumed timing)" if report.result.assumptions else "")


def timeline_chart(report: Figures, title: str = "", scale: int | None = None, width: int = 960) -> Chart:
    """A row for each unit, filled as high as it was busy. With `scale`, the axis has that many cycles."""
    timeline, scale = report.timeline, scale or report.cycles
    first = timeline.first_cycle
    layers = [(name, series, color) for name, causes, color in _CORE_LAYERS if any(series := timeline.series(causes))]
    chart = Chart(
        Axis("cycle" if report.pick.function is None or first else "cycles inside the function", first, first + scale),
        Axis.categories(list(tables.timeline_rows(report).values()), downwards=True),
        title=title,
        legend=[(name, color) for name, _, color in layers],
        width=width,
        height=(200 if title else 176) + 24 * len(timeline.devices),
    )
    columns = max(min(report.cycles, width // 2 * report.cycles // scale), 1)

    def fill(row: int, series: Sequence[int], color: str, tooltip: str) -> None:
        floor, step, column = row + _ROW_HEIGHT / 2, report.cycles / columns, 0
        outline = [(float(first), floor)]
        shares = timeline.shares(series, columns)
        for level, run in groupby(max(round(share * _LEVELS), 1) if share else 0 for share in shares):
            height = floor - _ROW_HEIGHT * level / _LEVELS
            outline.append((first + column * step, height))
            column += len(list(run))
            outline.append((first + column * step, height))
        chart.area([*outline, (first + report.cycles, floor)], color, tooltip)

    # Each layer is drawn with those below it added, tallest first.
    for count in range(len(layers), 0, -1):
        name, own, color = layers[count - 1]
        stack = [sum(cells) for cells in zip(*(series for _, series, _ in layers[:count]), strict=True)]
        fill(0, stack, color, f"{name}: {sum(own):,} cycles")
    for row, (unit, name) in enumerate(tables.timeline_rows(report).items()):
        if row and report.busy_cycles[unit]:
            color = _UNIT_COLORS.get(unit, charts.GREEN)
            fill(row, timeline.busy[unit], color, f"{name}: busy for {report.busy_cycles[unit]:,} cycles")
    return chart


def cause_chart(report: Figures, width: int) -> Chart:
    ranked = tables.ranked_causes(report)
    chart = Chart(
        Axis.fitting("cycles", [1.4 * ranked[0][1]]),
        Axis.categories([WORDS[cause] for cause, _ in ranked], downwards=True),
        width=width,
        height=60 + 26 * len(ranked),
    )
    for row, (cause, cycles) in enumerate(ranked):
        color = charts.GREY if cause in WORK and cause != "dispatch" else _CAUSE_COLORS[cause]
        chart.bar((0, cycles), (row - 0.35, row + 0.35), color)
        text = f"{cycles:,}{'*' * (cause in ASSUMED)} ({tables.percent(cycles / report.cycles)})"
        chart.label(cycles, row, text, offset=(6, 0))
    return chart


def roofline_chart(report: Figures, width: int) -> Chart:
    roof, bandwidth = report.roofline, report.dram.peak_bytes_per_cycle
    peak, intensity = roof.peak_operations_per_cycle, roof.operations_per_byte
    x = Axis.fitting("operations a DRAM byte", [roof.ridge / 8, roof.ridge * 4, intensity or 0], log=True)
    y = Axis.fitting("operations a cycle", [peak / 20, peak * 1.5, roof.operations_per_cycle], log=True)
    chart = Chart(x, y, width=width, height=300)
    star = "*" if roof.unit in ("matrix", "zvt") else ""
    foot = max(x.low, y.low / bandwidth)
    chart.line([(foot, foot * bandwidth), (roof.ridge, peak), (x.high, peak)], charts.INK)
    chart.line([(roof.ridge, y.low), (roof.ridge, peak)], charts.GREY, dashed=True)
    chart.label(x.high, peak, f"{roof.unit} peak {tables.figure(peak)}{star}", anchor="end", offset=(0, -10))
    chart.label(roof.ridge, y.low, f"ridge {tables.figure(roof.ridge)}*", offset=(5, -10))
    across = x.high if intensity is None else intensity
    reached = roof.operations_per_cycle
    chart.line([(across, reached), (across, roof.attainable_operations_per_cycle)], charts.RED, dashed=True)
    chart.point(across, reached, charts.RED, tables.roofline_sentence(report), radius=5)
    at_right = x.fraction(across) > 0.7
    name = "this run (no DRAM traffic)" if intensity is None else "this run"
    chart.label(across, reached, name, charts.RED, "end" if at_right else "start", (-9 if at_right else 9, 0))
    return chart


def flame_chart(report: Figures, width: int = 960) -> Chart:
    """Each function lies below its caller, as wide as its cycles there."""
    shown = [path for path in report.call_tree if path.cycles * width >= report.cycles]
    depth = 1 + max(path.depth for path in shown)
    chart = Chart(
        Axis("cycles", 0, report.cycles), Axis("", depth, 0, ticks=[]), width=width, height=56 + _FLAME_ROW * depth
    )
    lefts = [0] * (depth + 1)
    for path in shown:
        left = lefts[path.depth + 1] = lefts[path.depth]
        lefts[path.depth] += path.cycles
        tooltip = f"{short_name(path.function, 200)}: {path.cycles:,} cycles in {path.calls:,} calls"
        color = _FLAME_COLORS[crc32(path.function.encode(errors="replace")) % len(_FLAME_COLORS)]
        chart.bar(
            (left, left + path.cycles - report.cycles / width / 2), (path.depth, path.depth + 0.92), color, tooltip
        )
        if (letters := path.cycles * (width - 40) // report.cycles // 7 - 1) >= 4:
            name = shortened(short_name(path.function, letters), letters)
            chart.label(left, path.depth + 0.46, name, offset=(4, 0))
    return chart
