"""What each engine owns, from a start until the program has seen it finish.

A start claims at once all that it will touch, so nothing here depends on when the engine gets there.
"""

from typing import Any, Final, final

from mypy_extensions import i64

from coralsim.check.live import claims, findings
from coralsim.check.live.claims import Claim, Claims
from coralsim.check.live.findings import Findings
from coralsim.check.live.initialized import Initialized
from coralsim.check.live.knowledge import Knowledge
from coralsim.engines.accelerator import Accelerator
from coralsim.engines.arbiter import LINE_BYTES
from coralsim.engines.dma import absence, crossing_end, fetch_problem, moves_in_bursts, read_descriptor, shape_problem
from coralsim.engines.engines import Engines
from coralsim.events import CORE, DMA, FIRST_DEVICE, MATRIX, Descriptor, Job, Operands
from coralsim.memory.memory import DTCM, UNMAPPED, Memory

_DESCRIPTOR_USED_BYTES: Final = 28
_BULK_OF_BYTE_BEATS: Final = 64
_BULK_OF_MISALIGNED: Final = 256


@final
class Ownership:
    def __init__(self, engines: Engines, knowledge: Knowledge, initialized: Initialized, found: Findings) -> None:
        self._dma: Final = engines.dma
        self._matrix: Final = engines.matrix
        self._memory: Final[Memory] = engines.dma.memory
        self._knowledge: Final = knowledge
        self._initialized: Final = initialized
        self._found: Final = found
        self.dma_writes = Claims()
        self.dma_reads = Claims()
        self.descriptors = Claims()
        self.matrix_writes = Claims()
        self.matrix_reads = Claims()
        self._device_writes = [Claims() for _ in engines.added]
        self._device_reads = [Claims() for _ in engines.added]
        self._turn: i64 = 0
        self.endless_job: i64 = 0  # the first DMA job that is still there and whose chain is a ring

    def dma_claim(self, start: i64, end: i64, is_write: bool) -> Claim | None:
        """A claim of the DMA that forbids this access."""
        seen = self._knowledge.seen(DMA)
        owner = self.dma_writes.find(start, end, seen)
        return self.dma_reads.find(start, end, seen) if owner is None and is_write else owner

    def matrix_claim(self, start: i64, end: i64, is_write: bool) -> Claim | None:
        seen = self._knowledge.seen(MATRIX)
        owner = self.matrix_writes.find(start, end, seen)
        return self.matrix_reads.find(start, end, seen) if owner is None and is_write else owner

    def _device_claim(self, start: i64, end: i64, is_write: bool, user: i64) -> Claim | None:
        for index in range(i64(len(self._device_writes))):
            if FIRST_DEVICE + index != user:
                seen = self._knowledge.seen(FIRST_DEVICE + index)
                owner = self._device_writes[index].find(start, end, seen)
                owner = self._device_reads[index].find(start, end, seen) if owner is None and is_write else owner
                if owner is not None:
                    return owner
        return None

    def may_forbid(self) -> bool:
        """Whether an engine may have a claim on anything."""
        knowledge = self._knowledge
        has_unseen = self._matrix.started > knowledge.seen(MATRIX) or self._dma.started > knowledge.seen(DMA)
        return has_unseen or len(self._device_writes) > 0

    def forbids(self, start: i64, end: i64, is_write: bool) -> bool:
        knowledge = self._knowledge
        if len(self._device_writes) > 0 and self._device_claim(start, end, is_write, CORE) is not None:
            return True
        if self._matrix.started > knowledge.seen(MATRIX) and self.matrix_claim(start, end, is_write) is not None:
            return True
        return self._dma.started > knowledge.seen(DMA) and (
            self.dma_claim(start, end, is_write) is not None
            or (is_write and self.descriptors.find(start, end, knowledge.seen(DMA)) is not None)
        )

    def check(self, use: Claim) -> None:
        """Report whatever stands against a use of memory. An engine's jobs are ordered among themselves."""
        if use.job.engine != DMA:
            self._report(findings.DMA_RACE, use, self.dma_claim(use.start, use.end, use.writes))
            if use.writes:
                owner = self.descriptors.find(use.start, use.end, self._knowledge.seen(DMA))
                self._report(findings.DESCRIPTOR_REUSE, use, owner)
        if use.job.engine != MATRIX:
            self._report(findings.MATRIX_RACE, use, self.matrix_claim(use.start, use.end, use.writes))
        self._report(findings.DEVICE_RACE, use, self._device_claim(use.start, use.end, use.writes, use.job.engine))
        if use.writes:
            self._initialized.mark(use.start, use.end)
        elif use.role != claims.EXECUTED:
            self._check_initialized(use, use.end)

    def _check_initialized(self, use: Claim, end: i64) -> None:
        if use.role == claims.DESCRIPTOR and (use.descriptor is None or not use.descriptor.polls):
            end = use.start + 16  # the other words serve only a poll
        missing = self._initialized.first_missing(use.start, end)
        if missing >= 0:
            self._initialized.mark(use.start, end)
            if self._found.is_new(findings.UNINITIALIZED, use.job.pc):
                self._found.uninitialized(use, missing)

    def _report(self, kind: i64, use: Claim, owner: Claim | None) -> None:
        if owner is not None and self._found.is_new(kind, use.job.pc):
            self._found.race(kind, use, owner)

    def _take(self, held: Claims, claim: Claim) -> None:
        self.check(claim)
        held.add(claim, self._knowledge.settled(claim.job.engine))

    def claim_for_device(self, job: Job, device: Accelerator) -> None:
        index: i64 = job.engine - FIRST_DEVICE
        for start, end in device.ranges(False):
            self._take(self._device_reads[index], Claim(start, end, claims.INPUT, job, None, 0))
        for start, end in device.ranges(True):
            self._take(self._device_writes[index], Claim(start, end, claims.OUTPUT, job, None, 0))

    # The matrix engine.

    def claim_operands(self, job: Job, shape: Operands) -> None:
        self._claim_rows(job, claims.MATRIX_A, shape.a, shape.m, shape.k, shape.stride_a, False)
        self._claim_rows(job, claims.MATRIX_B, shape.b, shape.k, shape.n, shape.stride_b, False)
        self._claim_rows(job, claims.MATRIX_O, shape.o, shape.m, 4 * shape.n, shape.stride_o, shape.accumulate)

    def _claim_rows(self, job: Job, role: i64, first: i64, rows: i64, size: i64, stride: i64, adds: bool) -> None:
        if stride <= size:
            size += (rows - 1) * stride
            rows = 1
        for row in range(rows):
            claim = Claim(first + row * stride, first + row * stride + size, role, job, None, 0)
            if adds:
                self._check_initialized(claim, claim.end)
            self._take(self.matrix_writes if claim.writes else self.matrix_reads, claim)

    # The DMA.

    def claim_chain(self, job: Job, address: i64) -> None:
        # Brent's method finds a ring, after going round it at most a few times.
        marker: i64 = -1
        length: i64 = 0
        while address != marker:
            length += 1
            if length & (length - 1) == 0:
                marker = address
            problem = fetch_problem(self._memory, address)
            if problem:
                self._fail(job, address, problem)
                return
            descriptor = self._foresee_descriptor(address)
            problem = self._claim_transfer(job, descriptor)
            if problem:
                self._fail(job, address, problem)
                return
            address = descriptor.next
            if address == 0:
                return
        if self.endless_job <= self._dma.finished:
            self.endless_job = job.number

    def _fail(self, job: Job, address: i64, problem: str) -> None:
        if self._found.is_new(findings.ENGINE_ERROR, job.pc):
            self._found.failure(job, f"{problem} (descriptor at {hex(address)})")

    def _claim_transfer(self, job: Job, descriptor: Descriptor) -> str:
        """Return why the transfer will fail, if it will."""
        self._turn += 1
        turn, address = self._turn, descriptor.address
        source, destination = descriptor.source, descriptor.destination
        fields = Claim(address, address + _DESCRIPTOR_USED_BYTES, claims.DESCRIPTOR, job, descriptor, turn)
        self._take(self.descriptors, fields)
        problem = shape_problem(descriptor, job.memory_mapped)
        if problem or descriptor.length == 0:
            return problem
        read, written = descriptor.bytes_read(), descriptor.bytes_written()
        problem = (
            (self._absence("poll", descriptor.poll_address, 4) if descriptor.polls else "")
            or self._absence("read", source, read)
            or self._absence("write", destination, written)
        )
        if not problem:
            self._claim_ends(job, descriptor, turn)
        return problem

    def _claim_ends(self, job: Job, descriptor: Descriptor, turn: i64) -> None:
        """A device's registers are nobody's to own."""
        source, destination = descriptor.source, descriptor.destination
        reads_memory = self._memory.region(source, 1) != UNMAPPED
        writes_memory = self._memory.region(destination, 1) != UNMAPPED
        if reads_memory:
            end: i64 = source + descriptor.bytes_read()
            self._take(self.dma_reads, Claim(source, end, claims.SOURCE, job, descriptor, turn))
        if writes_memory:
            end = destination + descriptor.bytes_written()
            self._take(self.dma_writes, Claim(destination, end, claims.DESTINATION, job, descriptor, turn))
        crossing = crossing_end(descriptor) if job.memory_mapped else ""
        if crossing:
            if self._found.is_new(findings.ENGINE_ERROR, job.pc):
                self._found.crossing_beat(job, descriptor, crossing)
        elif reads_memory and writes_memory:
            self._check_speed(job, descriptor)

    def _absence(self, verb: str, start: i64, size: i64) -> str:
        return "" if self._dma.reaches(start, size) else absence(verb, start, size)

    def _check_speed(self, job: Job, descriptor: Descriptor) -> None:
        if descriptor.length < _BULK_OF_BYTE_BEATS or descriptor.polls:
            return
        source, destination = descriptor.source, descriptor.destination
        bursts = moves_in_bursts(descriptor, job.memory_mapped)
        byte_wide = descriptor.beat_bytes == 1 and not bursts
        offset: i64 = (source | destination) & (i64(3) if bursts else descriptor.beat_bytes - 1)
        if bursts and self._memory.region(source, 1) == DTCM and self._memory.region(destination, 1) == DTCM:
            offset |= (source ^ destination) & (LINE_BYTES - 1)
        is_slow = byte_wide or (offset != 0 and descriptor.length >= _BULK_OF_MISALIGNED)
        if is_slow and self._found.is_new(findings.SLOW_DMA, job.pc):
            self._found.slow_transfer(job, descriptor, byte_wide)

    def _foresee_descriptor(self, address: i64) -> Descriptor:
        """The descriptor as the DMA will find it, after the transfers ahead of it."""
        if self.dma_writes.find(address, address + _DESCRIPTOR_USED_BYTES, self._dma.finished) is None:
            descriptor = read_descriptor(self._memory, address)
            assert descriptor is not None
            return descriptor
        words = [0] * 7
        for offset in range(i64(_DESCRIPTOR_USED_BYTES)):
            words[offset >> 2] |= self._foresee_byte(address + offset) << 8 * (offset & 3)
        return Descriptor(address, words)

    def _foresee_byte(self, address: i64) -> i64:
        turn: i64 = self._turn + 1
        while True:
            claim = self.dma_writes.find(address, address + 1, self._dma.finished)
            if claim is None or claim.descriptor is None or claim.turn >= turn:
                return self._memory.peek(address, 1) & 0xFF
            descriptor, turn = claim.descriptor, claim.turn
            offset: i64 = address - descriptor.destination
            if descriptor.fixed_destination:
                offset += descriptor.length - descriptor.beat_bytes
            address = descriptor.source + offset % descriptor.bytes_read()

    def save(self) -> tuple[Any, ...]:
        held = [self.dma_writes, self.dma_reads, self.descriptors, self.matrix_writes, self.matrix_reads]
        return [each.copy() for each in held + self._device_writes + self._device_reads], self._turn, self.endless_job

    def restore(self, state: tuple[Any, ...]) -> None:
        held = [each.copy() for each in state[0]]
        self.dma_writes, self.dma_reads, self.descriptors, self.matrix_writes, self.matrix_reads = held[:5]
        devices = len(self._device_writes)
        self._device_writes, self._device_reads = held[5 : 5 + devices], held[5 + devices :]
        self._turn, self.endless_job = state[1], state[2]
