"""The DMA: one channel that walks descriptor chains, with one transaction outstanding."""

from collections.abc import Mapping
from typing import Any, Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.config.devices import CLINT, device_at, explain_refusal
from coralsim.engines.arbiter import LINE_BYTES, Arbiter
from coralsim.engines.devices import Devices
from coralsim.engines.engine import Engine, restore_fields, save_fields
from coralsim.engines.jitter import Jitter
from coralsim.events import AGENT_NAMES, DMA, Descriptor, Job
from coralsim.memory.memory import BUS_ERROR, DDR, DTCM, EXTMEM, REGION_NAMES, UNMAPPED, Memory

DESCRIPTOR_BYTES: Final = 32

DESCRIPTOR_ERROR: Final = 1
POLL_ERROR: Final = 2
READ_ERROR: Final = 3
WRITE_ERROR: Final = 4
ABORTED: Final = 5
ABORTED_PROBLEM: Final = "the program aborted it"

_FETCH_FIRST_HALF: Final = 0
_FETCH_SECOND_HALF: Final = 1
_BURST: Final = 2
_POLL: Final = 3
_BEAT_READ: Final = 4
_BEAT_WRITE: Final = 5
_END_DESCRIPTOR: Final = 6
_PHASE_NAMES: Final = ("fetch", "fetch", "burst", "poll", "read", "write", "write")

_LONGEST_SHOWN_CHAIN: Final = 64

_SAVED: Final = (
    "error_code phase descriptor_address source destination remaining burst_left source_read poll_failed "
    "chain_length chain_marker hurries descriptors runaway_pc device_bytes used_devices"
)


def fetch_problem(memory: Memory, address: i64) -> str:
    """Why the DMA could not fetch a descriptor from `address`, if so."""
    if address % DESCRIPTOR_BYTES:
        return "a descriptor must be aligned to 32 bytes"
    return "there is no memory at the descriptor's address" if memory.region(address, 1) == UNMAPPED else ""


def runs_away(descriptor: Descriptor, memory_mapped: bool) -> bool:
    length, beat = descriptor.length, descriptor.beat_bytes
    return memory_mapped and beat <= LINE_BYTES and (length == 0 or length % beat != 0)


def shape_problem(descriptor: Descriptor, memory_mapped: bool) -> str:
    """What is wrong with the descriptor's length and beat, if anything."""
    length, beat = descriptor.length, descriptor.beat_bytes
    if beat > LINE_BYTES:
        return f"a beat of {beat} bytes is wider than the 16-byte bus"
    if runs_away(descriptor, memory_mapped):
        return f"with length {length} and {beat}-byte beats, the hardware would run away through memory"
    return f"the length {length} is no multiple of the {beat}-byte beat" if length % beat else ""


def crossing_end(descriptor: Descriptor) -> str:
    """The end at which a beat crosses a 16-byte word, if there is one. Upstream's DMA loses what lies beyond."""
    beat = descriptor.beat_bytes
    for name, start, size in (
        ("source", descriptor.source, descriptor.bytes_read()),
        ("destination", descriptor.destination, descriptor.bytes_written()),
    ):
        if start % beat and start % LINE_BYTES + size > LINE_BYTES:
            return name
    return ""


def absence(verb: str, address: i64, size: i64) -> str:
    refusal = explain_refusal(address)
    if refusal:
        return f"it cannot {verb} {size} bytes at {hex(address)}: {refusal}"
    return f"there is no memory to {verb} {size} bytes at {hex(address)}"


def moves_in_bursts(descriptor: Descriptor, memory_mapped: bool) -> bool:
    has_fixed_end = descriptor.fixed_source or descriptor.fixed_destination
    return descriptor.beat_bytes == 1 and not (memory_mapped or has_fixed_end or descriptor.polls)


def read_descriptor(memory: Memory, address: i64) -> Descriptor | None:
    """The descriptor now at `address`, or None where the DMA could not fetch one."""
    if fetch_problem(memory, address):
        return None
    return _descriptor_at(memory, address)


def _descriptor_at(memory: Memory, address: i64) -> Descriptor:
    return Descriptor(address, [memory.peek(address + 4 * index, 4) for index in range(i64(7))])


