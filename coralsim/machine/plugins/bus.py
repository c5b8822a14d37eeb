"""Memory as a device's job reaches it while the job is worked out: each access and each wait becomes a step."""

import operator

from coralsim.engines.accelerator import FENCE, OVERLAP, READ, SPEND, WRITE, Step
from coralsim.hardware.devices import JobError
from coralsim.machine.plugins.memory import Accesses
from coralsim.memory.memory import UNMAPPED, Memory

# A guest chooses the sizes, and a job's bytes are held until it ends.
_MOST_BYTES = 1 << 28
_MOST_STEPS = 1 << 22
_MOST_CYCLES = 1 << 40


class JobBus(Accesses):
    """Records the steps of a job. If the job is being worked out again, `taken` are those that are already done."""

    def __init__(self, memory: Memory, taken: list[Step]) -> None:
        self._memory = memory
        self._taken = taken
        self._overwritten: list[tuple[int, bytes]] = []
        self._bytes = 0
        self.steps: list[Step] = []

    def spend(self, cycles: int, *, overlap: bool = False) -> None:
        """Compute for that long. With `overlap`, beside the accesses since the job's start or its last `spend`."""
        if not 0 <= operator.index(cycles) <= _MOST_CYCLES:
            raise ValueError(f"spend takes from 0 to {_MOST_CYCLES:,} cycles, not {cycles}")
        self._add(OVERLAP if overlap else SPEND, int(cycles), b"")

    def fence(self) -> None:
        """Wait until every write has been answered."""
        self._add(FENCE, 0, b"")

    def _read(self, address: int, size: int) -> bytes:
        if size == 0:
            return b""
        self._require("read", address, size)
        is_past = len(self.steps) < len(self._taken)
        data = self._taken[len(self.steps)][2] if is_past else self._memory.read(address, size)
        self._add(READ, address, data)
        return data

    def _write(self, address: int, data: bytes) -> None:
        if not data:
            return
        self._require("write", address, len(data))
        # For now, so that the job can read it back.
        if len(self.steps) >= len(self._taken):
            self._overwritten.append((address, self._memory.read(address, len(data))))
            self._memory.write(address, data)
        self._add(WRITE, address, data)

    def undo_writes(self) -> None:
        for address, data in reversed(self._overwritten):
            self._memory.write(address, data)

    def _require(self, verb: str, address: int, size: int) -> None:
        self._bytes += size
        if self._bytes > _MOST_BYTES:
            raise JobError(f"one job may move {_MOST_BYTES >> 20} MiB, and it would {verb} {size:,} bytes more")
        if self._memory.region(address, size) == UNMAPPED:
            raise JobError(f"there is no memory to {verb} {size:,} bytes at {address:#x}")

    def _add(self, kind: int, number: int, data: bytes) -> None:
        count = len(self.steps)
        if count == _MOST_STEPS:
            raise JobError(f"one job may make {_MOST_STEPS:,} accesses and waits")
        if count < len(self._taken) and self._taken[count] != (kind, number, data):
            raise RuntimeError("a job must depend only on the device's attributes, its settings and what it reads")
        self.steps.append((kind, number, data))
