"""The core and a DMA each wait for one answer from memory at a time, so a stream comes sooner if they share it."""

from collections.abc import Sequence

from coralsim.compiler.jobs import Address
from coralsim.compiler.planning.parts import Parts
from coralsim.compiler.sizes import ROW_BYTES
from coralsim.compiler.stages import Stage
from coralsim.compiler.targets import Move, Target
from coralsim.config import Region

# What a kernel's other loads, and the rests between loads, add to each row of a stream.
_REST_CYCLES = 0.6
_TYPICAL_ROWS = 256
# The DMA's timing is assumed, and a share that is too large costs about twice what one that is too small does.
_DMA_MARGIN = 1.06
# The stage's other operands need some of the scratch.
_ROOM_SHARE = 7 / 8


def shared_with_dma(
    stage: Stage, regions: Sequence[Region], room: int, target: Target
) -> tuple[Stage, list[Region]] | None:
    """The DMA gets as much as it can bring while the core reads the rest. With the region of each operand."""
    if not stage.divided:
        return None
    homes = {each.tensor.storage: region for each, region in zip(stage.operands, regions, strict=True)}
    streams, dtcm = [each for each in stage.operands if each.hidden_cycles is not None], target.config.dtcm
    by_core = by_dma = 0.0
    for each in streams:
        start, home = Address(each.tensor.storage), homes[each.tensor.storage]
        if home == dtcm:
            return None
        by_core += each.accesses * (target.core.read_cycles(home) + _REST_CYCLES)
        typical = Move(start, start, _TYPICAL_ROWS * ROW_BYTES)
        by_dma += each.accesses * target.dma.cycles(typical, home, dtcm) / _TYPICAL_ROWS
    least_tile = sum(Parts(each, stage.grains, False).layout(stage.grains).nbytes for each in streams)
    divided = stage.divided(min(by_core / (by_core + _DMA_MARGIN * by_dma), _ROOM_SHARE * room / least_tile))
    if not divided:
        return None
    return divided, [dtcm if each.use == "scratch" else homes[each.tensor.storage] for each in divided.operands]