def read_chain(memory: Memory, address: i64, limit: i64) -> list[Descriptor]:
    """The chain that starts at `address` as it is now: at most `limit` descriptors, and none twice."""
    chain: dict[int, Descriptor] = {}
    while len(chain) < limit and address not in chain:
        descriptor = read_descriptor(memory, address)
        if descriptor is None:
            break
        chain[address] = descriptor
        address = descriptor.next
        if address == 0:
            break
    return list(chain.values())


def extmem_latency(config: Mapping[str, int]) -> int:
    """The setting is what the core sees, whose way there may be longer."""
    return max(1, config["extmem.latency"] - config["extmem.bridge_cycles"])


@final
class Dma(Engine):
    def __init__(
        self, config: Mapping[str, int], memory: Memory, devices: Devices, arbiter: Arbiter, functional: bool
    ) -> None:
        instant = functional or bool(config["whatif.free_transfers"])
        super().__init__(DMA, AGENT_NAMES[DMA], memory, arbiter, instant, bool(config["dma.interrupt"]))
        self.devices: Final = devices
        self.queue_depth: Final[i64] = config["dma.queue_depth"]
        self.burst_bytes: Final[i64] = config["dma.burst_bytes"]
        self.bytes_per_cycle: Final[i64] = config["dma.bytes_per_cycle"]
        self.beat_cycles: Final[i64] = config["dma.beat_cycles"]
        self.descriptor_cycles: Final[i64] = config["dma.descriptor_cycles"]
        self.start_cycles: Final[i64] = config["dma.start_cycles"]
        self.poll_cycles: Final[i64] = config["dma.poll_cycles"]
        self.tcm_latency: Final[i64] = config["dma.tcm_latency"]
        self.extmem_latency: Final[i64] = extmem_latency(config)
        self.device_latency: Final[i64] = config["device.latency"]
        self.dram_latency: Final[i64] = config["dram.latency"]
        self.extmem_jitter: Final[i64] = config["extmem.jitter"]
        self.dram_jitter: Final[i64] = config["dram.jitter"]
        self.descriptor_jitter: Final[i64] = config["dma.jitter"]
        self.response_delays: Final = Jitter(config["jitter.seed"], 1)
        self.descriptor_delays: Final = Jitter(config["jitter.seed"], 2)

        self.error_code: i64 = 0
        self.runaway_pc: i64 = -1  # of a start whose transfer the hardware would never end
        self.phase: i64 = _FETCH_FIRST_HALF
        self.descriptor: Descriptor | None = None
        self.descriptor_address: i64 = 0
        self.source: i64 = 0
        self.destination: i64 = 0
        self.remaining: i64 = 0
        self.burst_left: i64 = 0
        self.source_read = False
        self.poll_failed = False  # the last poll did not match

        # A chain that loops cannot finish at once: Brent's method finds it, and it then moves in simulated time.
        self.hurries = False
        self.chain_length: i64 = 0
        self.chain_marker: i64 = 0

        self.descriptors: i64 = 0
        self.device_bytes: i64 = 0  # written to registers
        self.used_devices = False
        self.bytes_read: Final = vec[i64]([0] * len(REGION_NAMES))
        self.bytes_written: Final = vec[i64]([0] * len(REGION_NAMES))

    def is_full(self) -> bool:
        return len(self.jobs) > self.queue_depth

    def may_run_away(self) -> bool:
        for job in self.jobs:
            if job.memory_mapped:
                return True
        return False

    def start(self, first_descriptor: i64, memory_mapped: bool, cycle: i64, pc: i64) -> None:
        job = Job(DMA, self.started + 1, cycle, pc)
        job.first_descriptor = first_descriptor
        job.memory_mapped = memory_mapped
        self.take(job)
        if self.hurries:
            self.step(cycle)

    def abort(self, cycle: i64) -> None:
        """End the running job and all that wait. As on the RTL, error is then set and done is not."""
        self.busy_cycles = self.busy_cycles_at(cycle)
        self._leave_descriptor(cycle)
        while self.jobs:
            self.retire(cycle, ABORTED_PROBLEM)
        self.done = False
        self.error = True
        self.error_code = ABORTED

    def begin(self, job: Job, cycle: i64) -> None:
        if job.memory_mapped:
            self.error = False
            self.error_code = 0
        self.hurries = self.instant
        self.chain_length = 0
        self.chain_marker = -1
        self._fetch(job.first_descriptor, cycle + self.start_cycles)

    def _fetch(self, address: i64, cycle: i64) -> None:
        if address == self.chain_marker:
            self.hurries = False
        self.chain_length += 1
        if self.chain_length & (self.chain_length - 1) == 0:
            self.chain_marker = address
        self.descriptor_address = address
        self.phase = _FETCH_FIRST_HALF
        self.next_cycle = cycle + self.descriptor_cycles + self.descriptor_delays.draw(self.descriptor_jitter)

    def step(self, cycle: i64) -> None:
        """Do one cycle's work, which is all the work that there is if transfers are free."""
        self._act(cycle)
        while self.hurries and self.jobs and not self.poll_failed and self.runaway_pc < 0:
            self._act(cycle)
        if self.next_cycle <= cycle:
            self.next_cycle = cycle + 1

    def _act(self, cycle: i64) -> None:
        self.next_cycle = cycle + 1
        descriptor = self.descriptor
        if descriptor is None:
            self._read_descriptor_half(cycle)
        elif self.phase == _BURST:
            self._move_burst_line(cycle)
        elif self.phase == _POLL:
            self._poll(descriptor, cycle)
        elif self.phase == _BEAT_READ:
            self._read_beat(descriptor, cycle)
        elif self.phase == _BEAT_WRITE:
            self._write_beat(descriptor, cycle)
        else:
            self._leave_descriptor(cycle)
            if descriptor.next:
                self._fetch(descriptor.next, cycle)
            else:
                self.finish(cycle, "")

    def _claim(self, address: i64) -> bool:
        if self.hurries or not self.arbiter.holds(address, 1) or self.arbiter.claim(address):
            return True
        self.conflict_cycles += 1
        return False

    def _latency(self, address: i64) -> i64:
        region: i64 = self.memory.region(address, 1)
        if region == DDR:
            return self.dram_latency + self.response_delays.draw(self.dram_jitter)
        if region == EXTMEM or region == UNMAPPED:
            latency: i64 = self.extmem_latency if region == EXTMEM else self.device_latency
            return latency + self.response_delays.draw(self.extmem_jitter)
        return self.tcm_latency

    def _is_mapped(self, address: i64, size: i64) -> bool:
        return self.memory.region(address, size) != UNMAPPED

    def reaches(self, address: i64, size: i64) -> bool:
        """Whether a memory or a device answers at both ends of a range."""
        return self._answers(address) and self._answers(address + size - 1)

    def _answers(self, address: i64) -> bool:
        return self._is_mapped(address, 1) or self.devices.answers(address)

    def _fail(self, cycle: i64, code: i64, problem: str) -> None:
        self.error_code = code
        self._leave_descriptor(cycle)
        self.finish(cycle, f"{problem} (descriptor at {hex(self.descriptor_address)}, error code {code})")

    def _leave_descriptor(self, cycle: i64) -> None:
        if self.descriptor is not None and self.observer is not None:
            self.observer.on_descriptor_end(cycle, self.jobs[0], self.descriptor)
        self.descriptor = None
        self.poll_failed = False
        self.source_read = False

    def _read_descriptor_half(self, cycle: i64) -> None:
        address = self.descriptor_address
        problem = fetch_problem(self.memory, address)
        if problem:
            self._fail(cycle, DESCRIPTOR_ERROR, problem)
        elif self._claim(address):
            self.next_cycle = cycle + self._latency(address)
            if self.phase == _FETCH_FIRST_HALF:
                self.phase = _FETCH_SECOND_HALF
            else:
                self._enter_descriptor(cycle)

    def _enter_descriptor(self, cycle: i64) -> None:
        descriptor = _descriptor_at(self.memory, self.descriptor_address)
        job = self.jobs[0]
        self.descriptor = descriptor
        self.descriptors += 1
        self.source = descriptor.source
        self.destination = descriptor.destination
        self.remaining = descriptor.length
        if self.observer is not None:
            self.observer.on_descriptor_begin(cycle, job, descriptor)
        problem = shape_problem(descriptor, job.memory_mapped)
        if problem:
            if runs_away(descriptor, job.memory_mapped):
                self.runaway_pc = job.pc
            self._fail(cycle, DESCRIPTOR_ERROR, problem)
        elif descriptor.length == 0:
            self.phase = _END_DESCRIPTOR
        elif moves_in_bursts(descriptor, job.memory_mapped):
            self.phase = _BURST
            self._begin_burst()
        else:
            self.phase = _POLL if descriptor.polls else _BEAT_READ

    def _begin_burst(self) -> None:
        self.burst_left = min(self.remaining, self.burst_bytes)
        source_is_further = self.memory.region(self.source, 1) > self.memory.region(self.destination, 1)
        far_end: i64 = self.source if source_is_further else self.destination
        if self.memory.region(far_end, 1) >= EXTMEM:
            self.next_cycle += self._latency(far_end)

    def _move_burst_line(self, cycle: i64) -> None:
        size: i64 = min(self.burst_left, self.bytes_per_cycle)
        if self.memory.region(self.source, 1) == DTCM:
            size = min(size, LINE_BYTES - (self.source & (LINE_BYTES - 1)))
        if self.memory.region(self.destination, 1) == DTCM:
            size = min(size, LINE_BYTES - (self.destination & (LINE_BYTES - 1)))
        self.source_read = self.source_read or self._claim(self.source)
        if not self.source_read or not self._claim(self.destination):
            return
        self.source_read = False
        if not self._move(cycle, size):
            return
        self.source += size
        self.destination += size
        self.burst_left -= size
        if self.remaining == 0:
            self.phase = _END_DESCRIPTOR
        elif self.burst_left == 0:
            self._begin_burst()

    def _poll(self, descriptor: Descriptor, cycle: i64) -> None:
        address = descriptor.poll_address
        if self._peek_polled(descriptor, cycle) == BUS_ERROR:
            self._fail(cycle, POLL_ERROR, absence("poll", address, 4))
        elif self._claim(address):
            self.next_cycle = cycle + self.poll_cycles + self._latency(address)
            self.poll_failed = not self._poll_matches(descriptor, cycle)
            if not self.poll_failed:
                self.phase = _BEAT_READ

    def _peek_polled(self, descriptor: Descriptor, cycle: i64) -> i64:
        word: i64 = self.memory.peek(descriptor.poll_address, 4)
        return self.devices.peek(descriptor.poll_address, 4, cycle) if word == BUS_ERROR else word

    def _poll_matches(self, descriptor: Descriptor, cycle: i64) -> bool:
        return self._peek_polled(descriptor, cycle) & descriptor.poll_mask == descriptor.poll_value

    def is_stuck(self) -> bool:
        """Whether it polls for a value that is not there, and so goes on only if someone else writes it."""
        descriptor = self.descriptor
        if not self.poll_failed or descriptor is None or self._poll_matches(descriptor, self.next_cycle):
            return False
        return self._is_mapped(descriptor.poll_address, 4) or device_at(descriptor.poll_address) is not CLINT

    def _read_beat(self, descriptor: Descriptor, cycle: i64) -> None:
        if self._claim(self.source):
            self.next_cycle = cycle + self.beat_cycles + self._latency(self.source)
            self.phase = _BEAT_WRITE

    def _write_beat(self, descriptor: Descriptor, cycle: i64) -> None:
        if not self._claim(self.destination) or not self._move(cycle, descriptor.beat_bytes):
            return
        self.next_cycle = cycle + self._latency(self.destination)
        if not descriptor.fixed_source:
            self.source += descriptor.beat_bytes
        if not descriptor.fixed_destination:
            self.destination += descriptor.beat_bytes
        if self.remaining == 0:
            self.phase = _END_DESCRIPTOR
        else:
            self.phase = _POLL if descriptor.polls else _BEAT_READ

    def _move(self, cycle: i64, size: i64) -> bool:
        """Copy the next bytes, or fail the job and return False."""
        source, destination = self.source, self.destination
        # It stays within a bus word at both ends, and the two are apart.
        is_whole = max(source & (LINE_BYTES - 1), destination & (LINE_BYTES - 1)) + size <= LINE_BYTES
        is_whole = is_whole and abs(source - destination) >= size
        if is_whole and self.observer is None and self.memory.try_copy(destination, source, size):
            self.remaining -= size
            self.bytes_read[self.memory.region(source, size)] += size
            self.bytes_written[self.memory.region(destination, size)] += size
            return True
        read, written = size, size
        if self.jobs[0].memory_mapped:
            # One beat is one bus word: beyond its end, the source gives zeros and the destination takes nothing.
            read = min(size, LINE_BYTES - (source & (LINE_BYTES - 1)))
            written = min(size, LINE_BYTES - (destination & (LINE_BYTES - 1)))
        from_region: i64 = self.memory.region(source, read)
        to_region: i64 = self.memory.region(destination, written)
        if from_region == UNMAPPED and not self.devices.answers(source):
            self._fail(cycle, READ_ERROR, absence("read", source, size))
            return False
        if to_region == UNMAPPED and not self.devices.answers(destination):
            self._fail(cycle, WRITE_ERROR, absence("write", destination, size))
            return False
        if from_region == UNMAPPED or to_region == UNMAPPED or read != written:
            self._write(cycle, self._read(cycle, read).ljust(written, b"\0")[:written])
        elif (source | destination | read) & 3 == 0:
            self.memory.copy(destination, source, read)
        else:
            for offset in range(i64(0), read, 4):
                piece: i64 = min(read - offset, 4)
                self.memory.poke(destination + offset, piece, self.memory.peek(source + offset, piece))
        self.remaining -= size
        if from_region != UNMAPPED:
            self.bytes_read[from_region] += read
            self.report_access(cycle, source, read, False)
        if to_region != UNMAPPED:
            self.bytes_written[to_region] += written
            self.report_access(cycle, destination, written, True)
        return True

    def _read(self, cycle: i64, size: i64) -> bytes:
        if self._is_mapped(self.source, size):
            return self.memory.read(self.source, size)
        self.used_devices = True
        return self.devices.read(self.source, size, cycle, False)

    def _write(self, cycle: i64, data: bytes) -> None:
        if self._is_mapped(self.destination, len(data)):
            self.memory.write(self.destination, data)
        else:
            self.used_devices = True
            self.device_bytes += len(data)
            self.devices.write(self.destination, data, cycle)

    def describe(self, cycle: i64) -> dict[str, Any]:
        """`chain` is the running descriptor, then those that follow it as memory holds them now."""
        chain: list[Descriptor] = []
        if self.descriptor is not None:
            following = self.descriptor.next
            chain = [self.descriptor, *(read_chain(self.memory, following, _LONGEST_SHOWN_CHAIN) if following else [])]
        elif self.jobs:
            chain = read_chain(self.memory, self.descriptor_address, _LONGEST_SHOWN_CHAIN)
        return {
            **super().describe(cycle),
            "error_code": self.error_code,
            "phase": _PHASE_NAMES[self.phase] if self.jobs else "idle",
            "chain": [descriptor.describe() for descriptor in chain],
            "remaining": self.remaining,
            "descriptors": self.descriptors,
            "device_bytes": self.device_bytes,
            "bytes_read": dict(zip(REGION_NAMES, list(self.bytes_read), strict=True)),
            "bytes_written": dict(zip(REGION_NAMES, list(self.bytes_written), strict=True)),
        }

    def save(self) -> dict[str, Any]:
        return {
            **super().save(),
            **save_fields(self, _SAVED),
            "descriptor": None if self.descriptor is None else list(self.descriptor.words),
            "jitter": [self.response_delays.state, self.descriptor_delays.state],
            "bytes": [list(self.bytes_read), list(self.bytes_written)],
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        restore_fields(self, _SAVED, {"device_bytes": 0, "used_devices": False, **state})
        words = state["descriptor"]
        self.descriptor = None if words is None else Descriptor(self.descriptor_address, list(words))
        self.response_delays.state = state["jitter"][0]
        self.descriptor_delays.state = state["jitter"][1]
        for region in range(len(REGION_NAMES)):
            self.bytes_read[region], self.bytes_written[region] = state["bytes"][0][region], state["bytes"][1][region]
