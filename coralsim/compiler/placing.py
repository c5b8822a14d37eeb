"""Settles what runs and where everything lies: the steps, their memory, their plans, and their routines."""

from collections.abc import Sequence
from typing import NamedTuple

from coralsim.compiler.emission.entries import frame_bytes
from coralsim.compiler.emission.overlays import Routines
from coralsim.compiler.emission.table import Call
from coralsim.compiler.graph import Graph, Layer, Map, Tensor, load, number
from coralsim.compiler.memory import Fit, Layout, Limits, fits
from coralsim.compiler.options import Options
from coralsim.compiler.selection import Selected, Selector
from coralsim.compiler.steps import Step
from coralsim.compiler.targets import Target
from coralsim.errors import CoralsimError

RESET = -1
"""The position of the steps that set state back."""

# A whole program needs no stack, but linker scripts insist on one.
_LINKER_STACK = 1024 + 64
_SMALL_DTCM = 64 << 10
# A function takes the first of these shares of the ITCM that will do, so that two can link into one program.
_ITCM_SHARES = (3 / 8, 3 / 4, 15 / 16)
# While code does not fit, routines are priced ever higher, in cycles a byte.
_PRICES = (0.02, 1.0, 8.0, 64.0, 4096.0)
_OVERLAY_CYCLES_PER_BYTE, _NEGLIGIBLE = 1.2, 0.001


class CodeTooLarge(CoralsimError):
    """For the ITCM."""


class Placed(NamedTuple):
    layout: Layout
    selected: Sequence[Selected]
    routines: Routines
    calls: Sequence[tuple[Step, Sequence[Call]]]
    spare_code_bytes: int

    @property
    def cycles(self) -> float:
        planned = sum(each.plan.cycles for each in self.selected if each.plan)
        return planned + _OVERLAY_CYCLES_PER_BYTE * self.routines.overlaid_bytes

    @property
    def overlay_share(self) -> float:
        """The share of the cycles that goes to bringing routines to the ITCM."""
        return _OVERLAY_CYCLES_PER_BYTE * self.routines.overlaid_bytes / max(self.cycles, 1)


def stack_bytes(target: Target, options: Options) -> int:
    return frame_bytes(target) if options.function else 0


def limits_of(target: Target, options: Options) -> Limits:
    size, arena = target.config.dtcm.size, options.arena
    cap = None if arena is None else 0 if arena == "min" else max(0, arena - stack_bytes(target, options))
    if not options.has_company:
        free = size - _LINKER_STACK & -32
        return Limits(free, free, free, cap, cap is not None, owns_dtcm=True, has_far_ends=options.has_far_ends)
    # Other firmware needs a stack and data of its own. Functions share their arena, but nothing else.
    shares = (5 / 8, 1 / 16) if size <= _SMALL_DTCM else (3 / 4, 3 / 4)
    return Limits(
        size * 3 // 4, int(size * shares[0]), int(size * shares[1]), cap, bool(options.function) or cap is not None
    )


def least_arena(graph: Graph, steps: Sequence[Step], target: Target, options: Options) -> int:
    limits = limits_of(target, options)._replace(written=0, shares_ends=True)
    return fits(graph, steps, target.config, limits)[0].nbytes + stack_bytes(target, options)


def require_within_cap(least: int, options: Options) -> None:
    if isinstance(cap := options.arena, int) and least > cap:
        raise CoralsimError(f"an arena of {cap:,} bytes is too small: the least that would do is {least:,}")


def place(graph: Graph, steps: Sequence[Step], selector: Selector, options: Options, entry_bytes: int) -> Placed:
    target = selector.target
    ways = fits(graph, steps, target.config, limits_of(target, options))
    require_within_cap(ways[0].nbytes + stack_bytes(target, options), options)
    return min((_planned(graph, each, selector, options, entry_bytes) for each in ways), key=lambda each: each.cycles)


def _planned(graph: Graph, fit: Fit, selector: Selector, options: Options, entry_bytes: int) -> Placed:
    config, limits = selector.target.config, limits_of(selector.target, options)
    steps = [*fit.steps, *(Step(layer, RESET) for layer in _resets(fit.steps) if options.function)]
    needed = 0
    for share in _ITCM_SHARES if options.has_company else [1]:
        room, tried = int(config.itcm.size * share) - entry_bytes, []
        for price in _PRICES:
            layout = Layout(graph, steps, config, limits, fit.near_share)
            selected = selector.select(steps, layout, options.choices, price)
            routines = Routines(selected, selector.planner, room)
            if (needed := routines.needed) <= room:
                spare = 0 if routines.overlaid else room - needed
                tried.append(Placed(layout, selected, routines, routines.calls(selected), spare))
            if tried and (tried[-1].cycles > tried[0].cycles or tried[-1].overlay_share < _NEGLIGIBLE):
                break
        if tried:
            return min(tried, key=lambda each: each.cycles)
    advice = "" if options.dma else "; with the DMA, routines could be brought in by turns"
    raise CodeTooLarge(
        f"the code needs {needed + entry_bytes:,} bytes of ITCM, and {config.preset} has {config.itcm.size:,}{advice}"
    )


def _resets(steps: Sequence[Step]) -> list[Layer]:
    layers: list[Layer] = []
    for storage, origin in {each: step.layer.origin for step in steps for each in step.storages}.items():
        if (data := storage.data) is not None and storage.size:
            is_uniform = data.tobytes() == data[:1].tobytes() * data.size
            value = number(data[0].item(), data.dtype) if is_uniform else load(Tensor.constant(data))
            layers.append(Map(origin, Tensor.over(storage), value))
    return layers
