import numpy as np

from coralsim.compiler.graph import Draft, Tensor, total
from coralsim.compiler.graph.functions import centred
from coralsim.compiler.kernels.products.product import Product


def convolution(groups):
    """Of 3x3 windows over 6x7 pixels, from 4 channels a group to 5."""
    random = np.random.default_rng(1)
    weights = random.integers(-127, 128, (groups, 5, 4, 3, 3), np.int8)
    bias = random.integers(-999, 999, (groups, 5), np.int32)
    windows = Tensor.empty((6, 7, groups, 1, 4), np.int8).windows(0, 3).windows(1, 3)
    draft = Draft()
    draft.reduce("add", centred(Tensor.constant(weights), 2) * centred(windows, -7), 3, (total(np.int32) + bias) >> 3)
    return draft.layers[0], weights, bias


def test_a_convolution_has_pixels_as_rows_and_its_weights_on_the_right():
    layer, weights, bias = convolution(2)
    product = Product.of(layer)
    assert (product.batch, product.rows, product.columns, product.depth) == ((2,), (4, 5), (5,), (3, 3, 4))
    assert np.array_equal(product.weights, weights.transpose(0, 1, 3, 4, 2))
    assert np.array_equal(product.start(), bias + 7 * (weights.astype(int) - 2).sum((2, 3, 4)))
    assert [node.operation for node in product.finish.nodes] == ["total", "number", "shift_right"]


def test_stripes_of_a_layer_share_their_constants():
    layer = convolution(1)[0]
    first, second = (Product.of(layer.moved(lambda each, rows=rows: each[rows])) for rows in (slice(1), slice(1, 4)))
    assert first.rows != second.rows
    assert first.key == second.key != Product.of(convolution(1)[0]).key


def test_of_two_activations_the_right_varies_along_the_last_axis():
    a, b = Tensor.empty((3, 1, 8), np.int8), Tensor.empty((1, 5, 8), np.int8)
    draft = Draft()
    draft.reduce("add", centred(b) * centred(a), 1)
    product, swapped = Product.of(draft.layers[0]), Product.of(draft.layers[0], swapped=True)
    assert (product.rows, product.columns, product.weights) == ((3,), (5,), None)
    assert (swapped.rows, swapped.columns) == ((5,), (3,))
