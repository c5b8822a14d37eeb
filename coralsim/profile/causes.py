"""The causes of cycles, in words and in groups."""

from collections.abc import Iterable, Mapping

from coralsim.timing.causes import CAUSES, NAMES

WORDS = {cause.name: cause.words for cause in CAUSES.values()}
WAITS = tuple(cause.name for cause in CAUSES.values() if cause.is_wait)
ASSUMED = tuple(cause.name for cause in CAUSES.values() if cause.is_assumed)
WORK = tuple(name for name in NAMES if name not in (*WAITS, "dram"))

# Below this share of the cycles, no stall is worth calling the bottleneck.
_NOTABLE_STALL = 0.1
# A and B in one bank can at worst double a wait, so conflicts never outweigh the polling that they are part of. They
# are the avoidable part, and are named from this share of all waiting on.
_NOTABLE_CONFLICTS = 1 / 8


def added(tables: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total = dict.fromkeys(NAMES, 0)
    for table in tables:
        for cause, cycles in table.items():
            total[cause] += cycles
    return total


def main_stall(by_cause: Mapping[str, int]) -> str:
    """The stall with the most cycles, or `dispatch` if there is none."""
    stalls = {cause: cycles for cause, cycles in by_cause.items() if cycles and cause != "dispatch"}
    return max(stalls, key=stalls.__getitem__, default="dispatch")


def bottleneck(by_cause: Mapping[str, int]) -> str:
    cause, conflicts = main_stall(by_cause), by_cause["bank_conflict"]
    if by_cause[cause] < _NOTABLE_STALL * sum(by_cause.values()):
        return "dispatch"
    if cause in WAITS and conflicts >= _NOTABLE_CONFLICTS * sum(by_cause[wait] for wait in WAITS):
        return "bank_conflict"
    return cause
