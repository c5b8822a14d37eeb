"""Where the cycles go: a profile of any program, with no change to it.

report = profile("asm/tile_loop.s")
print(report.bottleneck, report.cycles_by_cause)
print(report.text())
"""

from coralsim.profile.comparison import Comparison
from coralsim.profile.report import Report
from coralsim.profile.session import profile

__all__ = ["Comparison", "Report", "profile"]
