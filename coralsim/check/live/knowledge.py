"""How many jobs of each engine the program has seen finish.

Reading a status or a count proves nothing yet: with luck it shows more than the program waits for. So the reading is
followed through registers and memory until it decides something, such as a branch. The program has then seen the
fewest finished jobs with which the decision would have been the same.

An interrupt comes whether or not the program waits for it. What a handler sees therefore reaches the code that it
interrupted only through a wfi, through the values that the handler changed, or through a job that it started.
"""

from typing import Any, Final, final

from mypy_extensions import i64

from coralsim.check.live.values import Changed, Computed, Count, Narrowed, Value
from coralsim.core.decoder import DecodeCache
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.engines.engine import Engine, restore_fields, save_fields
from coralsim.engines.engines import Engines
from coralsim.events import COMPLETED_REGISTER, DMA, MATRIX, STATUS_REGISTER
from coralsim.isa import csrs, kinds

# Past these limits a value is no longer followed, and is taken to have decided something.
_LARGEST_EXPRESSION: Final = 48
_MOST_FOLLOWED: Final = 256

_ZERO: Final = Value(0)
_BUSY: Final = Value(csrs.BUSY_BIT)
_SAVED: Final = "dma matrix handled_dma handled_matrix marked overwritten word_filter just_woken source_unknown"


@final
class _Word:
    """A value that was stored in one word of memory, or in a part of it."""

    def __init__(self, address: i64, size: i64, value: Value) -> None:
        self.address: Final = address
        self.size: Final = size
        self.value: Final = value


@final
class _Interrupted:
    """How things stood before a handler."""

    def __init__(self, dma: i64, matrix: i64, registers: list[Value], words: dict[int, _Word]) -> None:
        self.dma: Final = dma
        self.matrix: Final = matrix
        self.registers: Final = registers
        self.words: Final = words  # those that the handler has stored to

    def copy(self) -> "_Interrupted":
        return _Interrupted(self.dma, self.matrix, self.registers, self.words.copy())


