"""Many runs at once, on this machine's cores or on a Dask cluster, with results that survive a kill.

results = sweep("kernel.s", settings={"dram.latency": [20, 40, 80]}, defines={"TILE": [16, 32]},
                runner=Runner(output="kernel.csv"))
print(results.best.parameters, results.best.cycles)
"""

from coralsim.tuning.results import Point, Results, read_results
from coralsim.tuning.runner import Progress, Runner
from coralsim.tuning.sweeping import sweep

__all__ = ["Point", "Progress", "Results", "Runner", "read_results", "sweep"]
