"""The instructions that a sprint has executed, and that the pipeline has yet to time."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from coralsim.timing.demands import USUAL, Demands
from coralsim.timing.model import MOST_VECTORS_A_RUN, Interval, Model
from coralsim.timing.operation import Operations

# A run ends once its keys could combine in more ways than this many bits can count.
_MOST_KEY_BITS: Final = 14


@final
class Run:
    """Its scalar instructions are all usual. Each vector instruction with micro-ops has a key."""

    def __init__(self) -> None:
        self.keys: Final = vec[i64]([0] * MOST_VECTORS_A_RUN)
        self.vectors: i64 = 0
        # Of those keys. It finds an edge, and the keys themselves then confirm it.
        self.digest: i64 = 0
        self._key_bits: i64 = 0

    def has_room(self, key_bits: i64) -> bool:
        return self.vectors < MOST_VECTORS_A_RUN and self._key_bits + key_bits <= _MOST_KEY_BITS

    def add(self, key: i64, key_bits: i64) -> None:
        self.keys[self.vectors] = key
        self.vectors += 1
        self._key_bits += key_bits
        self.digest = (self.digest * 1_000_003 + key) & (1 << 62) - 1

    def clear(self) -> None:
        self.vectors = self.digest = self._key_bits = 0

    def appended_to(self, pool: vec[i64], first: i64) -> vec[i64]:
        pool = append(append(pool, first), self.vectors)
        for index in range(self.vectors):
            pool = append(pool, self.keys[index])
        return pool

    def is_at(self, pool: vec[i64], start: i64, first: i64) -> bool:
        """Whether `appended_to` put the same there."""
        if pool[start] != first or pool[start + 1] != self.vectors:
            return False
        for index in range(self.vectors):
            if pool[start + 2 + index] != self.keys[index]:
                return False
        return True


def play(model: Model, operations: Operations, demands: Demands, run: Run, count: i64, interval: Interval) -> None:
    """Take the model through the `count` instructions of a run."""
    vectors: i64 = 0
    for _ in range(count):
        operation = operations.at(model.next_pc)
        model.wait(operation, interval)
        key: i64 = USUAL
        if operation.has_uops:
            key = run.keys[vectors]
            vectors += 1
        model.dispatch(operation, demands.demand(operation, key))
