"""The interface between a code generator and a machine."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from coralsim.config import Config, Region
from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.listing import Listing

ROW_BYTES = 16
STRIP_BYTES = 8 * ROW_BYTES
# The bits of a product's MODE.
ACCUMULATE = 4
UNSIGNED_A = 8
UNSIGNED_B = 16
# What describes O[M][N] = A[M][K] x B[K][N]. Strides are in bytes from row to row.
OPERANDS = ("ADDR_A", "ADDR_B", "ADDR_O", "M", "N", "K", "STRIDE_A", "STRIDE_B", "STRIDE_O", "MODE")

_CYCLES_PER_STRIP = 6
_CYCLES_PER_RUN = 4


class Cost(NamedTuple):
    """`least` is never more than the machine takes, and `cycles` is what to expect."""

    cycles: float
    least: int


class Target(ABC):
    """The code that these methods emit may change t0-t3, a0-a7, s1-s6 and the vector registers, unless they say so."""

    # Whether a tile loop's copies and products run beside the core. If not, each is over when its routine returns.
    has_engines: ClassVar[bool]
    # What multiplies, in words.
    multiplier: ClassVar[str]
    # The rows and columns of a product that it works on at once.
    block: ClassVar[tuple[int, int]]
    # The words of DTCM that it needs at the symbol `multiply.operands`.
    operand_words: ClassVar[int]

    def __init__(self, config: Config) -> None:
        self.config = config

    # Copying and waiting, in a tile loop.

    @abstractmethod
    def copy_routines(self, out: Listing) -> None:
        """Define copy.rows, which moves a3 rows of a2 bytes from a0 to a1, where they are a4 and a5 bytes apart.

        It keeps a4-a7 and s1-s3.
        """

    @abstractmethod
    def wait_for_ticket(self, out: Listing, ticket: str, comment: str = "") -> None:
        """Until the DMA has finished as many starts as the register says."""

    # Copying and waiting, by a chain of descriptors that was written ahead of time. These change t0 and t1 alone.

    @abstractmethod
    def length_word(self, length: int, alignment: int) -> int:
        """A descriptor's third word, where the length and both addresses are multiples of `alignment`."""

    @abstractmethod
    def start_chain(self, out: Listing, first: str) -> None:
        """Start the idle DMA at the descriptor whose address is in the register."""

    @abstractmethod
    def wait_for_chain(self, out: Listing) -> None: ...

    @abstractmethod
    def lend_dma(self, out: Listing, saved: str, back: bool) -> None:
        """Around chains that run inside other firmware: keep what its tickets rest on, in the word at `saved`."""

    # Multiplying. The operands keep their values from one product to the next.

    @abstractmethod
    def set_operand(self, out: Listing, name: str, value: str | int, comment: str = "") -> None:
        """From a register, or a number below 32. It changes t0 and t2 alone."""

    @abstractmethod
    def start_multiply(self, out: Listing, signs: int) -> None:
        """`signs` are the bits of MODE that make an operand unsigned. It may change ra."""

    @abstractmethod
    def wait_for_multiply(self, out: Listing, comment: str = "") -> None: ...

    @abstractmethod
    def multiply_routines(self, out: Listing, signs: int) -> None:
        """Define what `start_multiply` calls."""

    # Costs.

    @property
    @abstractmethod
    def peak_macs(self) -> float:
        """In a cycle."""

    @abstractmethod
    def multiply_cost(self, m: int, n: int, k: int, accumulating: float) -> Cost:
        """Of one product. `accumulating` is the part of such products that add to O."""

    @abstractmethod
    def dma_cost(self, length: int, alignment: int, source: Region, destination: Region) -> Cost:
        """Of one descriptor."""

    def latency(self, region: Region) -> int:
        return int(self.config["extmem.latency" if region == self.config.extmem else "dram.latency"])

    def row_cycles(self, region: Region) -> int:
        """For which the core's access to 16 bytes holds the LSU."""
        return 1 if region == self.config.dtcm else self.latency(region) + 2

    def core_cost(self, length: int, alignment: int, source: Region, destination: Region) -> Cost:
        """Of one row of `emit_core_copy`."""
        rows, strips = ceil_div(length, ROW_BYTES), ceil_div(length, STRIP_BYTES)
        per_row = self.row_cycles(source) + self.row_cycles(destination)
        straddled = strips if alignment < ROW_BYTES else 0
        cycles = (rows + straddled) * per_row + strips * _CYCLES_PER_STRIP + _CYCLES_PER_RUN
        return Cost(cycles, rows * (per_row - 1))


def emit_core_copy(out: Listing) -> None:
    """Move a3 rows of a2 bytes from a0 to a1, where they are a4 and a5 bytes apart. It changes t0-t3."""
    row, strip, short, done = (out.fresh(hint) for hint in ("row", "strip", "short_row", "copied"))
    out(f"vsetvli t3, a2, e8, m8, ta, ma; beq t3, a2, {short}")
    out.label(row)
    out("mv t0, a0; mv t1, a1; mv t2, a2")
    out.label(strip)
    out("vsetvli t3, t2, e8, m8, ta, ma; vle8.v v8, (t0); add t0, t0, t3; sub t2, t2, t3")
    out(f"vse8.v v8, (t1); add t1, t1, t3; bnez t2, {strip}")
    out(f"add a0, a0, a4; add a1, a1, a5; addi a3, a3, -1; bnez a3, {row}; j {done}")
    out.label(short, "a row fits in the registers")
    out(f"vle8.v v8, (a0); add a0, a0, a4; addi a3, a3, -1; vse8.v v8, (a1); add a1, a1, a5; bnez a3, {short}")
    out.label(done)


def operand(name: str) -> str:
    """Where a routine finds it, while s6 holds the address of `multiply.operands`."""
    return f"{4 * OPERANDS.index(name)}(s6)"