@final
class Knowledge:
    def __init__(self, hart: Hart, decoder: DecodeCache, engines: Engines, scratch: Hart) -> None:
        self._hart: Final = hart
        self._decoder: Final = decoder
        self._engines: Final = engines
        self._scratch: Final = scratch
        # The jobs that the running code has seen finish, and those that a handler has.
        self.dma: i64 = engines.dma.finished
        self.matrix: i64 = engines.matrix.finished
        self.handled_dma: i64 = 0
        self.handled_matrix: i64 = 0
        self.marked: i64 = 0  # a bit for each register whose entry in `_registers` counts
        self.overwritten: i64 = 0  # what the next instruction's rd holds, as it is only shown to us once it has run
        self.word_filter: i64 = 0  # a bit for each word address in `_words`, modulo 32
        self.just_woken = False
        self.source_unknown = False  # either engine may have raised the last interrupt
        self._registers = [_ZERO] * 32
        self._words: dict[int, _Word] = {}  # by address
        # An engine, the number of a job, and how many of the other engine's a handler is sure to have seen by its end.
        self._implied: list[tuple[int, int, int]] = []
        self._incoming: Value | None = None  # what the present instruction has read
        self._interrupted: _Interrupted | None = None

    def seen(self, engine: i64) -> i64:
        return self.dma if engine == DMA else self.matrix

    def settled(self, engine: i64) -> i64:
        """As `seen`, without what ends with the present handler."""
        interrupted = self._interrupted
        if interrupted is None:
            return self.seen(engine)
        return interrupted.dma if engine == DMA else interrupted.matrix

    def seen_anywhere(self, engine: i64) -> i64:
        return max(self.seen(engine), self.handled_dma if engine == DMA else self.handled_matrix)

    def learn(self, engine: i64, finished: i64) -> None:
        if finished <= self.seen(engine):
            return
        if engine == DMA:
            self.dma = finished
        else:
            self.matrix = finished
        for whose, job, others in self._implied:
            if whose == engine and job <= finished:
                self.learn(_other(engine), others)
        if self._interrupted is None:
            self._forget_certainties()

    def _forget_certainties(self) -> None:
        number: i64 = 1
        while self.marked >> number != 0:
            if self.marked >> number & 1 and not self._is_worth_following(self._registers[number]):
                self.marked &= ~(i64(1) << number)
            number += 1
        if self._implied:
            self._implied = [each for each in self._implied if each[2] > self.seen(_other(each[0]))]
        if self.word_filter != 0:
            words = list(self._words.values())
            self._words.clear()
            self.word_filter = 0
            for word in words:
                self._keep(word)

    # Events.

    def on_start(self, engine: i64, number: i64) -> None:
        self.source_unknown = False
        if number != 0:
            self._imply(engine, number)

    def on_status_read(self, engine: i64, register: i64, value: i64, finished: i64) -> None:
        if register == STATUS_REGISTER and self.source_unknown:
            self.source_unknown = False
            other = self._engine(_other(engine))
            if value & csrs.DONE_BIT == 0 and other.done:
                self.learn(other.agent, other.finished)
        if finished <= self.seen(engine):
            return
        if register == COMPLETED_REGISTER:
            self._incoming = Count(value, finished)
        elif register == STATUS_REGISTER and value & csrs.BUSY_BIT == 0:
            self._incoming = _once_finished(_BUSY, value, engine, finished)

    def on_wake(self) -> None:
        self._learn_from_interrupt()
        self.just_woken = True

    def on_trap(self, is_interrupt: bool) -> None:
        awaited = self.just_woken or self._interrupted is not None
        self._interrupted = None
        if is_interrupt:
            if not awaited:
                registers = [self._register(number) for number in range(32)]
                self._interrupted = _Interrupted(self.dma, self.matrix, registers, {})
            self._learn_from_interrupt()
        self._look_ahead()

    def on_access(self, address: i64, size: i64, is_write: bool) -> None:
        """Called before the core's access."""
        if is_write and self._interrupted is not None:
            self._note_store_by_handler(self._interrupted, address, size)
        for index in range(address >> 2, (address + size + 3) >> 2):
            if self.word_filter >> (index & 31) & 1:
                for start in range(index << 2, (index + 1) << 2):
                    word = self._words.get(start)
                    if word is not None and start < address + size and address < start + word.size:
                        self._touch(word, address, size, is_write)

    def _touch(self, word: _Word, address: i64, size: i64, is_write: bool) -> None:
        if is_write:
            del self._words[word.address]
            if word.address < address or word.address + word.size > address + size:
                self._rely_on(word.value)
        elif word.address == address and word.size >= size:
            self._incoming = word.value
        else:
            self._rely_on(word.value)

    # Following values.

    def follows_memory(self) -> bool:
        return self.word_filter != 0 or self._interrupted is not None

    def concerns(self, kind: i64) -> bool:
        """Whether `follow` must be shown the instruction that has just run."""
        is_following = self.marked != 0 or self._incoming is not None or self.just_woken
        return is_following or kind == kinds.CSR or kind == kinds.MRET

    def follow(self, instruction: Instruction) -> None:
        self.just_woken = False
        self._follow(instruction)
        self._look_ahead()

    def _look_ahead(self) -> None:
        if self.marked != 0:
            self.overwritten = self._hart.read_x(self._decoder.at(self._hart.pc).rd)

    def _follow(self, instruction: Instruction) -> None:
        hart, kind = self._hart, instruction.kind
        result = self._incoming
        self._incoming = None
        if hart.trapped:
            return
        if instruction.x_reads & self.marked != 0:
            if kind <= kinds.BRANCH:
                left, right = self._operand(instruction, instruction.rs1), self._operand(instruction, instruction.rs2)
                actual: i64 = (1 if hart.taken else 0) if kind == kinds.BRANCH else hart.read_x(instruction.rd)
                result = Computed(actual, instruction, left, right)
            else:
                self._follow_into(instruction)
        if kind == kinds.CSR:
            if instruction.csr == csrs.MIP and (source := self._interrupt_source()) is not None:
                result = _once_finished(_ZERO, hart.mip, source.agent, source.finished)
            if not csrs.DMA_CTRL <= instruction.csr < csrs.MCYCLE and instruction.rd == 0:
                self._interrupted = None  # a handler can send word through a CSR too, or return elsewhere
        elif kind == kinds.MRET and self._interrupted is not None:
            self._return_to(self._interrupted)
        self.marked &= ~instruction.x_writes
        if result is None:
            return
        if kind == kinds.LOAD and instruction.access_size < 4:
            result = Narrowed(hart.read_x(instruction.rd), result, instruction)
        if instruction.x_writes == 0 or kind > kinds.CSR:
            self._rely_on(result)
        elif result.actual == hart.read_x(instruction.rd):  # else an engine or the host has written the word since
            self._mark(instruction.rd, result)

    def _follow_into(self, instruction: Instruction) -> None:
        """A marked register is stored, or is used in a way that we do not follow."""
        read: i64 = instruction.x_reads & self.marked
        if instruction.kind == kinds.STORE and self.marked >> instruction.rs2 & 1:
            self._keep(_Word(self._hart.access_address, instruction.access_size, self._registers[instruction.rs2]))
            read &= i64(1) << instruction.rs1
        elif instruction.csr == csrs.DMA_STATUS or instruction.csr == csrs.MATRIX_STATUS:
            return  # writing a status back clears it, and decides nothing
        if read >> instruction.rs1 & 1:
            self._rely_on(self._registers[instruction.rs1])
        if read >> instruction.rs2 & 1:
            self._rely_on(self._registers[instruction.rs2])

    def _register(self, number: i64) -> Value:
        return self._registers[number] if self.marked >> number & 1 else Value(self._hart.read_x(number))

    def _operand(self, instruction: Instruction, number: i64) -> Value:
        if number == 0:
            return _ZERO
        if number == instruction.rd and self.marked >> number & 1 == 0:
            return Value(self.overwritten)
        return self._register(number)

    def _is_worth_following(self, value: Value) -> bool:
        if value.size > _LARGEST_EXPRESSION:
            self._rely_on(value)
            return False
        return value.dma > self.settled(DMA) or value.matrix > self.settled(MATRIX)

    def _mark(self, number: i64, value: Value) -> None:
        if self._is_worth_following(value):
            self._registers[number] = value
            self.marked |= i64(1) << number

    def _keep(self, word: _Word) -> None:
        if len(self._words) >= _MOST_FOLLOWED or (word.address & 3) + word.size > 4:
            self._rely_on(word.value)
        elif self._is_worth_following(word.value):
            self._words[word.address] = word
            self.word_filter |= i64(1) << (word.address >> 2 & 31)

    def _rely_on(self, value: Value) -> None:
        for engine in range(i64(DMA), MATRIX + 1):
            finished = self.seen(engine)
            while value.given(engine, finished, self._scratch) != value.actual:
                finished += 1
            self.learn(engine, finished)

    # Interrupts.

    def _engine(self, agent: i64) -> Engine:
        return self._engines.dma if agent == DMA else self._engines.matrix

    def _may_interrupt(self, engine: Engine) -> bool:
        return engine.interrupts and (engine.done or engine.started > self.seen_anywhere(engine.agent))

    def _interrupt_source(self) -> Engine | None:
        """The engine that holds the line up, if the program can know that it is not the other."""
        dma, matrix = self._engines.dma, self._engines.matrix
        if not self._engines.interrupting or self._may_interrupt(dma) == self._may_interrupt(matrix):
            return None
        return dma if self._may_interrupt(dma) else matrix

    def _learn_from_interrupt(self) -> None:
        source = self._interrupt_source()
        self.source_unknown = source is None
        if source is not None:
            self.learn(source.agent, source.finished)

    def _imply(self, engine: i64, job: i64) -> None:
        """Whoever sees that job finish comes after the present handler."""
        other = _other(engine)
        if self.seen(other) > self.settled(other):
            self._implied.append((engine, job, self.seen(other)))

    def _note_store_by_handler(self, interrupted: _Interrupted, address: i64, size: i64) -> None:
        first = interrupted.words.get(address)
        is_simple = (address & 3) + size <= 4 and (first is None or first.size == size)
        if not is_simple or len(interrupted.words) >= _MOST_FOLLOWED:
            self._interrupted = None
        elif first is None:
            interrupted.words[address] = _Word(address, size, self._in_memory(address, size))

    def _in_memory(self, address: i64, size: i64) -> Value:
        word = self._words.get(address)
        if word is not None and word.size == size:
            return word.value
        return Value(self._hart.memory.peek(address, size))

    def _return_to(self, interrupted: _Interrupted) -> None:
        dma, matrix = self.dma, self.matrix
        if dma > interrupted.dma:
            self._imply(DMA, dma + 1)
        if matrix > interrupted.matrix:
            self._imply(MATRIX, matrix + 1)
        self._interrupted = None
        if len(self._implied) > _MOST_FOLLOWED:
            self._forget_certainties()
            return
        self.handled_dma, self.handled_matrix = self.seen_anywhere(DMA), self.seen_anywhere(MATRIX)
        self.dma, self.matrix = interrupted.dma, interrupted.matrix
        for number in range(i64(1), 32):
            before, after = interrupted.registers[number], self._register(number)
            self.marked &= ~(i64(1) << number)
            self._mark(number, _after_handler(before, after, dma, matrix))
        for word in interrupted.words.values():
            after = self._in_memory(word.address, word.size)
            self._words.pop(word.address, None)
            self._keep(_Word(word.address, word.size, _after_handler(word.value, after, dma, matrix)))

    def save(self) -> tuple[Any, ...]:
        interrupted = None if self._interrupted is None else self._interrupted.copy()
        return save_fields(self, _SAVED), self._registers.copy(), self._words.copy(), self._implied.copy(), interrupted

    def restore(self, state: tuple[Any, ...]) -> None:
        restore_fields(self, _SAVED, state[0])
        self._registers, self._words, self._implied = state[1].copy(), state[2].copy(), state[3].copy()
        self._interrupted = None if state[4] is None else state[4].copy()


def _other(engine: i64) -> i64:
    return DMA + MATRIX - engine


def _after_handler(before: Value, after: Value, dma: i64, matrix: i64) -> Value:
    return before if before.actual == after.actual else Changed(before, after, dma, matrix)


def _once_finished(before: Value, actual: i64, engine: i64, finished: i64) -> Value:
    return Changed(before, Value(actual), finished if engine == DMA else 0, 0 if engine == DMA else finished)
