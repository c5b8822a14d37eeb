"""The custom operators that TFLite Micro registers for streaming and for detection."""

from typing import Any

import numpy as np

from coralsim.compiler.graph import Draft, Expression, Tensor, While, load, number, where
from coralsim.compiler.graph import functions as floats
from coralsim.compiler.graph.expression import BOOL, FLOAT32, INT32
from coralsim.network.operators.node import Node, operator
from coralsim.network.operators.values import Value, require

_MOST_DETECTIONS = 10_000
_STRUCK_OUT = float(np.finfo(np.float32).min)


@operator("CUSTOM CIRCULAR_BUFFER", ("int8",), "Custom")
def circular_buffer(node: Node) -> Tensor:
    """The latest inputs, along axis 1. The operators after it run only once in each period."""
    source, draft, shape = node.input(rank=4), node.draft, node.shape(node.stored_output.shape)
    fits = min(shape, default=0) > 0 and source.shape == (shape[0], 1, *shape[2:])
    require(fits, f"it cannot add {source.shape} to a buffer of {shape}")
    output = node.output_like(source)
    buffer = Tensor.state(np.full(shape, output.zero_point, output.dtype), output.name)
    draft.copy(draft.concatenate([buffer[:, 1:], source.tensor], 1), buffer)
    if (period := _whole(node, "cycles_max", 0, 2**31 - 1) or _usual_period(node, shape)) > 1:
        calls = Tensor.state(np.zeros(1, INT32), "calls")
        is_due = draft.map((load(calls) + 1).equals(period))
        draft.map(where(load(is_due), 0, load(calls) + 1), calls)
        node.context.stop_unless(is_due)
    return buffer


def _usual_period(node: Node, shape: tuple[int, ...]) -> int:
    """Where the file gives none, TFLite Micro guesses from the shape which buffer is a model's last."""
    handles = node.context.handles
    count = handles.get("circular buffers", 0) + 1
    is_last = shape[1] in (5, 13, 25) or (count == 5 and shape[2:] == (2, 96))
    handles["circular buffers"] = 0 if is_last else count
    return 1 if is_last else 2


def _whole(node: Node, name: str, least: int, most: int, default: int = 0) -> int:
    value = node.option(name, default)
    require(least <= value <= most, f"its {name} is {value}, and must be from {least} to {most:,}")
    return int(value)


def _real(node: Node, name: str) -> float:
    value = float(np.float32(node.option(name)))
    require(np.isfinite(value) and (value or "scale" not in name), f"its {name} is {value}")
    return value


@operator("CUSTOM TFLite_Detection_PostProcess", ("int8", "float32"), "Custom")
def detections(node: Node) -> list[Tensor]:
    """Each turn of a loop takes the best candidate, and strikes out those that overlap it.

    The candidates have a row for each class. In the fast form there is only one row, with each box's best score.
    """
    encodings, predictions, anchors = node.input(0, rank=3), node.input(1, rank=3), node.input(2, rank=2)
    draft, count, kinds = node.draft, anchors.shape[0], predictions.shape[2]
    fits = encodings.shape[:2] == predictions.shape[:2] == (1, count) and encodings.shape[2] >= anchors.shape[1] == 4
    require(
        fits, f"boxes of {encodings.shape} and scores of {predictions.shape} do not suit anchors of {anchors.shape}"
    )
    classes, is_regular = _whole(node, "num_classes", max(kinds - 1, 1), kinds), node.option("use_regular_nms")
    most = _whole(node, "max_detections", 1, _MOST_DETECTIONS)
    most_alike = _whole(node, "detections_per_class", 1, 2**31 - 1, 100) if is_regular else most
    require(is_regular or node.option("max_classes_per_detection") == 1, "it gives several classes for each box")
    corners = _corners(node, encodings, anchors)
    scores = predictions.viewed(predictions.tensor[0, :, kinds - classes :])
    if is_regular:
        rows = scores.viewed(scores.tensor.transposed(1))
    else:
        rows = scores.viewed(draft.reduce("maximum", scores.raw, 1)[None])
    candidates = _variable(
        draft, where(rows.real >= _real(node, "nms_score_threshold"), rows.real, _STRUCK_OUT), rows.shape
    )
    found, alike = (_variable(draft, number(0, INT32), shape) for shape in ((1,), (rows.shape[0], 1)))
    outputs = [_variable(draft, number(0, FLOAT32), shape) for shape in ((most, 4), (most,), (most,))]
    with draft.block() as test:
        best = draft.reduce("maximum", load(candidates[None]), 2)
        flag = draft.map((load(best) > _STRUCK_OUT) & (load(found) < most), Tensor.empty([1], BOOL))
    with draft.block() as body:
        place = _first(draft, load(draft.reshape(candidates, (1, candidates.size))).equals(best), candidates.size)
        row = draft.map(load(place) / count)
        index = draft.map(load(place) - load(row) * count)
        box = draft.gather(corners.transposed(1), index)
        kind = row
        if not is_regular:
            kind = _first(draft, scores.viewed(draft.gather(scores.tensor, index)).real.equals(best), classes)
        for table, values in zip(outputs, (box, draft.map(load(kind).cast(FLOAT32)), best), strict=True):
            draft.scatter(values, found, table)
        is_near = _overlap(corners, box[0]) > _real(node, "nms_iou_threshold")
        is_near = load(draft.map(is_near | _numbers(count).equals(index)))
        is_alike = _numbers(rows.shape[0], None).equals(row)
        draft.map(load(alike) + is_alike.cast(INT32), alike)
        draft.map(where(is_alike & (is_near | (load(alike) >= most_alike)), _STRUCK_OUT, candidates), candidates)
        draft.map(load(found) + 1, found)
    draft.layers.append(While(draft.origin, flag, (tuple(test), tuple(body))))
    return [*(each[None] for each in outputs), draft.map(load(found).cast(FLOAT32))]


def _variable(draft: Draft, first: Expression, shape: tuple[int, ...]) -> Tensor:
    """A tensor that a loop may change."""
    return draft.map(first, Tensor.empty(shape, first.dtype))


def _numbers(count: int, *more_axes: Any) -> Expression:
    return load(Tensor.constant(np.arange(count, dtype=INT32))[(slice(None), *more_axes)])


def _first(draft: Draft, condition: Expression, count: int) -> Tensor:
    """Where along the last axis it first holds."""
    return draft.reduce("minimum", where(condition, _numbers(count), count - 1), 1)


def _corners(node: Node, encodings: Value, anchors: Value) -> Tensor:
    """The top, left, bottom and right of the boxes, each as a row."""
    corners = Tensor.empty((4, anchors.shape[0]), FLOAT32)
    for axis, (along, across) in enumerate((("y", "h"), ("x", "w"))):
        shift, growth = (encodings.viewed(encodings.tensor[0, :, each]).real for each in (axis, axis + 2))
        middle, size = (node.draft.map(anchors.viewed(anchors.tensor[:, each]).real) for each in (axis, axis + 2))
        centre = load(node.draft.map(shift / _real(node, f"{along}_scale") * size + middle))
        half = load(node.draft.map(floats.exp(growth / _real(node, f"{across}_scale")) * size * 0.5))
        node.draft.map(centre - half, corners[axis])
        node.draft.map(centre + half, corners[axis + 2])
    return corners


def _overlap(corners: Tensor, box: Tensor) -> Expression:
    """The intersection of each with the box, over their union."""

    def area(top: Expression, left: Expression, bottom: Expression, right: Expression) -> Expression:
        return (bottom - top).maximum(0.0) * (right - left).maximum(0.0)

    ours, theirs = ([load(each[index]) for index in range(4)] for each in (box, corners))
    pairs = list(zip(ours, theirs, strict=True))
    shared = area(*(a.maximum(b) for a, b in pairs[:2]), *(a.minimum(b) for a, b in pairs[2:]))
    return where(shared > 0, shared / (area(*ours) + area(*theirs) - shared), 0.0)
