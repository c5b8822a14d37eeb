import os

from hypothesis import strategies as st

from coralsim.config import load_config

TIMINGS = st.fixed_dictionaries(
    {},
    optional={
        "dram.latency": st.sampled_from([1, 20, 150]),
        "dram.jitter": st.integers(0, 60),
        "dma.jitter": st.integers(0, 60),
        "dma.queue_depth": st.integers(0, 3),
        "dma.burst_bytes": st.sampled_from([16, 64, 1024]),
        "dma.bytes_per_cycle": st.sampled_from([2, 16]),
        "dma.descriptor_cycles": st.integers(0, 30),
        "matrix.block_cycles": st.sampled_from([16, 40, 900]),
        "matrix.start_cycles": st.integers(0, 300),
        "matrix.accumulate_reads": st.booleans(),
        "dtcm.banks": st.sampled_from([1, 2, 4, 8]),
        "dtcm.interleave": st.sampled_from([0, 16, 1024]),
        "lsu.dispatch_width": st.sampled_from([1, 4]),
        "vector.agnostic_ones": st.booleans(),
        "whatif.free_transfers": st.booleans(),
        "whatif.free_matrix": st.booleans(),
    },
)
CHIPS = st.builds(
    load_config,
    st.sampled_from(["chip", "chip-highmem", "chip-vme"]),
    st.fixed_dictionaries(
        {}, optional={"extmem.latency": st.sampled_from([1, 4, 30]), "dma_core.enabled": st.booleans()}
    ),
)
MACHINES = st.builds(load_config, st.none(), TIMINGS) | CHIPS


def examples(count):
    """PIPELINE_EXAMPLES=2000 makes a longer search."""
    return int(os.environ.get("PIPELINE_EXAMPLES", count))


def assert_clean(result):
    """Rows of an odd length cannot all be aligned, so that one warning is allowed."""
    assert result.ok, result.diagnostics
    assert [each for each in result.diagnostics if each.kind != "slow-dma"] == []
