"""The cycles of each kind of sum of products, beside those of the general kernel and the compiler's own estimate."""

import argparse
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import numpy as np
from numpy.typing import DTypeLike

from coralsim import Machine
from coralsim.compiler import Session, compile_graph
from coralsim.compiler.graph import Draft, End, Expression, Graph, Origin, Tensor, total
from coralsim.compiler.graph.functions import centred, rescale, to_quantized
from coralsim.compiler.kernels import general
from coralsim.config import load_config


def _finished(sums: Expression, channels: int, dtype: DTypeLike, has_relu: bool) -> Expression:
    """As a converter leaves a layer: a bias and a scale for each channel."""
    random = np.random.default_rng(0)
    sums += random.integers(-999, 999, channels)
    if dtype == "float32":
        return sums.maximum(0.0)
    scaled = rescale(sums, random.integers(1 << 30, 1 << 31, channels), random.integers(-11, -7, channels))
    return to_quantized(scaled, 0 if dtype == "int16" else -128 if has_relu else 3, dtype)


def convolution(
    pixels: tuple[int, int], inputs: int, outputs: int, window: tuple[int, int] = (1, 1), stride: int = 1,
    dtype: str = "int8", most: int = 127, has_relu: bool = True, adds: bool = False,
) -> Graph:  # fmt: skip
    """`pixels` is the size of the output. With no `outputs` it is depthwise. No weight is larger than `most`."""
    source = Tensor.empty([*((n - 1) * stride + size for n, size in zip(pixels, window, strict=True)), inputs], dtype)
    taps = source.windows(0, window[0], stride).windows(1, window[1], stride)
    taps = taps.transposed(0, 1, 3, 4, 2)[:, :, None] if outputs else taps
    shape = (outputs, *window, inputs) if outputs else (inputs, *window)
    weights = np.random.default_rng(0).integers(-most, most + 1, shape).astype(dtype if dtype == "float32" else "int8")
    wide, centre = ("float32", 0) if dtype == "float32" else ("int32", 5 * (dtype != "int16"))
    term = centred(taps, centre, wide) * centred(Tensor.constant(weights), 3 * (dtype == "uint8"), wide)
    draft = Draft(Origin("CONV_2D"))
    output = draft.reduce("add", term, len(shape) - 1, _finished(total(wide), shape[0], dtype, has_relu))
    inputs = [End("input", source)]
    if adds:
        inputs.append(End("residual", Tensor.empty(output.shape, dtype)))
        first, second = (rescale(centred(each, 3) << 20, 3 << 29, -1) for each in (output, inputs[1].tensor))
        output = draft.map(to_quantized(rescale(first + second, 3 << 29, -19), 3, dtype))
    return draft.finish(inputs, [End("output", output)])


def matrices(rows: int, columns: int, depth: int, dtype: str = "int8", centre: int = 0, turned: bool = False) -> Graph:
    """Neither is constant. The right one is stored by columns if it is `turned`."""
    left, right = (
        Tensor.empty((rows, depth), dtype),
        Tensor.empty((columns, depth) if turned else (depth, columns), dtype),
    )
    wide = "float32" if dtype == "float32" else "int32"
    term = centred(left[:, None], centre, wide) * centred(right if turned else right.transposed(1), centre, wide)
    result = to_quantized(rescale(total(wide), 1 << 30, -9), 3, dtype) if centre else None
    draft = Draft(Origin("BATCH_MATMUL"))
    return draft.finish([End("left", left), End("right", right)], [End("output", draft.reduce("add", term, 1, result))])


