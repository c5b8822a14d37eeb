"""`coralsim run`."""

import json
import sys
from collections import Counter
from contextlib import ExitStack

import click

from coralsim.cli.console import INTERRUPTED, Console, exit_status, summarize
from coralsim.cli.session import RunOptions, run_options
from coralsim.errors import CoralsimError
from coralsim.files import STANDARD_OUTPUT
from coralsim.machine import Result
from coralsim.machine.traces import DispatchTrace, InstructionTrace


@click.command("run")
@run_options
@click.option("--functional", is_flag=True, help="Run without timing: faster, and with no count of cycles.")
@click.option("--check", "checked", is_flag=True, help="Find races, deadlocks and stack overflows, at any timing.")
@click.option("--gdb", type=click.IntRange(0, 65535), metavar="PORT", help="Wait for GDB on this loopback port.")
@click.option("--dispatch-trace", metavar="FILE", help="Write each cycle that dispatched, with its pcs.")
@click.option("--trace", metavar="FILE", help="Write each instruction, with its cycle and what it wrote.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with the guest's output in it.")
@click.option("-q", "--quiet", is_flag=True, help="Print no summary.")
def command(
    options: RunOptions,
    functional: bool,
    checked: bool,
    gdb: int | None,
    dispatch_trace: str | None,
    trace: str | None,
    as_json: bool,
    quiet: bool,
) -> None:
    """Run FILE, which is ELF or source, and count its cycles.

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
    if checked:
        from coralsim.check import check

        check(machine)
    with ExitStack() as stack:
        stack.enter_context(options.dumping(machine))
        if trace:
            machine.attach(InstructionTrace(stack.enter_context(options.open_output(trace)), machine))
        if dispatch_trace:
            dispatches = DispatchTrace(stack.enter_context(options.open_output(dispatch_trace)))
            machine.attach(dispatches)
            stack.callback(dispatches.finish)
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
