"""The article's machine: a DMA with bursts and a queue, and a matrix engine, both behind CSRs."""

from coralsim.config import Region
from coralsim.engines.matrix import BLOCK, peak_macs
from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.listing import Listing
from coralsim.pipeline.targets.target import ROW_BYTES, Cost, Target

_SUMS_PER_ROW = ROW_BYTES // 4

_COPY_ROUTINES = """
# Add a descriptor for each of a3 rows of a2 bytes, from a0 to a1, whose rows are a4 and a5 bytes apart: the DMA has no
# strides. A chain is started when it is full, or by dma.start_chain.
copy.rows:
    bne     t4, t5, .Lchain_open
    addi    t1, t6, 1 - RING.CHAINS         # the start that last used these descriptors must be over
.Lring_full:
    csrr    t0, DMA_COMPLETED
    blt     t0, t1, .Lring_full
.Lchain_open:
    li      t1, RING.CHAIN_BYTES
    add     t1, t5, t1
.Lnext_row:
    sw      a0, 0(t4)                       # source
    sw      a1, 4(t4)                       # destination
    sw      a2, 8(t4)                       # length, in bursts
    addi    t4, t4, 32
    sw      t4, 12 - 32(t4)                 # next
    add     a0, a0, a4
    add     a1, a1, a5
    addi    a3, a3, -1
    beq     t4, t1, .Lstart
    bnez    a3, .Lnext_row
    ret

dma.start_chain:
    bne     t4, t5, .Lstart
    ret
.Lstart:
    sw      zero, 12 - 32(t4)               # the chain ends here
    csrw    DMA_DESC_ADDR, t5
    csrwi   DMA_CTRL, ENABLE | START
    addi    t6, t6, 1
    li      t1, RING.CHAIN_BYTES
    add     t5, t5, t1
    bne     t5, gp, .Lstarted               # the ring ends where the state begins
    la      t5, dma.ring
.Lstarted:
    mv      t4, t5
    bnez    a3, copy.rows
    ret
"""


class ArticleTarget(Target):
    has_engines = True
    multiplier = "matrix engine"
    block = (BLOCK, BLOCK)
    operand_words = 0

    def copy_routines(self, out: Listing) -> None:
        out.lines += _COPY_ROUTINES.splitlines()

    def wait_for_ticket(self, out: Listing, ticket: str, comment: str = "") -> None:
        again = out.fresh("dma_wait")
        out.label(again, comment)
        out(f"csrr t0, DMA_COMPLETED; bltu t0, {ticket}, {again}")

    def length_word(self, length: int, alignment: int) -> int:
        return length

    def start_chain(self, out: Listing, first: str) -> None:
        out(f"csrw DMA_DESC_ADDR, {first}; csrwi DMA_CTRL, ENABLE | START")

    def wait_for_chain(self, out: Listing) -> None:
        self._wait_while_busy(out, "DMA_STATUS", "dma_wait", "")

    def lend_dma(self, out: Listing, saved: str, back: bool) -> None:
        if back:
            out(f"lw t0, {saved}; csrw DMA_COMPLETED, t0", "the caller's tickets count on")
        else:
            self.wait_for_chain(out)
            out(f"csrr t0, DMA_COMPLETED; sw t0, {saved}")

    def set_operand(self, out: Listing, name: str, value: str | int, comment: str = "") -> None:
        csr = "KISA" if name == "MODE" else f"KSCM_{name}"
        out(f"{'csrwi' if isinstance(value, int) else 'csrw'} {csr}, {value}", comment)

    def start_multiply(self, out: Listing, signs: int) -> None:
        out("csrsi KISA, START")

    def wait_for_multiply(self, out: Listing, comment: str = "") -> None:
        self._wait_while_busy(out, "MATRIX_STATUS", "matrix_wait", comment)

    def multiply_routines(self, out: Listing, signs: int) -> None:
        """The engine needs none."""

    @staticmethod
    def _wait_while_busy(out: Listing, status: str, hint: str, comment: str) -> None:
        again = out.fresh(hint)
        out.label(again, comment)
        out(f"csrr t0, {status}; andi t0, t0, BUSY_BIT; bnez t0, {again}")

    @property
    def peak_macs(self) -> float:
        return peak_macs(self.config)

    def multiply_cost(self, m: int, n: int, k: int, accumulating: float) -> Cost:
        config = self.config
        if config["whatif.free_matrix"]:
            return Cost(0, 0)
        tiles = ceil_div(m, BLOCK) * ceil_div(n, BLOCK)
        computing = tiles * ceil_div(k, BLOCK) * config["matrix.block_cycles"]
        rows = m * ceil_div(n, _SUMS_PER_ROW)
        writing = rows * (1 + accumulating * config["matrix.accumulate_reads"])
        # The first tile is computed and the last written with nothing to overlap them.
        cycles = max(computing, writing) + min(computing, writing) / tiles
        return Cost(config["matrix.start_cycles"] + cycles, config["matrix.start_cycles"] + max(computing, rows))

    def dma_cost(self, length: int, alignment: int, source: Region, destination: Region) -> Cost:
        config = self.config
        if config["whatif.free_transfers"]:
            return Cost(0, 0)
        bursts = ceil_div(length, config["dma.burst_bytes"])
        latency = max((self.latency(each) for each in (source, destination) if each != config.dtcm), default=0)
        fetching = config["dma.descriptor_cycles"] + 2 * config["dma.tcm_latency"]
        least = fetching + bursts * latency + ceil_div(length, config["dma.bytes_per_cycle"])
        return Cost(least + (config["dma.jitter"] + bursts * config["dram.jitter"]) / 2, least)
