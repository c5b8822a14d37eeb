"""What a running machine tells its observers. Watching costs nothing when off, and never moves a cycle."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

# Who accesses memory. DMA and MATRIX also name the engines, as do the numbers of the devices that plug-ins add.
CORE: Final = 0
DMA: Final = 1
MATRIX: Final = 2
HOST: Final = 3  # the HTIF host, serving a call of the guest
FIRST_DEVICE: Final = 4
AGENT_NAMES: Final = ("core", "DMA", "matrix engine", "host")

# What became of a start.
ACCEPTED: Final = 0
QUEUED: Final = 1
DROPPED: Final = 2

# Which register of an engine the program read.
STATUS_REGISTER: Final = 0
COMPLETED_REGISTER: Final = 1
PROGRESS_REGISTER: Final = 2  # CUR_DESC or XFER_REMAIN
DEVICE_REGISTER: Final = 3  # any of a plug-in's device, or the PLIC's claim of its line


@final
class Descriptor:
    """A DMA descriptor, decoded from the seven words at `address`."""

    def __init__(self, address: i64, words: list[int]) -> None:
        self.address: Final[i64] = address
        self.words: Final = words
        self.source: Final[i64] = words[0]
        self.destination: Final[i64] = words[1]
        self.length: Final[i64] = words[2] & 0xFFFFFF
        self.beat_bytes: Final[i64] = 1 << (words[2] >> 24 & 7)
        self.fixed_source: Final = words[2] >> 27 & 1 != 0
        self.fixed_destination: Final = words[2] >> 28 & 1 != 0
        self.polls: Final = words[2] >> 29 & 1 != 0 and words[4] != 0
        self.next: Final[i64] = words[3]
        self.poll_address: Final[i64] = words[4]
        self.poll_mask: Final[i64] = words[5]
        self.poll_value: Final[i64] = words[6]

    def bytes_read(self) -> i64:
        """The size of the range at `source`."""
        return min(self.beat_bytes, self.length) if self.fixed_source else self.length

    def bytes_written(self) -> i64:
        """The size of the range at `destination`."""
        return min(self.beat_bytes, self.length) if self.fixed_destination else self.length

    def describe(self) -> dict[str, object]:
        return {
            "address": self.address,
            "source": self.source,
            "destination": self.destination,
            "length": self.length,
            "beat_bytes": self.beat_bytes,
            "fixed_source": self.fixed_source,
            "fixed_destination": self.fixed_destination,
            "polls": self.polls,
            "next": self.next,
        }


@final
class Operands:
    """The registers that a matrix start latched. Strides are in bytes, and never 0 for packed."""

    def __init__(self, control: i64, registers: list[int]) -> None:
        self.control: Final[i64] = control
        self.registers: Final = registers
        self.accumulate: Final = control & 4 != 0
        self.a_unsigned: Final = control & 8 != 0
        self.b_unsigned: Final = control & 16 != 0
        self.a: Final[i64] = registers[0]
        self.b: Final[i64] = registers[1]
        self.o: Final[i64] = registers[2]
        self.m: Final[i64] = registers[3]
        self.n: Final[i64] = registers[4]
        self.k: Final[i64] = registers[5]
        self.stride_a: Final[i64] = registers[6] or registers[5]
        self.stride_b: Final[i64] = registers[7] or registers[4]
        self.stride_o: Final[i64] = registers[8] or 4 * registers[4]

    def describe(self) -> dict[str, object]:
        names = "a b o m n k stride_a stride_b stride_o accumulate a_unsigned b_unsigned"
        return {name: getattr(self, name) for name in names.split()}


@final
class Job:
    """One start of an engine, made at `cycle` by the instruction at `pc`.

    Each engine numbers the starts that it takes from 1, and finishes them in that order. A dropped start has number 0.
    """

    def __init__(self, engine: i64, number: i64, cycle: i64, pc: i64) -> None:
        self.engine: Final[i64] = engine
        self.number: Final[i64] = number
        self.cycle: Final[i64] = cycle
        self.pc: Final[i64] = pc
        self.first_descriptor: i64 = 0  # DMA only
        self.memory_mapped = False  # DMA only: started through the registers at 0x40050000
        self.operands: Operands | None = None  # matrix engine only
        self.problem = ""  # why it was dropped or failed


@mypyc_attr(allow_interpreted_subclasses=True)
class Observer:
    """Override the events that you need, and pass an instance to `Machine.attach`.

    For each instruction come first the engines' events up to its cycle, then its own accesses, starts, status reads and
    trap, and then `on_instruction`. In functional mode, cycles only order the events.
    """

    def __init__(self) -> None:
        self.stop_requested = False

    def stop(self) -> None:
        """End the run with status `stopped` once the current instruction has executed. It can be resumed."""
        self.stop_requested = True

    def on_instruction(self, cycle: i64, pc: i64, word: i64, kind: i64) -> None:
        """The instruction dispatched at `cycle`, and has executed or trapped. `kind` is from `isa.kinds`."""

    def on_stall(self, cycle: i64, pc: i64, cause: i64, cycles: i64) -> None:
        """From `cycle` on, nothing dispatched for `cycles` cycles, while the instruction at `pc` was next."""

    def on_access_awaited(self, back: i64) -> None:
        """The next `on_stall` is a wait for the core's latest load or store if `back` is 1, the one before if 2..."""

    def on_access(self, cycle: i64, agent: i64, pc: i64, address: i64, size: i64, is_write: bool) -> None:
        """`agent` read or wrote memory. For an engine, `pc` is that of the start."""

    def on_trap(self, cycle: i64, pc: i64, cause: i64) -> None:
        """The core took a trap at `pc`. `cause` is mcause: an interrupt has bit 31 set."""

    def on_start(self, job: Job, outcome: i64) -> None:
        """The program started an engine; the outcome is ACCEPTED, QUEUED or DROPPED."""

    def on_job_begin(self, cycle: i64, job: Job) -> None:
        """The engine begins to work on the job."""

    def on_job_end(self, cycle: i64, job: Job) -> None:
        """The job is over. It failed, or was aborted (perhaps before it began), if `job.problem` is not empty."""

    def on_descriptor_begin(self, cycle: i64, job: Job, descriptor: Descriptor) -> None:
        """The DMA has fetched a descriptor."""

    def on_descriptor_end(self, cycle: i64, job: Job, descriptor: Descriptor) -> None:
        """The DMA is through with a descriptor: its last byte has moved, or its job failed."""

    def on_status_read(self, cycle: i64, engine: i64, pc: i64, register: i64, value: i64, finished: i64) -> None:
        """The program read `value` from an engine, whose jobs up to the number `finished` were over by then."""

    def on_abort(self, cycle: i64) -> None:
        """The program has aborted whatever jobs the DMA had."""

    def on_wake(self, cycle: i64) -> None:
        """The interrupt line has ended a wfi, whether or not the core slept in it."""


