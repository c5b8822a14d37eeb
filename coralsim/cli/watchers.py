"""The options that watch a run, which `run` and `profile` share: the checker and the traces."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import click

from coralsim.cli.options import Function, stacked
from coralsim.cli.session import RunOptions
from coralsim.files import atomic_writer, claim_outputs
from coralsim.machine import Machine
from coralsim.machine.traces import DispatchTrace, InstructionTrace


def watch_options(command: Function) -> Function:
    """Add --check, --dispatch-trace and --trace, as the arguments of `watching`."""
    check_help = "Find races, deadlocks and stack overflows, at any timing."
    return stacked(
        click.option("--check", "checked", is_flag=True, help=check_help),
        click.option("--dispatch-trace", metavar="FILE", help="Write each cycle that dispatched, with its pcs."),
        click.option("--trace", metavar="FILE", help="Write each instruction, with its cycle and what it wrote."),
    )(command)


@contextmanager
def watching(
    options: RunOptions, machine: Machine, checked: bool, dispatch_trace: str | None, trace: str | None
) -> Iterator[None]:
    """Run the machine inside the block. The traces and the dumps are complete after it."""
    claim_outputs(dispatch_trace, trace)
    if checked:
        from coralsim.check import check

        check(machine)
    with ExitStack() as stack:
        stack.enter_context(options.dumping(machine))
        if trace:
            machine.attach(InstructionTrace(stack.enter_context(atomic_writer(trace)), machine))
        if dispatch_trace:
            dispatches = DispatchTrace(stack.enter_context(atomic_writer(dispatch_trace)))
            machine.attach(dispatches)
            stack.callback(dispatches.finish)
        yield
