"""Pass 2: an address in the DTCM for each slot, and for the descriptors."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from coralsim.compiler.jobs import MOST_RECORD_BYTES
from coralsim.compiler.planning.banks import Arranger, Banks
from coralsim.compiler.planning.estimate import Estimate
from coralsim.compiler.planning.rivalries import Item, rivalries
from coralsim.compiler.sizes import ceil_div, round_up
from coralsim.compiler.targets import Target
from coralsim.compiler.targets.dma import LONGEST_RUN, Ring
from coralsim.config import Config
from coralsim.engines.dma import DESCRIPTOR_BYTES
from coralsim.errors import CoralsimError
from coralsim.pipeline.language.steps import Steps
from coralsim.pipeline.language.storage import Storage
from coralsim.pipeline.placing.slots import Counts

PLACEMENTS = ("banked", "packed", "one-bank")

_SLOT_RECORD_WORDS, _OPERAND_WORDS = 3, 3
_ALIGNMENT = DESCRIPTOR_BYTES
_FEWEST_DESCRIPTORS = 8
_SHORT_CHAIN = 4
_COMPARISONS = 150_000
# The part of the memory that descriptors may take, if it is free.
_DESCRIPTOR_SHARE = 1 / 16


class DtcmOverflow(CoralsimError):
    """The buffers do not fit."""

    def __init__(self, message: str, needed: int = 0, available: int = 0) -> None:
        super().__init__(message)
        self.needed, self.available = needed, available


class Fit(NamedTuple):
    counts: Counts
    ring: Ring
    notes: list[str]
    state_bytes: int
    room: int
    """What is left for kernels to work in."""


@dataclass(frozen=True)
class Plan:
    """Offsets are from the start of the DTCM. The item None is the descriptors, followed by the loop's own state."""

    offsets: dict[Item, int]
    sizes: dict[Item, int]
    ring: Ring
    scratch_bytes: int
    remarks: list[str]
    estimate: float
    config: Config

    def __str__(self) -> str:
        lines = [f"{'address':12}{'bytes':>9}  {'bank':10}holds"]
        for item, offset in sorted(self.offsets.items(), key=lambda entry: entry[1]):
            ring = f"{self.ring.chains} chains of {self.ring.length} descriptors, and " if self.ring.chains else ""
            what = f"{ring}the loop's state" if item is None else f"{item[0].name}, slot {item[1]}"
            lines.append(
                f"{self.config.dtcm.start + offset:<#12x}{self.sizes[item]:9,}  {self.banks_of(item):9} {what}"
            )
        lines.append(f"{sum(self.sizes.values()):,} of {self.config.dtcm.size:,} bytes")
        return "\n".join(lines + self.remarks)

    def banks_of(self, item: Item) -> str:
        return ",".join(map(str, Banks(self.config).shares(self.offsets[item], self.sizes[item])))


def capacity(config: Config, placement: str) -> int:
    if placement not in PLACEMENTS:
        raise CoralsimError(f"there is no placement {placement!r}; the placements are {', '.join(PLACEMENTS)}")
    if placement != "one-bank":
        return config.dtcm.size
    if config["dtcm.interleave"]:
        raise CoralsimError("an interleaved DTCM has no range that is one bank: set dtcm.interleave=0")
    return Banks(config).stripe


def _state_bytes(steps: Steps, counts: Counts, target: Target) -> int:
    """A count for each period, and each statement's place. Then the slots' records, or else a job and its operands."""
    words = len(steps.axes)
    words += sum(steps.depth[each] + sum(counts[buffer] > 1 for buffer in each.buffers) for each in steps.statements)
    if target.dma.counts_starts:
        return round_up(4 * (words + _SLOT_RECORD_WORDS * sum(counts.values())), _ALIGNMENT)
    return round_up(4 * (words + _OPERAND_WORDS), _ALIGNMENT) + MOST_RECORD_BYTES


