"""The command line. The module `coralsim.cli.NAME` holds `coralsim NAME` as its `command`."""

import atexit
import gc
import importlib
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

import coralsim
from coralsim.errors import CoralsimError, CoralsimWarning, suggest
from coralsim.files import guarded

__all__ = ["main"]

COMMANDS = [
    "add",
    "asm",
    "conv3x3",
    "debug",
    "disasm",
    "gemm",
    "generate",
    "header",
    "init",
    "model",
    "pointwise",
    "profile",
    "run",
    "settings",
    "sweep",
    "tune",
]

EXIT_GUEST_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_LIMIT = 3
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141
EXIT_TERMINATED = 143


def _print_message(severity: str, message: str) -> None:
    """A message that starts with its file and line stays as it is, for editors to follow."""
    click.echo(message if f": {severity}: " in message else f"coralsim: {severity}: {message}", err=True)


class LazyGroup(click.Group):
    """Imports only the command that runs, to keep start-up short, and turns bad input into a message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            meant = "model" if cmd_name.lower().endswith(".tflite") else "run"
            hint = f"; did you mean {meant} {cmd_name}?" if "." in cmd_name else suggest(cmd_name, COMMANDS)
            ctx.fail(f"there is no command {cmd_name!r}{hint}")
        command: click.Command = importlib.import_module(f"coralsim.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # Python flushes standard output once more as it exits, which must not fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(EXIT_BROKEN_PIPE)
        except KeyboardInterrupt:
            click.echo("coralsim: interrupted", err=True)
            ctx.exit(EXIT_INTERRUPTED)
        except CoralsimError as error:
            message = str(error)
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        _print_message("error", message)
        ctx.exit(EXIT_BAD_INPUT)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Imports make many objects and no garbage, and looking for some is a tenth of a short run."""
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def _tidy_termination() -> Iterator[None]:
    """SIGTERM unwinds the stack as Ctrl-C does, so that half-written files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(EXIT_TERMINATED))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _print_version(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from importlib.metadata import PackageNotFoundError, version

        try:
            number = version("coralsim")
        except PackageNotFoundError:
            number = "(not installed)"
        reason = coralsim._UNCOMPILED_BECAUSE
        click.echo(f"coralsim {number}, " + (f"uncompiled: {reason}" if reason else "compiled"))
        context.exit()


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version, and whether the core is compiled.",
)
@click.pass_context
def main(context: click.Context) -> None:
    """A cycle-level emulator of the CoralNPU.

    Exit status: 0 for a clean halt, 1 if the guest failed, 2 for bad input, 3 if a limit was reached.
    """
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # NumPy's threads would spin between the references' small products, for a third of a network's CPU time.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    context.with_resource(_rare_collections())
    context.with_resource(guarded())
    context.with_resource(_tidy_termination())
    context.with_resource(warnings.catch_warnings())
    warnings.simplefilter("default", CoralsimWarning)
    warnings.showwarning = lambda message, *_, **__: _print_message("warning", str(message))
