"""A built-in operator for one shape and one machine, from plain parameters."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import product
from math import inf
from typing import Any, NamedTuple

from coralsim.compiler.planning.search import Rungs, improved, sizes_along
from coralsim.compiler.targets import target_of
from coralsim.config import load_config
from coralsim.errors import CoralsimError, suggest
from coralsim.machine import DEFAULT_MAX_CYCLES, Machine, Result
from coralsim.pipeline.builtin.definitions import DEFINITIONS, MOST_SHIFT, Problem, default_shift
from coralsim.pipeline.builtin.verify import Report, run_and_compare
from coralsim.pipeline.builtin.whole import Whole
from coralsim.pipeline.compiler import MachineName, Pipeline
from coralsim.pipeline.language.loop import Loop
from coralsim.pipeline.language.spans import positive
from coralsim.pipeline.language.steps import Steps
from coralsim.pipeline.language.storage import tensor_regions
from coralsim.pipeline.placing.plan import DtcmOverflow, capacity
from coralsim.pipeline.placing.slots import DEFAULT_SLOTS, SlotRequest, assign_slots, role_of, unusable_slots

OPERATORS = tuple(DEFINITIONS)
PADDINGS = {"same": 1, "valid": 0}

_FINALISTS = 12
_FINALISTS_OF_A_KIND = 3

Tile = tuple[int, ...]


class Candidate(NamedTuple):
    tile: Tile
    order: str
    pipeline: Pipeline | Whole


class Operator:
    """See the package for the parameters. Nothing is chosen or compiled before it is needed."""

    def __init__(
        self,
        name: str,
        shape: Sequence[int],
        machine: MachineName = None,
        settings: Mapping[str, object] | None = None,
        *,
        fused: bool = False,
        shift: int | None = None,
        padding: str | None = None,
        tile: Sequence[int] | None = None,
        order: str | None = None,
        slots: SlotRequest = DEFAULT_SLOTS,
        placement: str = "banked",
        preload: bool | None = None,
        chains: bool = True,
        strict: bool = False,
    ) -> None:
        if name not in DEFINITIONS:
            hint = suggest(name, OPERATORS) or f"; the operators are {', '.join(OPERATORS)}"
            raise CoralsimError(f"there is no operator {name!r}{hint}")
        self.name = name
        self.config = load_config(machine, settings)
        self._target = target_of(self.config)
        self._definition = DEFINITIONS[name]
        self.shape = _sizes(shape, self._definition.dimensions.split(), f"the shape of {name}")
        self._padding = "same" if padding is None and name == "conv3x3" else padding
        self._problem = Problem(self.shape, self._settle_shift(fused, shift), self._settle_padding())
        self._extents = self._definition.extents(self._problem)
        self._tile = None if tile is None else _sizes(tile, list(self._extents), f"a tile of {name}")
        if order not in (None, *self._definition.orders):
            raise CoralsimError(f"the order of {name} is {' or '.join(self._definition.orders)}, not {order!r}")
        self.orders = self._definition.orders if order is None else (order,)
        self._slots, self._strict = slots, strict
        self._capacity = capacity(self.config, placement)
        self._options: dict[str, Any] = {"placement": placement, "preload": preload, "chains": chains}

    def _settle_shift(self, fused: bool, shift: int | None) -> int | None:
        depth = self._definition.depth
        if not fused and shift is None:
            return None
        if depth is None:
            raise CoralsimError(f"{self.name} has no sums for a bias, ReLU and requantize to be fused to")
        if shift is not None and (not isinstance(shift, int) or not 0 <= shift <= MOST_SHIFT):
            raise CoralsimError(f"the shift is from 0 to {MOST_SHIFT}, not {shift!r}")
        return default_shift(depth(self.shape)) if shift is None else shift

    def _settle_padding(self) -> int:
        if self._padding is None:
            return 0
        if self.name != "conv3x3" or self._padding not in PADDINGS:
            raise CoralsimError(f"{self.name} cannot have the padding {self._padding!r}; conv3x3 takes same or valid")
        if self._padding == "valid" and min(self.shape[:2]) < 3:
            raise CoralsimError(f"a {_spell(self.shape[:2])} image has no room for a 3x3 window: use the padding same")
        return PADDINGS[self._padding]

    @property
    def title(self) -> str:
        fused = "" if self._problem.shift is None else f", with bias, ReLU and a shift by {self._problem.shift}"
        return f"{self.name} {_spell(self.shape)}{f', padding {self._padding}' if self._padding else ''}{fused}"

    @property
    def pipeline(self) -> Pipeline | Whole:
        return self._chosen.pipeline

    @property
    def parameters(self) -> dict[str, Any]:
        """Every choice made, as plain data: `Operator(machine=..., **parameters)` gives the same program."""
        return {
            "name": self.name,
            "shape": list(self.shape),
            "fused": self._problem.shift is not None,
            "shift": self._problem.shift,
            "padding": self._padding,
            "tile": list(self._chosen.tile),
            "order": self._chosen.order,
            "slots": self.pipeline.slot_counts,
            **self._options,
            "preload": self.pipeline.preload,
        }

    @property
    def notes(self) -> list[str]:
        """Each buffer that has fewer slots than were asked for, although it could use them, and why."""
        asked = assign_slots(Steps(self.pipeline.loop), self._slots, self._target).counts
        held = [
            f"{buffer.name} stays while other tiles pass, and the cost model gives it 1 slot, not {count}"
            for buffer, count in asked.items()
            if isinstance(self.pipeline, Pipeline) and self.pipeline.slots.counts[buffer] < count
        ]
        return self.pipeline.notes + held + unusable_slots(self._slots, self._target)

    def candidate_tiles(self) -> list[Tile]:
        """The tiles of whole blocks that fit with these slots, those that the cost model likes best first.

        A buffer that stays while the tiles of an input pass may have to make do with one slot.
        """
        for sizes in self._sizes_to_try():
            found = [each for tile in product(*sizes) for order in self.orders for each in self._variants(order, tile)]
            if found:
                return list(dict.fromkeys(each.tile for each in sorted(found, key=lambda each: each.pipeline.estimate)))
        return []

    def run(
        self,
        *,
        seed: int = 0,
        check: bool = False,
        settings: Mapping[str, object] | None = None,
        max_cycles: int = DEFAULT_MAX_CYCLES,
        runner: Callable[[Machine, int], Result] = Machine.run,
    ) -> Report:
        """Run on random operands, and compare with NumPy. `settings` change the machine, but not the program."""
        machine = Machine(self.config, settings)
        if not settings and self.pipeline.lower_bound > max_cycles:
            raise CoralsimError(
                f"{self.title} takes at least {self.pipeline.lower_bound:,} cycles, and the limit is {max_cycles:,}: "
                "use a smaller shape, or raise --max-cycles"
            )
        return run_and_compare(
            self.pipeline, self._definition, self._problem, machine, seed, check, lambda: runner(machine, max_cycles)
        )

    @cached_property
    def _chosen(self) -> Candidate:
        extents = tuple(self._extents.values())
        tile = tuple(map(min, self._tile or (1,) * len(extents), extents))
        loop = self._describe(extents, self.orders[0])
        tensor_regions(loop.tensors, self.config)
        assign_slots(Steps(loop), self._slots, self._target)
        layer = partial(self._definition.as_layer, self._problem)
        if (self._tile is None or tile == extents) and (whole := Whole.of(loop, layer, self.config)):
            return Candidate(extents, self.orders[0], whole)
        for sizes in self._sizes_to_try() if self._tile is None else ():
            if found := [each for order in self.orders for each in self._explored(sizes, order)]:
                return _best(found)
        fitting, overflows = [], []
        for order in self.orders:
            try:
                fitting.append(
                    Candidate(tile, order, self._compile(self._describe(tile, order), self._slots, self._strict))
                )
            except DtcmOverflow as overflow:
                overflows.append(overflow)
        if not fitting:
            raise min(overflows, key=lambda overflow: overflow.needed)
        return fitting[0] if len(fitting) == 1 else _best(fitting)

    def _sizes_to_try(self) -> list[list[list[int]]]:
        """Parts of a block are for when no whole one fits."""
        granule = self._definition.granule
        return [
            [
                [size for size in sizes_along(extent, granule >> halvings) if size <= self._capacity] or [1]
                for extent in self._extents.values()
            ]
            for halvings in range(granule.bit_length())
        ]

    def _explored(self, sizes: list[list[int]], order: str) -> list[Candidate]:
        """A whole axis changes the loop's structure, so each mix of whole and least is a start."""
        seen, lengths = [], list(map(len, sizes))

        @cache
        def cost(rungs: Rungs) -> float:
            found = self._variants(order, tuple(along[rung] for along, rung in zip(sizes, rungs, strict=True)))
            seen.extend(found)
            return min((each.pipeline.estimate for each in found), default=inf)

        for start in product(*({0, length - 1} for length in lengths)):
            if cost(start) < inf:
                improved(lengths, cost, start, max(lengths))
        return seen

    def _variants(self, order: str, tile: Tile) -> list[Candidate]:
        """As far as they fit: with the slots asked for, then with one for more and more of the held buffers."""
        loop = self._describe(tile, order)
        steps = Steps(loop)
        asked = assign_slots(steps, self._slots, self._target).counts
        requests = [{buffer.name: count for buffer, count in asked.items()}]
        named = self._slots if isinstance(self._slots, Mapping) else {}
        for buffer in [] if self._strict else sorted(asked, key=lambda each: -each.size):
            is_free = buffer.name not in named and role_of(steps, buffer) not in named
            if is_free and asked[buffer] > 1 and steps.is_held(buffer):
                requests.append(requests[-1] | {buffer.name: 1})
        found = []
        for request in requests:
            with suppress(DtcmOverflow):
                found.append(Candidate(tile, order, self._compile(loop, request, strict=True)))
        return found

    def _describe(self, tile: Tile, order: str) -> Loop:
        loop = Loop(self.title)
        self._definition.describe(loop, self._problem, dict(zip(self._extents, tile, strict=True)), order)
        return loop

    def _compile(self, loop: Loop, slots: SlotRequest, strict: bool) -> Pipeline:
        return Pipeline(loop, self.config, slots=slots, strict=strict, **self._options)


