"""Why a cycle passed. A cycle in which anything dispatched is DISPATCH; every other has one of the rest."""

from typing import Final

DISPATCH: Final = 0
FETCH: Final = 1  # the instruction buffer is empty
BRANCH: Final = 2  # it is empty because of a jump, a taken or mispredicted branch, or a trap
OPERAND: Final = 3  # a scalar or float register is still being written
DIVIDER: Final = 4
FLOAT_UNIT: Final = 5
LSU: Final = 6  # its queue is full, or must drain
DRAM: Final = 7  # as OPERAND, LSU or FETCH, while the access in hand is on EBUS
VECTOR_QUEUE: Final = 8  # the vector unit must make room, drain or return a scalar
CSR: Final = 9  # a CSR access waits for everything before it to retire
DMA_QUEUE: Final = 10  # a start waits for room in the DMA's queue
SLEEP: Final = 11  # wfi

NAMES: Final = (
    "dispatch", "fetch", "branch", "operand", "divider", "float_unit", "lsu", "dram", "vector_queue", "csr",
    "dma_queue", "sleep",
)  # fmt: skip
