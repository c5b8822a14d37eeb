"""The two DMAs that follow chains of descriptors: the article's, behind CSRs, and the chip's, behind registers."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from math import gcd

from coralsim.compiler.builder import ZERO, Builder, Scalar
from coralsim.compiler.jobs import Address, Job, Routine, Table
from coralsim.compiler.sizes import ceil_div
from coralsim.compiler.targets.movers import Move, Mover
from coralsim.config import Region, devices
from coralsim.engines.dma import DESCRIPTOR_BYTES, extmem_latency
from coralsim.isa import csrs

LONGEST_RUN = (1 << 24) - 1

# Below these, the descriptors would be a large part of the data, or the DMA would be slow with it.
_LEAST_RUN, _LEAST_ALIGNMENT = 64, 4
_BEAT_SHIFT = 24
_CONTROL, _STATUS, _FIRST_DESCRIPTOR = 0, 4, 8


def wait_while_busy(build: Builder, status: int) -> None:
    with build.loop(1) as again:
        build.branch("bne", build.scalar("andi", build.scalar("csrrs", status, ZERO), csrs.BUSY_BIT), ZERO, again)


class ChainDma(Mover):
    """It has no strides, so each run takes a descriptor. Those are written ahead of time, into a table."""

    @abstractmethod
    def run_cycles(self, move: Move, source: Region, destination: Region) -> float:
        """Of one descriptor, once it has been fetched."""

    @abstractmethod
    def length_word(self, move: Move) -> int: ...

    @abstractmethod
    def emit_start(self, build: Builder, first: Scalar) -> None: ...

    def latency(self, region: Region) -> int:
        return extmem_latency(self.config) if region == self.config.extmem else super().latency(region)

    def takes(self, move: Move) -> bool:
        return _LEAST_RUN <= move.length <= LONGEST_RUN and move.alignment >= _LEAST_ALIGNMENT

    def cycles(self, move: Move, source: Region, destination: Region) -> float:
        moving = self.run_cycles(move, source, destination)
        fetching: int = self.config["dma.descriptor_cycles"] + 2 * self.latency(self.config.extmem)
        return 0 if self.config["whatif.free_transfers"] else move.runs * (fetching + moving)

    def starts(self, batches: Sequence[Sequence[Move]]) -> list[list[Job]]:
        table = Table.of("descriptors", sum(move.runs for batch in batches for move in batch) * DESCRIPTOR_BYTES // 4)
        jobs = []
        for batch in batches:
            jobs.append([self._start.job(chain=Address(table, 4 * len(table.words)))])
            for move in batch:
                length = self.length_word(move)
                for ends in move.starts(move.axes):
                    following = Address(table, 4 * len(table.words) + DESCRIPTOR_BYTES)
                    table.words.extend((*ends, length, following, 0, 0, 0, 0))
            table.words[-5] = 0
        return jobs

    @property
    def wait(self) -> list[Job]:
        return [self._wait.job()]

    def routines(self, move: Move) -> tuple[Routine, ...]:
        return self._start, self._wait

    @cached_property
    def _start(self) -> Routine:
        build = Builder("dma.start", "Start a chain of descriptors, once the one before has ended.")
        first = build.field("chain")
        self.emit_wait(build)
        self.emit_start(build, first)
        return build.finish().routine

    @cached_property
    def _wait(self) -> Routine:
        build = Builder("dma.wait", "Wait until the DMA is idle.")
        self.emit_wait(build)
        return build.finish().routine


class BurstDma(ChainDma):
    counts_starts = True

    def run_cycles(self, move: Move, source: Region, destination: Region) -> float:
        config = self.config
        jitter = config["dma.jitter"] + ceil_div(move.length, config["dma.burst_bytes"]) * config["dram.jitter"]
        return self.least_run_cycles(move.length, destination if source == config.dtcm else source) + int(jitter) / 2

    def least_run_cycles(self, length: int, outer: Region) -> int:
        bursts = ceil_div(length, self.config["dma.burst_bytes"])
        return bursts * self.latency(outer) + ceil_div(length, self.config["dma.bytes_per_cycle"])

    def length_word(self, move: Move) -> int:
        return move.length

    def emit_start(self, build: Builder, first: Scalar) -> None:
        build.do("csrrw", ZERO, csrs.DMA_DESC_ADDR, first)
        build.do("csrrwi", ZERO, csrs.DMA_CTRL, csrs.ENABLE | csrs.START_BIT)

    def emit_wait(self, build: Builder) -> None:
        wait_while_busy(build, csrs.DMA_STATUS)


class BeatDma(ChainDma):
    """The core copies several times as fast, so this pays only beside a kernel."""

    def takes(self, move: Move) -> bool:
        return super().takes(move) and _beat(move) >= _LEAST_ALIGNMENT

    def run_cycles(self, move: Move, source: Region, destination: Region) -> float:
        config = self.config
        ends = [config["dma.tcm_latency"] if end == config.dtcm else self.latency(end) for end in (source, destination)]
        beat_cycles: int = config["dma.beat_cycles"] + sum(ends)
        return move.length // _beat(move) * beat_cycles

    def length_word(self, move: Move) -> int:
        return move.length | (_beat(move).bit_length() - 1) << _BEAT_SHIFT

    def emit_start(self, build: Builder, first: Scalar) -> None:
        registers = build.constant(devices.DMA.start)
        build.store_scalar("sw", first, registers, _FIRST_DESCRIPTOR)
        build.store_scalar("sw", build.constant(csrs.ENABLE | csrs.START_BIT), registers, _CONTROL)

    def emit_wait(self, build: Builder) -> None:
        registers = build.constant(devices.DMA.start)
        with build.loop(1) as again:
            status = build.load_scalar("lw", registers, _STATUS)
            build.branch("bne", build.scalar("andi", status, csrs.BUSY_BIT), ZERO, again)


def _beat(move: Move) -> int:
    """A beat must not cross a 16-byte word at either end."""
    return gcd(move.alignment, move.length)
