"""The context fields of mstatus, which only the core with Zvt keeps: MS, and with it FS and VS."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING, Final, final

from mypy_extensions import i64

if TYPE_CHECKING:
    from coralsim.core.hart import Hart

OFF: Final = 0
INITIAL: Final = 1
DIRTY: Final = 3

_VS_SHIFT: Final = 9
_FS_SHIFT: Final = 13
_MS_SHIFT: Final = 29
_SOME_DIRTY: Final = 1 << 31


def _float_digest(hart: Hart) -> i64:
    return zlib.crc32(repr((list(hart.f), hart.frm, hart.fflags)).encode())


def _vector_digest(hart: Hart) -> i64:
    return zlib.crc32(repr(hart.vector.save()).encode())


@final
class ContextStatus:
    """So that ordinary instructions pay nothing, they mark no field. A read compares their registers with a digest."""

    def __init__(self, hart: Hart) -> None:
        self.tiles: i64 = INITIAL
        self.floats: i64 = INITIAL
        self.vectors: i64 = INITIAL
        self._float_digest: i64 = _float_digest(hart)
        self._vector_digest: i64 = _vector_digest(hart)

    def read(self, hart: Hart) -> i64:
        floats, vectors = self.floats, self.vectors
        if floats != DIRTY and _float_digest(hart) != self._float_digest:
            floats = DIRTY
        if vectors != DIRTY and _vector_digest(hart) != self._vector_digest:
            vectors = DIRTY
        summary: i64 = _SOME_DIRTY if floats == DIRTY or vectors == DIRTY or self.tiles == DIRTY else 0
        return summary | self.tiles << _MS_SHIFT | floats << _FS_SHIFT | vectors << _VS_SHIFT

    def write(self, hart: Hart, mstatus: i64) -> None:
        """The float and vector units cannot be switched off: they take Off for Dirty."""
        self.tiles = mstatus >> _MS_SHIFT & 3
        self.floats = mstatus >> _FS_SHIFT & 3 or i64(DIRTY)
        self.vectors = mstatus >> _VS_SHIFT & 3 or i64(DIRTY)
        if self.floats != DIRTY:
            self._float_digest = _float_digest(hart)
        if self.vectors != DIRTY:
            self._vector_digest = _vector_digest(hart)