def _best(candidates: list[Candidate]) -> Candidate:
    """Placing is slow, so only the likeliest are placed: a few for each mix of slots, as that decides the conflicts."""
    best: Candidate | None = None
    placed: list[tuple[int, ...]] = []
    for candidate in sorted(candidates, key=lambda each: each.pipeline.estimate):
        if best and (len(placed) == _FINALISTS or candidate.pipeline.estimate >= best.pipeline.placed_estimate):
            break
        kind = tuple(candidate.pipeline.slot_counts.values())
        if placed.count(kind) < _FINALISTS_OF_A_KIND:
            placed.append(kind)
            if best is None or candidate.pipeline.placed_estimate < best.pipeline.placed_estimate:
                best = candidate
    assert best is not None
    return best


def _spell(sizes: Sequence[object]) -> str:
    return "x".join(map(str, sizes))


def _sizes(given: Sequence[int], names: list[str], what: str) -> tuple[int, ...]:
    """With no names, any number of sizes will do."""
    if not isinstance(given, Sequence) or not given or (names and len(given) != len(names)):
        wanted = f"{len(names)} size{'s' * (len(names) > 1)} ({', '.join(names)})" if names else "sizes"
        raise CoralsimError(f"{what} is a list of {wanted}, not {given!r}")
    return tuple(positive(size, f"each size in {what}") for size in given)
