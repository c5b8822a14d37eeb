"""Where the measured RTL does not do what the specification says, and the way round each case."""

from typing import Final, NamedTuple

# How grave a case is. On a chip, the first two end the run, and only the second can be silenced.
STOPS: Final = 0
WRONG: Final = 1
DOUBTFUL: Final = 2


class Erratum(NamedTuple):
    case: str
    gravity: int
    effect: str
    remedy: str
    # Upstream's later source has a fix.
    is_fixed: bool = False


ERRATA: Final[list[Erratum]] = []


def _listed(case: str, gravity: int, effect: str, remedy: str, is_fixed: bool = False) -> Erratum:
    ERRATA.append(Erratum(case, gravity, effect, remedy, is_fixed))
    return ERRATA[-1]


SHORTEST_INDEXED: Final = 3
_DROPPED: Final = "is never retired, and the core hangs once its retirement buffer is full or must drain"
_FEW_INDICES: Final = "with vl of 1 or 2 and elements of 16 or 32 bits"
_THROUGH_X: Final = (
    "move a half float with fmv.x.w and sh, or with lhu, an or with 0xffff0000 and fmv.w.x. "
    "In C, keep a lone bfloat16 in a uint16_t, and shift it to and from a float's upper half"
)
_SCALAR_LOOP: Final = "In C, put `#pragma clang loop vectorize(disable) unroll(disable)` before the loop"
_MORE_INDICES: Final = f"raise vl to 3 for it, or use scalar accesses. {_SCALAR_LOOP}"
_WAIT_FOR_THE_PORT: Final = "put `fmv.s fN, fN` before it, where fN is its scalar"

# fmt: off
EMPTY_VECTOR: Final = _listed(
    "vl-zero", STOPS, f"with vl = 0 {_DROPPED}", "branch around it when there is no element", is_fixed=True)
PAST_THE_END: Final = _listed(
    "vstart-past-vl", STOPS, f"with vstart past its last element {_DROPPED}", "clear vstart first")
ILLEGAL_VECTOR: Final = _listed(
    "illegal-vector", STOPS, f"does not trap: it {_DROPPED}", "mend the instruction")
ILLEGAL_ACCESS: Final = _listed(
    "illegal-vector-access", STOPS, f"does not trap: it {_DROPPED}", "mend the instruction", is_fixed=True)
RESERVED_ROUNDING: Final = _listed(
    "reserved-rounding", STOPS, f"with a reserved rounding mode does not trap: it {_DROPPED}", "use a mode from 0 to 4")
WHOLE_WITHOUT_TYPE: Final = _listed(
    "whole-register-vill", STOPS, "traps or hangs while vtype.vill is set, as it is from reset",
    "run any vsetvli first", is_fixed=True)
HALF_CONVERSION: Final = _listed(
    "16-bit-conversion", STOPS, f"between float32 and 16-bit integers {_DROPPED}",
    f"convert at 32 bits, and widen with vsext or vzext or narrow with vnsrl. {_SCALAR_LOOP}")
SHORT_SCATTER: Final = _listed(
    "short-indexed-store", STOPS, f"{_FEW_INDICES} {_DROPPED}", _MORE_INDICES, is_fixed=True)
FENCE_TSO: Final = _listed(
    "fence-tso", STOPS, "traps as an illegal instruction", "use fence rw, rw")
HALF_MOVE: Final = _listed(
    "half-move", STOPS, "traps as an illegal instruction", _THROUGH_X, is_fixed=True)
UNANSWERED: Final = _listed(
    "unanswered-read", STOPS, "from where the SoC has nothing is never answered, so the core hangs and does not trap",
    "read only where there is memory or a device")

FLOAT_PORT: Final = _listed(
    "float-port", WRONG, "reads the wrong float register while the scalar float unit works", _WAIT_FOR_THE_PORT,
    is_fixed=True)
UNSIGNED_MOVE: Final = _listed(
    "vmv-x-s-sign", WRONG, "does not extend the sign of an 8- or 16-bit element", "follow it with sext.b or sext.h",
    is_fixed=True)
SHORT_GATHER: Final = _listed(
    "short-indexed-load", WRONG, f"{_FEW_INDICES} gives a wrong result", _MORE_INDICES, is_fixed=True)
HALF_ACCESS: Final = _listed(
    "half-access", WRONG, "moves four bytes, not two", _THROUGH_X, is_fixed=True)
UNBOXED_SCALAR: Final = _listed(
    "unboxed-scalar", WRONG, "takes the low half of a scalar that is not NaN-boxed, where NaN is due",
    "set the scalar's upper 16 bits")
STALE_START: Final = _listed(
    "vstart-stays", WRONG, "leaves vstart set", "write 0 to vstart after it", is_fixed=True)
LEFT_OVER_MASK: Final = _listed(
    "masked-load-tail", WRONG,
    "under a mask, with a register of its group that is all tail, spoils the next vector store, and any masked or "
    "indexed access",
    "choose vl to fill 1, 2, 4 or 8 registers at least in part, or load unmasked and merge", is_fixed=True)
COLLIDING_STORE: Final = _listed(
    "colliding-store", WRONG, "keeps an earlier element, and not the last, where elements overlap",
    "use vsoxei, whose order is defined")
FIRST_FAULT: Final = _listed(
    "first-fault", WRONG, "does not trim vl at the end of memory, but traps or hangs",
    "choose a vl that stays inside the memory", is_fixed=True)
RESERVED_TYPE: Final = _listed(
    "reserved-vtype", WRONG, "ignores the bits of its type above bit 7, and does not set vill", "clear those bits")
LATE_TRAP: Final = _listed(
    "late-trap", WRONG, "traps only after some instructions behind it have executed, which then run again",
    "put a CSR read straight after it", is_fixed=True)
SILENT_FLAGS: Final = _listed(
    "vector-flags", WRONG, "misses the flags that vector instructions raised", "test the results themselves",
    is_fixed=True)

POSSIBLE_FLOAT_PORT: Final = _listed(
    "possible-float-port", DOUBTFUL,
    "reads the wrong float register unless it is held up, which only a timed run can tell", _WAIT_FOR_THE_PORT,
    is_fixed=True)
INEXACT_DIVISION: Final = _listed(
    "inexact-division", DOUBTFUL, "is not rounded as IEEE 754 says", "allow for that, or use the vector instruction")
# fmt: on
