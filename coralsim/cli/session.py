"""What every command that runs a program shares: its options, its inputs and its dumps.

@click.command("NAME")
@run_options
def command(options: RunOptions) -> None:
    machine = options.prepare()
    with options.dumping(machine):
        result = Console().run(machine, options.max_cycles)
"""

import functools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import click

from coralsim.cli.data_files import doubts_about, read_data_file
from coralsim.cli.defines import warn_of_idle_defines
from coralsim.cli.options import Function, machine_options, named_plugins, source_options, stacked
from coralsim.config import PRESETS, SETTINGS, Value, parse_assignments, parse_integer
from coralsim.config.config import settings_table
from coralsim.errors import CoralsimError, CoralsimWarning, suggest
from coralsim.files import atomic_writer, claim_outputs, note_input
from coralsim.machine import DEFAULT_MAX_CYCLES, Machine
from coralsim.program import read_program_file


class Load(NamedTuple):
    where: str
    file: str


class Dump(NamedTuple):
    where: str
    size: int | None
    file: str


def is_model(file: str) -> bool:
    return file.lower().endswith(".tflite")


NO_PLUGINS = "no-plugins"


class Variant(NamedTuple):
    """What --against can change."""

    file: str
    machine: str | None
    settings: dict[str, Value]
    defines: dict[str, str]


def varied(variant: Variant, changes: Iterable[str]) -> Variant:
    for change in changes:
        if change.lower() in PRESETS or change.lower().endswith(".toml"):
            variant = variant._replace(machine=change)
        elif change == NO_PLUGINS:
            variant = variant._replace(
                settings={key: each for key, each in variant.settings.items() if key in SETTINGS}
            )
        elif change.startswith("-D"):
            name, equals, value = change[2:].strip().partition("=")
            if not name.isidentifier():
                raise CoralsimError(f"--against {change} is not -DNAME or -DNAME=VALUE")
            variant = variant._replace(defines={**variant.defines, name: value if equals else "1"})
        elif Path(change).exists():
            variant = variant._replace(file=change)
        elif "=" in change:
            variant = variant._replace(
                settings={**variant.settings, **parse_assignments([change], settings_table(named_plugins()))}
            )
        else:
            hint = suggest(change, [*PRESETS, NO_PLUGINS])
            raise CoralsimError(f"--against {change} is no file, no preset, no KEY=VALUE and no -DNAME{hint}")
    return variant


@dataclass(frozen=True)
class RunOptions:
    file: str
    linked: tuple[str, ...]
    defines: dict[str, str]
    include_dirs: tuple[str, ...]
    machine: str | None
    settings: dict[str, Value]
    loads: tuple[Load, ...]
    dumps: tuple[Dump, ...]
    max_cycles: int
    files: str | None
    stdin: str | None

    def prepare(self, **keywords: Any) -> Machine:
        """A machine with the program and every --load in it. `keywords` go to `Machine`."""
        stdin = b"" if self.stdin is None else read_program_file(self.stdin)
        if is_model(self.file):
            from coralsim.network import compile_model

            if self.linked or self.defines:
                raise CoralsimError(f"{self.file} is a network, so it takes no -D and no files to link")
            note_input(self.file)
            network = compile_model(self.file, self.machine, self.settings)
            machine = Machine(network.config, files=self.files, stdin=stdin, **keywords)
            machine.load(replace(network.program(), name=self.file))
        else:
            machine = Machine(self.machine, self.settings, files=self.files, stdin=stdin, **keywords)
            source = [self.file, *self.linked] if self.linked else Path(self.file)
            machine.load(source, defines=self.defines, include_dirs=self.include_dirs)
            warn_of_idle_defines([self.file, *self.linked], machine.config, self.defines, self.include_dirs)
        for load in self.loads:
            with _blaming(option := f"--load {load.where}={load.file}"):
                data = read_data_file(load.file)
                for doubt in doubts_about(machine.program, load.where, load.file, data):
                    warnings.warn(f"{option}: {doubt}", CoralsimWarning, stacklevel=1)
                machine.write(load.where, data)
        return machine

    @contextmanager
    def dumping(self, machine: Machine) -> Iterator[None]:
        """Write every --dump after the block. A mistake in one is found before it, not after a long run."""
        claim_outputs(*(dump.file for dump in self.dumps))
        with ExitStack() as stack:
            streams = []
            for dump in self.dumps:
                with _blaming(f"--dump {dump.where}"):
                    machine.read_bytes(dump.where, dump.size)
                streams.append(stack.enter_context(atomic_writer(dump.file)))
            yield
            for dump, stream in zip(self.dumps, streams, strict=True):
                if dump.file.lower().endswith(".npy"):
                    import numpy

                    numpy.save(stream, machine.read(dump.where, shape=dump.size))
                else:
                    stream.write(machine.read_bytes(dump.where, dump.size))


