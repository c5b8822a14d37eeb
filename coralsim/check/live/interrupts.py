"""What an interrupt tells the program.

An interrupt comes whether or not the program waits for it. What a handler sees therefore reaches the code that it
interrupted only through a wfi, through the values that the handler changed, or through a job that follows it. Where we
cannot tell what a handler changed, all that it saw counts.
"""

from typing import Any, Final, final

from mypy_extensions import i64

from coralsim.check.live.knowledge import MOST_FOLLOWED, Knowledge, Stored
from coralsim.check.live.values import NO_JOBS, ZERO, Changed, Counts, Value, count_of, most_of, once_finished
from coralsim.config.devices import EXTERNAL_INTERRUPT_BIT
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.engines.engine import Engine, restore_fields, save_fields
from coralsim.engines.engines import Engines
from coralsim.events import FIRST_DEVICE
from coralsim.isa import csrs, kinds

_SAVED: Final = "handled just_woken source_unknown registers_before"


@final
class Interrupts:
    def __init__(self, hart: Hart, engines: Engines, knowledge: Knowledge) -> None:
        self._hart: Final = hart
        self._engines: Final = engines
        self._knowledge: Final = knowledge
        # The jobs that handlers have seen finish.
        self.handled: Counts = NO_JOBS
        self.just_woken = False
        self.source_unknown = False  # more than one engine may have raised the last interrupt
        # How things stood before the present handler: the registers, and the memory that it has stored to.
        self.registers_before: list[Value] = []
        self._memory_before: dict[int, Stored] = {}

    def seen_anywhere(self, engine: i64) -> i64:
        return max(self._knowledge.seen(engine), count_of(self.handled, engine))

    def on_wake(self) -> None:
        self._learn_from_line()
        self.just_woken = True

    def on_trap(self, is_interrupt: bool) -> None:
        knowledge = self._knowledge
        awaited = self.just_woken or knowledge.provisional
        knowledge.confirm()
        if is_interrupt:
            if not awaited:
                self.registers_before = [knowledge.register(number) for number in range(32)]
                self._memory_before = {}
                knowledge.begin_provisional()
            self._learn_from_line()
        knowledge.look_ahead()

    def on_status_read(self, engine: i64, value: i64) -> None:
        """If it was not this engine that interrupted, and only one other may have, it was that."""
        if self.source_unknown:
            self.source_unknown = False
            others = [each for each in self._suspects() if each.agent != engine]
            if value & csrs.DONE_BIT == 0 and len(others) == 1 and others[0].done:
                self._knowledge.learn(others[0].agent, others[0].finished)

    def on_store_by_handler(self, address: i64, size: i64) -> None:
        first = self._memory_before.get(address)
        is_simple = (address & 3) + size <= 4 and (first is None or first.size == size)
        if not is_simple or len(self._memory_before) >= MOST_FOLLOWED:
            self._knowledge.confirm()
        elif first is None:
            self._memory_before[address] = Stored(address, size, self._knowledge.in_memory(address, size))

    def concerns(self, kind: i64) -> bool:
        """Whether `follow` must be shown the instruction that has just run."""
        return kind == kinds.CSR or kind == kinds.MRET or self.just_woken

    def follow(self, instruction: Instruction) -> None:
        self.just_woken = False
        knowledge = self._knowledge
        if instruction.csr == csrs.MIP and (source := self._source()) is not None:
            knowledge.incoming = once_finished(ZERO, self._hart.mip, source.agent, source.finished)
        if not knowledge.provisional:
            return
        if instruction.kind == kinds.MRET:
            self._return()
        elif instruction.kind == kinds.CSR and instruction.rd == 0:
            # A handler can send word through the core's own CSRs too, or return elsewhere.
            if not csrs.DMA_CTRL <= instruction.csr < csrs.MCYCLE:
                knowledge.confirm()

    def _suspects(self) -> list[Engine]:
        """The engines that may hold the line up, for all that the program knows."""
        engines = self._engines
        return [
            each
            for each in engines.all
            if each.interrupts
            and (each.done or each.started > self.seen_anywhere(each.agent))
            and (each.agent < FIRST_DEVICE or engines.is_heard(engines.added[each.agent - FIRST_DEVICE]))
        ]

    def _only_engines_interrupt(self) -> bool:
        devices = self._engines.devices
        others: i64 = devices.pending() & self._hart.mie
        lines: i64 = devices.plic.pending & devices.plic.enabled
        for each in devices.added:
            lines &= ~(i64(1) << each.behaviour.line)
        if others == EXTERNAL_INTERRUPT_BIT:
            return lines == 0
        return self._engines.interrupting and others == 0

    def _source(self) -> Engine | None:
        """The engine that holds the line up, if the program can know that it is no other."""
        suspects = self._suspects() if self._only_engines_interrupt() else []
        return suspects[0] if len(suspects) == 1 else None

    def _learn_from_line(self) -> None:
        source = self._source()
        self.source_unknown = source is None and self._only_engines_interrupt()
        if source is not None:
            self._knowledge.learn(source.agent, source.finished)

    def _return(self) -> None:
        knowledge = self._knowledge
        seen = knowledge.all_seen()
        self.handled = most_of(self.handled, seen)
        knowledge.take_back()
        for number in range(i64(1), 32):
            value = _change(self.registers_before[number], knowledge.register(number), seen)
            knowledge.set_register(number, value)
        for before in self._memory_before.values():
            value = _change(before.value, knowledge.in_memory(before.address, before.size), seen)
            knowledge.set_memory(Stored(before.address, before.size, value))

    def save(self) -> tuple[Any, ...]:
        return save_fields(self, _SAVED), self._memory_before.copy()

    def restore(self, state: tuple[Any, ...]) -> None:
        restore_fields(self, _SAVED, state[0])
        self._memory_before = state[1].copy()


def _change(before: Value, after: Value, seen: Counts) -> Value:
    return before if before.actual == after.actual else Changed(before, after, seen)
