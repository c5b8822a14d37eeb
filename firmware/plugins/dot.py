"""A vector dot product of int8, and a kernel that puts convolutions and fully connected layers on it.

coralsim model --example resnet --plugin dot.py --against no-plugins
"""

import numpy as np

from coralsim.compiler.kernels import dot_products
from coralsim.hardware import instruction, kernel


@instruction("vdot4.vx vd, vs2, rs1", "1011001 vs2 rs1 110 vd 0101011", like="vmacc.vx", sew=32)
def vdot4(vd, vs2, rs1):
    """Each lane adds the products of its four bytes with the four bytes of rs1."""
    inputs = np.frombuffer(rs1.to_bytes(4, "little"), np.int8).astype(np.int32)
    return vd + vs2.view(np.int8).reshape(-1, 4) @ inputs


def add_dots(build, sums, weights, inputs):
    build.vector("vdot4.vx", weights, inputs, into=sums)


@kernel
def products(layer, target):
    return dot_products(layer, target, add_dots)
