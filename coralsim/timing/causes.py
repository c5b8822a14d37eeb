"""Why a cycle passed. A cycle in which anything dispatched is DISPATCH; every other has one of the rest."""

from typing import Final, NamedTuple

from mypy_extensions import i64

DISPATCH: Final = 0
FETCH: Final = 1
BRANCH: Final = 2
OPERAND: Final = 3
DIVIDER: Final = 4
FLOAT_UNIT: Final = 5
LSU: Final = 6
DRAM: Final = 7
VECTOR_QUEUE: Final = 8
CSR: Final = 9
DMA_QUEUE: Final = 10
SLEEP: Final = 11
TILE_UNIT: Final = 12
# The timing model sees a polling loop as ordinary instructions, and a bank never refuses the core. So only a profile
# finds these three.
POLL_DMA: Final = 13
POLL_MATRIX: Final = 14
BANK_CONFLICT: Final = 15
# The model reports this one again.
OWN_UNIT: Final = 16
POLL_DEVICE: Final = 17
COUNT: Final = 18


def is_wait(cause: i64) -> bool:
    """As `Cause.is_wait`, for the compiled core."""
    return cause >= DMA_QUEUE and cause != TILE_UNIT and cause != OWN_UNIT


class Cause(NamedTuple):
    # As JSON has it, and as a table does.
    name: str
    words: str
    # Its mark in a picture of the pipeline; empty if the timing model never reports it.
    letter: str
    # Why the next instruction waits.
    explanation: str
    # The core waits for something outside it to finish.
    is_wait: bool = False
    # Its length is set by the DRAM, the engines, Zvt or the banks, whose timing is an assumption.
    is_assumed: bool = False


def _wait(name: str, words: str, letter: str, explanation: str) -> Cause:
    return Cause(name, words, letter, explanation, is_wait=True, is_assumed=True)


CAUSES: Final = {
    DISPATCH: Cause("dispatch", "dispatching", "D", "nothing holds it up"),
    FETCH: Cause("fetch", "fetch", "f", "it has not been fetched yet"),
    BRANCH: Cause("branch", "branch", "b", "the instruction buffer is refilling after a jump, a branch or a trap"),
    OPERAND: Cause("operand", "operand", "o", "a register that it needs is still being written"),
    DIVIDER: Cause("divider", "divider", "i", "it needs the divider, or its result"),
    FLOAT_UNIT: Cause("float_unit", "float unit", "u", "it needs the float unit, or its result"),
    LSU: Cause("lsu", "LSU", "l", "the LSU must make room, drain or bring a value"),
    DRAM: Cause(
        "dram",
        "DRAM",
        "m",
        "an access to DRAM, whose latency is an assumption, holds up the LSU or the fetch",
        is_assumed=True,
    ),
    VECTOR_QUEUE: Cause(
        "vector_queue", "vector queue", "v", "the vector unit must make room, drain or return a scalar"
    ),
    CSR: Cause("csr", "CSR", "c", "a CSR access waits for everything before it to retire"),
    DMA_QUEUE: _wait("dma_queue", "full DMA queue", "q", "this start waits for room in the DMA's queue"),
    SLEEP: _wait("sleep", "asleep in wfi", "s", "the core is in wfi until an interrupt is pending"),
    TILE_UNIT: Cause(
        "zvt_unit", "Zvt unit", "z", "the Zvt unit, whose timing is an assumption, must catch up", is_assumed=True
    ),
    OWN_UNIT: Cause("plugin_unit", "plug-in's unit", "p", "it needs a plug-in's unit, or its result", is_assumed=True),
    POLL_DMA: _wait("poll_dma", "polling the DMA", "", "it is in a loop that waits for the DMA"),
    POLL_MATRIX: _wait("poll_matrix", "polling the matrix engine", "", "it is in a loop that waits for the engine"),
    POLL_DEVICE: _wait("poll_device", "polling a device", "", "it is in a loop that waits for a device's job"),
    BANK_CONFLICT: _wait("bank_conflict", "bank conflict", "", "the engine that it waits for was refused a bank"),
}
NAMES: Final = tuple(CAUSES[number].name for number in range(COUNT))
