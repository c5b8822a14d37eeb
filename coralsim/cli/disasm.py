"""`coralsim disasm`."""

from pathlib import Path

import click

from coralsim.cli.options import machine_options, source_options
from coralsim.config import Value, load_config


@click.command("disasm", short_help="Disassemble FILE.")
@click.argument("file")
@click.option("--data", "with_data", is_flag=True, help="List the data sections too.")
@click.option("--source", "with_source", is_flag=True, help="Show each source line above its code.")
@source_options
@machine_options
def command(
    file: str,
    with_data: bool,
    with_source: bool,
    defines: dict[str, str],
    include_dirs: tuple[str, ...],
    machine: str | None,
    settings: dict[str, Value],
) -> None:
    """Print FILE, which is ELF or source, as text that assembles to the same words."""
    from coralsim.assembler.listing import listing
    from coralsim.machine.loader import made_for, read_program

    config = load_config(machine, settings)
    program = read_program(Path(file), config, defines, include_dirs, machine is None)
    if machine is None:
        config = made_for(program, settings) or config
    for line in listing(program, config, with_data=with_data, with_source=with_source):
        click.echo(line)
