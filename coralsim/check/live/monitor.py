"""The observer that feeds the checker."""

from typing import Any, Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.check.live import claims, findings
from coralsim.check.live.claims import Claim
from coralsim.check.live.findings import Findings
from coralsim.check.live.initialized import Initialized
from coralsim.check.live.interrupts import Interrupts
from coralsim.check.live.knowledge import Knowledge
from coralsim.check.live.ownership import Ownership
from coralsim.check.live.stack import OVERFLOWS, SP, STRAYS, Stack
from coralsim.core.causes import INTERRUPT_BIT
from coralsim.core.decoder import DecodeCache
from coralsim.core.hart import Hart
from coralsim.engines.dma import ABORTED_PROBLEM
from coralsim.engines.engine import restore_fields, save_fields
from coralsim.engines.engines import DESC_ADDR_ADDRESS, Engines
from coralsim.events import CORE, DMA, DROPPED, FIRST_DEVICE, HOST, STATUS_REGISTER, Job
from coralsim.memory.memory import UNMAPPED
from coralsim.timing.addresses import Addresses
from coralsim.timing.listening import RunListener

_LOAD_SLOTS: Final = 64
# Reads and instructions before a search for a deadlock. A search is costly, so each one doubles the wait for the next.
_FIRST_PATIENCE: Final = 8
_SHORTEST_WAIT: Final = 4096
_LONGEST_WAIT: Final = 1 << 21


@final
class _Streak:
    """Reads in a row that look like a poll."""

    def __init__(self) -> None:
        self.length: i64 = 0
        self.patience: i64 = _FIRST_PATIENCE

    def grows_suspicious(self) -> bool:
        self.length += 1
        if self.length < self.patience:
            return False
        self.length = 0
        self.patience = min(2 * self.patience, i64(_LONGEST_WAIT))
        return True


