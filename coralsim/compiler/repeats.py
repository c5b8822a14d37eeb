"""A deep model has the same layers again and again on other storages. The first is planned, and the rest reuse that."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from coralsim.compiler.graph import Expression, Layer, Map, Reduce, Storage, Tensor
from coralsim.compiler.jobs import Address, Job, Table, Word


class Substitutes(dict[Storage, Storage]):
    """A storage that it lacks stands for itself."""

    def __missing__(self, storage: Storage) -> Storage:
        return storage


class Repeats:
    def __init__(self) -> None:
        self._firsts: dict[Hashable, tuple[Layer, list[Storage]]] = {}

    def first_like(self, layer: Layer) -> tuple[Layer, Substitutes]:
        """The first layer that kernels cannot tell from this one, and for each of its storages this one's."""
        if not isinstance(layer, Map):
            return layer, Substitutes()
        storages: dict[Storage, int] = {}

        def of_tensor(tensor: Tensor) -> Hashable:
            storage = tensor.storage
            # A kernel may suit its code to the elements that it can see.
            is_seen = storage.is_constant and not storage.is_opaque
            which = storage if is_seen else (storages.setdefault(storage, len(storages)), storage.size, storage.dtype)
            return which, tensor.shape, tensor.strides, tensor.offset

        def of_expression(root: Expression) -> Hashable:
            places = {node: place for place, node in enumerate(root.nodes)}
            values = (of_tensor(each.value) if isinstance(each.value, Tensor) else repr(each.value) for each in places)
            return *values, *((each.operation, each.dtype, *map(places.get, each.operands)) for each in places)

        term = (layer.combine, of_expression(layer.term)) if isinstance(layer, Reduce) else None
        key = term, of_expression(layer.result), of_tensor(layer.output)
        first, its_storages = self._firsts.setdefault(key, (layer, list(storages)))
        return first, Substitutes(zip(its_storages, storages, strict=True))


def relocated(jobs: Iterable[Job], storages: Substitutes) -> list[Job]:
    """The same jobs on other storages. Tables of addresses are copied."""
    places = Substitutes(storages)

    def moved(word: Word) -> Word:
        if not isinstance(word, Address):
            return word
        if isinstance(table := word.storage, Table) and table not in places:
            places[table] = copy = replace(table, words=[])
            copy.words.extend(map(moved, table.words))
        return Address(places[word.storage], word.offset)

    return [Job(routine, tuple(map(moved, values))) for routine, values in jobs]
