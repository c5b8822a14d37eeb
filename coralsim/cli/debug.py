"""`coralsim debug`, and the part of `coralsim run` that serves GDB."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from coralsim.cli import EXIT_BAD_INPUT, EXIT_GUEST_FAILED, EXIT_INTERRUPTED
from coralsim.cli.console import INTERRUPTED, Console, exit_status, summarize
from coralsim.cli.session import RunOptions, run_options
from coralsim.cli.watchers import silence_option, start_checker
from coralsim.machine import Machine, Result
from coralsim.program import read_program_file
from coralsim.text import decoded

if TYPE_CHECKING:
    from coralsim.debug.control.debugger import Debugger
    from coralsim.debug.prompt.session import Session


def _debugger(machine: Machine, max_cycles: int, checked: bool, silences: tuple[str, ...] = ()) -> "Debugger":
    from coralsim.debug.control.debugger import Debugger

    return Debugger(machine, max_cycles, start_checker(machine, checked, silences))


@click.command("debug")
@run_options
@click.option("--check", "checked", is_flag=True, help="Stop at races, deadlocks, stack overflows and errata.")
@silence_option
@click.option("-x", "--script", "scripts", multiple=True, metavar="FILE", help="First run the commands in a file.")
@click.option("-ex", "--execute", "commands", multiple=True, metavar="COMMAND", help="Then run a command.")
@click.option("--batch", "-batch", is_flag=True, help="Then quit, and read no standard input.")
def command(
    options: RunOptions,
    checked: bool,
    silences: tuple[str, ...],
    scripts: tuple[str, ...],
    commands: tuple[str, ...],
    batch: bool,
) -> None:
    """Step through FILE, forward and backward, with GDB's commands.

    Commands come from the terminal, or from a pipe. Without a terminal, the exit status is 2 if a command failed, and
    otherwise that of the run.
    """
    from coralsim.debug.commands.general import run_script
    from coralsim.debug.prompt.session import Quit, Session

    texts = [read_program_file(script) for script in scripts]
    console = Console()
    machine = options.prepare(on_output=console.print_guest_output)

    def write(text: str, err: bool = False) -> None:
        console.end_line()
        click.echo(text, err=err)

    debugger = _debugger(machine, options.max_cycles, checked, silences)
    session = Session(debugger, write, lambda text: write(text, True), lambda result: summarize(machine, result))
    is_interactive = not batch and sys.stdin.isatty()
    status = None
    with options.dumping(machine):
        try:
            with session.catching_interrupts():
                if is_interactive:
                    hint = ", and start to run to main" if machine.program.find_symbol("main") else ""
                    session.say(f"Stopped before the first instruction. Type help for the commands{hint}.")
                    session.execute("frame")
                for name, text in zip(scripts, texts, strict=True):
                    run_script(session, name, text)
                for line in commands:
                    if not session.interrupted:
                        session.execute(line)
                if is_interactive:
                    from coralsim.debug.prompt.terminal import interact

                    interact(session)
            if not is_interactive and not batch and not session.interrupted:
                _run_pipe(session)
        except Quit as end:
            status = end.status
        console.end_line()
    sys.exit(status if status is not None else 0 if is_interactive else _script_status(session))


def _run_pipe(session: "Session") -> None:
    """Run commands from standard input. Ctrl-C stops only the present one, and an empty line repeats a step."""
    for number, line in enumerate(sys.stdin.buffer, 1):
        with session.catching_interrupts():
            session.execute(decoded(line).strip() or session.repeat, f"<stdin>:{number}")


def _script_status(session: "Session") -> int:
    ending = session.debugger.ending
    if session.interrupted:
        return EXIT_INTERRUPTED
    if session.failed:
        return EXIT_BAD_INPUT
    if ending is not None:
        return exit_status(ending)
    return EXIT_GUEST_FAILED if any(each.severity == "error" for each in session.machine.inspect.findings) else 0


def run_under_gdb(machine: Machine, port: int, max_cycles: int, checked: bool, console: Console) -> Result:
    from coralsim.debug.gdb.server import LOOPBACK, serve

    def announce(number: int) -> None:
        click.echo(
            f"coralsim: waiting for GDB; start gdb-multiarch, and type: target remote {LOOPBACK}:{number}", err=True
        )

    debugger = _debugger(machine, max_cycles, checked)
    if not serve(debugger, port, announce):
        return debugger.ending or replace(machine.result, reason=INTERRUPTED)
    if debugger.checker is not None:
        debugger.checker.stop_on_error = False
    debugger.timeline.replay_all_edits()
    return console.run(machine, max_cycles)