@contextmanager
def _blaming(option: str) -> Iterator[None]:
    try:
        yield
    except CoralsimError as error:
        raise CoralsimError(f"{option}: {error}") from None


def _parse_loads(_context: click.Context, _parameter: click.Parameter, texts: tuple[str, ...]) -> tuple[Load, ...]:
    loads = []
    for text in texts:
        where, _, file = text.partition("=")
        if not where or not file:
            raise click.BadParameter(f"{text!r} is not WHERE=FILE, as in input=image.npy")
        loads.append(Load(where, _expand_home(file)))
    return tuple(loads)


def _parse_dumps(_context: click.Context, _parameter: click.Parameter, texts: tuple[str, ...]) -> tuple[Dump, ...]:
    dumps = []
    for text in texts:
        place, _, file = text.partition("=")
        where, colon, size_text = place.partition(":")
        size = parse_integer(size_text) if colon else None
        if not where or not file or (colon and (size is None or size < 0)):
            raise click.BadParameter(f"{text!r} is not WHERE:BYTES=FILE, as in out:2048=out.bin")
        dumps.append(Dump(where, size, _expand_home(file)))
    return tuple(dumps)


def _expand_home(file: str) -> str:
    """Shells leave a ~ alone in the middle of an argument."""
    return os.path.expanduser(file)  # noqa: PTH111 (Path would drop the ./ of ./-)


def parse_cycles(_context: click.Context | None, _parameter: click.Parameter | None, text: str | None) -> int | None:
    if text is None:
        return None
    count = parse_integer(text.replace(",", "_"))
    if count is None or not text.strip().lower().startswith("0x") and text.strip()[-1].isalpha():
        # A count of cycles is decimal, so 2M would be a surprise as a power of 1024.
        mantissa, _, exponent = text.lower().partition("e")
        scientific = mantissa.replace(".", "", 1).isdecimal() and exponent.isdecimal() and len(text) < 20
        count = int(min(float(text), 1e18)) if scientific else None
    if count is None or count < 1:
        raise click.BadParameter(f"{text!r} is not a positive count, such as 1000000 or 1e6")
    return count


max_cycles_option = click.option(
    "--max-cycles",
    default=f"{DEFAULT_MAX_CYCLES:,}",
    show_default=True,
    metavar="N",
    callback=parse_cycles,
    help="Give up after this many cycles.",
)


def input_options(command: Function) -> Function:
    """Add --load, --max-cycles, --files and --stdin, under their names in `RunOptions`."""
    return stacked(
        click.option(
            "--load",
            "loads",
            multiple=True,
            metavar="WHERE=FILE",
            callback=_parse_loads,
            help="Put raw bytes or a .npy array at a symbol or an address before the run.",
        ),
        max_cycles_option,
        click.option("--files", metavar="DIR", help="Let the guest open files inside this folder."),
        click.option("--stdin", metavar="FILE", help="The guest's standard input."),
    )(command)


def run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add FILE and the options of `RunOptions`, and pass them to the command as its `options`."""

    @click.argument("file")
    @click.argument("linked", nargs=-1, metavar="[FILE TO LINK]...")
    @source_options
    @machine_options
    @input_options
    @click.option(
        "--dump",
        "dumps",
        multiple=True,
        metavar="WHERE:BYTES=FILE",
        callback=_parse_dumps,
        help="Save memory after the run.",
    )
    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        options = RunOptions(**{field.name: arguments.pop(field.name) for field in fields(RunOptions)})
        command(options=options, **arguments)

    return with_options
