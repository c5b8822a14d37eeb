"""Ownership: each case has the same verdict whether the engines are instant, quick or slow."""

import pytest

from tests.check.shells import findings, shell, verdict

VECTOR = "vsetivli zero, 4, e32, m1, ta, mu; "
ROWS_APART = (
    "set_csr KSCM_M, 4; set_csr KSCM_N, 4; set_csr KSCM_K, 4; set_csr KSCM_STRIDE_A, 16; set_csr KSCM_STRIDE_O, 32;"
)

DMA_CASES = {
    "read of a destination": ("start fill_x; lw a0, x + 60; wait", "dma-race"),
    "after the wait": ("start fill_x; wait; lw a0, x + 60", ""),
    "write of a destination": ("start fill_x; sb a0, x + 63, t0; wait", "dma-race"),
    "the bytes on either side": ("start fill_x; sb a0, x + 64, t0; sb a0, x - 1, t0; wait", ""),
    "a word across the edge": ("start fill_x; lw a0, x - 3; wait", "dma-race"),
    "write of a source": ("start send_x; sw a0, x, t0; wait", "dma-race"),
    "read of a source": ("start send_x; lw a0, x; wait", ""),
    "float load": ("start fill_x; flw fa0, x, t0; wait", "dma-race"),
    "a delay is no wait": ("start fill_x; dawdle; lw a0, x; wait", "dma-race"),
    "a later descriptor of the chain": ("start fill_both; lw a0, y; wait", "dma-race"),
    "transfers are in order": ("start fill_x; start send_x; start fill_x; wait", ""),
    "the earlier wait is not for this start": ("start fill_x; wait; start fill_x; lw a0, x; wait", "dma-race"),
    "mapped start": ("start_mapped wide_x; lw a0, x; wait_mapped", "dma-race"),
    "mapped wait": ("start_mapped wide_x; wait_mapped; lw a0, x", ""),
    "one front end waits for the other": ("start fill_x; wait_mapped; start_mapped wide_y; wait; lw a0, y", ""),
    "an abort ends ownership": ("start fill_x; csrwi DMA_CTRL, 4; sw zero, x, t0", ""),
    "unit stride": (f"start fill_x; {VECTOR} la a0, x - 12; vle32.v v1, (a0); wait", "dma-race"),
    "masked off": (f"start fill_x; {VECTOR} vmv.v.i v0, 7; la a0, x - 12; vse32.v v1, (a0), v0.t; wait", ""),
    "masked on": (f"start fill_x; {VECTOR} vmv.v.i v0, 8; la a0, x - 12; vse32.v v1, (a0), v0.t; wait", "dma-race"),
    "strided over": (f"start fill_x; {VECTOR} la a0, x - 4; li a1, 68; vlse32.v v1, (a0), a1; wait", ""),
    "strided into": (f"start fill_x; {VECTOR} la a0, x - 4; li a1, 64; vlse32.v v1, (a0), a1; wait", "dma-race"),
    "indexed past": (f"start fill_x; {VECTOR} la a0, x; li a1, 64; vmv.v.x v2, a1; vluxei32.v v1, (a0), v2; wait", ""),
    "indexed into": (
        f"start fill_y; {VECTOR} la a0, x; li a1, 64; vmv.v.x v2, a1; vsuxei32.v v1, (a0), v2; wait",
        "dma-race",
    ),
    "descriptor rewritten": ("start fill_x; sw zero, fill_x + 16, t0; wait", "descriptor-reuse"),
    "a later descriptor rewritten": ("start fill_both; dawdle; sw zero, fill_y + 12, t0; wait", "descriptor-reuse"),
    "descriptor read": ("start fill_x; lw a0, fill_x; wait", ""),
    "descriptor rewritten in time": ("start fill_x; wait; sw zero, fill_x + 12, t0", ""),
    "another descriptor written": ("start fill_x; sw zero, fill_y + 12, t0; wait", ""),
}
MATRIX_CASES = {
    "read of O": ("multiply a, b, o; lw a0, o + 1020; wait MATRIX_STATUS", "matrix-race"),
    "after the wait": ("multiply a, b, o; wait MATRIX_STATUS; lw a0, o + 1020", ""),
    "write of A": ("multiply a, b, o; sb a0, a, t0; wait MATRIX_STATUS", "matrix-race"),
    "write of B": ("multiply a, b, o; sb a0, b + 255, t0; wait MATRIX_STATUS", "matrix-race"),
    "read of A and B": ("multiply a, b, o; lw a0, a; lw a0, b; wait MATRIX_STATUS", ""),
    "the other engine's wait": ("start fill_x; multiply a, b, o; wait; lw a0, o; wait MATRIX_STATUS", "matrix-race"),
    "between rows": (f"{ROWS_APART} multiply a, b, o; sw a0, a + 4, t0; sw a0, o + 16, t0; wait MATRIX_STATUS", ""),
    "in a row": (f"{ROWS_APART} multiply a, b, o; sb a0, a + 51, t0; wait MATRIX_STATUS", "matrix-race"),
    "reads what the DMA fills": ("start fill_x; multiply x, b, o; wait; wait MATRIX_STATUS", "dma-race"),
    "reads what the DMA reads": ("start send_x; multiply x, b, o; wait; wait MATRIX_STATUS", ""),
    "writes what the DMA reads": (
        "start send_x; set_csr KSCM_M, 1; multiply a, b, x; wait; wait MATRIX_STATUS",
        "dma-race",
    ),
    "the DMA fills an operand": ("multiply x, b, o; start fill_x; wait; wait MATRIX_STATUS", "matrix-race"),
    "the DMA reads the result": (
        "set_csr KSCM_M, 1; multiply a, b, x; start send_x; wait; wait MATRIX_STATUS",
        "matrix-race",
    ),
    "the DMA reads an operand": ("multiply x, b, o; start send_x; wait; wait MATRIX_STATUS", ""),
}
CASES = {
    f"{group}: {name}": case
    for group, cases in (("DMA", DMA_CASES), ("matrix", MATRIX_CASES))
    for name, case in cases.items()
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] if at % 3 else []) for at, name in enumerate(CASES)]
)
def test_verdict(name):
    text, expected = CASES[name]
    assert verdict(text) == expected


