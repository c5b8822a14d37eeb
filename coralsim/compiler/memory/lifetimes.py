"""During which steps each storage holds something that will be read."""

from collections.abc import Collection, Sequence

from coralsim.compiler.graph import Gather, Map, Storage
from coralsim.compiler.steps import Jump, Overlap, Step

Lifetimes = dict[Storage, list[range]]


def lifetimes(steps: Sequence[Step], inputs: Collection[Storage], outputs: Collection[Storage]) -> Lifetimes:
    """Inputs live from step -1 and outputs until after the last. State is left out."""
    found: Lifetimes = {each: [range(-1, 0)] for each in inputs}
    places = {step.layer: index for index, step in enumerate(steps)}
    loops, scattered = [], set()
    for index, step in enumerate(steps):
        if isinstance(step.layer, Jump) and places[step.layer.target] < index:
            loops.append(range(places[step.layer.target], index + 1))
        if isinstance(step.layer, Gather) and step.layer.scatters:
            scattered.add(step.layer.table.storage)
        for storage in step.storages:
            if not storage.is_state:
                spans = found.setdefault(storage, [])
                spans.append(range(spans.pop().start if spans and storage not in step.renews else index, index + 1))
    for storage in outputs:
        found[storage] = [range(found.get(storage, [range(-1, 0)])[0].start, len(steps) + 1)]
    for loop in loops:
        for storage, (first, *later) in found.items():
            # The next turn reads again what came from before the loop, and may read what this one scattered.
            if first.start < loop.start < first.stop or (storage in scattered and first.start in loop):
                found[storage] = [range(min(first.start, loop.start), max(first.stop, loop.stop)), *later]
    return found


def overwritten(steps: Sequence[Step], lives: Lifetimes) -> dict[Storage, Overlap]:
    """The outputs that take the place of an input. A map's can, if the map is the last to read one that is alike."""
    found = {}
    for index, step in enumerate(steps):
        if step.overlap:
            found[step.layer.writes[0].storage] = step.overlap
        if type(layer := step.layer) is not Map or not layer.output.is_whole:
            continue
        output = layer.output
        for source in layer.reads:
            spans = lives.get(source.storage, []), lives.get(output.storage, [])
            is_alike = source.is_whole and source.shape == output.shape and source.nbytes == output.nbytes
            is_alone = sum(each.storage is source.storage for each in layer.reads) == 1
            if is_alike and is_alone and list(map(len, spans)) == [1, 1] and spans[0][0][-1] == index == spans[1][0][0]:
                found[output.storage] = Overlap(source.storage)
    return found
