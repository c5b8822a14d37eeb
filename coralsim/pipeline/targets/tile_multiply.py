"""A matrix product on Zvt, for any operands.

The four tiles hold 32 x 32 sums, which gives the most multiplies for each load. The unit takes A by columns, so a panel
of 32 rows is first turned, eight factors at a time, and then serves every block of columns.
"""

from coralsim.isa.mtype import EDGE, SUBSET_TILE_SHIFT
from coralsim.isa.vtype import ALTFMT
from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.listing import Listing
from coralsim.pipeline.targets.target import ACCUMULATE, OPERANDS, UNSIGNED_A, UNSIGNED_B, Cost, operand
from coralsim.pipeline.targets.vector_multiply import label

SIDE = 2 * EDGE
PEAK_MACS = 256

_STEP = 8
_PANEL_DEPTH = 256
# The panel follows the operands, at the next multiple of 16.
_PANEL_OFFSET = 4 * len(OPERANDS) + 15
WORDS = ceil_div(_PANEL_OFFSET + SIDE * _PANEL_DEPTH, 4)
_FOUR_BYTE_FACTORS = EDGE << 10 | 4 << 5 | 3

_CYCLES_PER_STEP = 52
_CYCLES_TO_TURN_A_STEP = 80
_CYCLES_PER_ROW = 14
_CYCLES_PER_BLOCK = 60


