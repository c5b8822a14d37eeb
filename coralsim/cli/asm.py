"""`coralsim asm`."""

from pathlib import Path

import click

from coralsim.cli.options import machine_options, source_options
from coralsim.config import Value, load_config
from coralsim.errors import CoralsimError
from coralsim.files import write_atomically


@click.command("asm")
@click.argument("file")
@click.option("-o", "--output", required=True, metavar="OUT.elf", help="The ELF file to write.")
@source_options
@machine_options
def command(
    file: str,
    output: str,
    defines: dict[str, str],
    include_dirs: tuple[str, ...],
    machine: str | None,
    settings: dict[str, Value],
) -> None:
    """Assemble and link FILE into an ELF executable."""
    from coralsim.assembler import assemble_file

    assembly = assemble_file(file, load_config(machine, settings), defines=defines, include_dirs=include_dirs)
    if Path(output).exists() and Path(output).samefile(file):
        raise CoralsimError(f"the output {output} is the source file; name another")
    for warning in assembly.warnings:
        click.echo(warning, err=True)
    write_atomically(output, assembly.elf())
