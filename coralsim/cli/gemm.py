"""`coralsim gemm`."""

from typing import Any

import click

from coralsim.cli.operators import SIZE, fusing_options, generate, pipeline_options


@click.command("gemm", short_help="Generate and run an int8 matrix product.")
@click.argument("shape", nargs=3, type=SIZE, metavar="M N K")
@fusing_options
@pipeline_options("MxNxK", "mn|nm")
def command(**arguments: Any) -> None:
    """Generate an int8 matrix product, run it, and compare it with NumPy.

    c[M, N] = a[M, K] @ b[K, N]. All are row-major in DRAM, and c is int32, or int8 if fused with bias[N].
    """
    generate("gemm", **arguments)
