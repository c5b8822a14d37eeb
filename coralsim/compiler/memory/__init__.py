"""Fits a list of steps into the memory of a machine, and under a cap if there is one."""

from collections.abc import Sequence

from coralsim.compiler.graph import Graph
from coralsim.compiler.memory.chains import Chains
from coralsim.compiler.memory.layout import Layout, Limits, Pool, lifetimes_in
from coralsim.compiler.steps import Step
from coralsim.config import Config

__all__ = ["Layout", "Limits", "Pool", "fitted"]

# Kernels are quicker with some scratch, and an arena has gaps, so a cap is first tried with this much of it unused.
_SPARE_SHARES = (0.125, 0.06, 0.03, 0.0, 0.2, 0.3)


def fitted(graph: Graph, steps: Sequence[Step], config: Config, limits: Limits) -> tuple[Sequence[Step], bool]:
    """Return the steps, and whether activations may lie in the DTCM. Under too low a cap, those that need least."""
    if (cap := limits.written) is None:
        return steps, True

    def attempt(steps: Sequence[Step]) -> tuple[int, Sequence[Step], bool]:
        # What lies in two memories cannot share, so it may fit only if all lies in one.
        sizes = [(Layout(graph, steps, config, limits, near).least_written, near) for near in (True, False)]
        size, is_near = min(sizes, key=lambda each: max(each[0], cap))
        return size, steps, is_near

    chains = Chains(steps, lifetimes_in(graph, steps, limits))
    tried = [attempt(steps)]
    around = Layout(graph, steps, config, limits, False)
    for_activations = cap - around.least_written + sum(pool.size for pool in around.pools if pool.kind == "arena")
    for budget in dict.fromkeys([*(max(0, int(for_activations * (1 - share))) for share in _SPARE_SHARES), 0]):
        if tried[-1][0] > cap:
            tried.append(attempt(chains.within(budget)))
    return min(tried[0], tried[-1], key=lambda each: max(each[0], cap))[1:]
