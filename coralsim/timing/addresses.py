"""The addresses of the latest memory instructions.

The model knows that an access is to the DTCM but not where, so the memo serves all banks alike. It names a row by its
access and its `origin`, and this says which bank that is, which matters only while an engine works.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.engines.arbiter import Arbiter
from coralsim.memory.unchecked import unchecked_item, unchecked_set
from coralsim.timing.access import ELEMENT_SHIFT, MOST_CELLS
from coralsim.timing.targets import ROW_BYTES

# More than a run and the LSU can hold.
_ACCESSES: Final = 1024
# More than the LSU can hold. An access of scattered elements is never part of a run.
_SCATTERED: Final = 32


@final
class Addresses:
    def __init__(self, arbiter: Arbiter) -> None:
        self._arbiter: Final = arbiter
        self._firsts: Final = vec[i64]([0] * _ACCESSES)
        # By element, and then by access.
        self._others: Final = vec[i64]([0] * (_SCATTERED * MOST_CELLS))
        self._latest: i64 = 0

    def note(self, address: i64) -> None:
        """Note the address of a scalar access, or of a vector access's first element."""
        self._latest = (self._latest + 1) & (_ACCESSES - 1)
        unchecked_set(self._firsts, self._latest, address)

    def note_elements(self, addresses: vec[i64], count: i64) -> None:
        self.note(addresses[0] if count > 0 else i64(0))
        for element in range(1, count if self._arbiter.banks > 1 else i64(0)):
            self._others[element * _SCATTERED + (self._latest & (_SCATTERED - 1))] = addresses[element]

    def next_number(self) -> i64:
        return self._latest + 1

    def at(self, number: i64) -> i64:
        """The first address of a recent access. They are numbered in a row."""
        return unchecked_item(self._firsts, number & (_ACCESSES - 1))

    def element(self, back: i64, element: i64) -> i64:
        """`back` accesses followed that one."""
        if element == 0:
            return self.at(self._latest - back)
        return self._others[element * _SCATTERED + ((self._latest - back) & (_SCATTERED - 1))]

    def bank(self, back: i64, origin: i64) -> i64:
        if self._arbiter.banks == 1:
            return 0
        row: i64 = self.element(back, origin >> ELEMENT_SHIFT) + ROW_BYTES * (origin & (1 << ELEMENT_SHIFT) - 1)
        return self._arbiter.bank_of(row & 0xFFFF_FFF0)

    def address_in(self, bank: i64) -> i64:
        return self._arbiter.base + bank * self._arbiter.stripe
