"""`coralsim pointwise`."""

from typing import Any

import click

from coralsim.cli.operators import SIZE, fusing_options, generate, pipeline_options


@click.command("pointwise", short_help="Generate and run an int8 1x1 convolution.")
@click.argument("shape", nargs=4, type=SIZE, metavar="H W C F")
@fusing_options
@pipeline_options("PIXELSxFxC", "mn|nm")
def command(**arguments: Any) -> None:
    """Generate an int8 1x1 convolution, run it, and compare it with NumPy.

    c[H, W, F] = a[H, W, C] @ b[C, F]. All are row-major in DRAM, and c is int32, or int8 if fused with bias[F].
    """
    generate("pointwise", **arguments)
