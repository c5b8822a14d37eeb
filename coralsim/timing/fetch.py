"""Instruction fetch: one 16-byte row a cycle, static prediction, and the instruction buffer.

Only the number of buffered instructions matters. They are the right ones up to a mispredicted branch, and those
behind it are flushed before they can dispatch.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.core.code import Code
from coralsim.timing.buses import CODE_READER, Buses
from coralsim.timing.operation import is_predicted_taken
from coralsim.timing.state import EMPTY
from coralsim.timing.tape import Queue, Tape
from coralsim.timing.targets import ROW_BYTES, TO_ITCM

_RECENT_ROWS: Final = 256
_REQUESTS: Final = 2
_COUNT_BITS: Final = 3


@final
class Fetch:
    def __init__(self, entries: i64, code: Code, buses: Buses) -> None:
        self._entries: Final = entries
        self._code: Final = code
        self._buses: Final = buses
        # Direct-mapped. The code's version above a fetch address, and then its prediction: the target, or EMPTY, above
        # the number of instructions up to the jump.
        self._predictions: Final = vec[i64]([EMPTY] * (2 * _RECENT_ROWS))
        self.buffered: i64 = 0
        # How many of them can dispatch in this cycle.
        self.available: i64 = 0
        # Where a mispredicted branch sends fetch in the next cycle.
        self.redirect: i64 = EMPTY
        # From a change of flow until the instructions behind it are in the buffer.
        self.refilling = False
        self._pc: i64 = 0
        self._pc_requested = False
        # A request that the bus has not taken yet. It cannot be withdrawn, even by a flush.
        self._offered: i64 = EMPTY
        self.bus_wait: i64 = EMPTY
        self._left_itcm = False
        self._requests: Final = Queue(_REQUESTS)
        self._newest_in_flight = False
        self._cancelled: i64 = 0
        self._flushing = False
        self.stood_still = False  # in this cycle, but for counting down

    def on_ebus(self) -> bool:
        return self._buses.target(self._pc) > TO_ITCM

    def step(self, lsu_reads_itcm: bool) -> None:
        redirected = self.redirect != EMPTY
        flushing = self._flushing or redirected
        requests = self._requests
        was_settled = not (flushing or self._newest_in_flight or self._cancelled > 0 or self._offered == EMPTY)
        was_settled = was_settled and self.available == self.buffered
        was_outside, was_waiting = self._left_itcm, self.bus_wait != EMPTY
        self.available = i64(0) if redirected else self.buffered

        answered = requests.count - 1 if self._newest_in_flight else requests.count
        delivered = False
        if answered > 0 and self._cancelled == 0:
            prediction = self._predict(requests.at(0))
            count = prediction & (1 << _COUNT_BITS) - 1
            delivered = self.buffered + count <= self._entries
            if delivered:
                requests.pop()
            if delivered and not flushing:
                self.buffered += count
                self.refilling = flushing = prediction >= 0
                if flushing:
                    self._pc, self._pc_requested = prediction >> _COUNT_BITS, False
        if redirected:
            self._pc, self._pc_requested = self.redirect, False
            self.redirect, self.buffered, self.refilling = EMPTY, 0, True
        if flushing:
            self._cancelled = requests.count
        if self._cancelled > 0 and not delivered:
            requests.pop()
            self._cancelled -= 1

        if self._offered == EMPTY and not redirected:
            if self._pc_requested:
                self._pc = (self._pc | ROW_BYTES - 1) + 1 & 0xFFFFFFFF
            self._offered, self._pc_requested, flushing = self._pc, True, False
        self._flushing = flushing
        self._newest_in_flight = self._bus_takes_request(lsu_reads_itcm)
        if self._newest_in_flight:
            requests.push(self._offered)
            self._offered = EMPTY
        is_same = was_outside == self._left_itcm and was_waiting == (self.bus_wait != EMPTY)
        self.stood_still = was_settled and is_same and not delivered and not self._newest_in_flight

    def _bus_takes_request(self, lsu_reads_itcm: bool) -> bool:
        # The bus switches back to the ITCM a cycle late.
        was_outside = self._left_itcm
        self._left_itcm = self._offered != EMPTY and not lsu_reads_itcm and self._buses.target(self._offered) != TO_ITCM
        if self.bus_wait > 0:
            self.bus_wait -= 1
        if self._offered == EMPTY or self._requests.count == _REQUESTS or lsu_reads_itcm:
            return False
        if not self._left_itcm:
            return not was_outside
        if self.bus_wait == EMPTY:
            self.bus_wait = self._buses.ebus_cycles(self._buses.target(self._offered))
            self._buses.new_readers |= CODE_READER
        if self.bus_wait > 0:
            return False
        self.bus_wait = EMPTY
        return True

    def _predict(self, address: i64) -> i64:
        index: i64 = address >> 1 & (2 * _RECENT_ROWS - 2)
        tag: i64 = self._code.version << 32 | address
        if self._predictions[index] != tag:
            self._predictions[index], self._predictions[index + 1] = tag, self._scan_row(address)
        return self._predictions[index + 1]

    def _scan_row(self, address: i64) -> i64:
        count: i64 = (ROW_BYTES - address % ROW_BYTES) // 4
        for index in range(count):
            jump = self._code.jump_at(address + 4 * index)
            if jump is not None and is_predicted_taken(jump):
                return ((address + 4 * index + jump.imm) & 0xFFFFFFFC) << _COUNT_BITS | index + 1
        return EMPTY << _COUNT_BITS | count

    def record(self, tape: Tape) -> None:
        self.buffered = tape.number(self.buffered)
        self.available = tape.number(self.available)
        self.redirect = tape.number(self.redirect)
        self.refilling = tape.flag(self.refilling)
        self._pc = tape.number(self._pc)
        self._pc_requested = tape.flag(self._pc_requested)
        self._offered = tape.number(self._offered)
        self.bus_wait = tape.number(self.bus_wait)
        self._left_itcm = tape.flag(self._left_itcm)
        self._requests.record(tape)
        self._newest_in_flight = tape.flag(self._newest_in_flight)
        self._cancelled = tape.number(self._cancelled)
        self._flushing = tape.flag(self._flushing)