def cost(m: int, n: int, k: int, accumulating: float) -> Cost:
    panels, steps, passes = ceil_div(m, SIDE), ceil_div(k, _STEP), ceil_div(k, _PANEL_DEPTH)
    blocks = n // SIDE + ceil_div(n % SIDE, EDGE)
    multiplying = panels * (blocks * (steps * _CYCLES_PER_STEP + passes * _CYCLES_PER_BLOCK))
    moving = m * blocks * _CYCLES_PER_ROW * (2 * passes - 1 + accumulating)
    return Cost(panels * steps * _CYCLES_TO_TURN_A_STEP + multiplying + moving, m * n * k // PEAK_MACS)


def emit(out: Listing, signs: int) -> None:
    depth, rows, columns, narrow, done = (out.fresh(hint) for hint in ("depth", "rows", "columns", "narrow", "done"))
    out.heading("O = A x B, or O += A x B, as multiply.operands say. s5, a2 and s4 are the first k, row and column.")
    out.label(label(signs))
    out(f"la s6, multiply.operands; lw a7, {operand('STRIDE_B')}; li s5, 0")
    out.label(depth)
    out(f"lw s2, {operand('K')}; sub s2, s2, s5; li t0, {_PANEL_DEPTH}; minu s2, s2, t0; li a2, 0", "s2 factors")
    out.label(rows)
    out(f"lw s1, {operand('M')}; sub s1, s1, a2; li t0, {SIDE}; minu s1, s1, t0", "s1 rows")
    _turn_panel(out)
    out(f"li t0, {_FOUR_BYTE_FACTORS:#x}; li t1, {0 if signs & UNSIGNED_B else ALTFMT:#x}; msetmtype t0, t1; li s4, 0")
    out.label(columns)
    out(f"lw t0, {operand('N')}; sub t0, t0, s4; beqz t0, {done}; li t1, {EDGE}; minu t1, t0, t1; msettn a5, t1")
    out(f"li t1, {SIDE}; bltu t0, t1, {narrow}")
    _block(out, signs, 2)
    out(f"addi s4, s4, {SIDE}; j {columns}")
    out.label(narrow, "one column of tiles, a5 wide")
    _block(out, signs, 1)
    out(f"add s4, s4, a5; j {columns}")
    out.label(done)
    out(f"lw t0, {operand('M')}; addi a2, a2, {SIDE}; bltu a2, t0, {rows}")
    out(f"lw t0, {operand('K')}; add s5, s5, s2; bltu s5, t0, {depth}; ret")


def _find_panel(out: Listing) -> None:
    out(f"addi a0, s6, {_PANEL_OFFSET}; andi a0, a0, -16")


def _turn_panel(out: Listing) -> None:
    """It leaves the panel's end in s3. Factors past the last are 0, and rows past the last are never stored."""
    step, rest, done = (out.fresh(hint) for hint in ("turn", "turn_rest", "turned"))
    out(f"lw t2, {operand('STRIDE_A')}; lw a3, {operand('ADDR_A')}; mul t0, a2, t2; add a3, a3, t0; add a3, a3, s5")
    out(f"li t0, {EDGE}; minu a5, s1, t0; sub a6, s1, a5; sltu t0, zero, a6", "a5 and a6 rows in the two halves")
    out("slli t1, t2, 4; mul t1, t1, t0; add a4, a3, t1; addi t0, t0, -1; and t0, t0, a5; or a6, a6, t0")
    _find_panel(out)
    out(f"andi t3, s2, -{_STEP}; add t3, a3, t3; beq a3, t3, {rest}")
    out.label(step)
    for group, pointer, count in (0, "a3", "a5"), (8, "a4", "a6"):
        out(f"vsetvli zero, {count}, e8, m1, ta, ma; vlsseg8e8.v v{group}, ({pointer}), t2")
        out(f"addi {pointer}, {pointer}, {_STEP}")
    out(f"vs8r.v v0, (a0); addi a0, a0, 128; vs8r.v v8, (a0); addi a0, a0, 128; bne a3, t3, {step}")
    out.label(rest)
    out(f"andi t3, s2, {_STEP - 1}; beqz t3, {done}")
    for pointer, count in ("a3", "a5"), ("a4", "a6"):
        loaded = out.fresh("loaded")
        out(f"vsetvli t0, zero, e8, m8, ta, ma; vmv.v.i v0, 0; vsetvli zero, {count}, e8, m1, ta, ma")
        out(f"add t1, {pointer}, t3")
        for factor in range(_STEP - 1):
            out(f"vlse8.v v{factor}, ({pointer}), t2; addi {pointer}, {pointer}, 1; beq {pointer}, t1, {loaded}")
        out.label(loaded)
        out("vs8r.v v0, (a0); addi a0, a0, 128")
    out.label(done)
    out("mv s3, a0")


def _block(out: Listing, signs: int, across: int) -> None:
    fresh, ready = out.fresh("fresh"), out.fresh("ready")
    out(f"lw t0, {operand('MODE')}; andi t0, t0, {ACCUMULATE}; or t0, t0, s5; beqz t0, {fresh}")
    _each_row_of_sums(out, "vtle32", across)
    out(f"j {ready}")
    out.label(fresh)
    out("; ".join(f"vtzero mt{8 * half + 4 * right}" for half in range(2) for right in range(across)))
    out.label(ready)
    out(f"lw a3, {operand('ADDR_B')}; mul t0, s5, a7; add a3, a3, t0; add a3, a3, s4")
    out("addi t0, s2, -1; mul t0, t0, a7; add a6, a3, t0", "B's last row stands in for those past it")
    out("add a4, a3, a7; minu a4, a4, a6; slli t3, a7, 1", "a3 is at the even rows, and a4 at the odd")
    _find_panel(out)
    _sum_up(out, signs, across)
    _each_row_of_sums(out, "vtse32", across)


def _sum_up(out: Listing, signs: int, across: int) -> None:
    """The vector unit dispatches in order, so each multiply comes one load after those that it needs."""
    step, last = out.fresh("eight_k"), out.fresh("last")

    def load_a(half: int) -> None:
        out(f"vl8re8.v v{8 * half}, (a0); addi a0, a0, 128")

    def load_b(odd: int) -> None:
        load, row = "vl2re8.v" if across == 2 else "vle8.v", ("a3", "a4")[odd]
        for register in range(16 + 8 * odd, 24 + 8 * odd, 2):
            out(f"{load} v{register}, ({row}); add {row}, {row}, t3; minu {row}, {row}, a6")

    def multiply(half: int, odd: int) -> None:
        mnemonic = "vtmmu.tvv" if signs & UNSIGNED_A else "vtmms.tvv"
        for right in range(across):
            out(f"{mnemonic} mt{8 * half + 4 * right}, v{8 * half + odd}, v{16 + 8 * odd + right}")

    load_b(0)
    load_a(0)
    out.label(step)
    load_a(1)
    multiply(0, 0)
    load_b(1)
    multiply(1, 0)
    out(f"beq a0, s3, {last}")
    load_b(0)
    multiply(0, 1)
    load_a(0)
    multiply(1, 1)
    out(f"j {step}")
    out.label(last)
    multiply(0, 1)
    multiply(1, 1)


def _each_row_of_sums(out: Listing, access: str, across: int) -> None:
    out(f"lw t2, {operand('STRIDE_O')}; lw a1, {operand('ADDR_O')}; mul t0, a2, t2; add a1, a1, t0")
    out(f"slli t0, s4, 2; add a1, a1, t0; li a4, 0; li t3, {4 << SUBSET_TILE_SHIFT:#x}")
    out.label(row := out.fresh("row"))
    out(f"srli t0, a4, 4; slli t0, t0, {SUBSET_TILE_SHIFT + 3}; andi t1, a4, 15; or t0, t0, t1; {access} t0, (a1)")
    if across == 2:
        out(f"or t0, t0, t3; addi t1, a1, {4 * EDGE}; {access} t0, (t1)")
    out(f"add a1, a1, t2; addi a4, a4, 1; bne a4, s1, {row}")
