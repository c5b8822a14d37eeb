"""Tells a model of a kind that cannot run at all, so that the message names the cause rather than its symptoms."""

from collections import Counter
from collections.abc import Container, Iterable

from coralsim.network.model_file import Subgraph

_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL")
_ANY_TYPE = ("QUANTIZE", "DEQUANTIZE", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "SHAPE")
_ADVICE = "Convert it with full integer quantization: a representative dataset, and TFLITE_BUILTINS_INT8"


def objections(model: Subgraph, supported: Container[str]) -> list[str]:
    """Why the model as a whole cannot run, if it cannot."""
    operators = [operation.operator for operation in model.operations]
    if "CUSTOM ethos-u" in operators:
        return ["this model was compiled by Vela, into commands for an Arm Ethos-U. Give the file that Vela was given"]
    if "CUSTOM edgetpu-custom-op" in operators:
        return ["this model was compiled for the Edge TPU, which is another chip. Give the file from before that step"]
    found = _wrong_types(model)
    if unknown := [operator for operator in operators if operator not in supported]:
        found.append(f"unsupported operators: {_counted(unknown)}")
    return found


def _counted(operators: Iterable[str]) -> str:
    return ", ".join(name if count == 1 else f"{name} ({count} times)" for name, count in Counter(operators).items())


def _wrong_types(model: Subgraph) -> list[str]:
    kinds: dict[str, list[str]] = {}
    for operation in model.operations:
        inputs = [each.type for each in operation.inputs if each]
        types = {*inputs[:1], *(each.type for each in operation.outputs)}
        weights = inputs[1] if operation.operator in _WEIGHTED and len(inputs) > 1 else None
        if "int16" in types:
            kind = "has int16 activations"
        elif weights in ("int8", "uint8", "int4") and "float32" in types:
            kind = "is hybrid (dynamic-range quantized), with integer weights and float activations,"
        elif weights == "int4":
            kind = "has int4 weights"
        elif weights == "uint8":
            kind = "has the older uint8 quantization"
        elif "float16" in types or ("float32" in types and operation.operator not in _ANY_TYPE):
            kind = "computes in float"
        else:
            continue
        kinds.setdefault(kind, []).append(operation.operator)
    if not kinds:
        return []
    causes = "; and ".join(f"{kind} in {_counted(operators)}" for kind, operators in kinds.items())
    return [f"only int8 models run, and this one {causes}. {_ADVICE}"]
