"""Instruction fetch: one 16-byte row a cycle, static prediction, and the instruction buffer.

Only the number of buffered instructions matters. They are the right ones up to a mispredicted branch, and those
behind it are flushed before they can dispatch.
"""

from typing import Final, final

from mypy_extensions import i64

from coralsim.core.decoder import DecodeCache
from coralsim.timing.buses import ITCM, ROW_BYTES, Buses
from coralsim.timing.operation import is_predicted_taken
from coralsim.timing.state import EMPTY
from coralsim.timing.tape import Queue, Tape

BUFFER_SIZE: Final = 8
_REQUESTS: Final = 2
_COUNT_BITS: Final = 3


@final
class Fetch:
    def __init__(self, code: DecodeCache, buses: Buses) -> None:
        self._code: Final = code
        self._buses: Final = buses
        # For a fetch address: the predicted target, or EMPTY, above the number of instructions up to the jump.
        self.predictions: Final[dict[int, int]] = {}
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
        self._bus_wait: i64 = EMPTY
        self._left_itcm = False
        self._requests: Final = Queue(_REQUESTS)
        self._newest_in_flight = False
        self._cancelled: i64 = 0
        self._flushing = False

    def on_ebus(self) -> bool:
        return self._buses.target(self._pc) > ITCM

    def step(self, lsu_reads_itcm: bool) -> None:
        redirected = self.redirect != EMPTY
        flushing = self._flushing or redirected
        requests = self._requests
        self.available = 0 if redirected else self.buffered

        answered = requests.count - 1 if self._newest_in_flight else requests.count
        delivered = False
        if answered > 0 and self._cancelled == 0:
            prediction = self._predict(requests.at(0))
            count = prediction & (1 << _COUNT_BITS) - 1
            delivered = self.buffered + count <= BUFFER_SIZE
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

    def _bus_takes_request(self, lsu_reads_itcm: bool) -> bool:
        # The bus switches back to the ITCM a cycle late.
        was_outside = self._left_itcm
        self._left_itcm = self._offered != EMPTY and not lsu_reads_itcm and self._buses.target(self._offered) != ITCM
        if self._bus_wait > 0:
            self._bus_wait -= 1
        if self._offered == EMPTY or self._requests.count == _REQUESTS or lsu_reads_itcm:
            return False
        if not self._left_itcm:
            return not was_outside
        if self._bus_wait == EMPTY:
            self._bus_wait = self._buses.ebus_cycles(self._buses.target(self._offered))
        if self._bus_wait > 0:
            return False
        self._bus_wait = EMPTY
        return True

    def _predict(self, address: i64) -> i64:
        prediction = self.predictions.get(address)
        if prediction is None:
            prediction = self.predictions[address] = self._scan_row(address)
        return prediction

    def _scan_row(self, address: i64) -> i64:
        count: i64 = (ROW_BYTES - address % ROW_BYTES) // 4
        for index in range(count):
            instruction = self._code.at(address + 4 * index)
            if is_predicted_taken(instruction):
                return ((instruction.pc + instruction.imm) & 0xFFFFFFFC) << _COUNT_BITS | index + 1
        return EMPTY << _COUNT_BITS | count

    def transfer(self, tape: Tape) -> None:
        self.buffered = tape.number(self.buffered)
        self.available = tape.number(self.available)
        self.redirect = tape.number(self.redirect)
        self.refilling = tape.flag(self.refilling)
        self._pc = tape.number(self._pc)
        self._pc_requested = tape.flag(self._pc_requested)
        self._offered = tape.number(self._offered)
        self._bus_wait = tape.number(self._bus_wait)
        self._left_itcm = tape.flag(self._left_itcm)
        self._requests.transfer(tape)
        self._newest_in_flight = tape.flag(self._newest_in_flight)
        self._cancelled = tape.number(self._cancelled)
        self._flushing = tape.flag(self._flushing)
