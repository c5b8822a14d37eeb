"""A matrix product on the vector unit, for any operands.

Three rows of 32 sums fill 24 registers. A word of each row of A gives four factors, since a load for each would set the
pace.
"""

from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.listing import Listing
from coralsim.pipeline.targets.target import ACCUMULATE, UNSIGNED_A, UNSIGNED_B, Cost, operand

ROWS = 3
COLUMNS = 32
# Two multipliers of four 32-bit lanes.
PEAK_MACS = 8

_SUMS = ("v8", "v16", "v24")
_POINTERS = ("a0", "a1", "a4")
_WORDS = ("s2", "s3", "s4")
_CYCLES_PER_STEP = 9
_CYCLES_PER_BLOCK = 70
_CYCLES_PER_CALL = 30


def label(signs: int) -> str:
    return "multiply" + ".unsigned_a" * bool(signs & UNSIGNED_A) + ".unsigned_b" * bool(signs & UNSIGNED_B)


def cost(m: int, n: int, k: int, accumulating: float) -> Cost:
    cycles = 0.0
    for blocks, columns in ((n // COLUMNS, COLUMNS), (n % COLUMNS > 0, n % COLUMNS)):
        step = max(_CYCLES_PER_STEP, ROWS * (COLUMNS if columns > COLUMNS // 2 else 0) / PEAK_MACS)
        cycles += blocks * ceil_div(m, ROWS) * (k * step + _CYCLES_PER_BLOCK + accumulating * ROWS * columns / 4)
    return Cost(_CYCLES_PER_CALL + cycles, m * n * k // PEAK_MACS)


def emit(out: Listing, signs: int) -> None:
    columns, rows, fresh, words, rest, byte, store = (
        out.fresh(hint) for hint in ("columns", "rows", "fresh", "four_k", "rest", "one_k", "store")
    )
    out.heading("O = A x B, or O += A x B, as multiply.operands say. s5 is the first column, and a2 the first row.")
    out.label(label(signs))
    out(f"la s6, multiply.operands; lw a7, {operand('STRIDE_B')}; li s5, 0")
    out.label(columns)
    out(f"lw t0, {operand('N')}; sub t0, t0, s5; vsetvli zero, t0, e16, m4, ta, ma; li a2, 0")
    out.label(rows)
    out(f"lw t0, {operand('MODE')}; andi t0, t0, {ACCUMULATE}; beqz t0, {fresh}")
    _each_row_of_sums(out, "vle32.v")
    out(f"j {fresh}.done")
    out.label(fresh)
    out("; ".join(f"vwmul.vx {sums}, v4, zero" for sums in _SUMS))
    out.label(f"{fresh}.done")
    _find_rows(out, "A", "zero")
    out(f"lw a3, {operand('ADDR_B')}; add a3, a3, s5; lw s1, {operand('K')}")
    out(f"andi a5, s1, -4; add a5, a0, a5; add s1, a0, s1; beq a0, a5, {rest}")
    out.label(words)
    _four_steps(out, signs)
    out(f"bne a0, a5, {words}")
    out.label(rest)
    out(f"beq a0, s1, {store}")
    out.label(byte)
    for word, pointer in zip(_WORDS, _POINTERS, strict=True):
        out(f"{'lbu' if signs & UNSIGNED_A else 'lb'} {word}, 0({pointer}); addi {pointer}, {pointer}, 1")
    out(f"vle8.v v0, (a3); add a3, a3, a7; {_widen(signs, 'v0')}")
    out("; ".join(f"vwmacc.vx {sums}, {word}, v4" for sums, word in zip(_SUMS, _WORDS, strict=True)))
    out(f"bne a0, s1, {byte}")
    out.label(store)
    _each_row_of_sums(out, "vse32.v")
    out(f"lw t0, {operand('M')}; addi a2, a2, {ROWS}; bltu a2, t0, {rows}")
    out(f"lw t0, {operand('N')}; addi s5, s5, {COLUMNS}; bltu s5, t0, {columns}; ret")


def _find_rows(out: Listing, matrix: str, offset: str) -> None:
    out(f"lw t0, {operand('M')}", f"rows of {matrix}; one past the end repeats the last")
    out(f"lw t1, {operand(f'STRIDE_{matrix}')}; lw t2, {operand(f'ADDR_{matrix}')}; addi t0, t0, -1")
    out(f"add t2, t2, {offset}; mul t0, t0, t1; mul a0, a2, t1; add t0, t0, t2; add a0, a0, t2")
    out("add a1, a0, t1; minu a1, a1, t0; add a4, a1, t1; minu a4, a4, t0")


def _each_row_of_sums(out: Listing, access: str) -> None:
    out("slli t3, s5, 2")
    _find_rows(out, "O", "t3")
    out("; ".join(f"{access} {sums}, ({pointer})" for sums, pointer in zip(_SUMS, _POINTERS, strict=True)))


def _widen(signs: int, source: str) -> str:
    return f"{'vzext' if signs & UNSIGNED_B else 'vsext'}.vf2 v4, {source}"


def _four_steps(out: Listing, signs: int) -> None:
    out("vle8.v v0, (a3); add a3, a3, a7")
    for word, pointer in zip(_WORDS, _POINTERS, strict=True):
        out(f"lw {word}, 0({pointer}); addi {pointer}, {pointer}, 4")
    shift = "srli" if signs & UNSIGNED_A else "srai"
    for step in range(4):
        out(_widen(signs, f"v{step % 2 * 2}"))
        if step < 3:
            out(f"vle8.v v{2 - step % 2 * 2}, (a3); add a3, a3, a7")
        for sums, word, factor in zip(_SUMS, _WORDS, ("t0", "t1", "t2"), strict=True):
            if step < 3:
                out(f"slli {factor}, {word}, {24 - 8 * step}")
            out(f"{shift} {factor}, {factor if step < 3 else word}, 24; vwmacc.vx {sums}, {factor}, v4")
