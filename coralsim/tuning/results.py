"""What a sweep or a search found, and its stored forms."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, get_args, get_type_hints

from coralsim.engines.matrix import peak_macs
from coralsim.errors import CoralsimError
from coralsim.machine import Machine, Result
from coralsim.program import read_program_file

FORMAT = "coralsim-tuning"
VERSION = 1
LONGEST_TEXT = 4096

Parameters = Mapping[str, int | bool | float | str]
Status = Literal["ok", "fault", "limit", "wrong", "error", "crashed", "pruned", "skipped"]

_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class Point:
    """One place in the grid, and how it went. What was not measured is None."""

    parameters: Parameters
    status: Status
    cycles: int | None = None
    instructions: int | None = None
    dma_busy_cycles: int | None = None
    matrix_busy_cycles: int | None = None
    mac_utilisation: float | None = None
    bound_cycles: int | None = None
    exit_code: int | None = None
    assumptions: str = ""
    message: str = ""
    output: str = ""
    program: str = ""

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def failed(self) -> bool:
        return self.status not in ("ok", "pruned", "skipped")


@dataclass(frozen=True)
class Results:
    """`setup` holds all that the points share: the command, the machine, the options, and digests of the data."""

    setup: Mapping[str, Any]
    points: tuple[Point, ...] = field(repr=False)

    @property
    def best(self) -> Point | None:
        """The first of the fastest points that went well."""
        return min((point for point in self.points if point.ok), key=lambda point: point.cycles or 0, default=None)

    @property
    def varying(self) -> list[str]:
        """The parameters that have more than one value."""
        return [name for name in self._names if len(self.values_of(name)) > 1]

    def values_of(self, name: str) -> list[int | bool | float | str]:
        return list(dict.fromkeys(point.parameters[name] for point in self.points))

    @property
    def _names(self) -> list[str]:
        return list(self.points[0].parameters) if self.points else []

    def to_json(self) -> dict[str, Any]:
        return {**header(self.setup), "points": [asdict(point) for point in self.points]}

    def to_csv(self) -> str:
        columns = [each.name for each in fields(Point) if each.name != "parameters"]
        names = self._names
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow([*(f"D:{name}" if name in columns else name for name in names), *columns])
        for point in self.points:
            values = [*(point.parameters[name] for name in names), *(getattr(point, name) for name in columns)]
            writer.writerow(map(_cell, values))
        return text.getvalue()


def _cell(value: object) -> str:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe comes first."""
    text = "" if value is None else spell(value)
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) and not _PLAIN_NUMBER.fullmatch(text) else text


def spell(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def describe(parameters: Parameters, names: Iterable[str] | None = None) -> str:
    return " ".join(f"{name}={spell(parameters[name])}" for name in (parameters if names is None else names))


def mac_utilisation(machine: Machine) -> float:
    peak = peak_macs(machine.config)
    return float(machine.describe_engines()["matrix"]["macs"] / peak / (machine.cycles or 1))


def measured(parameters: Parameters, result: Result, utilisation: float) -> Point:
    """The point for a run that is over."""
    errors = [each for each in result.diagnostics if each.severity == "error"]
    findings = errors or result.diagnostics
    return Point(
        parameters,
        "ok" if result.ok else "limit" if result.status == "limit" else "fault",
        cycles=result.cycles,
        instructions=result.instructions,
        dma_busy_cycles=result.dma_busy_cycles,
        matrix_busy_cycles=result.matrix_busy_cycles,
        mac_utilisation=round(utilisation, 4),
        exit_code=result.exit_code,
        assumptions=", ".join(result.assumptions),
        message=f"{findings[0].kind}: {findings[0].message}, at {findings[0].place}" if findings else "",
        output=result.output[:LONGEST_TEXT],
    )


def header(setup: Mapping[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION, "setup": setup}


def parse_header(text: bytes, name: object) -> dict[str, Any]:
    """The object that is a whole JSON file of results, or a journal's first line."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise CoralsimError(f"{name} does not hold coralsim's tuning results as JSON")
    if content.get("version") != VERSION:
        raise CoralsimError(
            f"{name} has version {content.get('version')!r}, and this coralsim reads tuning results of version "
            f"{VERSION}: upgrade coralsim"
        )
    if not isinstance(content.get("setup"), dict):
        raise CoralsimError(f"{name} is damaged: it has no setup")
    return content


_PLAIN_FIELDS = {name: kind for name, kind in get_type_hints(Point).items() if name not in ("parameters", "status")}


def parse_point(record: Any) -> Point:
    """Raises TypeError for anything but a stored point."""
    point = Point(**record)
    plain = all(isinstance(getattr(point, name), kind) for name, kind in _PLAIN_FIELDS.items())
    if not (plain and isinstance(point.parameters, dict) and point.status in get_args(Status)):
        raise TypeError("a point has a value that it cannot have")
    return point


def read_results(path: str | os.PathLike[str]) -> Results:
    """Open results that were written as JSON."""
    content = parse_header(read_program_file(path), path)
    try:
        return Results(content["setup"], tuple(map(parse_point, content["points"])))
    except (KeyError, TypeError) as error:
        raise CoralsimError(f"{path} is damaged: {error}") from None
