"""Plain SVG charts, with no script, font or style sheet of their own, for a file or inline in a page.

chart = Chart(Axis.fitting("bytes", sizes, log=True), Axis.fitting("cycles", cycles), title="Copy time")
chart.line(zip(sizes, cycles), BLUE)
chart.point(sizes[0], cycles[0], ORANGE, tooltip="the smallest")
text = chart.svg()
"""

import html
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

BLUE = "#3b76c4"
ORANGE = "#e8873a"
GREEN = "#3f9d6b"
RED = "#d2504b"
PURPLE = "#8b6bb8"
TEAL = "#45aab8"
YELLOW = "#d9b53f"
GREY = "#9aa3ad"
INK = "#252b33"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, TEAL, YELLOW, GREY)

_GRID = "#e6e9ed"
_MUTED = "#5d6773"
_CHARACTER_WIDTH = 6.6  # of 12-pixel text, roughly
_LEGEND_ROW = 20
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def escape(text: str) -> str:
    """Text that stays text in SVG and HTML, between tags or in a quoted attribute."""
    return html.escape(_NOT_IN_XML.sub("\ufffd", text))


def short_number(value: float) -> str:
    """1500 as 1.5k."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.6g}{suffix}"
    return f"{value:.6g}"


def _round_step(span: float) -> float:
    power = 10.0 ** math.floor(math.log10(span / 7))
    return next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= 7)


@dataclass(frozen=True)
class Axis:
    """From `low`, at the left or the bottom, to `high`. With no `ticks`, round numbers are marked."""

    label: str
    low: float
    high: float
    log: bool = False
    ticks: Sequence[tuple[float, str]] | None = None
    grid: bool = True

    @classmethod
    def fitting(cls, label: str, values: Iterable[float], *, log: bool = False, zero: bool = True) -> "Axis":
        """An axis with round ends that holds the values, and 0 too if `zero` and it is linear."""
        if log:
            powers = [math.log10(value) for value in values if value > 0] or [0.0]
            first = math.floor(min(powers))
            return cls(label, 10.0**first, 10.0 ** max(math.ceil(max(powers)), first + 1), log=True)
        held = [*values, *([0.0] if zero else [])] or [0.0]
        step = _round_step(max(held) - min(held) or abs(held[0]) or 1)
        first = math.floor(min(held) / step)
        return cls(label, first * step, max(math.ceil(max(held) / step), first + 1) * step)

    @classmethod
    def categories(cls, names: Sequence[str], label: str = "", *, downwards: bool = False) -> "Axis":
        """Name number n is centred on n. On a y axis, `downwards` puts the first at the top."""
        ends = (-0.5, max(len(names), 1) - 0.5)
        low, high = reversed(ends) if downwards else ends
        return cls(label, low, high, ticks=list(enumerate(names)), grid=False)

    def fraction(self, value: float) -> float:
        """How far along the axis a value lies. One beyond an end is put at that end."""
        if not self.log:
            along = (value - self.low) / (self.high - self.low)
        else:
            along = math.log(value / self.low) / math.log(self.high / self.low) if value > 0 else 0.0
        return min(max(along, 0.0), 1.0)

    def marks(self) -> Sequence[tuple[float, str]]:
        if self.ticks is not None:
            return self.ticks
        if self.log:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            factors = (1, 2, 5) if len(powers) <= 3 else (1,)
            values = [factor * 10.0**power for power in powers for factor in factors]
        else:
            step = _round_step(self.high - self.low)
            values = [step * index for index in range(math.floor(self.low / step), math.ceil(self.high / step) + 1)]
        return [(value, short_number(value)) for value in values if self.low <= value <= self.high * (1 + 1e-9)]


class Chart:
    """Marks are placed by their values on the two axes, and drawn in the order given."""

    def __init__(
        self,
        x: Axis,
        y: Axis,
        *,
        title: str = "",
        legend: Sequence[tuple[str, str]] = (),
        width: int = 640,
        height: int = 400,
    ) -> None:
        """`legend` holds names with their colours, and goes below the plot, adding to the height."""
        self._x = x
        self._y = y
        self._title = title
        self.width = width
        widest = max((len(text) + sum(map(str.isupper, text)) / 4 for _, text in y.marks()), default=0)
        self._left = round(16 + widest * _CHARACTER_WIDTH + (20 if y.label else 0))
        self._right = width - 24
        self._top = 36 if title else 12
        self._bottom = height - (44 if x.label else 26)
        self._parts: list[str] = []
        self._draw_axes()
        self.height = self._draw_legend(legend, height)

    def bar(self, x: tuple[float, float], y: tuple[float, float], color: str, tooltip: str = "") -> None:
        """A rectangle between two values on each axis."""
        left, right = sorted(map(self._across, x))
        top, bottom = sorted(map(self._down, y))
        place = f'x="{left:.2f}" y="{top:.2f}" width="{right - left:.2f}" height="{bottom - top:.2f}"'
        self._shape("rect", place, color, tooltip)

    def point(self, x: float, y: float, color: str = BLUE, tooltip: str = "", radius: float = 4) -> None:
        place = f'cx="{self._across(x):.1f}" cy="{self._down(y):.1f}" r="{radius:g}"'
        self._shape("circle", f'{place} stroke="#fff" stroke-width=".75"', color, tooltip)

    def line(self, points: Iterable[tuple[float, float]], color: str = BLUE, *, dashed: bool = False) -> None:
        style = 'stroke-width="1.25" stroke-dasharray="5 4"' if dashed else 'stroke-width="2"'
        self._shape("polyline", f'points="{self._path(points)}" stroke="{escape(color)}" {style}', "none")

    def area(self, outline: Iterable[tuple[float, float]], color: str, tooltip: str = "") -> None:
        self._shape("polygon", f'points="{self._path(outline)}"', color, tooltip)

    def label(
        self,
        x: float,
        y: float,
        text: str,
        color: str = INK,
        anchor: str = "start",
        offset: tuple[float, float] = (0, 0),
    ) -> None:
        """Text whose start, middle or end is at a place, moved right and down by `offset` pixels."""
        self._text(self._across(x) + offset[0], self._down(y) + offset[1] + 4, text, color, anchor)

    def svg(self) -> str:
        return _document(self.width, self.height, self._title, "\n".join(self._parts))

    def _across(self, value: float) -> float:
        return self._left + self._x.fraction(value) * (self._right - self._left)

    def _down(self, value: float) -> float:
        return self._bottom - self._y.fraction(value) * (self._bottom - self._top)

    def _path(self, points: Iterable[tuple[float, float]]) -> str:
        return " ".join(f"{self._across(x):.1f},{self._down(y):.1f}" for x, y in points)

    def _shape(self, tag: str, attributes: str, color: str, tooltip: str = "") -> None:
        ending = f"><title>{escape(tooltip)}</title></{tag}>" if tooltip else "/>"
        self._parts.append(f'<{tag} {attributes} fill="{escape(color)}"{ending}')

    def _text(self, x: float, y: float, text: str, color: str, anchor: str, extra: str = "") -> None:
        place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{escape(anchor)}"'
        self._parts.append(f'<text {place} fill="{escape(color)}"{extra}>{escape(text)}</text>')

    def _rule(self, x: float, y: float, to_x: float, to_y: float, color: str) -> None:
        self._parts.append(f'<path d="M{x:.1f} {y:.1f}L{to_x:.1f} {to_y:.1f}" stroke="{color}"/>')

    def _draw_axes(self) -> None:
        for value, text in self._x.marks():
            across = self._across(value)
            if self._x.grid:
                self._rule(across, self._top, across, self._bottom, _GRID)
            self._text(across, self._bottom + 17, text, _MUTED, "middle")
        for value, text in self._y.marks():
            down = self._down(value)
            if self._y.grid:
                self._rule(self._left, down, self._right, down, _GRID)
            self._text(self._left - 8, down + 4, text, _MUTED, "end")
        self._rule(self._left, self._bottom, self._right, self._bottom, GREY)
        if self._title:
            self._text(8, 20, self._title, INK, "start", ' font-size="14" font-weight="600"')
        if self._x.label:
            self._text((self._left + self._right) / 2, self._bottom + 36, self._x.label, _MUTED, "middle")
        if self._y.label:
            self._text(-(self._top + self._bottom) / 2, 16, self._y.label, _MUTED, "middle", ' transform="rotate(-90)"')

    def _draw_legend(self, legend: Sequence[tuple[str, str]], top: int) -> int:
        """Return the height of the chart with it."""
        across: float = self._left
        for name, color in legend:
            room = 30 + len(name) * _CHARACTER_WIDTH
            if across > self._left and across + room > self.width:
                across, top = self._left, top + _LEGEND_ROW
            self._shape("rect", f'x="{across:.1f}" y="{top + 2}" width="11" height="11" rx="2"', color)
            self._text(across + 16, top + 12, name, INK, "start")
            across += room
        return top + (_LEGEND_ROW if legend else 0)


def stacked(charts: Sequence[Chart], description: str = "") -> str:
    """One picture of several charts, each below the one before."""
    parts, top = [], 0
    for chart in charts:
        parts.append(f'<g transform="translate(0 {top})">{chart.svg()}</g>')
        top += chart.height
    return _document(max(chart.width for chart in charts), top, description, "\n".join(parts))


def _document(width: int, height: int, description: str, body: str) -> str:
    # The white ground keeps the ink readable on a dark page.
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'role="img" aria-label="{escape(description)}" font-family="system-ui, sans-serif" font-size="12">\n'
        f'<rect width="{width}" height="{height}" fill="#fff"/>\n{body}\n</svg>\n'
    )
