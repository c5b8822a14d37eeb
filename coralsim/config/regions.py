"""The memory map, and which sections go where in it."""

from typing import NamedTuple

EXTMEM_BASE = 0x20000000
DDR_BASE = 0x80000000


class Region(NamedTuple):
    """A range of memory, with the sections that a linker places in it, in order."""

    name: str
    start: int
    size: int
    sections: tuple[str, ...]

    @property
    def end(self) -> int:
        return self.start + self.size

    def holds(self, address: int, size: int = 1) -> bool:
        return self.start <= address and address + size <= self.end


def memory_map(itcm_size: int, dtcm_base: int, dtcm_size: int, extmem_size: int, ddr_size: int) -> tuple[Region, ...]:
    return (
        Region("ITCM", 0, itcm_size, (".text", ".rodata")),
        Region("DTCM", dtcm_base, dtcm_size, (".data", ".dtcm_data", ".bss")),
        Region("EXTMEM", EXTMEM_BASE, extmem_size, (".extdata", ".extbss")),
        Region("DDR", DDR_BASE, ddr_size, (".ddr_data", ".ddr_bss")),
    )
