"""The matrix engine: O = A x B in 16x16x16 blocks, with a port to the DTCM for each of A, B and O."""

from collections.abc import Mapping
from typing import Any, Final, final

from librt.vecs import vec
from mypy_extensions import i64, u32

from coralsim.engines.arbiter import Arbiter
from coralsim.engines.engine import Engine, restore_fields, save_fields
from coralsim.events import AGENT_NAMES, MATRIX, Job, Operands
from coralsim.memory.memory import Memory

BLOCK: Final = 16
MACS_PER_BLOCK: Final = BLOCK * BLOCK * BLOCK
_SUMS_PER_LINE: Final = 4

_WORD: Final = 0xFFFF_FFFF

# Four blocks of 32-bit cells, and the bytes that were read, lie in one array at fixed places, so that the C compiler
# can turn their loops into SIMD.
_A: Final = 0
_B: Final = BLOCK * BLOCK
_SUMS: Final = 2 * BLOCK * BLOCK
_OUT: Final = 3 * BLOCK * BLOCK
_READ: Final = 4 * BLOCK * BLOCK
_LINE: Final = _READ + 2 * BLOCK * BLOCK // 4
_CELLS: Final = _LINE + _SUMS_PER_LINE

_SAVED: Final = (
    "row column depth a_rows b_rows block_ends computing waiting "
    "out_row out_column out_rows out_columns out_at out_read writing macs bytes_read bytes_written"
)


def peak_macs(config: Mapping[str, int]) -> float:
    """The most MACs that the engine makes in a cycle."""
    return MACS_PER_BLOCK / config["matrix.block_cycles"]


