"""Upstream's DmaCore, written as any plug-in's device is. The setting `dma_core.enabled` adds it to a machine.

It fills a buffer with up to 16 beats, drains that, and goes round again. The cycles between those are read from its
source, and not measured.
"""

from coralsim.config.settings import SETTINGS
from coralsim.hardware.devices import Bus, Device, JobError, register

BEAT = 16
PASS_BYTES = BEAT * BEAT
LENGTH_BITS = 24
LONGEST = (1 << LENGTH_BITS) - 1
ENABLE, START, CLEAR_ERROR = 1, 2, 8
BUSY, DONE, ERROR, ALIGN_ERROR, CONFIG_ERROR, TRANSFER_ERROR = (1 << bit for bit in range(6))
# Fixed addresses and polling, which it does not have.
_MISSING_MODES = 7 << 27


class DmaCore(Device, base=SETTINGS["dma_core.base"], outstanding=SETTINGS["dma_core.outstanding"], mover=True):
    ctrl = register(0x00)
    status = register(0x04)
    src_addr = register(0x08, locked=True)
    dst_addr = register(0x0C, locked=True)
    len_flags = register(0x10, locked=True)
    xfer_cfg = register(0x14, 1, locked=True)
    area_size = register(0x18, locked=True)
    pass_rem = register(0x1C, writable=False)

    def __init__(self) -> None:
        self.refusals = 0
        self.passes = 0

    def on_write_ctrl(self, value: int) -> None:
        self.ctrl = value & ENABLE
        if value & CLEAR_ERROR:
            self.done &= not self.error
            self.refusals, self.error = 0, False
        if not value & START:
            return
        if not self.ctrl:
            self.refuse("CTRL was written with start but without enable")
        elif self.busy:
            self.start()
        elif problem := self._check():
            self.done = False
            self.refuse(problem)
        else:
            self.passes = -(-self._source_bytes // self._pass_bytes)
            self.start()

    def on_read_status(self) -> int:
        errors = self.refusals | self.error * TRANSFER_ERROR
        return self.busy * BUSY | (self.done and not self.error) * DONE | bool(errors) * ERROR | errors

    def on_write_status(self, value: int) -> None:
        pass

    def on_write_area_size(self, value: int) -> None:
        self.area_size = value & LONGEST

    def on_read_pass_rem(self) -> int:
        is_filling = self.busy and self.bytes_read < self._source_bytes
        return self.passes - self.bytes_read // self._pass_bytes if is_filling else 0

    @property
    def _areas(self) -> int:
        return int(self.xfer_cfg & 0xFF)

    @property
    def _element_bytes(self) -> int:
        return int(1 << (self.len_flags >> LENGTH_BITS & 7))

    @property
    def _source_bytes(self) -> int:
        return int(self.len_flags & LONGEST if self._areas == 1 else self._areas * self.area_size)

    @property
    def _pass_bytes(self) -> int:
        return PASS_BYTES if self._areas == 1 else BEAT * self._areas

    def _check(self) -> str:
        """Set the bits for what is wrong with the registers, and say why it cannot start."""
        problem = "an error is still set; write CLEAR_ERROR to CTRL" if self.refusals or self.error else ""
        is_empty = not (self.len_flags & LONGEST and self._source_bytes)
        if is_empty or self._areas > BEAT or self._element_bytes > BEAT or self.len_flags & _MISSING_MODES:
            self.refusals |= CONFIG_ERROR
            problem = "it takes a length and an area size above 0, 1 to 16 areas, a width of 0 to 4, and no other flag"
        if (self.src_addr | self.dst_addr) % BEAT:
            self.refusals |= ALIGN_ERROR
            problem = f"SRC_ADDR ({self.src_addr:#x}) and DST_ADDR ({self.dst_addr:#x}) must be multiples of 16"
        return problem

    def job(self, bus: Bus) -> None:
        if min(self.src_addr, self.dst_addr) < self.settings["itcm.size"]:
            raise JobError("it cannot reach the ITCM")
        total, size = self._source_bytes, self._pass_bytes
        bus.spend(1)
        for done in range(0, total, size):
            bus.spend(1)
            data = bus.read_bytes(self.src_addr + done, min(size, total - done))
            if self._areas > 1 and len(data) < size:
                self._read_padding(bus, self.src_addr + done + size, (size - len(data)) // BEAT)
            bus.fence()
            bus.spend(1)
            if self._areas == 1:
                bus.write(self.dst_addr + done, data)
            else:
                self._scatter(bus, data, done // self._areas)
        bus.fence()
        bus.spend(2)

    def _read_padding(self, bus: Bus, end: int, beats: int) -> None:
        """The last pass reads a beat for each area, however little is left. Those bytes are nobody's concern."""
        if self.settings.region_at(end - 1) is None:
            raise JobError(f"its last pass reads up to {end:#x}, past the end of memory")
        bus.spend(beats)

    def _scatter(self, bus: Bus, data: bytes, offset: int) -> None:
        width, areas, pitch = self._element_bytes, self._areas, -(-self.area_size // BEAT) * BEAT
        for area in range(areas):
            elements = (data[start : start + width] for start in range(area * width, len(data), areas * width))
            bus.write(self.dst_addr + area * pitch + offset, b"".join(elements)[: self.area_size - offset])