@final
class Broadcast(Observer):
    """Passes each event on to several observers."""

    def __init__(self, observers: list[Observer]) -> None:
        super().__init__()
        self.observers: Final = observers

    def on_instruction(self, cycle: i64, pc: i64, word: i64, kind: i64) -> None:
        for observer in self.observers:
            observer.on_instruction(cycle, pc, word, kind)

    def on_stall(self, cycle: i64, pc: i64, cause: i64, cycles: i64) -> None:
        for observer in self.observers:
            observer.on_stall(cycle, pc, cause, cycles)

    def on_access_awaited(self, back: i64) -> None:
        for observer in self.observers:
            observer.on_access_awaited(back)

    def on_access(self, cycle: i64, agent: i64, pc: i64, address: i64, size: i64, is_write: bool) -> None:
        for observer in self.observers:
            observer.on_access(cycle, agent, pc, address, size, is_write)

    def on_trap(self, cycle: i64, pc: i64, cause: i64) -> None:
        for observer in self.observers:
            observer.on_trap(cycle, pc, cause)

    def on_start(self, job: Job, outcome: i64) -> None:
        for observer in self.observers:
            observer.on_start(job, outcome)

    def on_job_begin(self, cycle: i64, job: Job) -> None:
        for observer in self.observers:
            observer.on_job_begin(cycle, job)

    def on_job_end(self, cycle: i64, job: Job) -> None:
        for observer in self.observers:
            observer.on_job_end(cycle, job)

    def on_descriptor_begin(self, cycle: i64, job: Job, descriptor: Descriptor) -> None:
        for observer in self.observers:
            observer.on_descriptor_begin(cycle, job, descriptor)

    def on_descriptor_end(self, cycle: i64, job: Job, descriptor: Descriptor) -> None:
        for observer in self.observers:
            observer.on_descriptor_end(cycle, job, descriptor)

    def on_status_read(self, cycle: i64, engine: i64, pc: i64, register: i64, value: i64, finished: i64) -> None:
        for observer in self.observers:
            observer.on_status_read(cycle, engine, pc, register, value, finished)

    def on_abort(self, cycle: i64) -> None:
        for observer in self.observers:
            observer.on_abort(cycle)

    def on_wake(self, cycle: i64) -> None:
        for observer in self.observers:
            observer.on_wake(cycle)
