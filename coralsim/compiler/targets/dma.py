"""The two DMAs that follow chains of descriptors: the article's, behind CSRs, and the chip's, behind registers."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial, reduce
from math import gcd
from typing import NamedTuple

from coralsim.compiler.builder import Builder, Scalar
from coralsim.compiler.jobs import Address, Job, Routine, Table
from coralsim.compiler.sizes import ceil_div
from coralsim.compiler.targets.engine import read_csr, wait_while_busy, write_csrs
from coralsim.compiler.targets.movers import Dma, EmitRun, Move, StridingMover, wait_on_register
from coralsim.config import Config, Region, devices
from coralsim.engines.dma import DESCRIPTOR_BYTES, extmem_latency
from coralsim.isa import csrs

LONGEST_RUN = (1 << 24) - 1

# Below these, the descriptors would be a large part of the data, or the DMA would be slow with it.
_LEAST_RUN, _LEAST_ALIGNMENT = 64, 4
_BEAT_SHIFT = 24
_CONTROL, _STATUS, _FIRST_DESCRIPTOR = 0, 4, 8
_DESCRIPTOR_SHIFT = DESCRIPTOR_BYTES.bit_length() - 1


class Ring(NamedTuple):
    """Room for the core to write `chains` chains of up to `length` descriptors, which are used in turn."""

    chains: int = 0
    length: int = 0

    @property
    def descriptors(self) -> int:
        return self.chains * self.length

    def lines(self, label: str) -> Iterator[str]:
        """Its data. Each descriptor but the last of a chain names the next."""
        yield f"{label}:"
        for count in range(1, self.descriptors + 1):
            following = f"{label}+{count * DESCRIPTOR_BYTES}" if count % self.length else 0
            yield f"    .word   0, 0, 0, {following}, 0, 0, 0, 0"
        yield f"    .size   {label}, . - {label}"


class ChainDma(Dma):
    """It has no strides, so each run takes a descriptor. Those are written ahead of time, into a table."""

    @abstractmethod
    def run_cycles(self, move: Move, source: Region, destination: Region) -> float:
        """The cycles of one descriptor, once it has been fetched."""

    @abstractmethod
    def length_word(self, move: Move) -> int: ...

    @abstractmethod
    def emit_start(self, build: Builder, first: Scalar) -> None: ...

    def latency(self, region: Region) -> int:
        return extmem_latency(self.config) if region == self.config.extmem else super().latency(region)

    def takes(self, move: Move) -> bool:
        return _LEAST_RUN <= move.length <= LONGEST_RUN and move.alignment >= _LEAST_ALIGNMENT

    def cycles(self, move: Move, source: Region, destination: Region) -> float:
        return self._with_fetching(move, self.run_cycles(move, source, destination))

    def _with_fetching(self, move: Move, run_cycles: float) -> float:
        fetching: int = self.config["dma.descriptor_cycles"] + 2 * self._descriptor_latency
        return 0 if self.config["whatif.free_transfers"] else move.runs * (fetching + run_cycles)

    @property
    def _descriptor_latency(self) -> int:
        return self.latency(self.config.extmem)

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

    def routines(self, move: Move) -> tuple[Routine, ...]:
        return self._start, self.wait.routine

    @cached_property
    def _start(self) -> Routine:
        build = Builder("dma.start", "Start a chain of descriptors, once the one before has ended.")
        first = build.field("chain")
        self.emit_wait(build)
        self.emit_start(build, first)
        return build.finish().routine


class BurstDma(ChainDma):
    counts_starts = True

    def run_cycles(self, move: Move, source: Region, destination: Region) -> float:
        config = self.config
        jitter = config["dma.jitter"] + ceil_div(move.length, config["dma.burst_bytes"]) * config["dram.jitter"]
        return self._least_run_cycles(move.length, source, destination) + int(jitter) / 2

    def _least_run_cycles(self, length: int, source: Region, destination: Region) -> int:
        outer = destination if source == self.config.dtcm else source
        bursts = ceil_div(length, self.config["dma.burst_bytes"])
        return bursts * self.latency(outer) + ceil_div(length, self.config["dma.bytes_per_cycle"])

    def length_word(self, move: Move) -> int:
        return move.length

    def emit_start(self, build: Builder, first: Scalar) -> None:
        write_csrs(build, DMA_DESC_ADDR=first, DMA_CTRL=csrs.ENABLE | csrs.START_BIT)

    def emit_wait(self, build: Builder) -> None:
        wait_while_busy(build, "DMA_STATUS")


class RingDma(BurstDma, StridingMover):
    """The same, with descriptors that the core writes as it goes, into a ring in the DTCM that ends at `end`.

    Code that uses it has no table of jobs, so it keeps its place in the two registers that such a table would have.
    A move leaves the number of its last start in the word that `ticket` points to.
    """

    _chain, starts_so_far = Scalar("chain", 26), Scalar("starts", 27)

    def __init__(self, config: Config, ring: Ring, end: Scalar, ticket: Scalar) -> None:
        super().__init__(config)
        self._ring, self._end, self.ticket = ring, end, ticket

    @property
    def _descriptor_latency(self) -> int:
        return int(self.config["dma.tcm_latency"])

    def least_cycles(self, move: Move, source: Region, destination: Region) -> int:
        return int(self._with_fetching(move, self._least_run_cycles(move.length, source, destination)))

    def emit_set_up(self, build: Builder) -> None:
        self._rewind(build)
        build.constant(0, self.starts_so_far)
        write_csrs(build, DMA_COMPLETED=0)

    def emit_await(self, build: Builder, starts: Scalar) -> None:
        """Until so many have ended."""
        with build.loop(1) as again:
            build.branch("blt", read_csr(build, "DMA_COMPLETED"), starts, again)

    @contextmanager
    def runs(self, build: Builder, length: Scalar, counts: Sequence[Scalar]) -> Iterator[EmitRun]:
        """The ring's descriptors are linked ahead of time, so a short chain takes the last of its room."""
        first, descriptor, chain_end = Scalar(), Scalar(), Scalar()
        left = build.add(reduce(partial(build.scalar, "mul"), counts)) if counts else None

        def open_chain() -> None:
            build.add(self._chain, self._ring.length * DESCRIPTOR_BYTES, chain_end)
            if left:
                taken = build.scalar("minu", left, self._ring.length)
                build.scalar("sub", left, taken, into=left)
                build.scalar("sub", chain_end, build.scalar("slli", taken, _DESCRIPTOR_SHIFT), into=first)
            else:
                build.add(chain_end, -DESCRIPTOR_BYTES, first)
            build.add(first, into=descriptor)
            last_use = build.add(self.starts_so_far, 1 - self._ring.chains)
            with build.aside("blt", read_csr(build, "DMA_COMPLETED"), last_use):
                self.emit_await(build, last_use)

        def start_chain() -> None:
            self.emit_start(build, first)
            build.advance(self.starts_so_far, 1)
            build.add(chain_end, into=self._chain)
            with build.aside("beq", chain_end, self._end):
                self._rewind(build)

        def run(source: Scalar, destination: Scalar) -> None:
            if left:
                with build.aside("beq", descriptor, chain_end):
                    start_chain()
                    open_chain()
            for index, word in enumerate((source, destination, length)):
                build.store_scalar("sw", word, descriptor, 4 * index)
            build.advance(descriptor, DESCRIPTOR_BYTES)

        open_chain()
        yield run
        start_chain()
        build.store_scalar("sw", self.starts_so_far, self.ticket)

    def _rewind(self, build: Builder) -> None:
        build.add(self._end, -self._ring.descriptors * DESCRIPTOR_BYTES, self._chain)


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
        wait_on_register(build, build.constant(devices.DMA.start), _STATUS, csrs.BUSY_BIT)


def _beat(move: Move) -> int:
    """A beat must not cross a 16-byte word at either end."""
    return gcd(move.alignment, move.length)
