"""The ways to build one operator, and the order in which a search meets them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from coralsim.config import Config
from coralsim.pipeline import DtcmOverflow, Operator
from coralsim.tuning.results import Parameters

CHOICES = ("tile", "order", "slots", "placement", "preload")
MOST_SLOTS = 3
PLACEMENTS = ("banked", "packed")
ANY = "any"


class Tiling(NamedTuple):
    """Its roofline, `bound`, holds for every candidate with this tile and order."""

    tile: tuple[int, ...]
    order: str
    bound: int

    @property
    def parameters(self) -> Parameters:
        return dict.fromkeys(CHOICES, ANY) | {"tile": "x".join(map(str, self.tile)), "order": self.order}


class Candidate(NamedTuple):
    tiling: Tiling
    slots: tuple[tuple[str, int], ...]
    placement: str
    preload: bool

    @classmethod
    def of(cls, operator: Operator) -> "Candidate":
        chosen = operator.parameters
        tiling = Tiling(tuple(chosen["tile"]), chosen["order"], operator.pipeline.lower_bound)
        return cls(tiling, tuple(chosen["slots"].items()), chosen["placement"], chosen["preload"])

    @property
    def choices(self) -> dict[str, Any]:
        """The keywords that make `Operator` build this candidate."""
        values = (self.tiling.tile, self.tiling.order, dict(self.slots), self.placement, self.preload)
        return dict(zip(CHOICES, values, strict=True))

    @property
    def parameters(self) -> Parameters:
        slots = ",".join(f"{name}={count}" for name, count in self.slots)
        return {**self.tiling.parameters, "slots": slots, "placement": self.placement, "preload": self.preload}


def choices_at(parameters: Parameters) -> dict[str, Any]:
    """The inverse of `Candidate.parameters`, for a point that was stored."""
    slots = (each.split("=") for each in str(parameters["slots"]).split(","))
    tile = tuple(map(int, str(parameters["tile"]).split("x")))
    return {**parameters, "tile": tile, "slots": {name: int(count) for name, count in slots}}


@dataclass(frozen=True)
class Space:
    """`fixed` are the keywords of `Operator` that the user gave. The search leaves those alone."""

    name: str
    shape: tuple[int, ...]
    config: Config
    fixed: Mapping[str, Any]

    def operator(self, **choices: Any) -> Operator:
        return Operator(self.name, self.shape, self.config, **{**self.fixed, **choices})

    def tiles(self) -> list[tuple[int, ...]]:
        loosest = self.operator(slots=self.fixed.get("slots", 1))
        return [tuple(loosest.parameters["tile"])] if "tile" in self.fixed else loosest.candidate_tiles()

    def first_looks(self, tile: tuple[int, ...]) -> list[tuple[float, Candidate]]:
        """For each order that gives another loop: the cost model's guess, with the default slots as far as they fit."""
        by_loop: dict[str, tuple[float, Candidate]] = {}
        for order in self.operator().orders:
            with suppress(DtcmOverflow):
                operator = self.operator(tile=tile, order=order)
                by_loop.setdefault(str(operator.pipeline.loop), (operator.pipeline.estimate, Candidate.of(operator)))
        return list(by_loop.values())

    def likeliest(self, candidate: Candidate) -> Candidate:
        """Its tiling with one or two slots a buffer, as the cost model likes best; of equals, with the fewest."""
        if "slots" in self.fixed:
            return candidate
        counts = sorted(product((1, 2), repeat=len(candidate.slots)), key=sum)
        return min(self._with_counts(candidate, counts), key=lambda each: each[0])[1]

    def neighbours(self, candidate: Candidate) -> Iterator[Candidate]:
        """The candidates that differ in one choice. Such steps lead to every candidate of its tiling."""
        if "preload" not in self.fixed:
            other = candidate._replace(preload=not candidate.preload)
            if len({str(self.operator(**each.choices).pipeline.schedule) for each in (candidate, other)}) > 1:
                yield other
        if "slots" not in self.fixed:
            now = [count for _, count in candidate.slots]
            steps = [
                (*now[:index], count + step, *now[index + 1 :])
                for step in (1, -1)
                for index, count in enumerate(now)
                if 1 <= count + step <= MOST_SLOTS
            ]
            yield from (each for _, each in self._with_counts(candidate, steps))
        if "placement" not in self.fixed:
            yield from (candidate._replace(placement=each) for each in PLACEMENTS)

    def _with_counts(self, candidate: Candidate, counts: list[tuple[int, ...]]) -> Iterator[tuple[float, Candidate]]:
        for each in counts:
            slots = {name: count for (name, _), count in zip(candidate.slots, each, strict=True)}
            with suppress(DtcmOverflow):
                operator = self.operator(**{**candidate.choices, "slots": slots, "strict": True})
                yield operator.pipeline.estimate, Candidate.of(operator)
