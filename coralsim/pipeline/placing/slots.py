"""Pass 1: how many slots each buffer gets."""

from collections.abc import Mapping
from dataclasses import dataclass

from coralsim.compiler.targets import Target
from coralsim.errors import CoralsimError, suggest
from coralsim.pipeline.language.spans import positive
from coralsim.pipeline.language.statements import Copy, Matmul
from coralsim.pipeline.language.steps import Steps
from coralsim.pipeline.language.storage import Storage

DEFAULT_SLOTS = 2
MOST_SLOTS = 16
ROLES = ("inputs", "accumulator", "output")

SlotRequest = int | Mapping[str, int]
Counts = Mapping[Storage, int]


def role_of(steps: Steps, buffer: Storage) -> str:
    writer = steps.writer[buffer]
    return ROLES[0 if isinstance(writer, Copy) else 1 if isinstance(writer, Matmul) else 2]


@dataclass(frozen=True)
class Slots:
    steps: Steps
    counts: Counts

    def __str__(self) -> str:
        lines = [f"{'buffer':12}{'role':13}{'slots':>5}{'bytes each':>12}{'tiles':>10}"]
        for buffer, count in self.counts.items():
            role, tiles = role_of(self.steps, buffer), self.steps.times(buffer)
            lines.append(f"{buffer.name:11} {role:13}{count:5}{buffer.size:12,}{tiles:10,}")
        return "\n".join(lines)


def assign_slots(steps: Steps, request: SlotRequest, target: Target) -> Slots:
    """`request` is one count, or counts by a buffer's name or role.

    No buffer gets more slots than it has tiles, or more than one where the core does everything in turn.
    """
    wanted = dict(request) if isinstance(request, Mapping) else dict.fromkeys(ROLES, request)
    known = [*ROLES, *(buffer.name for buffer in steps.buffers)]
    for name, count in wanted.items():
        if name not in known:
            hint = suggest(str(name), known) or f"; the names are {', '.join(known)}"
            raise CoralsimError(f"there is no buffer or role {name!r} to give slots to{hint}")
        what = f"the number of slots for {name}" if isinstance(request, Mapping) else "the number of slots"
        if positive(count, what) > MOST_SLOTS:
            raise CoralsimError(f"{what} can be at most {MOST_SLOTS}, not {count}")
    counts = {
        buffer: min(
            int(wanted.get(buffer.name, wanted.get(role_of(steps, buffer), DEFAULT_SLOTS))), steps.times(buffer)
        )
        for buffer in steps.buffers
    }
    return Slots(steps, counts if target.dma.counts_starts else dict.fromkeys(counts, 1))


def unusable_slots(request: SlotRequest, target: Target) -> list[str]:
    """A note, if the request is not the default and the machine can do nothing with it."""
    most = max(request.values(), default=1) if isinstance(request, Mapping) else request
    if target.dma.counts_starts or request == DEFAULT_SLOTS or most == 1:
        return []
    return ["on this machine the core copies and multiplies in turn, so each buffer has 1 slot"]
