"""Register names."""


def _numbered(prefix: str, first: int, last: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(first, last + 1)]


def _numbers(prefix: str, names: tuple[str, ...]) -> dict[str, int]:
    return {name: number for spelling in (_numbered(prefix, 0, 31), names) for number, name in enumerate(spelling)}


# The ABI name of each register.
X_NAMES = (
    *("zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1"),
    *_numbered("a", 0, 7),
    *_numbered("s", 2, 11),
    *_numbered("t", 3, 6),
)
F_NAMES = (
    *_numbered("ft", 0, 7),
    "fs0",
    "fs1",
    *_numbered("fa", 0, 7),
    *_numbered("fs", 2, 11),
    *_numbered("ft", 8, 11),
)
V_NAMES = tuple(_numbered("v", 0, 31))

# Every spelling of each register.
X_NUMBERS = {**_numbers("x", X_NAMES), "fp": 8}
F_NUMBERS = _numbers("f", F_NAMES)
V_NUMBERS = _numbers("v", V_NAMES)
