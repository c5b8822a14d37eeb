"""Where an address leads, and how long EBUS takes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Final, final

from mypy_extensions import i64

from coralsim.memory.memory import DDR_BASE, EXTMEM_BASE

if TYPE_CHECKING:
    from coralsim.timing.tape import Tape

ROW_BYTES: Final = 16
# The targets. All above ITCM are reached over EBUS.
DTCM: Final = 0
ITCM: Final = 252
EXTMEM: Final = 253
DEVICE: Final = 254
DDR: Final = 255

# The response passes through a skid buffer on a read, and the data through a queue on a write.
_BRIDGE_CYCLES: Final = 1

# Who can start a read on EBUS.
DATA_READER: Final = 1
CODE_READER: Final = 2


@final
class Buses:
    def __init__(self, config: Mapping[str, int]) -> None:
        self._itcm_size: Final[i64] = config["itcm.size"]
        self._dtcm_base: Final[i64] = config["dtcm.base"]
        self._dtcm_size: Final[i64] = config["dtcm.size"]
        self._extmem_end: Final[i64] = EXTMEM_BASE + config["extmem.size"]
        self._extmem_latency: Final[i64] = config["extmem.latency"]
        self._device_latency: Final[i64] = config["device.latency"]
        self._dram_latency: Final[i64] = config["dram.latency"]
        self._extmem_jitter: Final[i64] = config["extmem.jitter"]
        self._dram_jitter: Final[i64] = config["dram.jitter"]
        self.outstanding_reads: Final[i64] = config["lsu.outstanding_reads"]
        self.jitter: Final = self._extmem_jitter != 0 or self._dram_jitter != 0
        self._random: i64 = config["jitter.seed"] if self.jitter else 0
        self._used: i64 = 0  # a bit for each target on EBUS
        self.new_readers: i64 = 0  # in this cycle
        self._last_reader: i64 = DATA_READER
        latency = max(config["extmem.latency"], config["device.latency"], config["dram.latency"])
        self.longest_cycles: Final[i64] = latency + max(config["extmem.jitter"], config["dram.jitter"]) + _BRIDGE_CYCLES

    def target(self, address: i64) -> i64:
        offset = address - self._dtcm_base
        if 0 <= offset < self._dtcm_size:
            return DTCM
        if address < self._itcm_size:
            return ITCM
        if address >= DDR_BASE:
            return DDR
        return EXTMEM if EXTMEM_BASE <= address < self._extmem_end else DEVICE

    def start_of(self, target: i64) -> i64:
        """The first address of a target that is a memory."""
        if target == DTCM:
            return self._dtcm_base
        return 0 if target == ITCM else EXTMEM_BASE if target == EXTMEM else DDR_BASE

    def run_end(self, address: i64) -> i64:
        """The end of the unbroken run of addresses from `address` on that have one target."""
        offset = address - self._dtcm_base
        if 0 <= offset < self._dtcm_size:
            return self._dtcm_base + self._dtcm_size
        if offset >= 0:
            if address >= self._extmem_end:
                return 1 << 32 if address >= DDR_BASE else DDR_BASE
            return self._extmem_end if address >= EXTMEM_BASE else i64(EXTMEM_BASE)
        return self._itcm_size if address < self._itcm_size else self._dtcm_base

    def ebus_cycles(self, target: i64) -> i64:
        """From the cycle in which the core presents a request to the one in which the bus completes it."""
        self._used |= i64(1) << (target - EXTMEM)
        if target == DDR:
            cycles, jitter = self._dram_latency, self._dram_jitter
        else:
            cycles, jitter = self._extmem_latency if target == EXTMEM else self._device_latency, self._extmem_jitter
        if jitter:
            self._random = (self._random * 1664525 + 1013904223) & 0xFFFFFFFF
            cycles += self._random * (jitter + 1) >> 32
        return cycles + _BRIDGE_CYCLES

    def arbitrate(self) -> i64:
        """Reads share one address channel, and take turns. Return which of this cycle's has to wait for the next."""
        readers, self.new_readers = self.new_readers, 0
        if readers == DATA_READER | CODE_READER:
            return self._last_reader
        self._last_reader = readers
        return 0

    def has_used(self, target: i64) -> bool:
        return self._used >> (target - EXTMEM) & 1 != 0

    def record(self, tape: "Tape") -> None:
        self._random = tape.number(self._random)
        self._used = tape.number(self._used)
        self._last_reader = tape.added(self._last_reader, DATA_READER)
