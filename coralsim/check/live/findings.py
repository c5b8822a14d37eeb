"""What the compiled parts find. They say each thing once for an instruction, and leave the words to a subclass."""

from typing import Final

from mypy_extensions import i64, mypyc_attr

from coralsim.check.live.claims import Claim
from coralsim.events import Descriptor, Job

DMA_RACE: Final = 0
MATRIX_RACE: Final = 1
DESCRIPTOR_REUSE: Final = 2
ENGINE_ERROR: Final = 3
STACK_OVERFLOW: Final = 4
UNINITIALIZED: Final = 5
UNFINISHED: Final = 6
SLOW_DMA: Final = 7
ERRATUM: Final = 8
DEVICE_RACE: Final = 9
KIND_NAMES: Final = (
    "dma-race matrix-race descriptor-reuse engine-error stack-overflow uninitialized unfinished slow-dma erratum "
    "device-race"
).split()


@mypyc_attr(allow_interpreted_subclasses=True)
class Findings:
    def __init__(self) -> None:
        self.made: set[int] = set()

    def is_new(self, kind: i64, pc: i64) -> bool:
        key: int = pc << 4 | kind
        if key in self.made:
            return False
        self.made.add(key)
        return True

    def race(self, kind: int, use: Claim, owner: Claim) -> None:
        """`use` came while an engine still had the claim `owner`."""

    def early_start(self, job: Job, earlier: Job) -> None:
        """The engine has no room for `job` unless `earlier` has finished, and the program has not seen that."""

    def early_write(self, pc: int, earlier: Job) -> None:
        """A device ignores this write to a register unless `earlier` has finished."""

    def redirected_start(self, pc: int, latched: Job, earlier: Job) -> None:
        """DESC_ADDR was changed while `latched` may still wait behind `earlier`."""

    def failure(self, job: Job, problem: str) -> None:
        """The start was dropped, or its transfer fails."""

    def crossing_beat(self, job: Job, descriptor: Descriptor, end: str) -> None:
        """At the source or the destination, a beat of upstream's DMA crosses a 16-byte word."""

    def uninitialized(self, use: Claim, address: int) -> None:
        """`use` reads the byte at `address`, which has no value."""

    def slow_transfer(self, job: Job, descriptor: Descriptor, byte_wide: bool) -> None:
        """A bulk transfer is byte-wide, or else misaligned."""

    def stack_overflow(self, pc: int, pointer: int, is_harmless: bool) -> None:
        """The instruction took the stack pointer out of its bounds. That is harmless if nothing lives there."""

    def jobs_awaited(self, pc: int, engine: int, finished: int) -> int:
        """The instruction at `pc` needed `finished` jobs to do what it did. How many of them does it wait for?"""
        return finished

    def possible_deadlock(self) -> None:
        """The program may be in a loop that nothing can end: look, and report it if so."""
