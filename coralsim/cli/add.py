"""`coralsim add`."""

from typing import Any

import click

from coralsim.cli.operators import SIZE, generate, pipeline_options


@click.command("add", short_help="Generate and run an element-wise int8 sum.")
@click.argument("shape", nargs=-1, required=True, type=SIZE, metavar="SIZE...")
@pipeline_options("ELEMENTS")
def command(**arguments: Any) -> None:
    """Generate an element-wise int8 sum, run it, and compare it with NumPy.

    c = a + b, saturating at -128 and 127. All three are int8 arrays of this shape, in DRAM.
    """
    generate("add", **arguments)
