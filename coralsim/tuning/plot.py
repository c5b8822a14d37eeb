"""Results as a picture."""

from coralsim.charts import BLUE, GREEN, GREY, ORANGE, PALETTE, RED, Axis, Chart
from coralsim.config import parse_integer
from coralsim.text import shortened
from coralsim.tuning.results import Point, Results, describe, spell

_LINE_COLORS = tuple(color for color in PALETTE if color != RED)
_MOST_TICKS = 10
_LONGEST_LABEL = 12


def plot_sweep(results: Results, title: str) -> str:
    """Cycles against the parameter with the most values, with a line for each combination of the others."""
    varying = results.varying
    across = max(varying, key=lambda name: len(results.values_of(name)), default="")
    others = [name for name in varying if name != across]
    x_axis, places = _axis(across, [spell(value) for value in results.values_of(across)] if across else [""])

    def place(point: Point) -> float:
        return places[spell(point.parameters.get(across, ""))]

    lines: dict[str, list[Point]] = {}
    for point in sorted(results.points, key=place):
        if point.ok:
            lines.setdefault(describe(point.parameters, others), []).append(point)
    colors = dict.fromkeys(lines, GREY)
    # With more lines than colours, the fastest get them.
    fastest = sorted(lines, key=lambda name: sum(point.cycles or 0 for point in lines[name]) / len(lines[name]))
    named = set(fastest if len(lines) <= len(_LINE_COLORS) else fastest[: len(_LINE_COLORS) - 1])
    colors.update(zip((name for name in lines if name in named), _LINE_COLORS, strict=False))
    legend = [(name, color) for name, color in colors.items() if name and name in named]
    legend += [(f"{len(lines) - len(named):,} slower", GREY)] if len(named) < len(lines) else []
    failed = [point for point in results.points if point.failed]
    legend += [("failed", RED)] if failed else []

    y_axis = Axis.fitting(_cycles_label(results), (point.cycles or 0 for point in results.points if point.ok))
    chart = Chart(x_axis, y_axis, title=title, legend=legend)
    for name in sorted(lines, key=lambda name: name in named):
        chart.line(((place(point), point.cycles or 0) for point in lines[name]), colors[name])
        for point in lines[name]:
            chart.point(place(point), point.cycles or 0, colors[name], _tooltip(point))
    for point in failed:
        chart.point(place(point), 0, RED, _tooltip(point))
    return chart.svg()


def plot_search(results: Results, default: Point, title: str) -> str:
    """Each run's cycles against its roofline. A tiling that was not run is drawn at its roofline."""
    points = [point for point in results.points if not point.failed and point.bound_cycles]
    # Most pruned tilings are far off, and would squeeze the runs into a corner.
    most = max(point.cycles or 0 for point in results.points if point.ok)
    least = min((point.bound_cycles or 0 for point in points), default=0)
    x_axis = Axis.fitting("roofline, in cycles", [least, most], zero=False)
    y_axis = Axis(_cycles_label(results), x_axis.low, x_axis.high)
    legend = [("best", GREEN), ("default", ORANGE), ("other runs", BLUE), ("not run", GREY)]
    chart = Chart(x_axis, y_axis, title=title, legend=legend)
    chart.line([(x_axis.low, x_axis.low), (x_axis.high, x_axis.high)], GREY, dashed=True)
    for point in reversed(points):
        if (bound := point.bound_cycles or 0) <= x_axis.high:
            chart.point(bound, point.cycles or bound, BLUE if point.ok else GREY, _tooltip(point), 3)
    for point, color, radius in ((default, ORANGE, 7), (results.best or default, GREEN, 5)):
        chart.point(point.bound_cycles or 0, point.cycles or 0, color, _tooltip(point), radius)
    return chart.svg()


def _cycles_label(results: Results) -> str:
    return "cycles, on assumed timing" if any(point.assumptions for point in results.points) else "cycles"


def _tooltip(point: Point) -> str:
    return f"{describe(point.parameters)}: " + (f"{point.cycles:,} cycles" if point.ok else point.status)


def _axis(label: str, values: list[str]) -> tuple[Axis, dict[str, float]]:
    """The axis, and each value's place on it. Numbers keep their distances, and words their order."""
    numbers = {value: float(number) for value in values if (number := parse_integer(value)) is not None}
    if len(numbers) < len(values) or len(set(numbers.values())) < 2:
        step = -(-len(values) // _MOST_TICKS)
        names = [shortened(value, _LONGEST_LABEL) if index % step == 0 else "" for index, value in enumerate(values)]
        return Axis.categories(names, label), {value: index for index, value in enumerate(values)}
    ordered = sorted(numbers.values())
    low, middle, high = ordered[0], ordered[len(ordered) // 2], ordered[-1]
    log = low > 0 and middle - low < (high - low) / 3
    ticks = [(number, value) for value, number in numbers.items()] if len(values) <= _MOST_TICKS else None
    return Axis(label, low, high, log=log, ticks=ticks), numbers
