"""The engines' jobs: when each ran, and what the core lost over it."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.engines.engines import Engines
from coralsim.events import ACCEPTED, DMA, MATRIX, Job
from coralsim.profile.recording.ledger import MATRIX_LATE, Ledger
from coralsim.profile.recording.sites import Site
from coralsim.profile.recording.tracks import Track


@final
class Jobs:
    def __init__(self, engines: Engines, ledger: Ledger, nowhere: Site) -> None:
        self._engines: Final = engines
        self._ledger: Final = ledger
        self.tracks: Final[dict[int, Track]] = {engine.agent: Track() for engine in engines.all}
        # The DMA's latest start, and when it last ended a job.
        self._dma_site = nowhere
        self._dma_started: i64 = 0
        self._dma_ended: i64 = 0
        self._waited_before: i64 = 0
        # By the pc of a matrix start and the banks of its operands: what conflicts cost the core, and one such job.
        self.late: Final[dict[object, tuple[int, Job]]] = {}
        self._matrix_job: Job | None = None
        self._lost_before: i64 = 0

    def start(self, job: Job, outcome: i64, site: Site) -> None:
        """The ledger must be settled up to the start."""
        if job.engine == MATRIX:
            self.review_matrix_job()
            self._matrix_job = job
        if job.engine != DMA:
            return
        if outcome == ACCEPTED:
            self.review_dma_start()
            self._ledger.dma_conflicts_settled = self._engines.dma.conflict_cycles
        self._dma_site, self._dma_started = site, job.cycle
        self._waited_before = self._ledger.bare_dma_wait

    def review_dma_start(self) -> None:
        """Did the core wait through most of the time from the last start until the DMA fell idle?"""
        waited: i64 = self._ledger.bare_dma_wait - self._waited_before
        if waited > 0 and 3 * waited >= 2 * (self._dma_ended - self._dma_started):
            self._dma_site.awaited += 1
            self._dma_site.awaited_cycles += waited

    def review_matrix_job(self) -> None:
        job, lost = self._matrix_job, self._ledger.lost_through_matrix - self._lost_before
        if job is not None and job.operands is not None and lost > 0:
            arbiter, operands = self._engines.arbiter, job.operands
            key = (job.pc, arbiter.bank_of(operands.a), arbiter.bank_of(operands.b), arbiter.bank_of(operands.o))
            self.late[key] = (self.late.get(key, (0, job))[0] + lost, job)
            self._lost_before += lost

    def begin(self, cycle: i64, job: Job) -> None:
        self._ledger.change_state(cycle, job.engine, True)
        if job.operands is not None:
            self._ledger.change_state(cycle + self._engines.matrix.unhindered_cycles(job.operands), MATRIX_LATE, True)

    def end(self, cycle: i64, job: Job, wanted: bool) -> None:
        if job.engine == DMA:
            # An abort ends the waiting jobs too, which never began, and can come before the first has.
            began: i64 = max(self._engines.dma.began_at, self._dma_ended)
            self._dma_ended = cycle
            self._ledger.change_state(max(cycle, began), DMA, False)
        else:
            began = self._engines.of(job.engine).began_at
            self._ledger.change_state(max(cycle, began), job.engine, False)
            if job.engine == MATRIX:
                self._ledger.change_state(cycle, MATRIX_LATE, False)
        if wanted:
            self.tracks[job.engine].add(began, cycle, job)
