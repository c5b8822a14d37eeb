"""Many runs at once, on this machine's cores or on a Dask cluster, with results that survive a kill.

results = sweep("kernel.s", settings={"dram.latency": [20, 40, 80]}, defines={"TILE": [16, 32]},
                runner=Runner(output="kernel.csv"))
print(results.best.parameters, results.best.cycles)
print(tune("gemm", (256, 256, 256)).operator.pipeline.assembly)
"""

from typing import TYPE_CHECKING, Any

from coralsim.tuning.results import Point, Results, read_results
from coralsim.tuning.runner import Progress, Runner
from coralsim.tuning.sweeping import sweep

if TYPE_CHECKING:
    from coralsim.tuning.search import Tuning, tune

__all__ = ["Point", "Progress", "Results", "Runner", "Tuning", "read_results", "sweep", "tune"]


def __getattr__(name: str) -> Any:
    """The search brings NumPy and the pipeline compiler, which would slow the start of each worker of a sweep."""
    if name not in ("Tuning", "tune"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from coralsim.tuning import search

    return getattr(search, name)
