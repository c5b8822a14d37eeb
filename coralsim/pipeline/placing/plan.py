"""Pass 2: an address in the DTCM for each slot, and for the descriptors."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from coralsim.config import Config
from coralsim.engines.dma import DESCRIPTOR_BYTES
from coralsim.errors import CoralsimError
from coralsim.pipeline.cost.estimate import Estimate, Ring
from coralsim.pipeline.language.nest import Nest
from coralsim.pipeline.language.spans import ceil_div, round_up
from coralsim.pipeline.language.storage import Storage
from coralsim.pipeline.placing.banks import Arranger, Banks
from coralsim.pipeline.placing.rivalries import Item, rivalries
from coralsim.pipeline.placing.slots import Counts
from coralsim.pipeline.targets import Target

PLACEMENTS = ("banked", "packed", "one-bank")
SLOT_RECORD_BYTES = 12
LONGEST_TRANSFER = (1 << 24) - 1

_ALIGNMENT = DESCRIPTOR_BYTES
_FEWEST_DESCRIPTORS = 8
_SHORT_CHAIN = 4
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


@dataclass(frozen=True)
class Plan:
    """Offsets are from the start of the DTCM. The item None is the descriptors, followed by the loop's own state."""

    offsets: dict[Item, int]
    sizes: dict[Item, int]
    ring: Ring
    notes: list[str]
    compromises: list[str]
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
        return "\n".join(lines + self.notes + self.compromises)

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


def _state_bytes(nest: Nest, counts: Counts, target: Target) -> int:
    cursors = sum(nest.depth[statement] + len(statement.buffers) for statement in nest.statements)
    return round_up(4 * (cursors + target.operand_words) + SLOT_RECORD_BYTES * sum(counts.values()), _ALIGNMENT)


def _bytes_needed(nest: Nest, counts: Counts, target: Target) -> int:
    slots = sum(count * round_up(buffer.size, _ALIGNMENT) for buffer, count in counts.items())
    return slots + _state_bytes(nest, counts, target) + target.has_engines * _FEWEST_DESCRIPTORS * DESCRIPTOR_BYTES


def fit(nest: Nest, wanted: Counts, target: Target, placement: str, chains: bool, strict: bool) -> Fit:
    """On overflow, the buffer that turns over least often, and so gains least, is the first to lose its spare slots."""
    counts, notes = dict(wanted), []
    available = capacity(target.config, placement)
    room = "one bank" if placement == "one-bank" else "the DTCM"

    def loss(buffer: Storage) -> tuple[int, int]:
        return nest.times(buffer), -buffer.size

    while (needed := _bytes_needed(nest, counts, target)) > available:
        problem = f"the buffers need {needed:,} bytes, and {available:,} are available in {room}"
        spare = [buffer for buffer, count in counts.items() if count > 1]
        if strict or not spare:
            parts = ", ".join(f"{buffer.name} {count} x {buffer.size:,}" for buffer, count in counts.items())
            advice = "use a smaller tile" + (" or fewer slots" if spare else "")
            raise DtcmOverflow(f"{problem} ({parts}, and descriptors): {advice}", needed, available)
        buffer = min(spare, key=loss)
        notes.append(f"overflow: {problem}, so {buffer.name} gives up multi-buffering: 1 slot, not {counts[buffer]}")
        counts[buffer] = 1
    if not target.has_engines:
        return Fit(counts, Ring(0, 0), notes)
    for copy in nest.copies:
        if copy.runs[0].size > LONGEST_TRANSFER:
            raise DtcmOverflow(f"{copy}: a descriptor moves at most {LONGEST_TRANSFER:,} bytes: use a smaller tile")
    spare_bytes = min(available - needed, int(available * _DESCRIPTOR_SHARE))
    return Fit(counts, _ring(nest, counts, _FEWEST_DESCRIPTORS + spare_bytes // DESCRIPTOR_BYTES, chains), notes)


def _ring(nest: Nest, counts: Counts, room: int, chains: bool) -> Ring:
    """Enough for every transfer that can be under way at once, so that the core need not wait for a descriptor."""
    rows = [(prod(run.size for run in copy.runs[1:]), counts[copy.in_dtcm.storage]) for copy in nest.copies]
    transfers = max(sum(slots for _, slots in rows), 2)
    length = min(max((count for count, _ in rows), default=1), max(room // transfers, _SHORT_CHAIN)) if chains else 1
    wanted = sum(slots * ceil_div(count, length) for count, slots in rows)
    return Ring(max(min(wanted, room // length), 2), length)


def plan_addresses(nest: Nest, fitted: Fit, model: Estimate, target: Target, placement: str) -> Plan:
    counts, ring, notes = fitted
    sizes: dict[Item, int] = {
        (buffer, slot): round_up(buffer.size, _ALIGNMENT) for buffer, count in counts.items() for slot in range(count)
    }
    sizes[None] = ring.descriptors * DESCRIPTOR_BYTES + _state_bytes(nest, counts, target)
    banks = Banks(target.config)
    arranger = Arranger(sizes, _ALIGNMENT, banks, model)
    offsets, estimate = arranger.banked() if placement == "banked" else arranger.packed()
    used = {item: banks.shares(offsets[item], sizes[item]).keys() for item in sizes}
    shared = {
        f"{each.first[0].name} and {each.second[0].name}": None
        for each in rivalries(model)
        if placement == "banked" and each.slower and each.first and each.second and used[each.first] & used[each.second]
    }
    compromise = f"the banks cannot keep everything apart, and it costs least that these meet: {'; '.join(shared)}"
    return Plan(offsets, sizes, ring, notes, [compromise] if shared else [], estimate, target.config)
