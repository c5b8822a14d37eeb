"""An access as the snapshots of the first release hold it: its event, four bytes, and six bytes a cell."""

import struct

from coralsim.timing.access import ELEMENT_SHIFT, active_cell, any_cell, header
from coralsim.timing.targets import TO_DDR, TO_DTCM, TO_ITCM

# Any other target was a bank.
_TARGETS = {254: TO_ITCM, 255: TO_DDR}


def converted_access(old: bytes) -> tuple[bytes, int, list[int]]:
    """Its encoding, its event and the bank of each row. Each row becomes an element of its own."""
    if not old:
        return b"", 0, []
    event, flags, chunks, registers, chunks_per_register = struct.unpack_from("<q4B", old)
    cells: list[int] = []
    banks: dict[int, int] = {}
    for row, lane, target, chunk, first_state, is_active in struct.iter_unpack("6B", old[12:]):
        cells.append(any_cell(chunk, first_state))
        if is_active:
            banks[row] = 0 if target in _TARGETS else target
            cells[-1] |= active_cell(row, lane, _TARGETS.get(target, TO_DTCM), row << ELEMENT_SHIFT)
    cells.append(header(flags, chunks, registers, chunks_per_register, len(banks)))
    return struct.pack(f"<{len(cells)}q", *cells), event, list(banks.values())
