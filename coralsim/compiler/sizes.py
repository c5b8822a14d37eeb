"""The core's sizes, and arithmetic on sizes."""

ROW_BYTES = 16
"""What one access to memory can move."""
REGISTER_BYTES = 16
GROUP_BYTES = 8 * REGISTER_BYTES
"""Of the largest group of vector registers."""
ROOMY_ITCM = 64 << 10
"""Below this, the size of a routine matters."""


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple
