"""TFLite Micro's own custom operators."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from coralsim import CoralsimError
from coralsim.network import compile_model
from coralsim.network.model_file import Operation, StoredTensor
from tests.network.drawing import Drawing
from tests.network.peers import assert_close, litert, micro_interpreter, tflite_micro

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("buffers", "every", "machine"),
    [([(3, 1)], 1, "chip"), ([(3, 2), (1, 1), (4, 3)], 6, "coralnpu"), ([(3, None), (5, None)], 2, "chip-vme")],
)
def test_circular_buffers_stride_through_time(buffers, every, machine):
    d = Drawing(every)
    x = d.activation((1, 1, 2, 5))
    for slots, period in buffers:
        buffer = replace(d.like(x, (1, slots, *x.shape[2:])), is_variable=True)
        d.append(Operation("CUSTOM CIRCULAR_BUFFER", (x,), (buffer,), {"cycles_max": period} if period else {}))
        d.samples[buffer] = d.elements(buffer.shape)
        x = d.apply(
            "CONV_2D", buffer, *d.weights(buffer, (8, slots, 1, x.shape[3]), 0), Padding=1, StrideH=1, StrideW=1
        )
    case = d.case(x, calls=19)
    interpreter, expected = micro_interpreter(case.content), [np.full(x.shape, x.zero_points[0])]
    for number, (values,) in enumerate(case.calls, 1):
        interpreter.set_input(values, 0)
        with suppress(RuntimeError):  # So it tells of a call that stopped early.
            interpreter.invoke()
        expected.append(expected[-1] if number % every else interpreter.get_output(0).copy())
    for options in {}, {"arena": "min", "function": "net"}:
        run = compile_model(case.content, machine, **options).run(
            np.stack([each for (each,) in case.calls]), check=True
        )
        assert run.ok and not run.result.diagnostics
        np.testing.assert_array_equal(run.outputs[0], expected[1:])
        assert every == 1 or run.calls[0] < run.calls[every - 1]


def detector(kind, boxes=70, **changes):
    d = Drawing(boxes, kind)
    encodings = d.activation((1, boxes, 4), (1 / 64, 128))
    scores = d.activation((1, boxes, 4), (1 / 32, 100))
    anchors = np.hstack([d.random.uniform(0, 1, (boxes, 2)), d.random.uniform(0.3, 0.6, (boxes, 2))])
    anchors = (
        d.constant(anchors.astype("f4")) if kind == "float32" else d.constant((anchors * 255).astype("u1"), 1 / 255)
    )
    options = {"max_detections": 12, "max_classes_per_detection": 1, "num_classes": 3, "use_regular_nms": False}
    options |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4}
    options |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0} | changes
    shapes = (1, 12, 4), (1, 12), (1, 12), (1,)
    outputs = tuple(StoredTensor(f"found_{index}", shape, "float32") for index, shape in enumerate(shapes))
    operator = "CUSTOM TFLite_Detection_PostProcess"
    d.operations.append(Operation(operator, (encodings, scores, anchors), outputs, options, "Custom"))
    return d.case(*outputs)


@pytest.mark.parametrize(
    ("kind", "machine", "options"),
    [
        ("float32", "chip", {}),
        ("uint8", "coralnpu", {"num_classes": 4}),
        ("float32", "chip-vme", {"use_regular_nms": True, "detections_per_class": 3}),
        ("uint8", "chip", {"use_regular_nms": True, "nms_score_threshold": 4.55}),
    ],
)
def test_detections_are_those_of_the_peers(kind, machine, options):
    case = detector(kind, **options)
    network = compile_model(case.content, machine)
    runs = [network.run(inputs, check=True) for inputs in case.calls]
    assert all(each.ok and not each.result.diagnostics and each.outputs[3] > 1 for each in runs)
    expected = tflite_micro(case.content, case.calls, 4) if kind == "float32" else litert(case.content, case.calls)
    assert_close([list(each.outputs) for each in runs], expected)


@pytest.mark.parametrize("option", [{"max_detections": 0}, {"num_classes": 9}, {"x_scale": 0.0}, {"y_scale": np.nan}])
def test_a_detector_with_a_wrong_option_is_refused(option):
    with pytest.raises(CoralsimError, match=f"its {next(iter(option))} is"):
        compile_model(detector("float32", **option).content)
