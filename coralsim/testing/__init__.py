"""Property tests for kernels and shells, with pytest and Hypothesis.

@for_all(tensors(np.int8, ragged_sizes(16)), timings())
def test_negate(values, timing):
    arguments = values, Output(np.int8, len(values)), len(values)
    assert_equals_reference(negate, arguments, lambda values, count: -values, timing=timing)
"""

import importlib.util

if importlib.util.find_spec("hypothesis") is None:
    raise ModuleNotFoundError("coralsim.testing needs coralsim's testing extra: pip install pytest hypothesis")

from coralsim.machine import Buffer
from coralsim.testing.arguments import InOut, Output
from coralsim.testing.failures import PropertyFailure
from coralsim.testing.guest import Guest, Run
from coralsim.testing.properties import (
    assert_equals_reference,
    assert_stays_in_buffers,
    assert_timing_independent,
    assert_within_cycles,
)
from coralsim.testing.strategies import alignments, for_all, ragged_shapes, ragged_sizes, tensors, timings

__all__ = [
    "Buffer",
    "Guest",
    "InOut",
    "Output",
    "PropertyFailure",
    "Run",
    "alignments",
    "assert_equals_reference",
    "assert_stays_in_buffers",
    "assert_timing_independent",
    "assert_within_cycles",
    "for_all",
    "ragged_shapes",
    "ragged_sizes",
    "tensors",
    "timings",
]