FETCHED_CHAINS = """
fetch: descriptor table, slot, 32
fetch_and_follow: descriptor table, slot, 32, slot
slot: descriptor far, x, 64
    .section .extdata
table: descriptor far, y, 64
"""


@pytest.mark.parametrize("starts", ["start fetch; start slot", "start fetch_and_follow"])
@pytest.mark.parametrize("touched, expected", [("x", ""), ("y", "dma-race")])
def test_a_descriptor_that_the_dma_fetches_for_itself_counts_as_it_will_be(starts, touched, expected):
    assert verdict(f"{starts}; lw a0, {touched}; wait", FETCHED_CHAINS) == expected


def test_a_fixed_address_owns_one_beat_and_a_polled_word_is_nobodys():
    data = "gated: .word far, x, 64 | 2 << 24 | 3 << 28, 0, flag, 1, 1, 0"
    assert verdict("start gated; lw a0, x + 4; li a0, 1; sw a0, flag, t0; wait", data) == ""
    assert verdict("start gated; lw a0, x; li a0, 1; sw a0, flag, t0; wait", data) == "dma-race"


@pytest.mark.parametrize("text, expected", [("call overlay; wait", "dma-race"), ("wait; call overlay", "")])
def test_code_that_the_dma_loads(text, expected):
    data = "load: descriptor image, overlay, 4\n .section .extdata\n image: ret\n .text\n overlay: ret"
    assert verdict(f"start load; {text}", data) == expected


def test_the_host_races_too():
    data = "request: .dword 64, 1, x, 4, 0, 0, 0, 0\n tohost: .dword 0\n fromhost: .dword 0"
    (found,) = findings("start fill_x; la a0, request; sw a0, tohost, t0; wait", data)
    assert found.message.startswith("the host reads 4 bytes at x")


def test_a_report_names_both_sides_once():
    text = "li s0, 5\n1: start fill_x\n lw a0, x + 8\n wait\n addi s0, s0, -1; bnez s0, 1b"
    (found,) = findings(text)
    lines = shell(text).split("\n")
    owner, access = found.details["owner"], found.details["access"]
    assert owner["source"].endswith(f":{lines.index('1: start fill_x') + 1}")
    assert found.source == access["source"] and found.source.endswith(f":{lines.index(' lw a0, x + 8') + 1}")
    assert owner["cycle"] < access["cycle"] == found.cycle
    assert (found.details["data"], found.details["size"], owner["writes"], access["writes"]) == (
        "x+0x8",
        4,
        True,
        False,
    )
    for part in (
        "x+0x8",
        owner["source"],
        f"cycle {owner['cycle']}",
        f"cycle {found.cycle}",
        "DMA_COMPLETED reaches 1",
    ):
        assert part in found.message
