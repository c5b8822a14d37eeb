"""Running an operator on random operands, and comparing its result with NumPy's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from coralsim.compiler.targets import target_of
from coralsim.errors import CoralsimError
from coralsim.machine import Machine, Result
from coralsim.pipeline.builtin.definitions import Definition, Problem, requantize, spread_of_sums
from coralsim.pipeline.builtin.whole import Whole
from coralsim.pipeline.compiler import Pipeline

# NumPy's copies in wider types take about ten times as much.
MOST_CHECKED_BYTES = 128 << 20


@dataclass(frozen=True)
class Report:
    """`mac_utilisation` is the operator's own MACs, as a part of all that the machine could do in `cycles`.

    `lower_bound` is for the machine that the program was compiled for.
    """

    result: Result
    mismatches: int
    macs: int
    mac_utilisation: float
    lower_bound: int

    @property
    def cycles(self) -> int:
        return self.result.cycles or 0

    @property
    def ok(self) -> bool:
        """Whether it halted cleanly, with no finding of the checker's, and equals NumPy."""
        return self.result.ok and not self.mismatches

    def to_json(self) -> dict[str, Any]:
        figures = {name: value for name, value in vars(self).items() if name != "result"}
        return {**self.result.to_json(), "ok": self.ok, **figures}


def run_and_compare(
    pipeline: Pipeline | Whole,
    definition: Definition,
    problem: Problem,
    machine: Machine,
    seed: int,
    check: bool,
    run: Callable[[], Result],
) -> Report:
    tensors = {tensor.name: tensor for tensor in pipeline.loop.tensors}
    if (size := sum(tensor.size for tensor in tensors.values())) > MOST_CHECKED_BYTES:
        raise CoralsimError(
            f"the tensors have {size:,} bytes, and at most {MOST_CHECKED_BYTES:,} are run and compared with NumPy: "
            "use a smaller shape, or --no-run"
        )
    machine.load(pipeline.assembly)
    random = np.random.default_rng(seed)
    a, b = (random.integers(-128, 128, tensors[name].shape, np.int8) for name in "ab")
    machine.write("a", a)
    machine.write("b", b)
    expected = definition.reference(a, b, problem)
    if problem.shift is not None and definition.depth is not None:
        spread = int(spread_of_sums(definition.depth(problem.shape)))
        bias = random.integers(-spread, spread, tensors["bias"].shape, np.int32)
        machine.write("bias", bias)
        expected = requantize(expected, bias, problem.shift)
    # So that an element which is never stored cannot be right by chance.
    machine.write("c", ~expected)
    if check:
        from coralsim.check import check as attach_checker

        attach_checker(machine)
    result = run()
    mismatches = int(np.count_nonzero(machine.read("c", expected.dtype, expected.shape) != expected))
    peak = target_of(machine.config).peak_macs
    utilisation = pipeline.macs / peak / (result.cycles or 1)
    return Report(result, mismatches, pipeline.macs, utilisation, pipeline.lower_bound)
