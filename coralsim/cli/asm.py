"""`coralsim asm`."""

from pathlib import Path

import click

from coralsim.cli.defines import warn_of_idle_defines
from coralsim.cli.options import machine_options, source_options
from coralsim.config import Value, load_config
from coralsim.errors import CoralsimError
from coralsim.files import claim_outputs, write_atomically
from coralsim.program.suffixes import is_c, is_cxx, is_source


@click.command("asm")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("-o", "--output", required=True, metavar="OUT.elf", help="The ELF file to write, or a .a library.")
@source_options
@machine_options
def command(
    files: tuple[str, ...],
    output: str,
    defines: dict[str, str],
    include_dirs: tuple[str, ...],
    machine: str | None,
    settings: dict[str, Value],
) -> None:
    """Assemble or compile FILE, and link it into an ELF executable.

    One assembly file needs no compiler. C, C++ and several files together need one.
    """
    if is_source(Path(output)):
        raise CoralsimError(f"the output is an ELF file, so it must not take a source's name, {output}; name another")
    claim_outputs(output)
    config = load_config(machine, settings)
    image: bytes
    if Path(output).suffix == ".a":
        from coralsim.toolchain import compile_archive

        image = compile_archive(files, config, defines, include_dirs)
    elif len(files) > 1 or is_c(Path(files[0])) or is_cxx(Path(files[0])):
        from coralsim.machine.loader import fallback_for
        from coralsim.toolchain import compile_files

        image = compile_files(files, config, defines, include_dirs, fallback_for(config, machine is None))
    else:
        from coralsim.assembler import assemble_file

        assembly = assemble_file(files[0], config, defines=defines, include_dirs=include_dirs)
        for warning in assembly.warnings:
            click.echo(warning, err=True)
        image = assembly.elf()
    for note in getattr(image, "notes", ()):
        click.echo(f"note: {note}", err=True)
    warn_of_idle_defines(files, config, defines, include_dirs)
    write_atomically(output, image)
