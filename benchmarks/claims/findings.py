"""What an experiment hands to the page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coralsim import Machine, Observer

HERE = Path(__file__).absolute().parent
ROOT = HERE.parent.parent
NOTHING = 0.02  # a smaller saving counts as none


class Finding(NamedTuple):
    """A table, whose first row is its header, and whether each part of the claim holds by its figures."""

    rows: Sequence[Sequence[object]]
    verdicts: Mapping[str, bool]


def markdown(rows: Sequence[Sequence[object]]) -> str:
    lines = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in [lines[0], ["---"] * len(lines[0]), *lines[1:]])


def saving(before: float, after: float) -> float:
    return 1 - after / before


def percent(fraction: float) -> str:
    return f"{round(fraction, 3) + 0:.1%}"


def random_int8(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).integers(-128, 128, shape, np.int8)


def run_checked(
    source: Path,
    inputs: Mapping[str, np.ndarray],
    expected: Mapping[str, np.ndarray],
    defines: Mapping[str, object] | None = None,
    settings: Mapping[str, object] | None = None,
    observer: Observer | None = None,
) -> Machine:
    """The machine after a run that ended well and equals NumPy. No other run may give a figure."""
    machine = Machine(settings=settings)
    machine.load(source, defines=defines)
    for name, array in inputs.items():
        machine.write(name, array)
    if observer:
        machine.attach(observer)
    result = machine.run()
    if not result.ok:
        raise SystemExit(f"{source.name} with {defines} failed: {result.diagnostics[-1]}")
    for name, array in expected.items():
        if not np.array_equal(machine.read(name, array.dtype, array.shape), array):
            raise SystemExit(f"{source.name} with {defines}: {name} differs from NumPy")
    return machine
