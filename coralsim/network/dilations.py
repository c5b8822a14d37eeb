"""TensorFlow writes a dilated convolution as a plain one over batches of every n-th pixel. This undoes that."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from tflite import Padding

from coralsim.network.model_file import Operation, StoredTensor, Subgraph

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
_RESHAPES = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")


def with_dilations(graph: Subgraph) -> list[Operation]:
    """The operations, one for each of the graph's. Of the two round such a convolution, only pads and crops remain."""
    readers: dict[StoredTensor | None, list[Operation | None]] = defaultdict(
        list, {end: [None] for end in graph.outputs}
    )
    for operation in graph.operations:
        for each in operation.inputs:
            readers[each].append(operation)
    changed: dict[Operation, Operation] = {}
    for first in graph.operations:
        chain = [first]
        while first.operator == "SPACE_TO_BATCH_ND" and len(chain) < 5 and chain[-1].operator != "BATCH_TO_SPACE_ND":
            match [readers[each] for each in chain[-1].outputs]:
                case [[Operation() as reader]] if reader.inputs[:1] == chain[-1].outputs:
                    chain.append(reader)
                case _:
                    break
        changed.update(zip(chain, _dilated(chain), strict=False))
    return [changed.get(each, each) for each in graph.operations]


def _block(operation: Operation) -> list[int]:
    stored = operation.inputs[1] if len(operation.inputs) == 3 else None
    is_plain = stored and stored.type == "int32" and len(stored.data) in (4, 8)
    return np.frombuffer(stored.data, np.int32).tolist() if stored and is_plain else []


def _dilated(chain: list[Operation]) -> list[Operation]:
    if len(chain) not in (3, 5) or any(len(each.outputs) != 1 for each in chain):
        return []
    first, convolution, last = chain[0], chain[len(chain) // 2], chain[-1]
    block, options = _block(first), {"DilationHFactor": 1, "DilationWFactor": 1, **convolution.options}
    steps = [options.get(name) for name in ("StrideH", "StrideW", "DilationHFactor", "DilationWFactor")]
    if not (
        (convolution.operator in _CONVOLUTIONS and options.get("Padding") == Padding.VALID and steps == [1] * 4)
        and (last.operator == "BATCH_TO_SPACE_ND" and block == _block(last))
        and len(block) == (2 if len(chain) == 3 else 1)
    ):
        return []
    middle = [replace(convolution, options=options | {"DilationHFactor": block[0], "DilationWFactor": block[-1]})]
    if len(chain) == 5:
        # A sequence is made an image of one row or one column, and then a sequence again.
        sequence, image, result, flattened = (each.outputs[0].shape for each in chain[:4])
        axis = 1 if image[1:2] == (1,) else 2
        shapes = [(*each[:axis], 1, *each[axis:]) for each in (sequence, flattened)]
        if (
            len(sequence) != 3
            or shapes != [image, result]
            or not {chain[1].operator, chain[3].operator} <= {*_RESHAPES}
        ):
            return []
        place = StoredTensor("axis", (), "int32", data=np.int32(axis).tobytes())
        middle.insert(0, Operation("EXPAND_DIMS", (first.outputs[0], place), chain[1].outputs))
        middle.append(Operation("SQUEEZE", convolution.outputs, chain[3].outputs, {"SqueezeDims": [axis]}, "Squeeze"))
    undone = [replace(first, options_kind="SpaceToBatchND"), replace(last, options_kind="BatchToSpaceND")]
    pad, crop = (replace(each, options={"IsUndone": True}) for each in undone)
    return [pad, *middle, crop]
