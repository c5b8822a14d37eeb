"""`coralsim header`."""

import click

from coralsim.cli.options import machine_options
from coralsim.config import Value, load_config
from coralsim.errors import CoralsimError
from coralsim.files import claim_outputs, write_atomically


@click.command("header")
@click.option("-o", "--output", metavar="OUT.h", help="The file to write, in place of standard output.")
@machine_options
def command(output: str | None, machine: str | None, settings: dict[str, Value]) -> None:
    """Write the C header for what plug-ins add.

    C that coralsim builds finds it as <coralnpu_plugins.h>, so this is for a build of your own.
    """
    from coralsim.program.plugin_header import c_header

    claim_outputs(output)
    config = load_config(machine, settings)
    if config.additions is None:
        raise CoralsimError("the machine has no plug-in to write a header for; name one with --plugin FILE.py")
    if output is None:
        click.echo(c_header(config), nl=False)
    else:
        write_atomically(output, c_header(config))
