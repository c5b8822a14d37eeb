"""The words of each finding: both sides, the bytes, and the wait that is missing."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

from coralsim.check.deadlock import explain_endless_loop
from coralsim.check.live import claims, findings
from coralsim.check.live.claims import Claim
from coralsim.check.live.findings import KIND_NAMES, Findings
from coralsim.check.live.monitor import Monitor
from coralsim.check.silences import Silenced
from coralsim.check.slower import SlowerEngine
from coralsim.core.errata import Erratum
from coralsim.events import CORE, DMA, MATRIX, Descriptor, Job
from coralsim.machine import Machine
from coralsim.machine.errata.watch import ErrataListener
from coralsim.machine.execution import Execution
from coralsim.machine.result import locate

MOST_OF_A_KIND = 100

_WARNINGS = (findings.UNINITIALIZED, findings.UNFINISHED, findings.SLOW_DMA)
_VERBS = {
    claims.STORED: "writes",
    claims.LOADED: "reads",
    claims.EXECUTED: "executes",
    claims.SOURCE: "reads",
    claims.DESTINATION: "writes",
    claims.DESCRIPTOR: "reads",
    claims.MATRIX_A: "reads",
    claims.MATRIX_B: "reads",
    claims.MATRIX_O: "writes",
    claims.INPUT: "reads",
    claims.OUTPUT: "writes",
}
_ROLES = {
    claims.SOURCE: "source",
    claims.DESTINATION: "destination",
    claims.DESCRIPTOR: "descriptor",
    claims.MATRIX_A: "operand A",
    claims.MATRIX_B: "operand B",
    claims.MATRIX_O: "result O",
    claims.INPUT: "input",
    claims.OUTPUT: "output",
}


class ErrataReports(ErrataListener):
    def __init__(self, reports: "Reports") -> None:
        self._reports = reports

    def is_silenced(self, pc: int) -> bool:
        return self._reports.silenced.covers(KIND_NAMES[findings.ERRATUM], pc)

    def on_erratum(self, pc: int, case: Erratum, message: str) -> None:
        self._reports.erratum(pc, case, message)


class Reports(Findings):
    monitor: Monitor

    def __init__(self, machine: Machine, execution: Execution, stops_on_error: Callable[[], bool]) -> None:
        super().__init__()
        self._machine, self._execution = machine, execution
        self._agent = machine.inspect.agent_name
        self._stops_on_error = stops_on_error
        self._places: set[Hashable] = set()
        self._counts: Counter[int] = Counter()
        self._slower = SlowerEngine(execution)
        self.silenced = Silenced((), machine.program)

    def race(self, kind: int, use: Claim, owner: Claim) -> None:
        start, end = max(use.start, owner.start), min(use.end, owner.end)
        role = f"its {_ROLES[owner.role]}"
        if owner.descriptor is not None and owner.role != claims.DESCRIPTOR:
            role = f"the {_ROLES[owner.role]} in its descriptor at {self._name(owner.descriptor.address)}"
        self._report(
            kind,
            use.job,
            f"{self._deed(use, self._bytes(start, end))} while the {self._agent(owner.job.engine)} may still "
            f"{_VERBS[owner.role].removesuffix('s')} there",
            f"owner: {self._start(owner.job)}; the bytes are {role}",
            f"missing: {self._wait_for(owner.job)}",
            source_of=use,
            also=owner.job.pc,
            **self._byte_details(start, end),
            access=self._side(use.job, use),
            owner=self._side(owner.job, owner),
        )

    def early_start(self, job: Job, earlier: Job) -> None:
        room = (
            "upstream's DMA latches only one start"
            if job.engine == DMA
            else f"the {self._agent(job.engine)} has no queue"
        )
        fate = "was dropped" if job.number == 0 else "is dropped unless the engine happens to be ready"
        self._engine_error(job, f"this start {fate}: {room}, and may still be busy", earlier)

    def early_write(self, pc: int, earlier: Job) -> None:
        message = f"the {self._agent(earlier.engine)} ignores a write to this register while it is busy, as it may be"
        self._engine_error(Job(CORE, 0, self._machine.inspect.now, pc), message, earlier)

    def redirected_start(self, pc: int, latched: Job, earlier: Job) -> None:
        message = (
            f"this write to DESC_ADDR may redirect {self._start(latched)}, which reads it only when its turn comes"
        )
        self._engine_error(Job(CORE, 0, self._machine.inspect.now, pc), message, earlier)

    def _engine_error(self, job: Job, message: str, earlier: Job) -> None:
        lines = message, f"busy with: {self._start(earlier)}", f"missing: {self._wait_for(earlier)}"
        self._report(findings.ENGINE_ERROR, job, *lines, owner=self._side(earlier))

    def failure(self, job: Job, problem: str) -> None:
        fate = "was dropped" if job.number == 0 else "fails"
        self._report(findings.ENGINE_ERROR, job, f"this start of the {self._agent(job.engine)} {fate}: {problem}")

    def crossing_beat(self, job: Job, descriptor: Descriptor, end: str) -> None:
        address = descriptor.source if end == "source" else descriptor.destination
        fate = "are read as zeros" if end == "source" else "are not written"
        self._report(
            findings.ENGINE_ERROR,
            job,
            f"the descriptor at {self._name(descriptor.address)} has {descriptor.beat_bytes}-byte beats that cross a "
            f"16-byte word at its {end}, {self._name(address)}; the bytes beyond the word {fate}",
            "align both ends to the beat, or use a smaller beat",
            descriptor=descriptor.describe(),
        )

    def uninitialized(self, use: Claim, address: int) -> None:
        if address != use.start and self._machine.inspect.instruction_at(use.job.pc).row.mnemonic.endswith("ff.v"):
            return  # a fault-only-first load is meant to read past the end
        what = self._bytes(use.start, use.end)
        deed = f"this start lets the matrix engine add to {what}" if use.writes else self._deed(use, what)
        which = "that memory" if address == use.start else self._name(address)
        message = f"{deed}, but {which} was never loaded or written"
        self._report(findings.UNINITIALIZED, use.job, message, source_of=use, **self._byte_details(address, use.end))

    def slow_transfer(self, job: Job, descriptor: Descriptor, byte_wide: bool) -> None:
        transfer = (
            f"the descriptor at {self._name(descriptor.address)} moves {descriptor.length:,} bytes "
            f"from {self._name(descriptor.source)} to {self._name(descriptor.destination)}"
        )
        advice = (
            "one byte a beat; set a beat size of up to 16 bytes in bits 26:24 of its third word"
            if byte_wide
            else "misaligned; align both ends to 16 bytes"
        )
        if byte_wide and (descriptor.source | descriptor.destination | descriptor.length) & 1:
            advice = "one byte a beat; wider beats need both ends and the length to be multiples of up to 16 bytes"
        self._report(findings.SLOW_DMA, job, f"{transfer}, {advice}", descriptor=descriptor.describe())

    def stack_overflow(self, pc: int, pointer: int, is_harmless: bool) -> None:
        bottom, top = self.monitor.stack.bottom, self.monitor.stack.top
        stack = f"the {top - bottom:,}-byte stack ({bottom:#x}-{top:#x})"
        if pointer < bottom:
            message = (
                f"sp goes {bottom - pointer:,} bytes below {stack}, to {self._name(pointer)}, "
                f"{'which is free so far' if is_harmless else 'where it meets other data'}; "
                "enlarge the stack, or make large local arrays static"
            )
        else:
            message = f"sp goes {pointer - top:,} bytes above {stack}: more was popped than pushed"
        here = Job(CORE, 0, self._machine.inspect.now, pc)
        self._report(findings.STACK_OVERFLOW, here, message, warns=is_harmless, sp=pointer, bottom=bottom, top=top)

    def unfinished(self) -> None:
        machine = self._machine
        for job in sorted(self.monitor.last_jobs.values(), key=lambda job: job.engine):
            if job.number <= self.monitor.interrupts.seen_anywhere(job.engine):
                continue
            # A called function has returned to an address with no code, so its start is the place to show.
            here = Job(CORE, 0, machine.inspect.now, machine.pc if machine.config.region_at(machine.pc) else job.pc)
            self._report(
                findings.UNFINISHED,
                here,
                f"the program ends while the {self._agent(job.engine)} may still be busy",
                f"busy with: {self._start(job)}",
                f"missing: {self._wait_for(job)}",
                also=job.pc,
                owner=self._side(job),
            )

    def jobs_awaited(self, pc: int, engine: int, finished: int) -> int:
        return self._slower.jobs_awaited(self.monitor, pc, engine, finished)

    def possible_deadlock(self) -> None:
        found = explain_endless_loop(self._execution.runner, self._machine.program, self.monitor)
        if found is not None:
            self._machine.give_up("deadlock", *found)
            self.monitor.stop()

    def erratum(self, pc: int, case: Erratum, message: str) -> None:
        here = Job(CORE, 0, self._machine.inspect.now, pc)
        self._report(findings.ERRATUM, here, *message.split("\n  "), warns=True, case=case.case)

    def _report(
        self,
        kind: int,
        at: Job,
        *lines: str,
        source_of: Claim | None = None,
        also: int = -1,
        warns: bool = False,
        **details: Any,
    ) -> None:
        """Report a finding once for each source line, since compilers unroll a loop into many accesses."""
        by_line = source_of is not None and at.engine == CORE
        place = (kind, by_line and self._machine.program.line_at(at.pc) or at.pc, also, warns)
        if place in self._places or self._counts[kind] == MOST_OF_A_KIND:
            return
        if self.silenced.covers(KIND_NAMES[kind], at.pc, details.get("address", at.pc)):
            return
        self._places.add(place)
        self._counts[kind] += 1
        if self._counts[kind] == MOST_OF_A_KIND:
            lines += (f"note: this is report {MOST_OF_A_KIND} of its kind, and the last",)
        is_error = kind not in _WARNINGS and not warns
        severity: Any = "error" if is_error else "warning"
        message = lines[0] + self._when(at, " (cycle {})") + "".join(f"\n  {line}" for line in lines[1:])
        self._machine.report(KIND_NAMES[kind], message, at.pc, severity, at.cycle, **details)
        if is_error and self._stops_on_error():
            self.monitor.stop()

    # Phrases.

    def _deed(self, use: Claim, what: str) -> str:
        agent = self._agent(use.job.engine)
        if use.role not in _ROLES:
            return f"the {agent} {_VERBS[use.role]} {what}"
        return f"this start lets the {agent} {_VERBS[use.role].removesuffix('s')} {what} as its {_ROLES[use.role]}"

    def _bytes(self, start: int, end: int) -> str:
        return f"{end - start:,} byte{'' if end - start == 1 else 's'} at {self._name(start)}"

    def _name(self, address: int) -> str:
        program = self._machine.program
        return f"{program.describe(address)} ({address:#x})" if program.symbol_at(address) else f"{address:#x}"

    def _when(self, job: Job, form: str) -> str:
        return "" if self._machine.cycles is None else form.format(f"{job.cycle:,}")

    def _start(self, job: Job) -> str:
        line = self._machine.program.line_at(job.pc)
        where = self._machine.program.describe(job.pc) + (f" ({line})" if line else "")
        return f"{self._agent(job.engine)} start {job.number:,}, at {where}{self._when(job, ' in cycle {}')}"

    def _wait_for(self, job: Job) -> str:
        if job.engine == MATRIX:
            return "a wait until MATRIX_STATUS shows done"
        if job.engine != DMA:
            return f"a wait until a register of the {self._agent(job.engine)}, or its interrupt, shows the job's end"
        if job.memory_mapped:
            return "a wait until the DMA's STATUS register shows done"
        count, seen = map(self._machine.inspect.dma_completed_after, (job.number, self.monitor.knowledge.seen(DMA)))
        so_far = f" (the program has only made sure of {seen:,})" if 0 < seen < count else ""
        return f"a wait until DMA_STATUS shows done, or until DMA_COMPLETED reaches {count:,}{so_far}"

    # Details.

    def _byte_details(self, start: int, end: int) -> dict[str, Any]:
        program = self._machine.program
        return {"address": start, "size": end - start, "data": program.describe(start)}

    def _side(self, job: Job, claim: Claim | None = None) -> dict[str, Any]:
        machine = self._machine
        place = locate(machine.program, job.pc, machine.inspect.instruction_at(job.pc).word, machine.config)
        side = {"agent": self._agent(job.engine), "cycle": None if machine.cycles is None else job.cycle, **place}
        if job.number:
            side["start"] = job.number
        return side if claim is None else {**side, "writes": claim.writes}

    def save(self) -> Any:
        return self.made.copy(), self._places.copy(), self._counts.copy(), self._slower.tests.copy()

    def restore(self, state: Any) -> None:
        self.made, self._places, self._counts, self._slower.tests = (each.copy() for each in state)