KINDS: dict[str, Callable[[], Graph]] = {
    "pointwise 128 to 128": partial(convolution, (6, 6), 128, 128),
    "pointwise 128 to 128, small weights": partial(convolution, (6, 6), 128, 128, most=63),
    "pointwise 128 to 128, int4": partial(convolution, (6, 6), 128, 128, most=7),
    "pointwise 16 to 32": partial(convolution, (24, 24), 16, 32),
    "pointwise 96 to 32, no ReLU": partial(convolution, (12, 12), 96, 32, has_relu=False),
    "pointwise 96 to 16, no ReLU": partial(convolution, (12, 12), 96, 16, has_relu=False),
    "pointwise 96 to 32, with a residual sum": partial(convolution, (12, 12), 96, 32, has_relu=False, adds=True),
    "pointwise 8 to 16": partial(convolution, (24, 24), 8, 16),
    "pointwise 8 to 32": partial(convolution, (24, 24), 8, 32),
    "pointwise 16 to 8": partial(convolution, (24, 24), 16, 8),
    "3x3, 32 to 32": partial(convolution, (16, 16), 32, 32, (3, 3)),
    "3x3, 16 to 16": partial(convolution, (16, 16), 16, 16, (3, 3)),
    "3x3, 8 to 8": partial(convolution, (32, 32), 8, 8, (3, 3)),
    "first 3x3, 3 to 32, stride 2": partial(convolution, (16, 16), 3, 32, (3, 3), 2),
    "first 3x3, 3 to 16": partial(convolution, (32, 32), 3, 16, (3, 3)),
    "first 3x3, 3 to 8, stride 2": partial(convolution, (48, 48), 3, 8, (3, 3), 2),
    "first 3x3, 1 to 32": partial(convolution, (26, 26), 1, 32, (3, 3)),
    "first 3x3, 1 to 16": partial(convolution, (26, 26), 1, 16, (3, 3)),
    "first 3x3, 1 to 4": partial(convolution, (14, 14), 1, 4, (3, 3), 2),
    "first 5x5, 1 to 6": partial(convolution, (24, 24), 1, 6, (5, 5)),
    "first 10x4, 1 to 64, stride 2": partial(convolution, (25, 5), 1, 64, (10, 4), 2),
    "depthwise 3x3, 64": partial(convolution, (14, 14), 64, 0, (3, 3)),
    "depthwise 3x3, 64, 7 by 7": partial(convolution, (7, 7), 64, 0, (3, 3)),
    "depthwise 3x3, 64, stride 2": partial(convolution, (14, 14), 64, 0, (3, 3), 2),
    "depthwise 3x3, 8": partial(convolution, (48, 48), 8, 0, (3, 3)),
    "depthwise 3x3, 16, stride 2": partial(convolution, (24, 24), 16, 0, (3, 3), 2),
    "depthwise 5x5, 64": partial(convolution, (14, 14), 64, 0, (5, 5)),
    "depthwise 13x1, 64": partial(convolution, (14, 1), 64, 0, (13, 1)),
    "one row, 640 to 128": partial(convolution, (1, 1), 640, 128),
    "one row, 640 to 128, small weights": partial(convolution, (1, 1), 640, 128, most=63),
    "one row, 640 to 10": partial(convolution, (1, 1), 640, 10),
    "one column, 32 to 1": partial(convolution, (40, 40), 32, 1),
    "uint8 pointwise 128 to 128": partial(convolution, (6, 6), 128, 128, dtype="uint8"),
    "uint8 depthwise 3x3, 64": partial(convolution, (14, 14), 64, 0, (3, 3), dtype="uint8"),
    "int16 3x3, 32 to 32": partial(convolution, (16, 16), 32, 32, (3, 3), dtype="int16"),
    "int16 3x3, 16 to 16": partial(convolution, (16, 16), 16, 16, (3, 3), dtype="int16"),
    "float32 3x3, 64 to 64": partial(convolution, (8, 8), 64, 64, (3, 3), dtype="float32"),
    "float32 3x3, 16 to 16": partial(convolution, (4, 32), 16, 16, (3, 3), dtype="float32"),
    "float32 3x3, 16 to 32, stride 2": partial(convolution, (16, 16), 16, 32, (3, 3), 2, dtype="float32"),
    "float32 pointwise 128 to 128": partial(convolution, (6, 6), 128, 128, dtype="float32"),
    "float32 depthwise 3x3, 64": partial(convolution, (14, 14), 64, 0, (3, 3), dtype="float32"),
    "float32 one row, 256 to 128": partial(convolution, (1, 1), 256, 128, dtype="float32"),
    "matrices, int32 result": partial(matrices, 32, 64, 256),
    "matrices with zero points": partial(matrices, 32, 64, 256, centre=7),
    "matrices with zero points, turned": partial(matrices, 64, 64, 32, centre=7, turned=True),
    "matrices of float32": partial(matrices, 30, 64, 128, "float32"),
}


# Each on registers alone, with the MACs that it makes.
PEAKS = {
    "int8, in 16-bit sums": ("vsetvli t1, zero, e8, m4; vwmacc.vx v16, t0, v0; vwmacc.vx v24, t0, v0", 128),
    "int16 by int16 or int8": ("vsetvli t1, zero, e16, m4; vwmacc.vx v16, t0, v0; vwmacc.vx v24, t0, v0", 64),
    "float32": ("vsetvli t1, zero, e32, m8; vfmacc.vf v16, ft0, v0; vfmacc.vf v24, ft0, v0", 64),
}


def peak(body: str, macs: int, turns: int = 10_000) -> float:
    machine = Machine("chip-highmem")
    loop = f"li a0, {turns}; 1: {body}; addi a0, a0, -1; bnez a0, 1b"
    machine.load(f"_start: li t0, 0x2200; csrs mstatus, t0; {loop}; mpause")
    return macs * turns / machine.run().cycles


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("word", nargs="?", default="", help="take only the kinds that have this in their name")
    parser.add_argument("--machine", default="chip-highmem")
    config = load_config(parser.parse_args().machine)
    print("The vector unit's peak MACs a cycle:", {name: round(peak(*each), 2) for name, each in PEAKS.items()}, "\n")
    print(
        "| Kind | Kernel | MACs a cycle | Cycles an output | Estimate, over measured | General kernel, MACs a cycle |"
    )
    print("|---|---|--:|--:|--:|--:|")
    for name in filter(lambda name: parser.parse_args().word in name, KINDS):
        graph = KINDS[name]()
        inputs = [np.zeros(end.tensor.shape, end.tensor.dtype) for end in graph.inputs]
        code = compile_graph(graph, config)
        plan, cycles = code.selected[0].plan, Session(code).run(inputs).cycles
        with patch("coralsim.compiler.kernels.KERNELS", [general.offer]):
            slow = Session(compile_graph(graph, config)).run(inputs).cycles
        print(
            f"| {name} | {plan.stage.kernel} | {graph.macs / cycles:.2f} | {cycles / graph.outputs[0].tensor.size:.2f} "
            f"| {plan.cycles / cycles:.2f} | {graph.macs / slow:.2f} |"
        )


if __name__ == "__main__":
    main()
