"""What a run of a language model gave, and what it cost."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from coralsim.compiler import Code, Spent
from coralsim.compiler.graph import Array
from coralsim.compiler.sizes import ROW_BYTES
from coralsim.machine import Result
from coralsim.program.elf_writer import write_elf

Ending = Literal["stop token", "token limit", "interrupted", "failed"]


class Cost(NamedTuple):
    cycles: int = 0
    macs: int = 0
    ddr_bytes: int = 0
    """Of the operands that lie in DDR, each counted once for a layer."""

    @classmethod
    def of(cls, costs: Iterable["Cost"]) -> "Cost":
        return cls(*map(sum, zip(*costs, strict=True)))


def by_kind(turns: Sequence[Mapping[str, Cost]]) -> dict[str, Cost]:
    kinds = dict.fromkeys(kind for turn in turns for kind in turn)
    return {kind: Cost.of(turn.get(kind, Cost()) for turn in turns) for kind in kinds}


@dataclass(frozen=True)
class Generation:
    text: str
    prompt_tokens: list[int]
    tokens: list[int]
    """The new ones, with the stop token if there was one."""
    ending: Ending
    turns: Sequence[Mapping[str, Cost]] = field(repr=False)
    """For each new token, its cost by kind of layer. The first has the prompt's too."""
    logits: Array = field(repr=False)
    """For each new token, the scores of the whole vocabulary, from the guest's memory."""
    divergences: list[float]
    """For each new token, the KL divergence of its scores from those of float32 after the same tokens."""
    difference: str | None
    """The first layer that differs from the NumPy model of the same arithmetic."""
    weight_bytes: int
    cache_bytes: int
    result: Result = field(repr=False)
    code: Code = field(repr=False)
    spent: Sequence[Spent] = field(repr=False)
    """For each origin of the graph, over all tokens."""

    @property
    def ok(self) -> bool:
        return self.result.ok and self.difference is None

    @property
    def prompt_cycles(self) -> int | None:
        """Until the first new token is chosen; None if the run ended before that."""
        return Cost.of(self.turns[0].values()).cycles if self.turns else None

    @property
    def token_cycles(self) -> list[int]:
        """The cycles of each later token. With `prompt_cycles`, they add up to those of the whole program."""
        return [Cost.of(turn.values()).cycles for turn in self.turns[1:]]

    @property
    def divergence(self) -> float | None:
        return float(np.mean(self.divergences)) if self.divergences else None

    @property
    def bus_limit(self) -> float:
        """The bytes that the core's own bus can bring from DDR in a cycle."""
        return ROW_BYTES / self.code.target.core.read_cycles(self.code.config.ddr)

    def elf(self) -> bytes:
        """The program that was timed. It has the prompt's ids at `input`, and leaves the new ones at `output`."""
        return write_elf(self.code.program([np.array(self.prompt_tokens, np.int32)]), {})

    def to_json(self) -> dict[str, Any]:
        names = ["ok", "text", "prompt_tokens", "tokens", "prompt_cycles", "token_cycles", "ending", "difference"]
        names += "divergence", "weight_bytes", "cache_bytes", "bus_limit"
        layers = {"prompt_layers": self.turns[:1], "token_layers": self.turns[1:]}
        return (
            self.result.to_json()
            | {name: getattr(self, name) for name in names}
            | {key: {kind: each._asdict() for kind, each in by_kind(turns).items()} for key, turns in layers.items()}
            | {"footprint": self.code.footprint.totals()}
        )
