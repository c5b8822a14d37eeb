"""A convolution as a product: each output pixel is its window, read as a few runs of bytes, times a matrix."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from coralsim.network.codegen.jobs import Word
from coralsim.network.codegen.kernels import walk
from coralsim.network.codegen.kernels.scaling import Scaling
from coralsim.network.codegen.stages import Dim, Operand, Place
from coralsim.network.graph import Array, Convolution, Shape, Window
from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.listing import Listing


@dataclass(frozen=True)
class Lowered:
    """`group` pixels of a row count as one with more channels, which fills the lanes where there are few."""

    layer: Convolution
    input_shape: Shape
    output_shape: Shape
    window: Window
    group: int
    scaling: Scaling

    @cached_property
    def runs(self) -> tuple[int, int, int]:
        """A window's rows, the runs in a row, and the bytes in a run."""
        rows, columns = self.window.size
        channels = self.input_shape[3]
        return (rows, 1, columns * channels) if self.window.dilation[1] == 1 else (rows, columns, channels)

    @property
    def levels(self) -> int:
        """How many loops lead through the runs."""
        return 2 if self.runs[1] > 1 else int(self.runs[0] > 1)

    @property
    def pixels(self) -> int:
        return prod(self.output_shape[:3])

    def depth(self, grain: int) -> int:
        return self.runs[0] * self.runs[1] * self.run_bytes(grain)

    def run_bytes(self, grain: int) -> int:
        return ceil_div(self.runs[2], grain) * grain

    def matrix(self, grain: int) -> Array:
        """A column for each channel. Zeros round each run up to a multiple of `grain`."""
        weights, stride = self.layer.weights, self.layer.window.stride[1]
        if self.group > 1:
            gaps = [(index * stride, (self.group - 1 - index) * stride) for index in range(self.group)]
            weights = np.concatenate([np.pad(weights, ((0, 0), (0, 0), gap, (0, 0))) for gap in gaps])
        runs = weights.reshape(len(weights), -1, self.runs[2])
        return np.pad(runs, ((0, 0), (0, 0), (0, -self.runs[2] % grain))).reshape(len(weights), -1).T

    def source(self, accesses: float, near: bool = False) -> Operand:
        tensor = self.layer.inputs[0]
        dims = *walk.sliding(self.input_shape, self.window), Dim(self.input_shape[3], 1)
        return Operand("input", tensor, dims, accesses, fill=tensor.zero_point, near=near)

    def steps(self, source: Place) -> tuple[int, int]:
        return source.strides[0] * self.window.stride[0], source.strides[1] * self.window.stride[1]

    def run_fields(self, source: Place, grain: int) -> dict[str, Word]:
        """A skip leads from where the loop inside it ends to its next start."""
        rows, runs, _ = self.runs
        length, apart = self.run_bytes(grain), source.strides[1] * self.window.dilation[1]
        row_bytes = (runs - 1) * apart + length
        return {
            "run_bytes": length,
            "runs": runs,
            "run_skip": apart - length,
            "window_rows": rows,
            "window_skip": source.strides[0] * self.window.dilation[0] - row_bytes,
        }

    def images(self, operands: int) -> list[tuple[int, ...]]:
        """For a stage whose operands begin with the input and the output."""
        sizes = prod(self.input_shape[1:]), prod(self.output_shape[1:])
        return walk.images(self.output_shape[0], *sizes, *[0] * (operands - 2))


def lowerings(layer: Convolution, most_channels: int) -> Iterator[Lowered]:
    window, channels = layer.window, layer.output_shape[3]
    source, output = layer.input_shape, layer.output_shape
    sums = layer.weights.reshape(channels, -1).sum(1, dtype=np.int64)
    bias = layer.bias - layer.inputs[0].zero_point * sums
    scaling = Scaling.of(layer, channels, bias, layer.multipliers, layer.shifts)
    if window.size == (1, 1) and source[:3] == output[:3] and window.stride == (1, 1):
        source, output = (1, 1, prod(source[:3]), source[3]), (1, 1, prod(source[:3]), channels)
    yield Lowered(layer, source, output, window, 1, scaling)
    groups = [group for group in range(2, most_channels // channels + 1) if output[2] % group == 0]
    for group in groups[-2:] if window.dilation[1] == 1 else ():
        size = window.size[0], window.size[1] + (group - 1) * window.stride[1]
        wider = Window(size, (window.stride[0], window.stride[1] * group), window.dilation, window.padding)
        yield Lowered(
            layer, source, (*output[:2], output[2] // group, channels * group), wider, group, scaling.repeated(group)
        )


def emit_runs(out: Listing, pointers: Sequence[str], levels: int, run: Callable[[], None]) -> None:
    """The loops over a window's runs, which change t6, a5 and a7. `run` moves the pointers to the end of one."""
    row, each_run, row_done = (out.fresh(hint) for hint in ("window_row", "run", "row_done"))
    skip = "; ".join(f"add {each}, {each}, a5" for each in pointers)
    if levels:
        out("lw t6, @window_rows")
        out.label(row)
    if levels > 1:
        out("lw a7, @runs")
        out.label(each_run)
    run()
    if levels > 1:
        out(f"addi a7, a7, -1; beqz a7, {row_done}; lw a5, @run_skip; {skip}; j {each_run}")
        out.label(row_done)
    if levels:
        out(f"lw a5, @window_skip; addi t6, t6, -1; {skip}; bnez t6, {row}")
