"""What the operators' commands share: generate a program, run it, compare it with NumPy, and report."""

import json
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import click

from coralsim.cli import EXIT_GUEST_FAILED
from coralsim.cli.console import Console, assumed_timing, exit_status
from coralsim.cli.options import Function, machine_options, stacked
from coralsim.cli.session import max_cycles_option
from coralsim.errors import CoralsimError
from coralsim.files import STANDARD_OUTPUT, atomic_writer
from coralsim.machine import Machine
from coralsim.pipeline import PLACEMENTS, Operator, Pipeline, Report

PASSES = ("loop", "slots", "plan", "schedule", "assembly")
SIZE = click.IntRange(min=1)

_NUMBER = "[0-9]{1,18}"


def _parse_tile(_context: click.Context, _parameter: click.Parameter, text: str | None) -> list[int] | None:
    if text is None:
        return None
    sizes = re.split(r"\s*[x, ]\s*", text.strip().lower())
    if not all(re.fullmatch(_NUMBER, size) for size in sizes):
        raise click.BadParameter(f"{text!r} is not sizes with x between them, as in 16x32x64")
    return list(map(int, sizes))


def _parse_slots(_context: click.Context, _parameter: click.Parameter, text: str) -> int | dict[str, int]:
    if re.fullmatch(_NUMBER, text):
        return int(text)
    entries = [re.fullmatch(rf"\s*(\w+)\s*=\s*({_NUMBER})\s*", entry) for entry in text.split(",")]
    if not all(entries):
        raise click.BadParameter(f"{text!r} is neither a count from 1 up, nor counts as in inputs=3,accumulator=1")
    return {entry[1]: int(entry[2]) for entry in entries if entry}


def fusing_options(command: Function) -> Function:
    return stacked(
        click.option("--fused", is_flag=True, help="Add the int32 `bias`, requantize to int8, and apply ReLU."),
        click.option(
            "--shift", type=int, metavar="N", help="Fuse, and shift by N. [default: one that suits the shape]"
        ),
    )(command)


def pipeline_options(tile: str, orders: str = "") -> Callable[[Function], Function]:
    """The options that `generate` takes. `tile` and `orders` are the operator's own spellings."""
    order = click.option("--order", metavar=orders, help="The nesting of the output's axes, outermost first.")
    return stacked(
        click.option(
            "--buffers",
            "slots",
            default="2",
            show_default=True,
            metavar="N|NAME=N,...",
            callback=_parse_slots,
            help="Slots for every buffer, or for inputs, accumulator, output or a buffer by its name.",
        ),
        click.option("--tile", metavar=tile, callback=_parse_tile, help="[default: the cost model's choice]"),
        *([order] if orders else []),
        click.option("--placement", type=click.Choice(PLACEMENTS), default=PLACEMENTS[0], show_default=True),
        click.option(
            "--preload/--no-preload",
            default=None,
            help="Start each load as soon as its slot is free. [default: the cost model's choice]",
        ),
        click.option("--chains/--no-chains", default=True, help="Chain descriptors, or start each by itself."),
        click.option("--strict", is_flag=True, help="Fail on overflow, rather than give up slots."),
        machine_options,
        click.option("-o", "--output", metavar="FILE.s", help="Write the program; - is standard output."),
        click.option("--show", multiple=True, type=click.Choice([*PASSES, "all"]), help="Print what a pass gave."),
        click.option("--run/--no-run", default=True, help="Run and compare with NumPy, or only generate."),
        click.option("--check", is_flag=True, help="Run under the race checker too."),
        click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Of the random operands."),
        max_cycles_option,
        click.option("--json", "as_json", is_flag=True, help="Print one JSON object."),
    )


def generate(
    name: str,
    *,
    output: str | None,
    show: tuple[str, ...],
    run: bool,
    check: bool,
    seed: int,
    max_cycles: int,
    as_json: bool,
    **parameters: Any,
) -> None:
    """`parameters` are those of `Operator`."""
    if as_json and output in STANDARD_OUTPUT:
        raise CoralsimError("--json needs standard output to itself; give -o a file")
    if check and not run:
        raise CoralsimError("--check needs a run; drop it, or --no-run")
    operator = Operator(name, **parameters)
    pipeline = operator.pipeline
    passes = {each: str(getattr(pipeline, each)) for each in PASSES if each in show or "all" in show}
    report = None
    with ExitStack() as stack:
        stream = None if output is None else stack.enter_context(atomic_writer(output))
        if run:
            report = operator.run(seed=seed, check=check, max_cycles=max_cycles, runner=Console().run)
        else:
            Machine(operator.config).load(pipeline.assembly)
        _print(operator, report, passes, as_json, to_error=output in STANDARD_OUTPUT)
        if report and not report.ok:
            sys.exit(exit_status(report.result) or EXIT_GUEST_FAILED)
        if stream:
            stream.write(pipeline.assembly.encode())


def _print(operator: Operator, report: Report | None, passes: dict[str, str], as_json: bool, to_error: bool) -> None:
    if as_json:
        figures = report.to_json() if report else {"lower_bound": operator.pipeline.lower_bound}
        made = {"machine": operator.config.preset, "parameters": operator.parameters, "notes": operator.notes}
        click.echo(json.dumps({**figures, **made, "passes": passes}))
        return
    for name, text in passes.items():
        click.echo(f"== {name}\n{text}\n", err=to_error)
    for diagnostic in report.result.diagnostics if report else ():
        click.echo(diagnostic, err=True)
    rows = _choices(operator) + (_figures(report) if report else [])
    click.echo("\n".join(f"{name:17}{text}" for name, text in rows), err=to_error)


def _choices(operator: Operator) -> list[tuple[str, str]]:
    parameters, pipeline, config = operator.parameters, operator.pipeline, operator.config
    slots = ", ".join(f"{name} {count}" for name, count in pipeline.slot_counts.items())
    order = f", in the order {parameters['order']}" if len(parameters["order"]) > 1 else ""
    return [
        ("operator", operator.title),
        ("machine", ", ".join([config.preset, *(f"{key}={value}" for key, value in config.changes.items())])),
        ("tile", "x".join(map(str, parameters["tile"])) + order),
        *([("slots", slots), ("preloading", "on" if pipeline.preload else "off")] * isinstance(pipeline, Pipeline)),
        *(("note", note) for note in operator.notes),
        ("DTCM", f"{pipeline.dtcm_bytes:,} of {config.dtcm.size:,} bytes"),
    ]


def _figures(report: Report) -> list[tuple[str, str]]:
    result = report.result
    if result.status != "halted":
        return [("result", f"unfinished after {report.cycles:,} cycles: {result.reason}")]
    engines = {"DMA": result.dma_busy_cycles, "matrix engine": result.matrix_busy_cycles}
    busy = ", ".join(f"{name} {(cycles or 0) / report.cycles:.0%}" for name, cycles in engines.items())
    return [
        ("result", f"DIFFERS from NumPy in {report.mismatches:,} elements" if report.mismatches else "equals NumPy"),
        ("cycles", f"{report.cycles:,} (the roofline for this tile is {report.lower_bound:,})"),
        *([("MAC utilisation", f"{report.mac_utilisation:.1%}")] if report.macs else []),
        *([("busy", busy)] if any(engines.values()) else []),
        ("assumed", f"these figures rest on {assumed_timing(result.assumptions)}"),
    ]
