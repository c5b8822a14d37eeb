"""Programs drawn from the instruction table give the same state as on qemu-riscv32.

CORALSIM_FUZZ_INSTRUCTIONS=1000000 makes the long run; CORALSIM_FUZZ_SEED repeats one.
"""

import os
import secrets
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralsim.isa import kinds
from coralsim.isa.table import ROWS
from tests.core.qemu_harness import TRAPPED, compare
from tests.core.qemu_steps import Pools, can_be_legal, draw_step, vector_types_of

pytestmark = pytest.mark.slow

# QEMU 7.2 has no BF16 or Zvt, its user mode has no machine mode, and a row with no legal SEW only ever traps here.
_PRIVILEGED = (kinds.ECALL, kinds.EBREAK, kinds.MRET, kinds.WFI, kinds.MPAUSE)
COMPARED = [
    row
    for row in ROWS
    if "bf16" not in row.mnemonic and row.extension != "Zvt" and row.kind not in _PRIVILEGED and row.sews != ()
]
SCALAR = [row for row in COMPARED if not row.timing_class.is_vector]
FAMILIES = [
    [row for row in COMPARED if row.operation == name] for name in dict.fromkeys(row.operation for row in COMPARED)
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("qemu")


@pytest.fixture(scope="module")
def pools():
    return Pools(0)


def run(steps, pools, folder, agnostic_ones=False):
    differences, outcomes = compare(steps, pools.content, folder, agnostic_ones)
    assert not differences, "\n".join(differences[:10])
    return outcomes


def draw_any(random, pools, family):
    row = random.choice(family)
    return draw_step(random, pools, row, random.choice(vector_types_of(row)))


def test_every_row_runs_at_every_legal_vector_type(pools, folder):
    random = Random(0)
    pending = [(row, vector_type) for row in COMPARED for vector_type in vector_types_of(row)]
    for _ in range(40):
        outcomes = run([draw_step(random, pools, *case) for case in pending], pools, folder)
        trapped = [case for case, outcome in zip(pending, outcomes, strict=True) if outcome == TRAPPED]
        pending = [case for case in trapped if can_be_legal(*case)]
        if not pending:
            break
    assert [(row.mnemonic, vector_type) for row, vector_type in pending] == [], "these never ran without a trap"


def test_scalar_rows_on_edge_operands(pools, folder):
    random = Random(1)
    steps = [draw_step(random, pools, row, None) for row in SCALAR for _ in range(60 if row.operand("rm") else 20)]
    assert TRAPPED in run(steps, pools, folder), "no reserved rounding mode was drawn"


def test_agnostic_elements_become_ones_where_qemu_makes_them_so(pools, folder):
    # QEMU 7.2 leaves some agnostic elements of these undisturbed, and fills after a vlm.v that loads nothing.
    unfilled = ("vmv.s.x", "vfmv.s.f", "vslidedown", "load_mask")
    random = Random(2)
    families = [rows for rows in FAMILIES if rows[0] not in SCALAR and rows[0].operation not in unfilled]
    steps = [draw_any(random, pools, family) for family in families for _ in range(8)]
    assert len(run(steps, pools, folder, agnostic_ones=True)) == len(steps)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, len(FAMILIES) - 1), st.integers(0, 2**32)), min_size=1, max_size=200))
def test_drawn_programs(pools, folder, program):
    steps = [draw_any(Random(seed), pools, FAMILIES[family]) for family, seed in program]
    assert len(run(steps, pools, folder)) == len(program)


def test_long_run(folder):
    total = int(os.environ.get("CORALSIM_FUZZ_INSTRUCTIONS", 0))
    seed = int(os.environ.get("CORALSIM_FUZZ_SEED", secrets.randbits(32) if total else 0))
    total = total or 1000
    print(f"CORALSIM_FUZZ_SEED={seed}")
    random, outcomes = Random(seed), []
    while len(outcomes) < total:
        pools = Pools(random.getrandbits(32))
        count = min(5000, total - len(outcomes))
        families = [random.choice(FAMILIES) if random.random() < 0.9 else COMPARED for _ in range(count)]
        outcomes += run([draw_any(random, pools, family) for family in families], pools, folder)
    print(f"{len(outcomes):,} drawn instructions agree, of which {outcomes.count(TRAPPED):,} trapped on both sides")
    assert outcomes.count(TRAPPED) < len(outcomes) / 4
