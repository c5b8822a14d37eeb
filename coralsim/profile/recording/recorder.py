"""The observer behind a profile.

Most instructions come in easy stretches, in which no engine starts or stops and no bucket of the timeline ends. There
they only add to their sites' counts, and the ledger hears of the whole stretch afterwards.
"""

from collections.abc import Callable
from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from coralsim.config import Config
from coralsim.core.calls import CallStack
from coralsim.core.causes import INTERRUPT_BIT
from coralsim.engines.engine import NEVER
from coralsim.events import DMA, DROPPED, MATRIX, Descriptor, Job
from coralsim.isa import kinds
from coralsim.machine.runner import Runner
from coralsim.profile.recording.excerpt import Excerpt
from coralsim.profile.recording.jobs import Jobs
from coralsim.profile.recording.ledger import Ledger
from coralsim.profile.recording.meter import Meter
from coralsim.profile.recording.polls import Polls
from coralsim.profile.recording.sites import FLOWS, JUMPS, Function, Site, Sites
from coralsim.profile.recording.tracks import Track
from coralsim.profile.recording.trips import Trips
from coralsim.profile.recording.visits import MOST_FRAMES, Visits
from coralsim.profile.recording.window import Window
from coralsim.timing.causes import BRANCH, DISPATCH, DRAM, POLL_DEVICE, POLL_DMA, POLL_MATRIX, SLEEP, is_wait
from coralsim.timing.listening import RunListener
from coralsim.timing.rehearsal import Rehearsal

_CAUSE_MASK: Final = 255
_AWAITED_SHIFT: Final = 8
_LENGTH_SHIFT: Final = 16
# More than the LSU can hold.
_RECENT_ACCESSES: Final = 256


