"""`coralsim conv3x3`."""

from typing import Any

import click

from coralsim.cli.operators import SIZE, fusing_options, generate, pipeline_options


@click.command("conv3x3", short_help="Generate and run an int8 3x3 convolution.")
@click.argument("shape", nargs=4, type=SIZE, metavar="H W C F")
@click.option("--padding", type=click.Choice(["same", "valid"]), default="same", show_default=True)
@fusing_options
@pipeline_options("WxFxC", "nyx|yxn")
def command(**arguments: Any) -> None:
    """Generate an int8 3x3 convolution, run it, and compare it with NumPy.

    The image is a[H, W, C], and the F filters are b[3, 3, C, F]. The result is c[H, W, F], or c[H-2, W-2, F] with
    valid padding. All are row-major in DRAM, and c is int32, or int8 if fused with bias[F].
    """
    generate("conv3x3", **arguments)
