"""Joins a layer with the only one that reads its output, so that this stays in registers."""

from dataclasses import replace

from coralsim.compiler.graph import Expression, Layer, Map, Reduce, Tensor
from coralsim.compiler.graph.expression import rewritten, tensors_of
from coralsim.compiler.rewriting.flow import Cycles, Flow, moved_if_possible, relaid
from coralsim.compiler.steps import Step

# More would leave a kernel short of registers.
_MOST_NODES, _MOST_TENSORS = 120, 8
# A tensor that never reaches memory is worth a few cycles. The estimate of a product's long epilogue is a little high.
_WORTH_THE_MEMORY, _WORTH_AFTER_A_PRODUCT = 1.04, 1.12


def fuse(flow: Flow, cycles: Cycles) -> None:
    """Maps go first: once they are one layer, what they all read has one reader."""
    for kind in Map, Reduce:
        for step in flow.steps:
            while step in flow and isinstance(step.layer, Map):
                producers = [each for each in _producers(flow, step) if type(each.layer) is kind]
                if not any(_join(flow, each, step, cycles) for each in producers):
                    break


def _producers(flow: Flow, consumer: Step) -> list[Step]:
    """The latest first, since all that it reads must live until the consumer runs."""
    found = [
        writer
        for storage in consumer.storages
        if flow.is_private(storage) and [*flow.readers[storage]] == [consumer] and len(flow.writers[storage]) == 1
        for writer in flow.writers[storage]
        if writer.position < consumer.position and flow.are_in_line([writer, consumer])
    ]
    return sorted(found, key=lambda step: -step.position)


def _join(flow: Flow, producer: Step, consumer: Step, cycles: Cycles) -> bool:
    first, second, meaning = producer.layer, consumer.layer, consumer.meaning
    assert isinstance(first, Map) and isinstance(second, Map) and meaning
    view, *others = {each for each in second.reads if each.storage is first.output.storage}
    is_recomputed = view.size > first.output.size
    if others or is_recomputed or not all(flow.stays(each.storage, producer, consumer) for each in first.reads):
        return False
    joined: Layer | None
    if isinstance(first, Reduce) and isinstance(second, Reduce):
        return False
    if isinstance(first, Reduce):
        joined, meaning = _after_reduction(first, second, view), relaid(first.output, view, meaning)
    else:
        joined = _before(first, second, view)
    if not isinstance(joined, Map) or not meaning or any(each.storage is view.storage for each in joined.reads):
        return False
    if len(joined.result.nodes) > _MOST_NODES or len(joined.reads) > _MOST_TENSORS:
        return False
    if any(each.storage is joined.output.storage for each in first.reads):
        return False
    if isinstance(joined, Reduce) or not view.is_dense:
        together, *apart = (cycles(flow.simplified(each)) for each in (joined, first, second))
        if together > (_WORTH_AFTER_A_PRODUCT if first.macs else _WORTH_THE_MEMORY) * sum(apart):
            return False
    flow.remove(producer)
    flow.change(consumer, joined)
    origins = dict.fromkeys((*producer.absorbed, first.origin, *consumer.absorbed, second.origin))
    consumer.meaning, consumer.absorbed = meaning, tuple(each for each in origins if each is not joined.origin)
    return True


def _with(root: Expression, view: Tensor, value: Expression) -> Expression:
    return rewritten(root, lambda node: value if node.operation == "load" and node.value == view else node)


def _before(first: Map, second: Map, view: Tensor) -> Map | None:
    """The first layer is computed in the shape of the second."""
    moved = moved_if_possible(first, lambda tensor: relaid(view, first.output, tensor))
    if not isinstance(moved, Map) or not tensors_of(moved.result):
        return None
    joined = replace(second, result=_with(second.result, view, moved.result))
    if isinstance(joined, Reduce):
        fused = replace(joined, term=_with(joined.term, view, moved.result))
        return fused if bool(fused.macs) == bool(joined.macs) else None
    return joined if first.source else replace(joined, origin=first.origin)


def _after_reduction(first: Reduce, second: Map, view: Tensor) -> Map | None:
    """The second layer is computed in the shape of the first."""
    moved = moved_if_possible(second, lambda tensor: relaid(first.output, view, tensor))
    if not isinstance(moved, Map):
        return None
    return replace(first, output=moved.output, result=_with(moved.result, first.output, first.result))
