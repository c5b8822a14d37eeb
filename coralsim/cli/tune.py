"""`coralsim tune`, with a subcommand for each operator."""

import copy
import importlib
import shlex
import sys
from typing import Any

import click
from click.core import ParameterSource

from coralsim.cli import EXIT_GUEST_FAILED
from coralsim.cli.grid import GridOptions, grid_options, labelled, outcome, table
from coralsim.config import Value
from coralsim.pipeline import OPERATORS
from coralsim.tuning import Point, Tuning, tune
from coralsim.tuning.plot import plot_search
from coralsim.tuning.results import spell
from coralsim.tuning.search import DEFAULT_BUDGET
from coralsim.tuning.space import CHOICES

# Taken over from the operator's own command.
_SHARED_PARAMETERS = ("shape", "padding", "fused", "shift", *CHOICES, "chains", "machine", "settings", "plugin")
_ROWS = 5


@click.group("tune")
def command() -> None:
    """Search for an operator's fastest tile, slots and placement.

    \b
        coralsim tune gemm 256 256 256 -o gemm.csv --plot gemm.svg
    """


def _subcommand(name: str) -> click.Command:
    original = importlib.import_module(f"coralsim.cli.{name}").command
    shared = [copy.copy(each) for each in original.params if each.name in _SHARED_PARAMETERS]
    for option in shared:
        if option.name in CHOICES:
            option.show_default, option.help = False, "Keep this choice, and search the others."

    @click.command(name, params=shared, help=f"Tune `coralsim {name}`. Every run is compared with NumPy.")
    @click.option(
        "--budget",
        type=click.IntRange(min=0),
        default=DEFAULT_BUDGET,
        show_default=True,
        metavar="N",
        help="Run at most N candidates; 0 is no limit.",
    )
    @click.option("--prune/--no-prune", default=True, help="Leave out what the roofline shows cannot win.")
    @grid_options
    def subcommand(
        shape: tuple[int, ...],
        machine: str | None,
        settings: dict[str, Value],
        budget: int,
        prune: bool,
        grid: GridOptions,
        **options: Any,
    ) -> None:
        source_of = click.get_current_context().get_parameter_source
        given = {key: value for key, value in options.items() if source_of(key) != ParameterSource.DEFAULT}
        with grid.running([machine]) as runner:
            tuning = tune(name, shape, machine, settings, budget=budget or None, prune=prune, runner=runner, **given)
        rebuild = _rebuilding_command(tuning, machine, settings)
        grid.report(
            tuning.results,
            lambda: _summary(tuning, rebuild, grid),
            lambda: plot_search(tuning.results, tuning.default, tuning.operator.title),
            {"best": tuning.best.parameters, "gain": tuning.gain, "rebuild": rebuild, "complete": tuning.complete},
        )
        sys.exit(EXIT_GUEST_FAILED if any(point.status in ("fault", "wrong") for point in tuning.results.points) else 0)

    return subcommand


def _rebuilding_command(tuning: Tuning, machine: str | None, settings: dict[str, Value]) -> str:
    built, best = tuning.operator.parameters, tuning.best.parameters
    options = {
        "--padding": built["padding"],
        "--shift": built["shift"],
        "--tile": best["tile"],
        "--order": best["order"] if len(built["order"]) > 1 else None,
        "--buffers": best["slots"],
        "--placement": best["placement"],
        "--machine": machine,
    }
    words = ["coralsim", built["name"], *built["shape"]]
    words += [word for option, value in options.items() if value is not None for word in (option, value)]
    words += ["--preload" if built["preload"] else "--no-preload"] + ["--no-chains"] * (not built["chains"])
    config = tuning.operator.config
    for key in (key for key in settings if key in config):
        words += ["--set", f"{key}={config.table[key].format(config[key])}"]
    words += [word for plugin in config.plugins for word in ("--plugin", plugin.path)]
    return shlex.join(map(str, words))


def _summary(tuning: Tuning, rebuild: str, grid: GridOptions) -> str:
    points, best, default = tuning.results.points, tuning.best, tuning.default
    shown = [point for point in points[:_ROWS] if point.ok]
    shown += [default] * (default not in shown) + [point for point in points if point.failed][:_ROWS]
    lines = [[*CHOICES, "cycles", "roofline", ""], *(_row(point, default) for point in shown)]
    utilisation = f", {best.mac_utilisation:.1%} MAC utilisation" if best.mac_utilisation else ""
    rows = {
        "best": f"{best.cycles:,} cycles{utilisation}, equal to NumPy",
        "gain": f"{tuning.gain:.1%} fewer cycles than the default's {default.cycles:,}",
        "rebuild": rebuild,
    }
    if best == default:
        rows["gain"] = "none: the default is the fastest found"
    rows["search"] = "complete" if tuning.complete else "ended by --budget, with candidates left"
    return f"{table(lines)}\n\n{labelled(rows | grid.closing_rows(tuning.results))}"


def _row(point: Point, default: Point) -> list[str]:
    remark = "the default" if point == default else "" if point.ok else outcome(point)
    counts = ["" if count is None else f"{count:,}" for count in (point.cycles, point.bound_cycles)]
    return [*(spell(point.parameters[name]) for name in CHOICES), *counts, remark]


for _name in OPERATORS:
    command.add_command(_subcommand(_name))
