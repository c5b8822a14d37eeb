"""The values of mcause."""

from typing import Final

MISALIGNED_TARGET: Final = 0
FETCH_FAULT: Final = 1
ILLEGAL_INSTRUCTION: Final = 2
MISALIGNED_LOAD: Final = 4
LOAD_FAULT: Final = 5
MISALIGNED_STORE: Final = 6
STORE_FAULT: Final = 7
ECALL: Final = 11
EBREAK: Final = 25
SOFTWARE_INTERRUPT: Final = 0x8000_0003
TIMER_INTERRUPT: Final = 0x8000_0007
EXTERNAL_INTERRUPT: Final = 0x8000_000B
# Set in the cause of every interrupt.
INTERRUPT_BIT: Final = 1 << 31

CAUSE_NAMES: Final[dict[int, str]] = {
    MISALIGNED_TARGET: "misaligned jump target",
    FETCH_FAULT: "instruction access fault",
    ILLEGAL_INSTRUCTION: "illegal instruction",
    LOAD_FAULT: "load access fault",
    STORE_FAULT: "store access fault",
    ECALL: "ecall",
    EBREAK: "ebreak",
    MISALIGNED_LOAD: "misaligned load",
    MISALIGNED_STORE: "misaligned store",
    # Only a plug-in raises these.
    **dict.fromkeys((24, 26, 27, 28, 29, 30, 31), "custom trap"),
    SOFTWARE_INTERRUPT: "software interrupt",
    TIMER_INTERRUPT: "timer interrupt",
    EXTERNAL_INTERRUPT: "external interrupt",
}
