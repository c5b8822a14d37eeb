"""What a user can choose about generated code."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Options:
    dma: bool = True
    """Otherwise the core moves all data."""
    arena: int | Literal["min"] | None = None
    """A cap on the bytes that a call writes, with its inputs and outputs. A call then overwrites its inputs."""
    function: str | None = None
    """The name of a C function to make, for other firmware, in place of a whole program."""
    fuses: bool = True
    has_views: bool = True
    """Whether a copy is left out where its source can lie in its place."""
    choices: Mapping[int, str] = field(default_factory=dict)
    """By a step's position, the plan to take in place of the one with the best estimate."""