def _widen(cells: vec[u32], block: i64, columns: i64, is_unsigned: bool) -> None:
    """Turn the bytes that were read into A or B. Zeros fill up its rows."""
    assert len(cells) == _CELLS
    block &= _B
    sign = u32(0 if is_unsigned else 128)
    for index in range(i64(BLOCK * BLOCK // 4)):
        word = cells[_READ + (block >> 2) + index]
        cells[block + 4 * index] = ((word & 0xFF ^ sign) - sign) & _WORD
        cells[block + 4 * index + 1] = ((word >> 8 & 0xFF ^ sign) - sign) & _WORD
        cells[block + 4 * index + 2] = ((word >> 16 & 0xFF ^ sign) - sign) & _WORD
        cells[block + 4 * index + 3] = ((word >> 24 ^ sign) - sign) & _WORD
    for column in range(columns, BLOCK):
        for row in range(i64(BLOCK)):
            cells[block + row * BLOCK + column] = 0


def _multiply(cells: vec[u32], rows: i64, depths: i64) -> None:
    assert len(cells) == _CELLS
    for row in range(rows):
        a: i64 = _A + (row & 15) * BLOCK
        sums: i64 = _SUMS + (row & 15) * BLOCK
        # Four depths at a time. A's row ends in zeros, so the rows of B past the last do no harm.
        for quad in range((depths + 3) >> 2):
            first: i64 = a + 4 * (quad & 3)
            b: i64 = _B + 4 * (quad & 3) * BLOCK
            a0, a1, a2, a3 = cells[first], cells[first + 1], cells[first + 2], cells[first + 3]
            for column in range(i64(BLOCK)):
                pair = a0 * cells[b + column] + a1 * cells[b + BLOCK + column] & _WORD
                other = a2 * cells[b + 2 * BLOCK + column] + a3 * cells[b + 3 * BLOCK + column] & _WORD
                cells[sums + column] = (cells[sums + column] + pair + other) & _WORD


def _add_line(cells: vec[u32], first: i64) -> None:
    """Sums past the last column are never written, so they may take anything."""
    assert len(cells) == _CELLS
    first = _OUT + (first & BLOCK * BLOCK - _SUMS_PER_LINE)
    for index in range(i64(_SUMS_PER_LINE)):
        cells[first + index] = (cells[first + index] + cells[_LINE + index]) & _WORD


def _unpack_saved_b(words: list[int]) -> list[int]:
    """Some snapshots hold a row of B in 6 words, with columns c, c + 6 and c + 12 in the 21-bit lanes of word c."""
    half = 1 << 20
    biased = [word + half + (half << 21) + (half << 42) for word in words]
    places = [divmod(column, 6) for column in range(BLOCK)]
    return [(biased[6 * row + word] >> 21 * lane) % (2 * half) - half for row in range(BLOCK) for lane, word in places]


@final
class Matrix(Engine):
    def __init__(self, config: Mapping[str, int], memory: Memory, arbiter: Arbiter, functional: bool) -> None:
        instant = functional or bool(config["whatif.free_matrix"])
        super().__init__(MATRIX, AGENT_NAMES[MATRIX], memory, arbiter, instant, bool(config["matrix.interrupt"]))
        self.block_cycles: Final[i64] = config["matrix.block_cycles"]
        self.start_cycles: Final[i64] = config["matrix.start_cycles"]
        self.accumulate_reads: Final = bool(config["matrix.accumulate_reads"])
        # KSCM_ADDR_A to KSCM_STRIDE_O.
        self.registers = [0, 0, 0, BLOCK, BLOCK, BLOCK, 0, 0, 0]
        self.operands = Operands(0, list(self.registers))

        # The block in work: its corner, the rows read so far, and the first cycle in which it may end.
        self.row: i64 = 0
        self.column: i64 = 0
        self.depth: i64 = 0
        self.a_rows: i64 = 0
        self.b_rows: i64 = 0
        self.block_ends: i64 = 0
        self.computing = False
        self.waiting = False  # its tile is complete, and the third port is still busy with the one before
        self._cells: Final = vec[u32]([0] * _CELLS)

        # The tile that the third port is writing, and the index of its next sum.
        self.out_row: i64 = 0
        self.out_column: i64 = 0
        self.out_rows: i64 = 0
        self.out_columns: i64 = 0
        self.out_at: i64 = 0
        self.out_read = False
        self.writing = False

        self.macs: i64 = 0
        self.bytes_read: i64 = 0
        self.bytes_written: i64 = 0

    def start(self, control: i64, cycle: i64, pc: i64) -> None:
        operands = Operands(control, list(self.registers))
        problem = "the matrix engine was busy, and has no queue" if self.jobs else self._refusal(operands)
        job = Job(MATRIX, i64(0) if problem else self.started + 1, cycle, pc)
        job.operands = operands
        if problem:
            self.error = True
            self.drop(job, problem)
            return
        self.take(job)
        while self.instant and self.jobs:
            self.step(cycle)

    def _refusal(self, job: Operands) -> str:
        if job.m == 0 or job.n == 0 or job.k == 0:
            return f"the shape M={job.m}, N={job.n}, K={job.k} has a zero dimension"
        return (
            self._outside("A", job.a, job.m, job.k, job.stride_a)
            or self._outside("B", job.b, job.k, job.n, job.stride_b)
            or self._outside("O", job.o, job.m, 4 * job.n, job.stride_o)
        )

    def _outside(self, name: str, address: i64, rows: i64, row_bytes: i64, stride: i64) -> str:
        if rows <= self.arbiter.size and self.arbiter.holds(address, (rows - 1) * stride + row_bytes):
            return ""
        return f"{name} ({rows} rows of {row_bytes} bytes at {hex(address)}, {stride} apart) is not inside the DTCM"

    def begin(self, job: Job, cycle: i64) -> None:
        assert job.operands is not None
        self.operands = job.operands
        self.row = self.column = self.depth = 0
        self.computing = True
        self.next_cycle = cycle + self.start_cycles
        self._begin_block(self.next_cycle)

    def unhindered_cycles(self, job: Operands) -> i64:
        """How long the job takes if no bank refuses it. Each tile is computed while the one before is written."""
        if self.instant:
            return 0
        computing: i64 = (job.k + BLOCK - 1) // BLOCK * self.block_cycles
        accesses: i64 = 2 if job.accumulate and self.accumulate_reads else 1
        cycles: i64 = self.start_cycles
        writing: i64 = 0
        for row in range(i64(0), job.m, BLOCK):
            for column in range(i64(0), job.n, BLOCK):
                cycles += max(computing, writing)
                lines: i64 = (min(job.n - column, BLOCK) + _SUMS_PER_LINE - 1) // _SUMS_PER_LINE
                writing = min(job.m - row, BLOCK) * lines * accesses
        return cycles + writing

    def _begin_block(self, cycle: i64) -> None:
        self.a_rows = self.b_rows = 0
        self.block_ends = cycle + self.block_cycles - 1

    def step(self, cycle: i64) -> None:
        """Do one cycle's work."""
        self.next_cycle = cycle + 1
        granted = True
        if self.computing and not self.waiting:
            granted = self._compute(cycle)
        if self.writing and not self._write_line(cycle):
            granted = False
        if not granted:
            self.conflict_cycles += 1
        if self.waiting and not self.writing:
            self._hand_over_tile(cycle)
        if not self.computing and not self.writing:
            self.finish(cycle if self.instant else cycle + 1, "")

    def _claim(self, address: i64) -> bool:
        return self.instant or self.arbiter.claim(address)

    def _compute(self, cycle: i64) -> bool:
        """Read a row each of A and B, and multiply once the block is in. Return whether the banks granted both."""
        job = self.operands
        rows: i64 = min(job.m - self.row, BLOCK)
        columns: i64 = min(job.n - self.column, BLOCK)
        depths: i64 = min(job.k - self.depth, BLOCK)
        granted = True
        if self.a_rows < rows:
            address: i64 = job.a + (self.row + self.a_rows) * job.stride_a + self.depth
            if self._claim(address):
                self._read_row(cycle, address, depths, _A + self.a_rows * BLOCK)
                self.a_rows += 1
            else:
                granted = False
        if self.b_rows < depths:
            address = job.b + (self.depth + self.b_rows) * job.stride_b + self.column
            if self._claim(address):
                self._read_row(cycle, address, columns, _B + self.b_rows * BLOCK)
                self.b_rows += 1
            else:
                granted = False
        if self.a_rows == rows and self.b_rows == depths and (self.instant or cycle >= self.block_ends):
            self._widen_block()
            _multiply(self._cells, rows, depths)
            self.macs += rows * columns * depths
            self.depth += BLOCK
            self.waiting = self.depth >= job.k
            self._begin_block(cycle + 1)
        return granted

    def _widen_block(self) -> None:
        job = self.operands
        _widen(self._cells, _A, max(min(job.k - self.depth, BLOCK), 0), job.a_unsigned)
        _widen(self._cells, _B, max(min(job.n - self.column, BLOCK), 0), job.b_unsigned)

    def _read_row(self, cycle: i64, address: i64, count: i64, first: i64) -> None:
        self.memory.peek_words(address, count, self._cells, _READ + (first >> 2))
        self.bytes_read += count
        self.report_access(cycle, address, count, False)

    def _hand_over_tile(self, cycle: i64) -> None:
        job, cells = self.operands, self._cells
        assert len(cells) == _CELLS
        for index in range(i64(BLOCK * BLOCK)):
            cells[_OUT + index] = cells[_SUMS + index]
            cells[_SUMS + index] = 0
        self.out_row, self.out_column = self.row, self.column
        self.out_rows = min(job.m - self.row, BLOCK)
        self.out_columns = min(job.n - self.column, BLOCK)
        self.out_at = 0
        self.writing = True
        self.waiting = False
        self.depth = 0
        self.column += BLOCK
        if self.column >= job.n:
            self.column = 0
            self.row += BLOCK
        self.computing = self.row < job.m
        self._begin_block(cycle + 1)

    def _write_line(self, cycle: i64) -> bool:
        """Write up to four sums. Return whether the bank granted the access."""
        job = self.operands
        row: i64 = self.out_at >> 4
        column: i64 = self.out_at & 15
        address: i64 = job.o + (self.out_row + row) * job.stride_o + 4 * (self.out_column + column)
        if not self._claim(address):
            return False
        if job.accumulate and self.accumulate_reads and not self.out_read:
            self.out_read = True
            return True
        count: i64 = min(self.out_columns - column, _SUMS_PER_LINE)
        if job.accumulate:
            self.bytes_read += 4 * count
            self.report_access(cycle, address, 4 * count, False)
            self.memory.peek_words(address, 4 * count, self._cells, _LINE)
            _add_line(self._cells, self.out_at)
        self.memory.poke_words(address, self._cells, _OUT + self.out_at, count)
        self.bytes_written += 4 * count
        self.report_access(cycle, address, 4 * count, True)
        self.out_read = False
        self.out_at = self.out_at + count if column + count < self.out_columns else (row + 1) * BLOCK
        self.writing = self.out_at < self.out_rows * BLOCK
        return True

    def describe(self, cycle: i64) -> dict[str, Any]:
        return {
            **super().describe(cycle),
            "registers": dict(zip("a b o m n k stride_a stride_b stride_o".split(), self.registers, strict=True)),
            "computing": {"row": self.row, "column": self.column, "depth": self.depth} if self.computing else None,
            "writing": {"row": self.out_row, "column": self.out_column} if self.writing else None,
            "macs": self.macs,
            "bytes_read": {"DTCM": self.bytes_read},
            "bytes_written": {"DTCM": self.bytes_written},
        }

    def save(self) -> dict[str, Any]:
        state = {**super().save(), **save_fields(self, _SAVED), "registers": list(self.registers)}
        if self.jobs:
            self._widen_block()
            read = (_A, self.a_rows), (_B, self.b_rows), (_SUMS, BLOCK), (_OUT, BLOCK)
            state["buffers"] = [
                list(self._cells[first : first + rows * BLOCK]) + [0] * (BLOCK - rows) * BLOCK for first, rows in read
            ]
        return state

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        restore_fields(self, _SAVED, state)
        self.registers = list(state["registers"])
        cells = [0] * _CELLS
        if self.jobs:
            operands = self.jobs[0].operands
            assert operands is not None
            self.operands = operands
            a, b, sums, out = state["buffers"]
            cells = a + (b if len(b) == len(a) else _unpack_saved_b(b)) + sums + out
            cells += memoryview(bytes([cell & 0xFF for cell in cells[:_SUMS]])).cast("I").tolist()
        for index, cell in enumerate(cells):
            self._cells[index] = cell & _WORD
