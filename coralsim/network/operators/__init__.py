"""TFLite's operators, each as one record that makes it of the compiler's kinds of layer.

Integer arithmetic is that of TFLite Micro, to the bit. What that lacks follows LiteRT.
"""

from coralsim.network.operators import (
    activations,
    arithmetic,
    control,
    conversions,
    custom,
    indexing,
    logic,
    movement,
    normalization,
    products,
    recurrent,
    reductions,
    resizing,
)
from coralsim.network.operators.node import OPERATORS

FAMILIES = {
    "Products": products,
    "Pools and reductions": reductions,
    "Normalization": normalization,
    "Arithmetic": arithmetic,
    "Activations": activations,
    "Logic": logic,
    "Conversions": conversions,
    "Movement": movement,
    "Indexing": indexing,
    "Resizing": resizing,
    "Recurrent layers": recurrent,
    "Control and state": control,
    "Custom": custom,
}
"""As the manual lists them."""

__all__ = ["FAMILIES", "OPERATORS"]
