"""What a user can choose about generated code."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Options:
    dma: bool = True
    """Otherwise the core moves all data."""
    arena: int | Literal["min"] | None = None
    """A cap on the bytes that a call writes, with its inputs and outputs. A call then overwrites its inputs."""
    function: str | None = None
    """The name of a C function to make, for other firmware, in place of a whole program."""
    sources: tuple[Path, ...] = ()
    """The C and assembly files that define the functions of `External` layers."""
    has_far_ends: bool = False
    """Whether even small inputs and outputs lie outside the DTCM."""
    fuses: bool = True
    has_views: bool = True
    """Whether a copy is left out where its source can lie in its place."""
    choices: Mapping[int, str] = field(default_factory=dict)
    """By a step's position, the plan to take in place of the one with the best estimate."""

    @property
    def has_company(self) -> bool:
        """Whether other code runs on the core too, and needs room there."""
        return bool(self.function or self.sources)
