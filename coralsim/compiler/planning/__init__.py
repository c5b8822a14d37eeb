"""The one planner: it cuts work into tiles, gives them slots in the DTCM, and says when each is moved and computed.

A network's stage and a user's loop both become a `Nest`. `estimate` ranks nests, `search` looks for the best tile,
`banks` places the slots, and `schedule` orders the tasks.
"""

from coralsim.compiler.planning.plan import Plan
from coralsim.compiler.planning.planner import Planner

__all__ = ["Plan", "Planner"]
