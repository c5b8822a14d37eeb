"""What a machine offers the compiler: its multipliers, the ways to move bytes, and what those cost."""

from coralsim.compiler.targets.movers import Move
from coralsim.compiler.targets.target import Multiplier, Target, target_of

__all__ = ["Move", "Multiplier", "Target", "target_of"]
