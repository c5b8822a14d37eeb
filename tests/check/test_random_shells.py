"""Random shells against two oracles: sets of bytes that the generator keeps, and what the machine really computes.

That a clean shell gives the same memory under every timing is also the test that semantics know nothing of timing.
"""

import random

import pytest

from coralsim import Machine
from coralsim.check import check
from tests.check.shells import PRELUDE

POOL, POOL_BYTES, FAR, FAR_BYTES = 0x10000, 768, 0x20000000, 256
DESCRIPTORS, LOG = 0x12000, 0x14000
TIMINGS = [
    {"dram.latency": 1},
    {"dram.latency": 150, "matrix.start_cycles": 300},
    {"dram.latency": 9, "dram.jitter": 40, "dma.jitter": 30, "dma.burst_bytes": 16, "dtcm.banks": 1},
    {"dma.queue_depth": 1, "dma.bytes_per_cycle": 4, "whatif.free_matrix": True, "lsu.dispatch_width": 1},
    {"whatif.free_transfers": True, "matrix.start_cycles": 100},
]


def span(start, size):
    return set(range(start, start + size))


class Shell:
    """Straight-line code. It mostly puts in the wait that a step needs, and notes the error when it leaves one out."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.care = self.random.choice([1, 0.9, 0.6])
        self.lines, self.descriptors, self.errors = [f"li s0, {LOG}"], [], set()
        self.dma_jobs, self.dma_seen = [], 0  # each is the bytes read, the bytes written and those of descriptors
        self.matrix_job = None
        steps = [self.transfer, self.transfer, self.multiply, self.scalar, self.vector, self.redirect, self.distract]
        for _ in range(14):
            self.random.choice(steps)()
        self.wait_for_dma(len(self.dma_jobs))
        self.wait_for_matrix()

    def source(self):
        data = f".data; .org {DESCRIPTORS - POOL}\n" + "\n".join(self.descriptors)
        return PRELUDE + "\n".join(self.lines) + "\nmpause\n" + data + "\n"

    def place(self, size, far=0.0):
        start, room = (FAR, FAR_BYTES) if self.random.random() < far else (POOL, POOL_BYTES)
        return start + self.random.randrange(room - size)

    def wait_for_dma(self, count):
        if count == len(self.dma_jobs) > 0 and self.random.random() < 0.5:
            self.lines.append(self.random.choice(["wait", "wait_mapped"]))
        else:
            self.lines.append(f"wait_count {count}")
        self.dma_seen = max(self.dma_seen, count)

    def wait_for_matrix(self):
        if self.matrix_job:
            self.lines.append("wait MATRIX_STATUS")
        self.matrix_job = None

    def dma_conflicts(self, reads, writes):
        for number, (read, written, fetched) in enumerate(self.dma_jobs[self.dma_seen :], self.dma_seen + 1):
            if writes & (read | written) or reads & written:
                yield number, "dma-race"
            if writes & fetched:
                yield number, "descriptor-reuse"

    def use(self, agent, reads, writes):
        if agent != "dma" and (conflicts := list(self.dma_conflicts(reads, writes))):
            needed = conflicts[-1][0]
            self.wait_for_dma(needed if self.random.random() < self.care else needed - 1)
            self.errors |= {kind for _, kind in self.dma_conflicts(reads, writes)}
        if agent != "matrix" and self.matrix_job:
            read, written = self.matrix_job
            if writes & (read | written) or reads & written:
                if self.random.random() < self.care:
                    self.wait_for_matrix()
                else:
                    self.errors.add("matrix-race")

    def transfer(self):
        first = DESCRIPTORS + 32 * len(self.descriptors)
        reads, writes, fetched = set(), set(), set()
        for left in reversed(range(self.random.randint(1, 3))):
            address, size = DESCRIPTORS + 32 * len(self.descriptors), self.random.randint(1, 60)
            source, destination = self.place(size, 0.6), self.place(size, 0.2)
            while abs(source - destination) < size:
                destination = self.place(size)
            self.descriptors.append(f"descriptor {source}, {destination}, {size}, {address + 32 if left else 0}")
            reads, writes = reads | span(source, size), writes | span(destination, size)
            fetched |= span(address, 28)
        self.use("dma", reads, writes)
        self.lines.append(f"start {first}")
        self.dma_jobs.append((reads, writes, fetched))

    def multiply(self):
        m, n, k = (self.random.randint(1, 5) for _ in range(3))
        operands = []
        for name, rows, size in (("A", m, k), ("B", k, n), ("O", m, 4 * n)):
            stride = size + self.random.choice([0, 3, 20])
            start = self.place(rows * stride)
            operands.append(
                (name, start, stride, set().union(*(span(start + row * stride, size) for row in range(rows))))
            )
        reads, writes = operands[0][3] | operands[1][3], operands[2][3]
        if reads & writes:
            return
        self.wait_for_matrix()
        self.use("matrix", reads, writes)
        self.lines += [f"set_csr KSCM_{name}, {value}" for name, value in zip("MNK", (m, n, k), strict=True)]
        self.lines += [
            f"set_csr KSCM_ADDR_{name}, {start}; set_csr KSCM_STRIDE_{name}, {stride}"
            for name, start, stride, _ in operands
        ]
        self.lines.append(f"csrwi KISA, {self.random.choice([2, 6])}")
        self.matrix_job = reads, writes

    def access(self, touched, load, store):
        if self.random.random() < 0.5:
            self.use("core", touched, set())
            self.lines.append(f"{load}; addi s0, s0, 16")
        else:
            self.use("core", set(), touched)
            self.lines.append(store)

    def scalar(self):
        address = self.place(4, 0.2)
        pointer = f"li a0, {address};"
        self.access(span(address, 4), f"{pointer} lw a1, 0(a0); sw a1, 0(s0)", f"{pointer} sw a0, 0(a0)")

    def vector(self):
        stride, mask = self.random.randint(2, 40), self.random.randrange(256)
        start = self.place(8 * stride)
        touched = set().union(*(span(start + lane * stride, 2) for lane in range(8) if mask >> lane & 1))
        setup = f"vsetivli zero, 8, e16, m1, ta, mu; li a0, {mask}; vmv.s.x v0, a0; li a0, {start}; li a1, {stride};"
        load = f"{setup} vlse16.v v1, (a0), a1, v0.t; vse16.v v1, (s0)"
        self.access(touched, load, f"{setup} vid.v v2; vsse16.v v2, (a0), a1, v0.t")

    def redirect(self):
        """Shorten a descriptor to nothing. Each is started only once, so this matters only if it comes too early."""
        if self.descriptors:
            address = DESCRIPTORS + 32 * self.random.randrange(len(self.descriptors)) + 8
            self.use("core", set(), span(address, 4))
            self.lines.append(f"li a0, {address}; sw zero, 0(a0)")

    def distract(self):
        """Luck, and readings that decide nothing."""
        self.lines.append("dawdle; csrr a2, DMA_STATUS; csrr a2, MATRIX_STATUS; csrr a2, DMA_COMPLETED")


def outcome(program, seed, settings):
    machine = Machine(settings=settings, functional=not settings)
    machine.load(program)
    check(machine)
    machine.write(POOL, random.Random(seed).randbytes(POOL_BYTES))
    machine.write(FAR, random.Random(-seed).randbytes(FAR_BYTES))
    result = machine.run()
    assert result.status == "halted"
    memory = machine.read_bytes(POOL, POOL_BYTES), machine.read_bytes(FAR, FAR_BYTES), machine.read_bytes(LOG, 256)
    return frozenset((each.kind, each.pc) for each in result.diagnostics if each.severity == "error"), memory


@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 70), marks=pytest.mark.slow)], ids=["few", "many"])
def test_verdicts_match_the_oracle_and_clean_shells_do_not_depend_on_timing(seeds):
    clean = differing = 0
    for seed in seeds:
        shell = Shell(seed)
        program = Machine().load(shell.source())
        verdicts, memories = map(set, zip(*(outcome(program, seed, each) for each in [{}, *TIMINGS]), strict=True))
        assert len(verdicts) == 1, seed
        assert {kind for kind, _ in verdicts.pop()} == shell.errors, seed
        assert shell.errors or len(memories) == 1, seed
        clean += not shell.errors
        differing += len(memories) > 1
    assert clean >= len(seeds) // 3 and differing >= len(seeds) // 10