@final
class Recorder(RunListener):
    """It counts the cycles from `begin` up to `end` in which the function `picked`, if any, is on the stack."""

    def __init__(
        self,
        runner: Runner,
        config: Config,
        function_at: Callable[[int], Function],
        picked: Function | None,
        begin: i64,
        end: i64,
    ) -> None:
        super().__init__(0, False)
        self._runner: Final = runner
        self._hart: Final = runner.hart
        self.engines: Final = runner.engines
        self._picked: Final = picked
        self.sites: Final = Sites(runner.decoder, function_at)
        self.meter: Final = Meter(runner, begin)
        self.window: Final = Window(begin, end, self.meter)
        self.ledger: Final = Ledger(runner.engines, self.meter)
        self.jobs: Final = Jobs(runner.engines, self.ledger, self.sites.nowhere)
        self.stack: Final = CallStack(runner.hart, MOST_FRAMES, False)
        self.visits: Final = Visits()
        self.excerpt: Final = Excerpt()
        self.trips: Final = Trips(runner, Rehearsal(config, runner.hart, runner.code))
        self.descriptor_track: Final = Track()
        self._descriptor_began: i64 = 0
        self._polls: Final = Polls(self.ledger, self.sites.nowhere)

        self._site = self.sites.nowhere
        self._trapped = False
        self._depth: i64 = 0  # of the stack before the instruction at hand, which has executed when it is heard of
        self._clock: i64 = 0  # the first cycle that is not accounted for
        # The stalls from then on, each a length above the access awaited above a cause. They are held until the engines
        # have lived through them.
        self._stalls = vec[i64]()
        self._held: i64 = 0
        self._easy_since: i64 = 0
        self._easy_until: i64 = 0
        self._easy_dram: i64 = 0
        self._counting = False
        self._accesses: Final = vec[Site]([self.sites.nowhere] * _RECENT_ACCESSES)
        self._access_count: i64 = 0
        self._awaited: i64 = 0

    def on_access_awaited(self, back: i64) -> None:
        self._awaited = back

    def on_stall(self, cycle: i64, pc: i64, cause: i64, cycles: i64) -> None:
        if self._held == len(self._stalls):
            self._stalls = append(self._stalls, 0)
        self._stalls[self._held] = cycles << _LENGTH_SHIFT | self._awaited << _AWAITED_SHIFT | cause
        self._held += 1
        self._awaited = 0
        if is_wait(cause):
            self._easy_until = 0

    def _payer(self, stall: i64, waiting: Site) -> Site:
        """The access that a stall awaits pays for it, unless its function has returned or called another."""
        back: i64 = stall >> _AWAITED_SHIFT & _CAUSE_MASK
        if back == 0:
            return waiting
        access = self._accesses[(self._access_count - back) & (_RECENT_ACCESSES - 1)]
        return access if access.function is waiting.function else waiting

    def on_instruction(self, cycle: i64, pc: i64, word: i64, kind: i64) -> None:
        site = self._site.follower
        if site.pc != pc or site.word != word or self._trapped:
            site = self._arrive(pc, word)
        self._depth = self.stack.depth()
        self._account_for(cycle, site, kind)
        if site.uses_lsu and not self._trapped:
            self._accesses[self._access_count & (_RECENT_ACCESSES - 1)] = site
            self._access_count += 1
        if self.trips.is_taking or (site.is_vector_work and site.executed >= site.next_trip_at):
            self.trips.take(site)

    def takes_runs(self) -> bool:
        return not self.trips.is_taking

    def on_run(self, start: i64, count: i64, first_access: i64) -> None:
        pipeline, decoder = self._runner.pipeline, self._runner.decoder
        for position in range(count):
            pc: i64 = start + 4 * position
            instruction = decoder.at(pc)
            if instruction.access_size != 0:
                self._hart.access_address = pipeline.addresses.at(first_access)
                first_access += 1
            self.on_instruction(pipeline.pass_step(position, pc), pc, instruction.word, instruction.kind)

    def _account_for(self, cycle: i64, site: Site, kind: i64) -> None:
        if cycle >= self._easy_until or site.seen < self._polls.since:
            self._take_care(cycle, site, kind)
            return
        if self._polls.cause:
            if kind == kinds.LOAD or kind == kinds.STORE:
                self._take_care(cycle, site, kind)
                return
        elif self._counting and cycle >= self._clock:
            site.dispatches += 1
            if self._held:
                self._charge_held(site)
        self._site, self._clock, self._held = site, cycle + 1, 0
        if self._counting:
            self._count(cycle, site)

    def _charge_held(self, site: Site) -> None:
        for index in range(self._held):
            cause: i64 = self._stalls[index] & _CAUSE_MASK
            cycles: i64 = self._stalls[index] >> _LENGTH_SHIFT
            if cause == BRANCH:
                self._site.branch_stalls += cycles
            else:
                self._payer(self._stalls[index], site).stalls[cause] += cycles
                if cause == DRAM:
                    self._easy_dram += cycles

    def _count(self, cycle: i64, site: Site) -> None:
        site.executed += 1
        if self._polls.cause:
            site.polled += 1
        if site.access_size:
            site.count_bytes(self._hart.memory, self._hart.access_address, site.access_size)
        elif site.is_vector_work:
            site.count_vector_work(self._hart)
            self.meter.note_vector_dispatch(cycle)

    def _take_care(self, cycle: i64, site: Site, kind: i64) -> None:
        """Take the instruction through the ledger, and see whether an easy stretch can follow."""
        polls, ledger, window = self._polls, self.ledger, self.window
        self._catch_up(site, cycle)
        if cycle >= self._clock:
            self._spend(site, DISPATCH, 1)
        self._trapped = self._hart.trapped
        self._counting = window.first <= cycle < window.end
        if self._counting:
            if self._trapped:
                site.executed += 1
            else:
                self._count(cycle, site)
            self.excerpt.add_dispatch(cycle, site, polls.trial + polls.cause > 0)
        if polls.trial or polls.cause:
            polls.follow(site, kind, self._hart.access_address)

        if polls.trial:
            self._easy_until = 0
        elif not self._counting:
            self._easy_until = window.first if cycle < window.first else i64(NEVER)
        elif not self.excerpt.left:
            self._easy_until = min(self._clock + ledger.room, ledger.next_change)

    def _catch_up(self, site: Site, cycle: i64) -> None:
        """End the easy stretch, and account for the stalls before the instruction at `site`, which came in `cycle`."""
        polls, previous = self._polls, self._site
        easy: i64 = self._clock - self._easy_since
        if easy > 0 and self._counting:
            self._clock = self._easy_since
            self._spend(self.sites.nowhere, DRAM, self._easy_dram)
            self._spend(previous if polls.cause else self.sites.nowhere, DISPATCH, easy - self._easy_dram)
        self._easy_since, self._easy_until, self._easy_dram = self._clock, 0, 0
        if site.seen < polls.since:
            polls.close()
        for index in range(self._held):
            cause: i64 = self._stalls[index] & _CAUSE_MASK
            cycles: i64 = self._stalls[index] >> _LENGTH_SHIFT
            self.excerpt.add_stall(self._clock, cause, cycles)
            # These two are the doing of the instruction before, not of the one that waits.
            is_previous = cause == BRANCH or cause == SLEEP
            self._spend(previous if is_previous else self._payer(self._stalls[index], site), cause, cycles)
        self._site, self._held = site, 0
        if not polls.trial:
            self.ledger.settle(cycle)

    def _spend(self, site: Site, cause: i64, cycles: i64) -> None:
        first: i64 = max(self._clock, self.window.first)
        self._clock = self._easy_since = self._clock + cycles
        end: i64 = min(self._clock, self.window.end)
        if first < end:
            if self._polls.cause:
                site, cause = self._polls.payer(site), self._polls.cause
            self.ledger.defer(first, site, cause, end - first)

    def _arrive(self, pc: i64, word: i64) -> Site:
        """Find the site of the next instruction, and follow the call stack there."""
        previous, site = self._site, self.sites.at(pc, word)
        if not self._trapped and previous.leaves <= JUMPS and site.function is previous.function:
            if site is not previous:
                previous.follower = site
            return site
        self._trapped = False
        cycle: i64 = self._clock
        for index in range(self._held):
            if self._stalls[index] & _CAUSE_MASK == BRANCH or self._stalls[index] & _CAUSE_MASK == SLEEP:
                cycle += self._stalls[index] >> _LENGTH_SHIFT
        window, picked = self.window, self._picked
        is_call = self.visits.arrive(site, self._depth, previous.leaves == FLOWS, cycle, window.counted_by(cycle))
        if window.is_open != (picked is None or picked.frames > 0):
            window.toggle(cycle)
            self._easy_until = 0
        if is_call and window.first <= cycle < window.end:
            site.function.calls += 1
        if self._polls.cause:
            self._easy_until = 0
        return site

    def _reach(self, cycle: i64, pc: i64) -> Site:
        """Catch up for an event that comes before its instruction's."""
        site = self._arrive(pc, self._runner.decoder.at(pc).word)
        self._catch_up(site, cycle)
        return site

    def on_trap(self, cycle: i64, pc: i64, cause: i64) -> None:
        self._easy_until = 0
        if cause & INTERRUPT_BIT:
            self._reach(cycle, pc)
            self._polls.close()
            self._trapped, self._depth = True, self.stack.depth()

    def on_status_read(self, cycle: i64, engine: i64, pc: i64, register: i64, value: i64, finished: i64) -> None:
        engines, polls = self._runner.engines, self._polls
        busy = finished < engines.of(engine).started
        if polls.cause and polls.found_busy and polls.site.pc == pc:
            polls.found_busy = busy
        elif busy or polls.trial or polls.cause:
            cause: i64 = POLL_DMA if engine == DMA else POLL_MATRIX if engine == MATRIX else POLL_DEVICE
            polls.read(cycle, self._reach(cycle, pc), cause, busy)

    def on_start(self, job: Job, outcome: i64) -> None:
        if outcome != DROPPED:
            self._polls.trial = 0
            site = self._reach(job.cycle, job.pc)
            self._polls.close()
            self.jobs.start(job, outcome, site)

    def on_job_begin(self, cycle: i64, job: Job) -> None:
        self._easy_until = 0
        self.jobs.begin(cycle, job)

    def on_job_end(self, cycle: i64, job: Job) -> None:
        self._easy_until = 0
        self.jobs.end(cycle, job, self.window.counted_by(cycle) > 0)

    def on_descriptor_begin(self, cycle: i64, job: Job, descriptor: Descriptor) -> None:
        self._descriptor_began = cycle

    def on_descriptor_end(self, cycle: i64, job: Job, descriptor: Descriptor) -> None:
        if self.window.counted_by(cycle) > 0:
            self.descriptor_track.add(self._descriptor_began, cycle, descriptor)

    def finish(self) -> None:
        """Close the books where the run stands, which may be in the middle of a stall and of a job."""
        cycle, engines = self._runner.cycles, self._runner.engines
        self.window.cut(cycle)
        if engines.dma.descriptor is not None:
            self.on_descriptor_end(cycle, engines.dma.jobs[0], engines.dma.descriptor)
        for job in [job for engine in engines.all for job in engine.jobs[:1]]:
            self.on_job_end(cycle, job)
        self._polls.trial = 0
        if self._held:
            self._reach(cycle, self._hart.pc)
        else:
            self._catch_up(self._site, cycle)
        self.ledger.close_bucket()
        self.jobs.review_dma_start()
        self.jobs.review_matrix_job()
        self.visits.finish(cycle, self.window.counted_by(cycle))
        self.meter.finish()
