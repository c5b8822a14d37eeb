"""`coralsim profile`."""

import io
import json
import shutil
import sys
from contextlib import ExitStack
from dataclasses import replace

import click

from coralsim.cli.console import INTERRUPTED, Console, exit_status
from coralsim.cli.session import RunOptions, Variant, run_options, varied
from coralsim.cli.watchers import watch_options, watching
from coralsim.errors import CoralsimError
from coralsim.files import STANDARD_OUTPUT, atomic_writer, claim_outputs
from coralsim.machine import Machine, Result
from coralsim.profile import Comparison, Report
from coralsim.profile.report import DEFAULT_ROWS
from coralsim.profile.session import profile_with
from coralsim.profile.views.perfetto import write_trace
from coralsim.profile.views.terminal import call_list

_WIDTHS = (60, 120)


def _parse_range(
    _context: click.Context, _parameter: click.Parameter, text: str | None
) -> tuple[int | None, ...] | None:
    if text is None:
        return None
    try:
        ends = [float(end.replace(",", "")) if end.strip() else None for end in text.split(":")]
    except ValueError:
        ends = []
    if len(ends) != 2 or not all(end is None or end.is_integer() for end in ends):
        raise click.BadParameter(f"{text!r} is not FIRST:END, as in 1000:2000, 1e6: or :500")
    return tuple(None if end is None else int(end) for end in ends)


def _options_of_b(options: RunOptions, changes: tuple[str, ...]) -> RunOptions:
    first = Variant(options.file, options.machine, options.settings, options.defines)
    return replace(options, **varied(first, changes)._asdict())


@click.command("profile")
@run_options
@watch_options
@click.option("--function", metavar="NAME", help="Count only from each call of this function or label to its return.")
@click.option("--cycles", metavar="FIRST:END", callback=_parse_range, help="Count only this range of cycles.")
@click.option("--what-if", is_flag=True, help="Rerun with free transfers, free matrix jobs and no bank conflicts.")
@click.option(
    "--against",
    multiple=True,
    metavar="B",
    help="Compare with another program, machine, KEY=VALUE or -DNAME. Several make up one B.",
)
@click.option("--calls", multiple=True, metavar="NAME", help="List each call of the functions that NAME fits.")
@click.option("--calls-from", multiple=True, metavar="NAME", help="List each call that they make, such as a layer's.")
@click.option("--annotate", is_flag=True, help="Add the disassembly, with the cycles of each instruction.")
@click.option("--pipeline", is_flag=True, help="Add a few dozen instructions, cycle by cycle.")
@click.option(
    "--top",
    type=click.IntRange(min=1),
    default=DEFAULT_ROWS,
    show_default=True,
    metavar="N",
    help="The functions, labels and lines to list.",
)
@click.option("--html", metavar="FILE", help="Write the report as one offline page.")
@click.option("--svg", metavar="FILE", help="Write the timeline as a picture.")
@click.option("--perfetto", metavar="FILE", help="Write a trace for ui.perfetto.dev.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with the guest's output in it.")
@click.option("-q", "--quiet", is_flag=True, help="Print no report.")
def command(
    options: RunOptions,
    checked: bool,
    silences: tuple[str, ...],
    dispatch_trace: str | None,
    trace: str | None,
    function: str | None,
    cycles: tuple[int | None, int | None] | None,
    what_if: bool,
    against: tuple[str, ...],
    calls: tuple[str, ...],
    calls_from: tuple[str, ...],
    annotate: bool,
    pipeline: bool,
    top: int,
    html: str | None,
    svg: str | None,
    perfetto: str | None,
    as_json: bool,
    quiet: bool,
) -> None:
    """Run FILE, which is ELF or source, and show where its cycles go.

    An output FILE of - is standard output.
    """
    written = (html, svg, perfetto)
    outputs = [path for path in (*written, dispatch_trace, trace, *(dump.file for dump in options.dumps)) if path]
    takes_standard_output = any(path in STANDARD_OUTPUT for path in outputs)
    if as_json and takes_standard_output:
        raise CoralsimError("--json needs standard output to itself; send pages, traces and dumps to files")
    other = _options_of_b(options, against) if against else None
    claim_outputs(*written)

    console = Console()
    machine = options.prepare(on_output=None if as_json or takes_standard_output else console.print_guest_output)
    other_machine = other.prepare() if other else None

    for name in (*calls, *calls_from):
        if not machine.program.symbols_named(name):
            machine.program.symbol(name)  # refuses it before the run

    def run(running: Machine, limit: int) -> Result:
        result = console.run(running, limit)
        # Only the first run leaves something to report when it is cut short.
        if result.reason == INTERRUPTED and running is not machine:
            raise KeyboardInterrupt
        return result

    with ExitStack() as stack:
        page, picture, slices = (path and stack.enter_context(atomic_writer(path)) for path in written)
        with watching(options, machine, checked, silences, dispatch_trace, trace):
            reports = [profile_with(run, machine, function, cycles, what_if, bool(perfetto), options.max_cycles)]
        shown: Report | Comparison = reports[0]
        if other_machine and reports[0].result.reason != INTERRUPTED:
            reports.append(profile_with(run, other_machine, function, cycles, what_if, False, options.max_cycles))
            shown = Comparison(reports[0], reports[1])
            shown.names = (shown.names[0], " ".join([shown.names[1], *(each for each in against if each[:2] == "-D")]))
        if page:
            page.write(shown.html().encode())
        if picture:
            picture.write(shown.svg().encode())
        if slices:
            write_trace(reports[0], slices)

    listed = [*map(reports[0].calls_to, calls), *map(reports[0].calls_from, calls_from)]
    if as_json:
        asked = {"calls": [vars(call) for each in listed for call in each]} if listed else {}
        click.echo(json.dumps(shown.to_json() | asked))
    else:
        console.end_line()
        for report in reports:
            for diagnostic in report.result.diagnostics:
                click.echo(diagnostic, err=True)
        if not quiet:
            width = min(max(shutil.get_terminal_size((100, 24)).columns, _WIDTHS[0]), _WIDTHS[1])
            parts = [shown.text(top, width)]
            parts += [call_list(reports[0], each) for each in listed]
            parts += [report.annotated() for report in reports if annotate]
            parts += [report.pipeline() for report in reports if pipeline]
            if isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(errors="replace")  # not every encoding has the timeline's blocks
            click.echo("\n\n".join(parts), err=takes_standard_output)
    sys.exit(max(exit_status(report.result) for report in reports))
