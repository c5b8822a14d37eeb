"""Passes over the trips of a loop that only waits for an engine's CSR to change. The engines still work every cycle."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.core.decoder import DecodeCache
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.engines.engines import Engines
from coralsim.isa import kinds
from coralsim.timing.pipeline import CorePipeline
from coralsim.timing.state import EMPTY

_LONGEST_TRIP: Final = 8
_MOST_READS: Final = 8


@final
class Polling:
    def __init__(self, hart: Hart, decoder: DecodeCache, pipeline: CorePipeline, engines: Engines) -> None:
        self._hart: Final = hart
        self._decoder: Final = decoder
        self._pipeline: Final = pipeline
        self._engines: Final = engines
        # The latest reads in a row that were at one pc, gave one value, and came at even intervals of instructions.
        self._reads: i64 = 0
        self._situations: Final = vec[i64]([0] * _MOST_READS)
        self._cycles: Final = vec[i64]([0] * _MOST_READS)
        self._pc: i64 = 0
        self._value: i64 = 0
        self._code_writes: i64 = 0
        self._instructions: i64 = 0
        self._length: i64 = 0

    def forget(self) -> None:
        """When anything but the program may have acted."""
        self._reads = 0

    def skip(self, read: Instruction, most: i64, until: i64) -> i64:
        """Call when a CSR instruction is about to execute, and the engines have caught up.

        If the last trips came round and changed nothing, pass all that will be like them, but fewer than `most`
        instructions and not to the cycle `until`. Return how many that was. `read` is then again about to execute.
        """
        hart, situation = self._hart, self._pipeline.situation()
        value, writes = self._engines.read_csr(read.csr), hart.memory.code_writes
        length = hart.instructions - self._instructions
        is_alike = read.pc == self._pc and value == self._value and writes == self._code_writes
        if not is_alike or length != self._length or self._reads == _MOST_READS or situation == EMPTY or value < 0:
            self._reads, self._pc, self._value, self._code_writes, self._length = 0, read.pc, value, writes, length
        self._instructions = hart.instructions
        self._situations[self._reads], self._cycles[self._reads] = situation, self._pipeline.cycle
        for first in range(self._reads):
            if self._situations[first] == situation and self._only_waits(read):
                return self._repeat(read, first, most, until)
        self._reads += 1
        return 0

    def _repeat(self, read: Instruction, first: i64, most: i64, until: i64) -> i64:
        """The pipeline may need several trips to come round: those from the read `first` on."""
        engines, memory, cycle, index = self._engines, self._hart.memory, self._pipeline.cycle, first
        skipped: i64 = 0
        while engines.busy and engines.read_csr(read.csr) == self._value and memory.code_writes == self._code_writes:
            following = cycle + self._cycles[index + 1] - self._cycles[index]
            if following >= until or skipped + self._length >= most:
                break
            cycle, index = following, first if index + 1 == self._reads else index + 1
            skipped += self._length
            if cycle > engines.next_cycle:
                engines.advance(cycle)
        self._pipeline.return_to(self._situations[index], cycle)
        self._hart.instructions += skipped
        self._reads = 0
        return skipped

    def _only_waits(self, read: Instruction) -> bool:
        """Whether a trip is the read, arithmetic that carries nothing to the next trip, and a branch back."""
        if not 2 <= self._length <= _LONGEST_TRIP or read.rs1 | read.imm != 0 or read.row.traits.always_writes:
            return False
        written: i64 = read.x_writes
        carried: i64 = 0
        for index in range(1, self._length):
            each = self._decoder.at(read.pc + 4 * index)
            is_last = index == self._length - 1
            if each.kind != (kinds.BRANCH if is_last else kinds.ALU) or (is_last and each.imm != -4 * index):
                return False
            if each.layout.is_plugged:
                return False
            carried |= each.x_reads & ~written
            written |= each.x_writes
        # An interrupt or a runaway would end a trip in the middle.
        return carried & written == 0 and self._hart.mie == 0 and not self._engines.dma.may_run_away()