def _bytes_needed(steps: Steps, counts: Counts, target: Target) -> int:
    slots = sum(count * round_up(buffer.size, _ALIGNMENT) for buffer, count in counts.items())
    return (
        slots + _state_bytes(steps, counts, target) + target.dma.counts_starts * _FEWEST_DESCRIPTORS * DESCRIPTOR_BYTES
    )


def fit(steps: Steps, wanted: Counts, target: Target, placement: str, chains: bool, strict: bool) -> Fit:
    """On overflow, the buffer that turns over least often, and so gains least, is the first to lose its spare slots."""
    counts, notes = dict(wanted), []
    available = capacity(target.config, placement)
    room = "one bank" if placement == "one-bank" else "the DTCM"

    def loss(buffer: Storage) -> tuple[int, int]:
        return steps.times(buffer), -buffer.size

    while (needed := _bytes_needed(steps, counts, target)) > available:
        problem = f"the buffers need {needed:,} bytes, and {available:,} are available in {room}"
        spare = [buffer for buffer, count in counts.items() if count > 1]
        if strict or not spare:
            parts = ", ".join(f"{buffer.name} {count} x {buffer.size:,}" for buffer, count in counts.items())
            advice = "use a smaller tile" + (" or fewer slots" if spare else "")
            raise DtcmOverflow(f"{problem} ({parts}, and descriptors): {advice}", needed, available)
        buffer = min(spare, key=loss)
        notes.append(f"overflow: {problem}, so {buffer.name} gives up multi-buffering: 1 slot, not {counts[buffer]}")
        counts[buffer] = 1
    state_bytes = _state_bytes(steps, counts, target)
    if not target.dma.counts_starts:
        return Fit(counts, Ring(), notes, state_bytes, available - needed)
    for copy in steps.copies:
        if copy.runs[0].size > LONGEST_RUN:
            raise DtcmOverflow(f"{copy}: a descriptor moves at most {LONGEST_RUN:,} bytes: use a smaller tile")
    spare_bytes = min(available - needed, int(available * _DESCRIPTOR_SHARE))
    ring = _ring(steps, counts, _FEWEST_DESCRIPTORS + spare_bytes // DESCRIPTOR_BYTES, chains)
    return Fit(counts, ring, notes, state_bytes, 0)


def _ring(steps: Steps, counts: Counts, room: int, chains: bool) -> Ring:
    """Enough for every transfer that can be under way at once, so that the core need not wait for a descriptor."""
    rows = [(prod(run.size for run in copy.runs[1:]), counts[copy.in_dtcm.storage]) for copy in steps.copies]
    transfers = max(sum(slots for _, slots in rows), 2)
    length = min(max((count for count, _ in rows), default=1), max(room // transfers, _SHORT_CHAIN)) if chains else 1
    wanted = sum(slots * ceil_div(count, length) for count, slots in rows)
    return Ring(max(min(wanted, room // length), 2), length)


def plan_addresses(fitted: Fit, model: Estimate, scratch_bytes: int, target: Target, placement: str) -> Plan:
    sizes: dict[Item, int] = {
        (buffer, slot): round_up(buffer.nbytes, _ALIGNMENT)
        for buffer, count in model.slots.items()
        for slot in range(count)
    }
    ring = fitted.ring
    sizes[None] = ring.descriptors * DESCRIPTOR_BYTES + fitted.state_bytes + round_up(scratch_bytes, _ALIGNMENT)
    banks = Banks(target.config)
    arranger = Arranger(sizes, range(0, target.config.dtcm.size, _ALIGNMENT), banks, model, {})
    offsets, estimate = arranger.banked(_COMPARISONS) if placement == "banked" else arranger.packed()
    used = {item: banks.shares(offsets[item], sizes[item]).keys() for item in sizes}
    shared = {
        f"{first[0].name} and {second[0].name}": None
        for first, second, _, effect in rivalries(model)
        if placement == "banked" and effect.slower and first and second and used[first] & used[second]
    }
    compromise = f"the banks cannot keep everything apart, and it costs least that these meet: {'; '.join(shared)}"
    return Plan(
        offsets, sizes, ring, scratch_bytes, fitted.notes + [compromise] * bool(shared), estimate, target.config
    )
