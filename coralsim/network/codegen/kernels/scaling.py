"""From int32 sums to int8, rounded as TFLite Micro rounds them.

`vsmul` gives its first rounding. Its last shift takes ties away from zero, and `vnclip` takes them up, so a negative
value first loses 1. That is left out where the clamp hides all negative values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coralsim.network.graph import Array, Clamped
from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.listing import Listing

SUMS = ("v16", "v24")
RESULTS = ("v4", "v6")


def width(bits: int, lanes: int) -> str:
    """The instruction that changes the elements' size and keeps their number."""
    return f"vsetvli zero, zero, e{bits}, m{lanes * bits // 128}, ta, ma"


class Steps(NamedTuple):
    """Which a routine has to take."""

    signed: bool
    general: bool
    """Some channels shift left, or not at all."""
    clamps: bool

    @property
    def suffix(self) -> str:
        return ".signed" * self.signed + ".general" * self.general + ".clamped" * self.clamps

    def record_bytes(self, lanes: int) -> int:
        return lanes * (18 if self.general else 10)

    def cycles(self, lanes: int, pixels: int) -> float:
        return 14 + lanes / 32 * (16 + 30 * self.general + pixels * (14 + 8 * self.signed + 3 * self.clamps))

    def emit(self, out: Listing, lanes: int, pixels: int) -> None:
        """From SUMS to RESULTS, with the chunk's record at s6."""
        sums, halves = SUMS[:pixels], ("v12", "v0")

        def load(instruction: str, register: str, words_before: float) -> None:
            out(f"addi t0, s6, {int(4 * lanes * words_before)}; {instruction} {register}, (t0)")

        load("vle32.v", "v0", 1)
        out(width(32, lanes))
        if self.general:
            load("vle32.v", "v8", 2.5)
            out("; ".join(f"vsll.vv {each}, {each}, v8" for each in sums))
            load("vle32.v", "v8", 3.5)
        else:
            load("vle16.v", "v8", 2)
        out("; ".join(f"vsmul.vv {each}, {each}, v0" for each in sums))
        for each in sums if self.signed else ():
            sign = f"vmulh.vv v0, {each}, v8" if self.general else f"vsra.vi v0, {each}, 31"
            out(f"{sign}; vadd.vv {each}, {each}, v0", "ties go away from zero")
        if self.general:
            load("vle16.v", "v8", 2)
        out(f"lw t1, @zero_point; {width(16, lanes)}")
        out("; ".join(f"vnclip.wv {half}, {each}, v8" for half, each in zip(halves, sums, strict=False)))
        out("; ".join(f"vsadd.vx {half}, {half}, t1" for half in halves[:pixels]))
        out(width(8, lanes))
        out("; ".join(f"vnclip.wi {result}, {half}, 0" for result, half in zip(RESULTS, halves[:pixels], strict=False)))
        if self.clamps:
            emit_clamp(out, RESULTS[:pixels])


def emit_clamp(out: Listing, registers: Sequence[str]) -> None:
    out("lw t2, @least; lw t3, @most")
    out("; ".join(f"vmax.vx {each}, {each}, t2; vmin.vx {each}, {each}, t3" for each in registers))


@dataclass(frozen=True)
class Scaling:
    """For each channel: (bias + sum) << left, times the multiplier, >> right."""

    bias: Array
    multipliers: Array
    left: Array
    right: Array
    zero_point: int
    clamp: tuple[int, int]

    @classmethod
    def of(cls, layer: Clamped, channels: int, bias: ArrayLike, multipliers: ArrayLike, shifts: ArrayLike) -> "Scaling":
        bias, multipliers, shifts = (np.broadcast_to(each, channels) for each in (bias, multipliers, shifts))
        left, right = np.maximum(shifts, 0), np.maximum(-shifts, 0)
        return cls(bias, multipliers, left, right, layer.output.zero_point, layer.clamp)

    @property
    def steps(self) -> Steps:
        signed = self.clamp[0] < self.zero_point
        unshifted = (self.right == 0) & (self.multipliers > 0)
        return Steps(signed, bool(self.left.any() or (signed and unshifted.any())), self.clamp != (-128, 127))

    @property
    def fields(self) -> dict[str, int]:
        return {"zero_point": self.zero_point, "least": self.clamp[0], "most": self.clamp[1]}

    def repeated(self, times: int) -> "Scaling":
        bias, multipliers, left, right = (
            np.tile(each, times) for each in (self.bias, self.multipliers, self.left, self.right)
        )
        return Scaling(bias, multipliers, left, right, self.zero_point, self.clamp)

    def records(self, lanes: int, chunks: int) -> Array:
        """A row of bytes for each chunk."""
        columns = [self.bias.astype("<i4"), self.multipliers.astype("<i4"), self.right.astype("<i2")]
        if self.steps.general:
            columns += [self.left.astype("<i4"), (self.right > 0).astype("<i4")]
        return np.hstack([in_chunks(each[None], lanes, chunks).view(np.uint8) for each in columns])


def in_chunks(matrix: Array, lanes: int, chunks: int = 0) -> Array:
    """For each `lanes` columns, one row that has them from every row of the matrix in turn. Zeros fill the last."""
    rows, columns = matrix.shape
    chunks = chunks or ceil_div(columns, lanes)
    whole = np.pad(matrix, ((0, 0), (0, chunks * lanes - columns)))
    return np.ascontiguousarray(whole.reshape(rows, chunks, lanes).swapaxes(0, 1)).reshape(chunks, -1)
