"""How many jobs of each engine the program has seen finish.

Reading a status or a count proves nothing yet: with luck it shows more than the program waits for. So the reading is
followed through registers and memory until it decides something, such as a branch. The program has then seen the
fewest finished jobs with which the decision would have been the same, unless the other decision leads to the same
bytes without a wait, as a branch inside printf does.
"""

from typing import Any, Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.check.live.findings import Findings
from coralsim.check.live.values import ZERO, Computed, Count, Counts, Narrowed, Value, once_finished, only
from coralsim.core.decoder import DecodeCache
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.engines.engine import restore_fields, save_fields
from coralsim.engines.engines import Engines
from coralsim.events import COMPLETED_REGISTER, CORE, DEVICE_REGISTER, FIRST_DEVICE, STATUS_REGISTER
from coralsim.isa import csrs, kinds

# Past these limits a value is no longer followed, and is taken to have decided something.
MOST_FOLLOWED: Final = 256
_LARGEST_EXPRESSION: Final = 48
_NOWHERE: Final = -1

_BUSY: Final = Value(csrs.BUSY_BIT)
_SAVED: Final = "provisional marked overwritten word_filter reading_pc"


@final
class Stored:
    """A value in one word of memory, or in a part of it."""

    def __init__(self, address: i64, size: i64, value: Value) -> None:
        self.address: Final = address
        self.size: Final = size
        self.value: Final = value


