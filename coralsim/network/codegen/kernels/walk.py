"""The loops that most kernels share: over chunks of channels, and within each over pixels, one or two at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from coralsim.network.codegen.jobs import Word, advance
from coralsim.network.codegen.kernels.scaling import RESULTS, SUMS, Scaling, Steps, width
from coralsim.network.codegen.memory import Packed
from coralsim.network.codegen.stages import CHUNKS, COLUMNS, ROWS, Dim, Operand, Place, Tile, chunked
from coralsim.network.graph import Array, Shape, Tensor, Window
from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.listing import Listing

INPUTS = ("a0", "a1")
_OUTPUTS = ("a2", "a6")
_CYCLES_PER_CHUNK = 25


class Walk(NamedTuple):
    lanes: int
    pixels: int
    steps: Steps | None
    """None if the body gives bytes."""

    @property
    def suffix(self) -> str:
        return f"{self.pixels}x{self.lanes}{self.steps.suffix if self.steps else ''}"

    @property
    def record_bytes(self) -> int:
        return self.steps.record_bytes(self.lanes) if self.steps else 0

    def emit(self, body: Callable[[Listing], None]) -> Listing:
        """`body` reads from INPUTS, and leaves SUMS or RESULTS. It starts with bytes as the elements.

        It must keep s0-s3, s6-s9, a2 and a6. s6 is the chunk's constants. Since the core takes a vector destination
        for the scalar register of the same number, a hot loop should leave those alone anyway.
        """
        out = Listing()
        chunk, turn, ready = (out.fresh(hint) for hint in ("chunk", "pixels", "ready"))
        row_ends = [out.fresh("row_end") for _ in range(self.pixels)]
        out("lw s0, @input_step; lw s1, @output_step; lw s6, @constants")
        out.label(chunk)
        out(f"lw t0, @channels; vsetvli zero, t0, e8, m{self.lanes // 16}, ta, ma")
        out("lw s2, @input; lw s3, @output; lw s7, @columns; lw s8, @pixels")
        out.label(turn)
        for index, row_end in enumerate(row_ends):
            if index:
                out(f"mv a1, a0; mv a6, a2; beqz s8, {ready}", "an odd last pixel is done twice")
            out(f"mv {INPUTS[index]}, s2; mv {_OUTPUTS[index]}, s3; add s2, s2, s0; add s3, s3, s1")
            out(f"addi s7, s7, -1; addi s8, s8, -1; beqz s7, {row_end}")
            out.label(f"{row_end}.back")
        out.label(ready)
        body(out)
        if self.steps:
            self.steps.emit(out, self.lanes, self.pixels)
        out("; ".join(f"vse8.v {RESULTS[index]}, ({_OUTPUTS[index]})" for index in range(self.pixels)))
        out(f"bnez s8, {turn}; lw t0, @chunk_bytes; add s6, s6, t0")
        advance(out, "input", "input_chunk")
        advance(out, "output", self.lanes)
        advance(out, "channels", -self.lanes)
        out(f"bgtz t0, {chunk}; ret")
        for row_end in row_ends:
            out.label(row_end)
            out("lw t0, @input_skip; lw t1, @output_skip; lw s7, @columns; add s2, s2, t0; add s3, s3, t1")
            out(f"j {row_end}.back")
        return out

    def load_bias(self, out: Listing) -> None:
        out(f"vle32.v {SUMS[0]}, (s6)", "the bias")
        if self.pixels > 1:
            out(f"{width(32, self.lanes)}; vmv.v.v {SUMS[1]}, {SUMS[0]}; {width(8, self.lanes)}")

    def cycles(self, body: float) -> Callable[[int, int, int], float]:
        turn = body + (self.steps.cycles(self.lanes, self.pixels) if self.steps else 8)
        return lambda rows, columns, chunks: chunks * (_CYCLES_PER_CHUNK + ceil_div(rows * columns, self.pixels) * turn)

    def fields(
        self, tile: Tile, channels: int, source: Place, steps: tuple[int, int], output: Place
    ) -> dict[str, Word]:
        """`steps` are the bytes from one output row's input to the next, and likewise for a column."""
        rows, columns, chunks = tile
        return {
            "input": source.address,
            "output": output.address,
            "columns": len(columns),
            "pixels": len(rows) * len(columns),
            "channels": min(channels - chunks.start * self.lanes, len(chunks) * self.lanes),
            "input_step": steps[1],
            "input_skip": steps[0] - len(columns) * steps[1],
            "output_step": output.strides[1],
            "output_skip": output.strides[0] - len(columns) * output.strides[1],
        }


def written(tensor: Tensor, shape: Shape, lanes: int, origin: tuple[int, int] = (0, 0)) -> Operand:
    """An NHWC output, from a row and column on."""
    images, rows, columns, channels = shape
    dims = Dim(rows, columns * channels, ROWS, origin=origin[0]), Dim(columns, channels, COLUMNS, origin=origin[1])
    accesses = images * rows * columns * ceil_div(channels, 16)
    return Operand("output", tensor, (*dims, chunked(channels, lanes)), accesses, "written")


def sliding(shape: Shape, window: Window) -> tuple[Dim, Dim]:
    """The rows and columns of an NHWC input."""
    rows, columns = (
        Dim(
            shape[axis + 1],
            shape[3] * (shape[2] if axis == ROWS else 1),
            axis,
            window.stride[axis],
            (window.size[axis] - 1) * window.dilation[axis] + 1,
            -window.padding[2 * axis],
            any(window.padding[2 * axis : 2 * axis + 2]),
        )
        for axis in (ROWS, COLUMNS)
    )
    return rows, columns


def constants(chunks: int, chunk_bytes: int, rows: Callable[[], list[Array]], uses: float) -> Operand:
    """`rows` gives matrices with a row for each chunk, which are laid side by side. Each is read `uses` times."""
    packed = Packed(chunks * chunk_bytes, lambda: np.hstack([each.view(np.uint8) for each in rows()]).tobytes())
    dims = Dim(chunks, chunk_bytes, CHUNKS), Dim(chunk_bytes, 1)
    return Operand("constants", packed, dims, uses * packed.nbytes / 16)


def scales(scaling: Scaling, lanes: int, uses: float) -> Operand:
    """For a kernel with no weights."""
    chunks = ceil_div(len(scaling.bias), lanes)
    return constants(chunks, scaling.steps.record_bytes(lanes), lambda: [scaling.records(lanes, chunks)], uses)


def constants_fields(place: Place) -> dict[str, Word]:
    return {"constants": place.address, "chunk_bytes": place.strides[0]}


def images(count: int, *sizes: int) -> list[tuple[int, ...]]:
    return [tuple(image * size for size in sizes) for image in range(count)]
