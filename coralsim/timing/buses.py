"""Where an address leads, and how long EBUS takes."""

from collections.abc import Mapping
from typing import Final, final

from mypy_extensions import i64

from coralsim.engines.arbiter import stripe_of
from coralsim.timing.tape import Tape

ROW_BYTES: Final = 16
# A target is a DTCM bank's number, or one of these.
ITCM: Final = 254
EBUS: Final = 255

# The response passes through a skid buffer on a read, and the data through a queue on a write.
_BRIDGE_CYCLES: Final = 1


@final
class Buses:
    def __init__(self, config: Mapping[str, int]) -> None:
        self._itcm_size: Final[i64] = config["itcm.size"]
        self._dtcm_base: Final[i64] = config["dtcm.base"]
        self._dtcm_size: Final[i64] = config["dtcm.size"]
        self._banks: Final[i64] = config["dtcm.banks"]
        self._stripe: Final[i64] = stripe_of(config)
        self._latency: Final[i64] = config["dram.latency"]
        self.jitter: Final[i64] = config["dram.jitter"]
        self._random: i64 = config["jitter.seed"] if self.jitter else 0
        self.used_ebus = False

    def target(self, address: i64) -> i64:
        offset = address - self._dtcm_base
        if 0 <= offset < self._dtcm_size:
            return offset // self._stripe & (self._banks - 1)
        return ITCM if address < self._itcm_size else EBUS

    def run_end(self, address: i64) -> i64:
        """The end of the unbroken run of addresses from `address` on that have one target."""
        offset = address - self._dtcm_base
        if 0 <= offset < self._dtcm_size:
            return min(address - offset % self._stripe + self._stripe, self._dtcm_base + self._dtcm_size)
        if offset >= 0:
            return 1 << 32
        return self._itcm_size if address < self._itcm_size else self._dtcm_base

    def ebus_cycles(self) -> i64:
        """From the cycle in which the core presents a request to the one in which the bus completes it."""
        self.used_ebus = True
        cycles = self._latency + _BRIDGE_CYCLES
        if self.jitter:
            self._random = (self._random * 1664525 + 1013904223) & 0xFFFFFFFF
            cycles += self._random * (self.jitter + 1) >> 32
        return cycles

    def transfer(self, tape: Tape) -> None:
        self._random = tape.number(self._random)
        self.used_ebus = tape.flag(self.used_ebus)
