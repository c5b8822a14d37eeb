"""The options that watch a run, which `run` and `profile` share: the checker and the traces."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

from coralsim.cli.options import Function, stacked
from coralsim.cli.session import RunOptions
from coralsim.errors import CoralsimError
from coralsim.files import atomic_writer, claim_outputs
from coralsim.machine import Machine
from coralsim.machine.traces import DispatchTrace, InstructionTrace

if TYPE_CHECKING:
    from coralsim.check import Checker

_SILENCE_HELP = "Leave a kind of finding out of --check, or a symbol, file, FILE:LINE or address as @PLACE, or both."
silence_option = click.option("--silence", "silences", multiple=True, metavar="KIND[@PLACE]", help=_SILENCE_HELP)


def start_checker(machine: Machine, checked: bool, silences: tuple[str, ...]) -> "Checker | None":
    if not checked:
        if silences:
            raise CoralsimError("--silence leaves findings out of --check; add that")
        return None
    from coralsim.check import check

    checker = check(machine)
    checker.silence(*silences)
    return checker


def watch_options(command: Function) -> Function:
    """Add --check, --silence, --dispatch-trace and --trace, as the arguments of `watching`."""
    check_help = "Find races, deadlocks, stack overflows and the chip's errata, at any timing."
    return stacked(
        click.option("--check", "checked", is_flag=True, help=check_help),
        silence_option,
        click.option("--dispatch-trace", metavar="FILE", help="Write each cycle that dispatched, with its pcs."),
        click.option("--trace", metavar="FILE", help="Write each instruction, with its cycle and what it wrote."),
    )(command)


@contextmanager
def watching(
    options: RunOptions,
    machine: Machine,
    checked: bool,
    silences: tuple[str, ...],
    dispatch_trace: str | None,
    trace: str | None,
) -> Iterator[None]:
    """Run the machine inside the block. The traces and the dumps are complete after it."""
    claim_outputs(dispatch_trace, trace)
    start_checker(machine, checked, silences)
    with ExitStack() as stack:
        stack.enter_context(options.dumping(machine))
        if trace:
            machine.attach(InstructionTrace(stack.enter_context(atomic_writer(trace)), machine))
        if dispatch_trace:
            dispatches = DispatchTrace(stack.enter_context(atomic_writer(dispatch_trace)))
            machine.attach(dispatches)
            stack.callback(dispatches.finish)
        yield
