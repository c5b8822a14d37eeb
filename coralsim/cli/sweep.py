"""`coralsim sweep`."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from coralsim.cli import EXIT_GUEST_FAILED
from coralsim.cli.data_files import read_array, read_data_file
from coralsim.cli.grid import GridOptions, grid_options, labelled, outcome, table
from coralsim.cli.options import include_option, machine_option, named_plugins, plugin_option
from coralsim.cli.session import Load, input_options, is_model
from coralsim.config import parse_integer
from coralsim.config.config import PLUGINS, settings_table
from coralsim.config.settings import find_setting
from coralsim.errors import CoralsimError
from coralsim.program import read_program_file
from coralsim.tuning import Results, sweep
from coralsim.tuning.plot import plot_sweep
from coralsim.tuning.results import describe, spell
from coralsim.tuning.sweeping import MOST_POINTS

_MOST_ROWS = 60
_RANGE = re.compile(r"(-?\d\w*)\.\.(-?\d\w*)(?::(x?)(.*))?")
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|\\,|.""", re.DOTALL)


def _split(text: str) -> list[str]:
    r"""Split at each comma that is not in brackets or quotes, nor written as `\,`."""
    values, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and depth <= 0:
            values.append("")
        else:
            values[-1] += "," if token == "\\," else token
    return [value.strip() for value in values]


def _next(value: int, step: int, multiplies: bool) -> int:
    if not multiplies:
        return value + step
    return value * step if value > 0 else value


def _expand(text: str) -> Iterator[str]:
    """The values of a range, or the text itself."""
    match = _RANGE.fullmatch(text)
    if not match:
        yield text
        return
    value, last, step = parse_integer(match[1]), parse_integer(match[2]), parse_integer(match[4] or "1")
    multiplies = bool(match[3])
    if value is None or last is None or step is None or value > last or _next(value, step, multiplies) <= value:
        raise CoralsimError(f"{text!r} is not a rising range, such as 1..8, 10..100:10 or 16..256:x2")
    for _ in range(MOST_POINTS):
        yield str(value)
        value = _next(value, step, multiplies)
        if value > last:
            return
    raise CoralsimError(f"{text} has more than {MOST_POINTS:,} values; take a larger step")


def _parse_axes(option: str, texts: tuple[str, ...]) -> dict[str, list[str]]:
    """A name that comes again gains values."""
    axes: dict[str, list[str]] = {}
    for text in texts:
        name, equals, listed = text.partition("=")
        if option == "--set":
            if not equals:
                raise CoralsimError(f"{text!r} is not KEY=VALUES, as in dram.latency=20,40,80")
            name = find_setting(name, settings_table(named_plugins())).key
        values = _split(listed) if equals else ["1"]
        if len(values) > 1 and "" in values:
            raise CoralsimError(f"{option} {text} has an empty value; remove the comma that is too many")
        axes.setdefault(name, []).extend(each for value in values for each in _expand(value))
    return axes


@click.command("sweep")
@click.argument("file")
@click.option("-D", "defines", multiple=True, metavar="NAME[=VALUES]", help="Define a macro as each value in turn.")
@include_option
@machine_option
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUES", help="Give a setting each value in turn.")
@click.option("--arena", metavar="SIZES", help="For a network: give the cap on its arena each value in turn.")
@plugin_option
@input_options
@click.option("--check", is_flag=True, help="Run the checker at every point.")
@grid_options
def command(
    file: str,
    defines: tuple[str, ...],
    include_dirs: tuple[str, ...],
    machine: str | None,
    settings: tuple[str, ...],
    arena: str | None,
    loads: tuple[Load, ...],
    max_cycles: int,
    files: str | None,
    stdin: str | None,
    check: bool,
    grid: GridOptions,
) -> None:
    """Run FILE over a grid of settings and -D values. A .tflite file is compiled anew at each point.

    VALUES is a list, such as 20,40,80, or a range: 1..8, 10..100:10, or 16..256:x2 for doubling. -D NAME=unset,1 tries
    a macro both ways. A point that fails is recorded, the others go on, and the exit status is 1.

    \b
        coralsim sweep kernel.s -D TILE=16,32 --set dram.latency=10..100:10 -o kernel.csv --plot kernel.svg
    """
    axes, loaded = _parse_axes("--set", settings), named_plugins().get(PLUGINS)
    plugins = loaded.plugins if loaded else ()
    shared: dict[str, Any] = {"settings": axes, "machine": machine, "plugins": plugins, "max_cycles": max_cycles}
    if is_model(file) and (defines or files or stdin):
        raise CoralsimError(f"{file} is a network, so it takes no -D, --files or --stdin")
    if arena is not None and not is_model(file):
        raise CoralsimError(f"--arena is for a .tflite file, and {file} is none")
    with grid.running([file, machine, stdin, *(load.file for load in loads)]) as runner:
        if is_model(file):
            from coralsim.network import sweep_model

            arenas = None if arena is None else _parse_axes("--arena", (f"arena={arena}",))["arena"]
            inputs = {load.where: read_array(load.file) for load in loads}
            results = sweep_model(file, arena=arenas, inputs=inputs, check=check, runner=runner, **shared)
        else:
            results = sweep(
                file,
                defines=_parse_axes("-D", defines),
                include_dirs=include_dirs,
                loads={load.where: read_data_file(load.file) for load in loads},
                stdin=b"" if stdin is None else read_program_file(stdin),
                files=files,
                check=check,
                runner=runner,
                **shared,
            )
    grid.report(results, lambda: _summary(results, grid), lambda: plot_sweep(results, Path(file).name))
    sys.exit(EXIT_GUEST_FAILED if any(point.failed for point in results.points) else 0)


def _summary(results: Results, grid: GridOptions) -> str:
    names, points, rows = results.varying, results.points, {}
    if len(points) > _MOST_ROWS and grid.runner.output:
        fastest = sorted((point for point in points if point.ok), key=lambda point: point.cycles or 0)
        points = (*fastest[:10], *[point for point in points if point.failed][:10])
        rows["shown"] = "the fastest points, and the first that failed"
    lines = [[*names, "cycles", "instructions", "status"]]
    for point in points:
        counts = ["" if count is None else f"{count:,}" for count in (point.cycles, point.instructions)]
        lines.append([*(spell(point.parameters[name]) for name in names), *counts, outcome(point)])
    if names and (best := results.best):
        rows["fastest"] = f"{describe(best.parameters, names)}: {best.cycles:,} cycles"
    return f"{table(lines)}\n\n{labelled(rows | grid.closing_rows(results))}"
