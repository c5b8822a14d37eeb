"""Fits a list of steps into the memory of a machine, and under a cap if there is one."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import inf
from typing import NamedTuple

from coralsim.compiler.graph import Graph
from coralsim.compiler.memory.chains import Chains, with_late_borders
from coralsim.compiler.memory.layout import Layout, Limits, OutOfMemory, Pool, lifetimes_in
from coralsim.compiler.steps import Step
from coralsim.config import Config

__all__ = ["Fit", "Layout", "Limits", "OutOfMemory", "Pool", "fits"]

# Kernels are quicker with some scratch, and an arena has gaps, so a cap is tried with these shares of it unused.
_SPARE_SHARES = (0.02, 0.06, 0.125, 0.25)
# Longer chains can leave more gaps than they save, so the least is looked for a little above it too.
_ABOVE_LEAST, _USUAL_GAPS = (1.0, 1.1, 1.25), 0.05


class Fit(NamedTuple):
    nbytes: int
    """The least that a call writes."""
    steps: Sequence[Step]
    is_near: bool
    """Whether activations may lie in the DTCM."""


def fits(graph: Graph, steps: Sequence[Step], config: Config, limits: Limits) -> list[Fit]:
    """The ways to meet the cap that are worth comparing. If there is none, the one way that needs least."""
    if (cap := limits.written) is None:
        return [Fit(0, steps, True)]

    def laid_out(ways: Iterable[Sequence[Step]]) -> list[Fit]:
        found = []
        # What lies in two memories cannot share, so it may fit only if all lies in one.
        for steps in {len(each): each for each in ways}.values():
            for is_near in True, False:
                with suppress(OutOfMemory):
                    found.append(Fit(Layout(graph, steps, config, limits, is_near).least_written, steps, is_near))
                    if found[-1].nbytes <= cap:
                        break
        return found

    whole = laid_out([steps])
    if whole and whole[-1].nbytes <= cap:
        return whole[-1:]
    steps = with_late_borders(steps)
    chains = Chains(steps, lifetimes_in(graph, steps, limits))
    room = cap - sum({each: each.nbytes for step in steps for each in step.storages if each.is_state}.values())
    striped = laid_out(chains.within(int(room * (1 - share)), True) for share in _SPARE_SHARES if chains.least <= room)
    if met := [each for each in striped if each.nbytes <= cap]:
        return met
    least = whole
    for ratio in _ABOVE_LEAST:
        if min((each.nbytes for each in least), default=inf) > (ratio + _USUAL_GAPS) * chains.least + cap - room:
            least = least + laid_out([chains.within(int(chains.least * ratio), False)])
    if not least:
        raise OutOfMemory
    return [min(least, key=lambda each: each.nbytes)]
