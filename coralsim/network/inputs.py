"""A network's inputs: checked if they are given, and seeded and random if not."""

from collections.abc import Sequence

import numpy as np

from coralsim.errors import CoralsimError
from coralsim.network.graph import Array, Graph, Quantize, Tensor


def random_value(tensor: Tensor, random: np.random.Generator, span: tuple[float, float] = (-1, 1)) -> Array:
    """Any bytes, or floats within `span`."""
    if tensor.dtype == np.float32:
        return random.uniform(*span, tensor.shape).astype(np.float32)
    return random.integers(0, 256, tensor.shape, np.uint8).view(tensor.dtype)


def random_inputs(graph: Graph, seed: int = 0) -> list[Array]:
    """Floats span the range that the model quantizes."""
    random = np.random.default_rng(seed)
    spans = {
        layer.inputs[0]: tuple(np.nan_to_num(layer.thresholds[[0, -1]]).tolist())
        for layer in graph.layers
        if isinstance(layer, Quantize)
    }
    return [random_value(tensor, random, spans.get(tensor, (-1, 1))) for tensor in graph.inputs]


def checked_inputs(graph: Graph, given: Array | Sequence[Array]) -> list[Array]:
    """One array for each input, of exactly its type and shape. Nothing is cast."""
    arrays = list(given) if isinstance(given, (list, tuple)) else [given]
    if not all(isinstance(each, np.ndarray) for each in arrays):
        raise CoralsimError("an input must be a NumPy array, and several inputs a list of arrays")
    if len(arrays) != len(graph.inputs):
        wanted = "; ".join(f"{each.name!r}, {each.dtype} of {each.shape}" for each in graph.inputs)
        raise CoralsimError(f"the model takes {len(graph.inputs)} input(s), and got {len(arrays)}: {wanted}")
    return [_checked(tensor, np.asarray(array)) for tensor, array in zip(graph.inputs, arrays, strict=True)]


def _checked(tensor: Tensor, array: Array) -> Array:
    same_type = array.dtype.newbyteorder("=") == tensor.dtype
    if not same_type or array.shape != tensor.shape:
        message = (
            f"the input {tensor.name!r} is {tensor.dtype} of {tensor.shape}, and got {array.dtype} of {array.shape}"
        )
        if not same_type and tensor.scale:
            message += f". To quantize a real x: round(x / {tensor.scale:.9g}) + {tensor.zero_point}, clipped"
        elif (1, *array.shape) == tensor.shape:
            message += ". Add the batch axis, as in x[None]"
        raise CoralsimError(message)
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise CoralsimError(f"the input {tensor.name!r} holds a NaN, which has no quantized value")
    return np.array(array, tensor.dtype, order="C")
