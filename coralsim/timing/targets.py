"""Where an address leads."""

from collections.abc import Mapping
from typing import Final

from mypy_extensions import i64

from coralsim.memory.memory import DDR_BASE, EXTMEM_BASE

ROW_BYTES: Final = 16
# The targets, by the numbers that snapshots hold. All above TO_ITCM are reached over EBUS.
TO_DTCM: Final = 0
TO_ITCM: Final = 252
TO_EXTMEM: Final = 253
TO_DEVICE: Final = 254
TO_DDR: Final = 255


class Targets:
    def __init__(self, config: Mapping[str, int]) -> None:
        self._itcm_size: Final[i64] = config["itcm.size"]
        self._dtcm_base: Final[i64] = config["dtcm.base"]
        self._dtcm_size: Final[i64] = config["dtcm.size"]
        self._extmem_end: Final[i64] = EXTMEM_BASE + config["extmem.size"]

    def target(self, address: i64) -> i64:
        offset = address - self._dtcm_base
        if 0 <= offset < self._dtcm_size:
            return TO_DTCM
        if address < self._itcm_size:
            return TO_ITCM
        if address >= DDR_BASE:
            return TO_DDR
        return TO_EXTMEM if EXTMEM_BASE <= address < self._extmem_end else TO_DEVICE

    def start_of(self, target: i64) -> i64:
        """The first address of a target that is a memory."""
        if target == TO_DTCM:
            return self._dtcm_base
        return 0 if target == TO_ITCM else EXTMEM_BASE if target == TO_EXTMEM else DDR_BASE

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
