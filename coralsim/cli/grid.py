"""What `coralsim sweep` and `coralsim tune` share: where points run, their progress, and their results."""

import functools
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from coralsim.cli.console import assumed_timing
from coralsim.errors import CoralsimError
from coralsim.files import STANDARD_OUTPUT, claim_outputs, note_input, write_atomically
from coralsim.text import printable
from coralsim.tuning import Point, Progress, Results, Runner
from coralsim.tuning.journal import journal_path

_TERMINAL_SECONDS = 0.2
_LOG_SECONDS = 5.0
_BAR_WIDTH = 20


class ProgressLine:
    """Redrawn in place on a terminal. A log gets a line every few seconds."""

    def __init__(self) -> None:
        self.points = Progress("running", 0, 0)
        self._stage = ""
        self._on_terminal = sys.stderr.isatty()
        self._interval = _TERMINAL_SECONDS if self._on_terminal else _LOG_SECONDS
        self._began = time.monotonic()
        self._due = self._began + (0 if self._on_terminal else _LOG_SECONDS)

    def show(self, progress: Progress) -> None:
        now = time.monotonic()
        if progress.stage != self._stage:
            self._stage, self._began = progress.stage, now
        if progress.stage == self.points.stage:
            self.points = progress
        if now < self._due:
            return
        self._due = now + self._interval
        done, total, new = progress.done, progress.total, progress.done - progress.resumed
        text = f"{progress.stage} {done:,}" + (f"/{total:,}" if total else "")
        text += f", {progress.failed:,} failed" if progress.failed else ""
        if new and done < total:
            text += f", about {(now - self._began) * (total - done) / new:,.0f} s left"
        if self._on_terminal:
            # The cursor goes back to the margin, so that a warning takes the line's place.
            bar = "#" * (total and _BAR_WIDTH * done // total)
            click.echo(f"[{bar:.<{_BAR_WIDTH}}] {text}\x1b[K\r", nl=False, err=True)
        else:
            click.echo(text, err=True)

    def clear(self) -> None:
        if self._on_terminal:
            click.echo("\r\x1b[K", nl=False, err=True)


@contextmanager
def with_progress(runner: Runner) -> Iterator[tuple[Runner, ProgressLine]]:
    line = ProgressLine()
    try:
        try:
            yield replace(runner, progress=line.show), line
        finally:
            line.clear()
    except (KeyboardInterrupt, CoralsimError):
        if line.points.done:
            click.echo(_what_is_kept(runner, line.points), err=True)
        raise


def _what_is_kept(runner: Runner, progress: Progress) -> str:
    count = f"{progress.done:,}{f' of {progress.total:,}' if progress.total else ''} points are done"
    if runner.output is None:
        return f"{count}; with a file for the results they would be kept"
    return f"{count}, and kept in {journal_path(Path(runner.output))}; the same command goes on from there"


@dataclass
class GridOptions:
    runner: Runner
    plot: str | None
    print_as: str
    resumed: int = 0

    @contextmanager
    def running(self, inputs: Iterable[str | None] = (), outputs: Iterable[str | None] = ()) -> Iterator[Runner]:
        """The runner, with progress. `inputs` are files that no output may replace."""
        for path in filter(None, inputs):
            note_input(path)
        claim_outputs(self.runner.output, self.plot, *outputs)
        with with_progress(self.runner) as (runner, line):
            yield runner
        self.resumed = line.points.resumed

    def report(
        self,
        results: Results,
        summary: Callable[[], str],
        plot: Callable[[], str],
        conclusions: Mapping[str, Any] | None = None,
    ) -> None:
        """`conclusions` are what the summary says, for --json."""
        if self.plot:
            write_atomically(self.plot, plot())
        if self.print_as == "json":
            click.echo(json.dumps({**results.to_json(), **(conclusions or {})}))
        elif self.print_as == "csv":
            write_atomically("-", results.to_csv().encode(errors="backslashreplace"))
        else:
            click.echo(summary())

    def closing_rows(self, results: Results) -> dict[str, str]:
        """The end of a summary."""
        counts = Counter(point.status for point in results.points)
        rows = {"points": ", ".join(f"{count:,} {status}" for status, count in counts.items())}
        if self.resumed:
            rows["points"] += f"; {self.resumed:,} from the journal"
        assumed = dict.fromkeys(part for point in results.points for part in point.assumptions.split(", ") if part)
        if assumed:
            rows["assumed"] = assumed_timing(assumed)
        if written := [os.fspath(path) for path in (self.runner.output, self.plot) if path]:
            rows["wrote"] = ", ".join(written)
        return rows


def grid_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of `GridOptions`, and pass them to the command as its `grid`."""

    @click.option(
        "-o", "--output", metavar="FILE", help="Write every point to a .csv or .json file, and resume from its journal."
    )
    @click.option("--overwrite", is_flag=True, help="Replace the output if it holds the results of other work.")
    @click.option("--plot", metavar="FILE.svg", help="Draw the results.")
    @click.option("--json", "as_json", is_flag=True, help="Print the results as one JSON object.")
    @click.option("-j", "--jobs", type=int, metavar="N", help="Processes on this machine.  [default: one a core]")
    @click.option("--scheduler", metavar="ADDRESS", help="Run the points on this Dask cluster.")
    @functools.wraps(command)
    def with_options(
        output: str | None,
        overwrite: bool,
        plot: str | None,
        as_json: bool,
        jobs: int | None,
        scheduler: str | None,
        **arguments: Any,
    ) -> None:
        print_csv = output in STANDARD_OUTPUT
        if plot is not None and not plot.lower().endswith(".svg"):
            raise CoralsimError(f"the plot is SVG, so it cannot be named {plot}; end its name in .svg")
        runner = Runner(output=None if print_csv else output, overwrite=overwrite, jobs=jobs, scheduler=scheduler)
        command(grid=GridOptions(runner, plot, "json" if as_json else "csv" if print_csv else "text"), **arguments)

    return with_options


def table(rows: Sequence[Sequence[str]]) -> str:
    """Columns aligned to the right, but for the last, which is free text."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join([*map(str.rjust, row[:-1], widths), row[-1]]).rstrip() for row in cells)


def labelled(rows: dict[str, str]) -> str:
    return "\n".join(f"{name:9}{printable(text)}" for name, text in rows.items())


def outcome(point: Point) -> str:
    first_line = point.message.partition("\n")[0]
    return f"{point.status}: {first_line}" if first_line else point.status
