"""The machine's own counters, over the part of the run that is profiled."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.machine.runner import Runner
from coralsim.memory.memory import REGION_NAMES
from coralsim.profile.recording.tracks import Track


@final
class Meter:
    """It subtracts each counter as it is switched on, and adds it as it is switched off."""

    def __init__(self, runner: Runner, first_cycle: i64) -> None:
        self._engines: Final = runner.engines
        self._pipeline: Final = runner.pipeline
        self._on = False
        self._vector_cycles: i64 = 0
        self.lsu_cycles: i64 = 0
        self.descriptors: i64 = 0
        self.dma_read: Final = vec[i64]([0] * len(REGION_NAMES))
        self.dma_written: Final = vec[i64]([0] * len(REGION_NAMES))
        self.devices_read: Final = vec[i64]([0] * len(REGION_NAMES))
        self.devices_written: Final = vec[i64]([0] * len(REGION_NAMES))
        self.macs: i64 = 0
        self.matrix_read: i64 = 0
        self.matrix_written: i64 = 0
        self.conflicts: Final = vec[i64]([0] * runner.engines.arbiter.banks)
        self.vector_track: Final = Track()
        self._span_began: i64 = first_cycle
        self._vector_tracked: i64 = 0
        self._vector_idle: i64 = -1

    def vector_cycles(self) -> i64:
        return self._vector_cycles + (self._pipeline.vector_busy_cycles if self._on else i64(0))

    def note_vector_dispatch(self, cycle: i64) -> None:
        """The unit gets work only by a dispatch, so a busy span begins at one that follows idle cycles."""
        idle: i64 = cycle - self._pipeline.vector_busy_cycles
        if idle != self._vector_idle and self.vector_track.full_at < 0:
            self._end_vector_span()
            self._vector_idle, self._span_began = idle, cycle + 1

    def _end_vector_span(self) -> None:
        busy: i64 = self.vector_cycles() - self._vector_tracked
        self._vector_tracked += busy
        if self.vector_track.full_at < 0:
            self.vector_track.extend(self._span_began, self._span_began + busy, None)

    def finish(self) -> None:
        self._end_vector_span()
        self.switch(False)

    def switch(self, on: bool) -> None:
        if on == self._on:
            return
        self._on = on
        sign: i64 = -1 if on else 1
        dma, matrix = self._engines.dma, self._engines.matrix
        self._vector_cycles += sign * self._pipeline.vector_busy_cycles
        self.lsu_cycles += sign * self._pipeline.lsu_busy_cycles
        self.descriptors += sign * dma.descriptors
        self.macs += sign * matrix.macs
        self.matrix_read += sign * matrix.bytes_read
        self.matrix_written += sign * matrix.bytes_written
        for region in range(len(self.dma_read)):
            self.dma_read[region] += sign * dma.bytes_read[region]
            self.dma_written[region] += sign * dma.bytes_written[region]
            for device in self._engines.added:
                self.devices_read[region] += sign * device.bytes_read[region]
                self.devices_written[region] += sign * device.bytes_written[region]
        for bank in range(len(self.conflicts)):
            self.conflicts[bank] += sign * self._engines.arbiter.conflicts[bank]
