"""A graph with its int64 rewritten computes what NumPy's int64 does."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralsim.compiler.graph import Draft, End, Reduce, Tensor, load, reference, total, where
from coralsim.compiler.graph.functions import centred
from coralsim.compiler.rewriting.wide import without_int64

FUNCTIONS = {
    "add": lambda a, b, n: a + b,
    "subtract": lambda a, b, n: a - b,
    "multiply": lambda a, b, n: a * b,
    "bits": lambda a, b, n: a & b | a ^ 0x123456789,
    "left": lambda a, b, n: a << n,
    "right": lambda a, b, n: a >> n,
    "nearest": lambda a, b, n: (a >> 2).shift_nearest(n.minimum(61)),
    "away": lambda a, b, n: (a >> 2).shift_away(n.minimum(61)),
    "extremes": lambda a, b, n: abs(a.minimum(b)).maximum(n),
    "order": lambda a, b, n: where(a <= b, n, 7) + where(a.equals(b), n, 1) + where(a.differs(0), n, 2),
    "saturate": lambda a, b, n: a.saturate(np.int16),
    "wrap": lambda a, b, n: (a * 3).cast(np.int8),
    "narrow": lambda a, b, n: a.cast(np.int32).cast(np.int64) * b.cast(np.uint32).cast(np.int64) - 5,
}


def assert_same(draft, inputs, output, arrays):
    graph = draft.finish([End("", each) for each in inputs], [End("", output)])
    narrow = without_int64(graph)
    for layer in narrow.layers:
        roots = [layer.result, *([layer.term] if isinstance(layer, Reduce) else [])]
        assert all(node.dtype != np.int64 for root in roots for node in root.nodes)
    halves = [each[..., None].view(np.int32) if each.dtype == np.int64 else each for each in arrays]
    assert reference.call(narrow, halves)[0].tobytes() == reference.call(graph, arrays)[0].tobytes()
    return narrow


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_operation(name):
    random = np.random.default_rng(0)
    a, b = (random.integers(-(2**63), 2**63, 4000) >> random.integers(0, 64, 4000) for _ in range(2))
    b[::7] = a[::7] + random.integers(-1, 2, len(a[::7]))
    draft, inputs = Draft(), [Tensor.empty([4000], np.int64) for _ in range(3)]
    output = draft.map(FUNCTIONS[name](*map(load, inputs)))
    assert_same(draft, inputs, output, [a, b, random.integers(0, 64, 4000)])


@settings(max_examples=40)
@given(st.integers(0, 99), st.sampled_from([5, 600, 3000]), st.sampled_from(["i1", "i2"]), st.booleans(), st.booleans())
def test_sums_of_products_at_their_largest(seed, depth, dtype, is_constant, is_full):
    random, limits = np.random.default_rng(seed), np.iinfo(dtype)
    weights = random.integers(limits.min, limits.min + 2 if is_full else limits.max, (4, depth), dtype)
    values = np.where(weights[:3] < 0, -32768, 32767).astype(np.int16)[:, None]
    draft, source = Draft(), Tensor.empty(values.shape, np.int16)
    other = Tensor.constant(weights) if is_constant else Tensor.empty(weights.shape, dtype)
    biased = total(np.int64) + random.integers(-(most := 1 << seed % 36), most, 4)
    result = (biased * random.integers(2**14, 2**15, 4)).shift_nearest(random.integers(10 + seed % 20, 46, 4))
    term = centred(source, 0, np.int64) * centred(other, 0, np.int64)
    output, count = draft.reduce("add", term, 1, result.cast(np.int32)), 2 - is_constant
    narrow = assert_same(draft, [source, other][:count], output, [values, weights][:count])
    assert all(each.factors for each in narrow.layers if isinstance(each, Reduce))
    assert len(narrow.layers) == 1 or depth > 5 or dtype == "i2"
