"""TensorFlow sets an element of a sequence by joining what comes before it, the element, and what comes after.

The shapes of those parts change with the index, so a loop round them would have to be unrolled. This undoes that.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from coralsim.network.model_file import Operation, StoredTensor


def with_updates(operations: Sequence[Operation], outputs: Sequence[StoredTensor]) -> list[Operation | None]:
    """One for each of the operations. Such a join becomes a DYNAMIC_UPDATE_SLICE, and its two slices None."""
    reads = Counter([*outputs, *(each for operation in operations for each in operation.inputs)])
    makers = {each.outputs[0]: each for each in operations if len(each.outputs) == 1}

    def operands(stored: StoredTensor | None, operator: str, count: int) -> Sequence[StoredTensor | None]:
        """The operands of the operation that makes this tensor, if that is of this kind."""
        maker = makers.get(stored) if stored else None
        is_plain = maker and not any(map(maker.options.get, ("Axis", "FusedActivationFunction")))
        return (
            maker.inputs
            if maker and is_plain and (maker.operator, len(maker.inputs)) == (operator, count)
            else [None] * count
        )

    changed: dict[Operation, Operation | None] = {}
    for result, join in makers.items():
        head, element, tail = operands(result, "CONCATENATION", 3)
        (sequence, origin, size), (same, start, rest) = (operands(each, "SLICE", 3) for each in (head, tail))
        (index, whole), (after, zeros) = (operands(each, "CONCATENATION", 2) for each in (size, start))
        scalar, successor = (operands(each, "RESHAPE", 2)[0] for each in (index, after))
        counter, step = operands(successor, "ADD", 2)
        if (
            head
            and element
            and tail
            and size
            and sequence
            and sequence is same
            and counter
            and counter is scalar
            and counter.shape == ()
            and element.shape == (1, *sequence.shape[1:])
            and len({(*each.scales, *each.zero_points) for each in (sequence, element, result)}) == 1
            and reads[head] == reads[tail] == reads[size] == 1
            and all(map(_is_all, (origin, zeros, whole, rest, step), (0, 0, -1, -1, 1)))
        ):
            changed[makers[head]] = changed[makers[tail]] = None
            # Along the other axes the element is whole, so any start there is clipped to 0.
            rank = StoredTensor("rank", (1,), "int32", data=np.int32(len(sequence.shape)).tobytes())
            changed[makers[size]] = Operation("BROADCAST_TO", (index, rank), (size,))
            changed[join] = Operation("DYNAMIC_UPDATE_SLICE", (sequence, element, size), (result,))
    return [changed.get(each, each) for each in operations]


def _is_all(stored: StoredTensor | None, value: int) -> bool:
    if not (stored and stored.type == "int32" and stored.data):
        return False
    return stored.data == np.full(len(stored.data) // 4, value, np.int32).tobytes()
