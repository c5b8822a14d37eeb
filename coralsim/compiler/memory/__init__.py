"""Fits a list of steps into the memory of a machine, and under a cap if there is one."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from math import inf
from typing import NamedTuple

from coralsim.compiler.graph import Graph
from coralsim.compiler.memory.chains import Chains, with_late_borders
from coralsim.compiler.memory.layout import USUAL_NEAR_SHARE, Layout, Limits, OutOfMemory, Pool, lifetimes_in, padded
from coralsim.compiler.steps import Step
from coralsim.config import Config

__all__ = ["Fit", "Layout", "Limits", "OutOfMemory", "Pool", "fits", "padded"]

# Kernels are quicker with some scratch, and an arena has gaps, so a cap is tried with these shares of it unused.
_SPARE_SHARES = (1 / 24, 1 / 8, 1 / 6, 1 / 4)
# Longer chains can leave more gaps than they save, so the least is looked for above it too, while that could gain.
_ABOVE_LEAST, _USUAL_GAPS = (1.0, 1.1, 1.25, 1.75, 2.5, 3.5), 0.05
# What lies in two memories cannot share, so it may fit only if all lies in one.
_SHARES = USUAL_NEAR_SHARE, 0


class Fit(NamedTuple):
    nbytes: int
    """The least that a call writes."""
    steps: Sequence[Step]
    near_share: float
    """The part of the DTCM that activations may take."""


def fits(graph: Graph, steps: Sequence[Step], config: Config, limits: Limits) -> list[Fit]:
    """The ways to meet the cap that are worth comparing. If there is none, the one way that needs least."""
    if (cap := limits.written) is None:
        return [Fit(0, steps, USUAL_NEAR_SHARE)]

    def laid_out(ways: Iterable[Sequence[Step]], shares: Sequence[float] = _SHARES) -> list[Fit]:
        found = []
        for steps in {len(each): each for each in ways}.values():
            for share in shares:
                with suppress(OutOfMemory):
                    found.append(Fit(Layout(graph, steps, config, limits, share).least_written, steps, share))
                    if found[-1].nbytes <= cap:
                        break
        return found

    whole = laid_out([steps])
    if whole and whole[-1].nbytes <= cap:
        return whole[-1:]
    steps = with_late_borders(steps)
    chains = Chains(steps, lifetimes_in(graph, steps, limits))
    room = cap - sum({each: each.nbytes for step in steps for each in step.storages if each.is_state}.values())

    def striped(unused: int, shares: Sequence[float] = _SHARES, apart: int = 0) -> list[Fit]:
        """The fits in stripes that leave so many bytes of the cap unused."""
        if (most := room - unused) < chains.least(apart):
            return []
        ways = (chains.within(int(most * (1 - share)), True, apart) for share in _SPARE_SHARES)
        return [each for each in laid_out(ways, shares) if each.nbytes <= cap - unused]

    @cache
    def least() -> Fit:
        found = whole
        for ratio in _ABOVE_LEAST:
            if min((each.nbytes for each in found), default=inf) > (ratio + _USUAL_GAPS) * chains.least(0) + cap - room:
                found = found + laid_out([chains.within(int(chains.least(0) * ratio), False)])
        if not found:
            raise OutOfMemory
        return min(found, key=lambda each: each.nbytes)

    # A cap below the least that is reported is never met by luck.
    if cap < least().nbytes:
        return [least()]
    # It is best if all lies in the DTCM. Otherwise what the DTCM could hold must not be tied to what it cannot.
    dtcm = limits.dtcm_arena
    return striped(max(0, room - dtcm), [1]) or striped(0, apart=dtcm) or striped(0) or [least()]
