"""`coralsim run`."""

import json
import sys
from collections import Counter

import click

from coralsim.cli.console import INTERRUPTED, Console, exit_status, summarize
from coralsim.cli.session import RunOptions, run_options
from coralsim.cli.watchers import watch_options, watching
from coralsim.errors import CoralsimError
from coralsim.files import STANDARD_OUTPUT
from coralsim.machine import Result


@click.command("run", short_help="Run a program, and count its cycles.")
@run_options
@click.option("--functional", is_flag=True, help="Run without timing: faster, and with no count of cycles.")
@watch_options
@click.option("--gdb", type=click.IntRange(0, 65535), metavar="PORT", help="Wait for GDB on this loopback port.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with the guest's output in it.")
@click.option("-q", "--quiet", is_flag=True, help="Print no summary.")
def command(
    options: RunOptions,
    functional: bool,
    checked: bool,
    silences: tuple[str, ...],
    gdb: int | None,
    dispatch_trace: str | None,
    trace: str | None,
    as_json: bool,
    quiet: bool,
) -> None:
    """Run FILE, which is ELF, source or a flat image, and count its cycles.

    An output FILE of - is standard output.
    """
    if functional and dispatch_trace:
        raise CoralsimError("--functional has no cycles for --dispatch-trace to show; drop one, or use --trace")
    if gdb is not None and (functional or trace or dispatch_trace):
        raise CoralsimError("--gdb replays a timed run, so it cannot go with --functional or a trace; drop one")
    outputs = [path for path in (dispatch_trace, trace, *(dump.file for dump in options.dumps)) if path]
    takes_standard_output = any(path in STANDARD_OUTPUT for path in outputs)
    if as_json and takes_standard_output:
        raise CoralsimError("--json needs standard output to itself; send traces and dumps to files")

    console = Console()
    machine = options.prepare(functional=functional, on_output=None if as_json else console.print_guest_output)
    with watching(options, machine, checked, silences, dispatch_trace, trace):
        if gdb is None:
            result = console.run(machine, options.max_cycles)
        else:
            from coralsim.cli.debug import run_under_gdb

            result = run_under_gdb(machine, gdb, options.max_cycles, checked, console)

    if as_json:
        click.echo(json.dumps({**result.to_json(), "machine": machine.config.preset}))
    else:
        if not quiet:
            console.end_line()
        for diagnostic in result.diagnostics:
            click.echo(diagnostic, err=True)
        if not quiet:
            tally = f"\n{'check':15}{_tally(result)}" if checked else ""
            click.echo(summarize(machine, result) + tally, err=takes_standard_output)
    sys.exit(exit_status(result))


def _tally(result: Result) -> str:
    counts = Counter(each.severity for each in result.diagnostics if each.kind not in ("limit", INTERRUPTED))
    parts = [f"{count} {severity}{'s' * (count > 1)}" for severity, count in sorted(counts.items())]
    return ", ".join(parts) or "nothing found"
