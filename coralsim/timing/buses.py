"""How long EBUS takes."""

from collections.abc import Mapping
from typing import Final, final

from mypy_extensions import i64

from coralsim.timing.deferred import DETAIL_SHIFT, JITTER, Deferred
from coralsim.timing.tape import Tape
from coralsim.timing.targets import TO_DDR, TO_EXTMEM, Targets

# The response passes through a skid buffer on a read, and the data through a queue on a write.
_BRIDGE_CYCLES: Final = 1

# Who can start a read on EBUS.
DATA_READER: Final = 1
CODE_READER: Final = 2


@final
class Buses(Targets):
    def __init__(self, config: Mapping[str, int], deferred: Deferred) -> None:
        super().__init__(config)
        self._deferred: Final = deferred
        self._extmem_latency: Final[i64] = config["extmem.latency"]
        self._device_latency: Final[i64] = config["device.latency"]
        self._dram_latency: Final[i64] = config["dram.latency"]
        self._extmem_jitter: Final[i64] = config["extmem.jitter"]
        self._dram_jitter: Final[i64] = config["dram.jitter"]
        self.outstanding_reads: Final[i64] = config["lsu.outstanding_reads"]
        self._used: i64 = 0  # a bit for each target on EBUS
        self.new_readers: i64 = 0  # in this cycle
        self._last_reader: i64 = DATA_READER
        latency = max(config["extmem.latency"], config["device.latency"], config["dram.latency"])
        self.longest_cycles: Final[i64] = latency + max(config["extmem.jitter"], config["dram.jitter"]) + _BRIDGE_CYCLES

    def ebus_cycles(self, target: i64) -> i64:
        """The cycles from the one in which the core presents a request to the one in which the bus completes it."""
        self._used |= i64(1) << (target - TO_EXTMEM)
        if target == TO_DDR:
            cycles, jitter = self._dram_latency, self._dram_jitter
        else:
            cycles, jitter = self._extmem_latency if target == TO_EXTMEM else self._device_latency, self._extmem_jitter
        if jitter:
            cycles += self._deferred.ask(jitter << DETAIL_SHIFT | JITTER)
        return cycles + _BRIDGE_CYCLES

    def arbitrate(self) -> i64:
        """Reads share one address channel, and take turns. Return which of this cycle's has to wait for the next."""
        readers, self.new_readers = self.new_readers, 0
        if readers == DATA_READER | CODE_READER:
            return self._last_reader
        self._last_reader = readers
        return 0

    def has_used(self, target: i64) -> bool:
        return self._used >> (target - TO_EXTMEM) & 1 != 0

    def record(self, tape: Tape) -> None:
        self._used = tape.number(self._used)
        self._last_reader = tape.added(self._last_reader, DATA_READER)