@final
class Monitor(RunListener):
    """It joins a run as it stands: the jobs that the engines have are theirs, and earlier ones count as seen."""

    def __init__(
        self,
        hart: Hart,
        decoder: DecodeCache,
        engines: Engines,
        addresses: Addresses,
        initialized: Initialized,
        found: Findings,
    ) -> None:
        super().__init__(1 << SP, True)
        self._addresses: Final = addresses
        self._hart: Final = hart
        self._decoder: Final = decoder
        self._engines: Final = engines
        self._initialized: Final = initialized
        self._found: Final = found
        self.scratch: Final = Hart(hart.memory)
        self.knowledge: Final = Knowledge(hart, decoder, self.scratch, found, engines)
        self.interrupts: Final = Interrupts(hart, engines, self.knowledge)
        self.ownership: Final = Ownership(engines, self.knowledge, initialized, found)
        self.stack: Final = Stack()
        self.last_jobs: dict[int, Job] = {}  # by engine
        self.previous_dma: Job | None = None
        self._status_reads: Final = _Streak()
        self._repeated_loads: Final = _Streak()  # each from the address that it had the time before
        self._last_loads = vec[i64]([0] * _LOAD_SLOTS)
        self.next_search: i64 = hart.instructions + _SHORTEST_WAIT

    def adopt_jobs(self) -> None:
        dma = self._engines.dma
        for job in [job for engine in self._engines.all[::-1] for job in engine.jobs]:
            is_running = job.engine == DMA and job is dma.jobs[0]
            self._accept(job, dma.descriptor_address if is_running else job.first_descriptor)

    def on_instruction(self, cycle: i64, pc: i64, word: i64, kind: i64) -> None:
        writes, seen = self.ownership.dma_writes, self.knowledge.seen(DMA)
        # `find` makes the same test, but its None costs a reference count at every instruction.
        if writes.may_have(pc + 4, seen) and writes.find(pc, pc + 4, seen) is not None:
            self.ownership.check(Claim(pc, pc + 4, claims.EXECUTED, Job(CORE, 0, cycle, pc), None, 0))
        if self.interrupts.concerns(kind):
            self.interrupts.follow(self._decoder.at(pc))
        if self.knowledge.is_following():
            self.knowledge.follow(self._decoder.at(pc))
        if self.stack.concerns(word):
            self._follow_stack(pc)
        if self._hart.instructions >= self.next_search:
            self._search_for_deadlock()

    def takes_runs(self) -> bool:
        """Then no run can give a finding, since none writes sp or loads what has no value."""
        knowledge = self.knowledge
        if knowledge.is_following() or knowledge.provisional or knowledge.word_filter != 0 or self.stack.half_set:
            return False
        is_search_due = self._hart.instructions >= self.next_search
        return not (is_search_due or self.interrupts.just_woken or self.ownership.may_forbid())

    def takes_load(self, address: i64, size: i64) -> bool:
        return self._initialized.first_missing(address, address + size) < 0

    def on_run(self, start: i64, count: i64, first_access: i64) -> None:
        for position in range(count):
            instruction = self._decoder.at(start + 4 * position)
            if instruction.access_size != 0:
                address: i64 = self._addresses.at(first_access)
                first_access += 1
                self._note_access(
                    instruction.pc, address, address + instruction.access_size, instruction.layout.may_write
                )
            if self.stack.concerns(instruction.word):
                self._follow_stack(instruction.pc)

    def _follow_stack(self, pc: i64) -> None:
        pointer = self._hart.read_x(SP)
        verdict = self.stack.follow(self._decoder.at(pc), pointer)
        if verdict == STRAYS or (verdict == OVERFLOWS and self._found.is_new(findings.STACK_OVERFLOW, pc)):
            self._found.stack_overflow(pc, pointer, verdict == STRAYS)

    def on_access(self, cycle: i64, agent: i64, pc: i64, address: i64, size: i64, is_write: bool) -> None:
        if agent != CORE and agent != HOST:
            if is_write and address + size <= self._hart.read_x(SP):
                self.stack.occupy(address, address + size)
            return
        if self._hart.memory.region(address, 1) == UNMAPPED:
            if address == DESC_ADDR_ADDRESS and is_write:
                self._check_latched_start(pc)
            elif is_write:
                self._check_locked_register(pc, address)
            return
        end: i64 = address + size
        if agent == CORE and is_write and self.knowledge.provisional:
            self.interrupts.on_store_by_handler(address, size)
        if agent == CORE and self.knowledge.word_filter != 0:
            self.knowledge.on_access(address, size, is_write)
        self._note_access(pc, address, end, is_write)
        if self.ownership.forbids(address, end, is_write) or (not is_write and self._lacks_value(address, end)):
            role: i64 = claims.STORED if is_write else claims.LOADED
            self.ownership.check(Claim(address, end, role, Job(agent, 0, cycle, pc), None, 0))

    def _note_access(self, pc: i64, address: i64, end: i64, is_write: bool) -> None:
        if is_write:
            self._initialized.mark(address, end)
            if self.stack.is_free(address, end) and end <= self._hart.read_x(SP) and self._decoder.at(pc).rs1 != SP:
                self.stack.occupy(address, end)
        elif self._last_loads[pc >> 2 & (_LOAD_SLOTS - 1)] == address:
            self._extend(self._repeated_loads)
        else:
            self._last_loads[pc >> 2 & (_LOAD_SLOTS - 1)] = address
            self._repeated_loads.length = 0

    def _lacks_value(self, start: i64, end: i64) -> bool:
        if self._initialized.first_missing(start, end) < 0:
            return False
        if self._hart.read_x(SP) <= start < self.stack.top:
            # Compilers copy a local structure word by word, padding included.
            for address in range(start, end):
                if self._initialized.first_missing(address, address + 1) < 0:
                    return False
        return True

    def on_start(self, job: Job, outcome: i64) -> None:
        self._status_reads.length = self._repeated_loads.length = 0
        self.interrupts.source_unknown = False
        earlier = (
            self.last_jobs.get(job.engine) if job.engine != DMA else self.previous_dma if job.memory_mapped else None
        )
        if earlier is not None and earlier.number > self.knowledge.seen(job.engine):
            # Even where it was in time it claims nothing, so that the findings are those of a slower engine.
            if self._found.is_new(findings.ENGINE_ERROR, job.pc):
                self._found.early_start(job, earlier)
        elif outcome == DROPPED:
            self._fail(job)
        else:
            self._accept(job, job.first_descriptor)

    def _accept(self, job: Job, first_descriptor: i64) -> None:
        self.knowledge.imply(job.engine, job.number)
        if job.engine == DMA:
            self.previous_dma = self.last_jobs.get(DMA)
            self.ownership.claim_chain(job, first_descriptor)
        elif job.operands is not None:
            self.ownership.claim_operands(job, job.operands)
        else:
            self.ownership.claim_for_device(job, self._engines.added[job.engine - FIRST_DEVICE])
        self.last_jobs[job.engine] = job

    def _check_locked_register(self, pc: i64, address: i64) -> None:
        device = self._engines.devices.added_at(address)
        if device is None or address & ~3 not in device.behaviour.locked:
            return
        earlier = self.last_jobs.get(device.agent)
        if earlier is not None and earlier.number > self.knowledge.seen(device.agent):
            if self._found.is_new(findings.ENGINE_ERROR, pc):
                self._found.early_write(pc, earlier)

    def _check_latched_start(self, pc: i64) -> None:
        """Upstream's DMA reads DESC_ADDR only when a latched start's turn comes."""
        latched, earlier = self.last_jobs.get(DMA), self.previous_dma
        if (
            latched is None
            or earlier is None
            or not latched.memory_mapped
            or earlier.number <= self.knowledge.seen(DMA)
        ):
            return
        changes = self._hart.read_x(self._decoder.at(pc).rs2) != self._engines.first_descriptor
        if changes and self._found.is_new(findings.ENGINE_ERROR, pc):
            self._found.redirected_start(pc, latched, earlier)

    def on_job_end(self, cycle: i64, job: Job) -> None:
        if job.problem and job.problem != ABORTED_PROBLEM:
            self._fail(job)

    def _fail(self, job: Job) -> None:
        if self._found.is_new(findings.ENGINE_ERROR, job.pc):
            self._found.failure(job, job.problem)

    def on_status_read(self, cycle: i64, engine: i64, pc: i64, register: i64, value: i64, finished: i64) -> None:
        if register == STATUS_REGISTER:
            self.interrupts.on_status_read(engine, value)
        self.knowledge.on_status_read(engine, register, value, finished)
        self._extend(self._status_reads)

    def on_abort(self, cycle: i64) -> None:
        self.knowledge.learn(DMA, self._engines.dma.finished)

    def on_wake(self, cycle: i64) -> None:
        self.interrupts.on_wake()

    def on_trap(self, cycle: i64, pc: i64, cause: i64) -> None:
        self.interrupts.on_trap(cause & INTERRUPT_BIT != 0)

    def _extend(self, streak: _Streak) -> None:
        if self._engines_will_change():
            streak.length = 0
        elif streak.grows_suspicious():
            self.next_search = 0

    def _engines_will_change(self) -> bool:
        engines = self._engines
        if not engines.busy:
            return False
        is_in_ring = engines.dma.finished + 1 == self.ownership.endless_job
        return bool(engines.matrix.jobs) or engines.added_are_busy() if is_in_ring else engines.can_progress()

    def _search_for_deadlock(self) -> None:
        so_far = self._hart.instructions
        self.next_search = so_far + min(max(so_far, i64(_SHORTEST_WAIT)), i64(_LONGEST_WAIT))
        if not self._engines_will_change():
            self._found.possible_deadlock()

    def save(self) -> tuple[Any, ...]:
        fields = [save_fields(part, names) for part, names in self._plain_parts()]
        parts = self.knowledge.save(), self.interrupts.save(), self.ownership.save()
        return fields, list(self._last_loads), parts, self.last_jobs.copy()

    def restore(self, state: tuple[Any, ...]) -> None:
        for (part, names), fields in zip(self._plain_parts(), state[0], strict=True):
            restore_fields(part, names, fields)
        self._last_loads = vec[i64](state[1])
        self.knowledge.restore(state[2][0])
        self.interrupts.restore(state[2][1])
        self.ownership.restore(state[2][2])
        self.last_jobs = state[3].copy()

    def _plain_parts(self) -> list[tuple[object, str]]:
        return [
            (self, "previous_dma next_search"),
            (self.stack, "floor bottom top derived half_set has_strayed"),
            (self._status_reads, "length patience"),
            (self._repeated_loads, "length patience"),
        ]
