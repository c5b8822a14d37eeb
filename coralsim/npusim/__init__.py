"""Stand-ins for upstream's Python simulator and its CoralFlow fixture, which count the hardware's cycles.

Replace `from coralnpu_v2_sim_utils import CoralNPUV2Simulator` by `from coralsim.npusim import CoralNPUV2Simulator`.
"""

from coralsim.npusim.coralflow import CoralFlowFixture, coralflow_test
from coralsim.npusim.simulator import Architecture, CoralNPUV2Simulator

__all__ = ["Architecture", "CoralFlowFixture", "CoralNPUV2Simulator", "coralflow_test"]