@final
class Knowledge:
    def __init__(self, hart: Hart, decoder: DecodeCache, scratch: Hart, found: Findings, engines: Engines) -> None:
        self._found: Final = found
        self._hart: Final = hart
        self._decoder: Final = decoder
        self._scratch: Final = scratch
        self._engines: Final = engines
        self._agents: Final = vec[i64]([engine.agent for engine in engines.all])
        self._seen = vec[i64]([0] * (FIRST_DEVICE + len(engines.added)))
        for engine in engines.all:
            self._seen[engine.agent] = engine.finished
        # In an interrupt handler, the counts may yet go back to what they were.
        self.provisional = False
        self._seen_before = self._seen[:]
        # An engine and the number of a job, then another and how many of its jobs a handler has seen by that one's end.
        self._implied: list[tuple[int, int, int, int]] = []

        self.incoming: Value | None = None  # what the present instruction has read
        self.overwritten: i64 = 0  # what the next instruction's rd holds, as it is only shown to us once it has run
        self._registers = [ZERO] * 32
        self.marked: i64 = 0  # a bit for each register whose entry counts
        self._memory: dict[int, Stored] = {}  # by address
        self.word_filter: i64 = 0  # a bit for each word address in it, modulo 32
        self.reading_pc: i64 = 0  # of the last reading that showed more than was seen

        # In a copy of the machine: the engine that seems never to finish another job, and how often that was read.
        self._stalled: i64 = CORE
        self.stalled_readings: i64 = 0

    # The counts.

    def seen(self, engine: i64) -> i64:
        return self._seen[engine]

    def all_seen(self) -> Counts:
        return [int(count) for count in self._seen]

    def settled(self, engine: i64) -> i64:
        """As `seen`, without what is provisional."""
        return self._seen_before[engine] if self.provisional else self._seen[engine]

    def learn(self, engine: i64, finished: i64) -> None:
        if finished <= self.seen(engine):
            return
        self._seen[engine] = finished
        for whose, job, other, count in self._implied:
            if whose == engine and job <= finished:
                self.learn(other, count)
        if not self.provisional:
            self._forget_certainties()

    def begin_provisional(self) -> None:
        self.provisional, self._seen_before = True, self._seen[:]

    def confirm(self) -> None:
        self.provisional = False

    def take_back(self) -> None:
        for engine in self._agents:
            if self.seen(engine) > self.settled(engine):
                self.imply(engine, self.seen(engine) + 1)
        if self.provisional:
            self._seen = self._seen_before[:]
        self.provisional = False

    def imply(self, engine: i64, job: i64) -> None:
        """Whoever sees that job finish knows what is now provisional."""
        for other in self._agents:
            if other != engine and self.seen(other) > self.settled(other):
                self._implied.append((engine, job, other, self.seen(other)))
        if len(self._implied) > MOST_FOLLOWED:
            self.confirm()
            self._forget_certainties()

    def _rely_on(self, value: Value, pc: i64 = _NOWHERE) -> None:
        """`pc` is of the instruction that needs the value, if that could be run again with another."""
        for engine in self._agents:
            finished = self.seen(engine)
            while value.given(engine, finished, self._scratch) != value.actual:
                finished += 1
            if finished > self.seen(engine) and pc != _NOWHERE and not self.provisional:
                awaited: i64 = self._found.jobs_awaited(pc, engine, finished)
                if awaited < finished:
                    # From here on the path is not that of a slower engine, so no later test of it proves anything.
                    self._settle_values(engine, finished, False)
                    finished = awaited
            self.learn(engine, finished)

    def stall(self, engine: i64, finished: i64) -> None:
        """Make it seem to the program that the engine has finished that many jobs, and never finishes another."""
        self._settle_values(engine, finished, True)
        self.learn(engine, finished)
        self._stalled = engine

    def _settle_values(self, engine: i64, finished: i64, writes_them: bool) -> None:
        """Follow nothing more that depends on the engine."""
        self.incoming = None
        for number in range(i64(1), 32):
            value = self._registers[number]
            if self.marked >> number & 1 and value.needs(engine) > self.seen(engine):
                self.marked &= ~(i64(1) << number)
                if writes_them:
                    self._hart.write_x(number, value.given(engine, finished, self._scratch))
        for stored in list(self._memory.values()):
            if stored.value.needs(engine) > self.seen(engine):
                del self._memory[stored.address]
                if writes_them:
                    self._hart.memory.poke(
                        stored.address, stored.size, stored.value.given(engine, finished, self._scratch)
                    )

    # Where the doubtful values are.

    def register(self, number: i64) -> Value:
        return self._registers[number] if self.marked >> number & 1 else Value(self._hart.read_x(number))

    def set_register(self, number: i64, value: Value) -> None:
        self.marked &= ~(i64(1) << number)
        if self._is_worth_following(value):
            self._registers[number] = value
            self.marked |= i64(1) << number

    def in_memory(self, address: i64, size: i64) -> Value:
        stored = self._memory.get(address)
        return (
            stored.value if stored is not None and stored.size == size else Value(self._hart.memory.peek(address, size))
        )

    def set_memory(self, stored: Stored) -> None:
        self._memory.pop(stored.address, None)
        if len(self._memory) >= MOST_FOLLOWED or (stored.address & 3) + stored.size > 4:
            self._rely_on(stored.value)
        elif self._is_worth_following(stored.value):
            self._memory[stored.address] = stored
            self.word_filter |= i64(1) << (stored.address >> 2 & 31)

    def _is_worth_following(self, value: Value) -> bool:
        if value.size > _LARGEST_EXPRESSION:
            self._rely_on(value)
            return False
        for engine in range(i64(len(value.needed))):
            if value.needs(engine) > self.settled(engine):
                return True
        return False

    def _forget_certainties(self) -> None:
        number: i64 = 1
        while self.marked >> number != 0:
            if self.marked >> number & 1:
                self.set_register(number, self._registers[number])
            number += 1
        if self._implied:
            self._implied = [each for each in self._implied if each[3] > self.seen(each[2])]
        if self.word_filter != 0:
            self.word_filter = 0
            for stored in list(self._memory.values()):
                self.set_memory(stored)

    # How they move.

    def on_status_read(self, engine: i64, register: i64, value: i64, finished: i64) -> None:
        if finished <= self.seen(engine):
            return
        self.reading_pc = self._hart.pc - 4
        if register == COMPLETED_REGISTER:
            self.incoming = Count(value, only(engine, finished))
        elif register == STATUS_REGISTER and value & csrs.BUSY_BIT == 0:
            self.incoming = once_finished(_BUSY, value, engine, finished)
        elif register == DEVICE_REGISTER and value != self._engines.reading_before_end:
            self.incoming = once_finished(Value(self._engines.reading_before_end), value, engine, finished)

    def on_access(self, address: i64, size: i64, is_write: bool) -> None:
        """Called before the core's access."""
        for index in range(address >> 2, (address + size + 3) >> 2):
            if self.word_filter >> (index & 31) & 1:
                for start in range(index << 2, (index + 1) << 2):
                    stored = self._memory.get(start)
                    if stored is not None and start < address + size and address < start + stored.size:
                        self._touch(stored, address, size, is_write)

    def _touch(self, stored: Stored, address: i64, size: i64, is_write: bool) -> None:
        if is_write:
            del self._memory[stored.address]
            if stored.address < address or stored.address + stored.size > address + size:
                self._rely_on(stored.value)
        elif stored.address == address and stored.size >= size and self.incoming is None:
            self.incoming = stored.value
        else:
            self._rely_on(stored.value, self._hart.pc - 4)

    def is_following(self) -> bool:
        """Whether `follow` must be shown the instruction that has just run."""
        return self.marked != 0 or self.incoming is not None

    def look_ahead(self) -> None:
        if self.marked != 0:
            self.overwritten = self._hart.read_x(self._decoder.at(self._hart.pc).rd)

    def follow(self, instruction: Instruction) -> None:
        result = self.incoming
        self.incoming = None
        if not self._hart.trapped:
            if instruction.x_reads & self.marked != 0 and instruction.is_integer:
                result = self._result_of(instruction)
            elif instruction.x_reads & self.marked != 0:
                self._follow_into(instruction)
            self.marked &= ~instruction.x_writes
            if result is not None:
                self._deliver(instruction, result)
        self.look_ahead()

    def _result_of(self, instruction: Instruction) -> Value:
        taken: i64 = 1 if self._hart.taken else 0
        actual: i64 = taken if instruction.kind == kinds.BRANCH else self._hart.read_x(instruction.rd)
        left, right = self._operand(instruction, instruction.rs1), self._operand(instruction, instruction.rs2)
        return Computed(actual, instruction, left, right)

    def _operand(self, instruction: Instruction, number: i64) -> Value:
        if number == 0:
            return ZERO
        if number == instruction.rd and self.marked >> number & 1 == 0:
            return Value(self.overwritten)
        return self.register(number)

    def _deliver(self, instruction: Instruction, result: Value) -> None:
        actual = self._hart.read_x(instruction.rd)
        if instruction.kind == kinds.LOAD and instruction.access_size < 4:
            result = Narrowed(actual, result, instruction)
        if instruction.x_writes == 0:
            # A branch back round the reading is plainly a poll.
            is_poll = not self._hart.taken and instruction.pc + instruction.imm <= self.reading_pc < instruction.pc
            self._rely_on(result, i64(_NOWHERE) if is_poll else instruction.pc)
        elif self._stalled != CORE and result.needs(self._stalled) > self.seen(self._stalled):
            self.stalled_readings += 1
            self._hart.write_x(instruction.rd, result.given(self._stalled, self.seen(self._stalled), self._scratch))
        elif result.actual == actual:  # else an engine or the host has written the word since
            self.set_register(instruction.rd, result)

    def _follow_into(self, instruction: Instruction) -> None:
        """A marked register is stored, or is used in a way that we do not follow."""
        read: i64 = instruction.x_reads & self.marked
        if instruction.kind == kinds.STORE and self.marked >> instruction.rs2 & 1:
            self.set_memory(
                Stored(self._hart.access_address, instruction.access_size, self._registers[instruction.rs2])
            )
            read &= i64(1) << instruction.rs1
        elif instruction.csr == csrs.DMA_STATUS or instruction.csr == csrs.MATRIX_STATUS:
            return  # writing a status back clears it, and decides nothing
        if read >> instruction.rs1 & 1:
            self._rely_on(self._registers[instruction.rs1], instruction.pc)
        if (read & self.marked) >> instruction.rs2 & 1:
            self._rely_on(self._registers[instruction.rs2], instruction.pc)

    def save(self) -> tuple[Any, ...]:
        counts = list(self._seen), list(self._seen_before)
        return save_fields(self, _SAVED), self._registers.copy(), self._memory.copy(), self._implied.copy(), counts

    def restore(self, state: tuple[Any, ...]) -> None:
        restore_fields(self, _SAVED, state[0])
        self._registers, self._memory, self._implied = state[1].copy(), state[2].copy(), state[3].copy()
        self._seen, self._seen_before = vec[i64](state[4][0]), vec[i64](state[4][1])
