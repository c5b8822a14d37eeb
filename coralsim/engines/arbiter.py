"""The DTCM's banks. Each grants one access a cycle: first to the LSU, then to whoever asks first."""

from collections.abc import Mapping
from typing import Any, Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.memory.unchecked import unchecked_item, unchecked_set

LINE_BYTES: Final = 16
_FIRST_ROOM: Final = 1024


def stripe_of(config: Mapping[str, int]) -> int:
    """The bytes of the DTCM after which the next bank follows."""
    return config["dtcm.interleave"] or config["dtcm.size"] // config["dtcm.banks"]


@final
class Arbiter:
    def __init__(self, config: Mapping[str, int]) -> None:
        self.base: Final[i64] = config["dtcm.base"]
        self.size: Final[i64] = config["dtcm.size"]
        self.banks: Final[i64] = config["dtcm.banks"]
        self.stripe: Final[i64] = stripe_of(config)
        # A division is slow, and seldom needed.
        stripe = stripe_of(config)
        self._stripe_shift: Final[i64] = stripe.bit_length() - 1 if stripe.bit_count() == 1 else 0
        self.grants_all: Final = bool(config["whatif.no_bank_conflicts"])
        self.taken: i64 = 0  # a bit for each bank granted in the present cycle
        self.conflicts: Final = vec[i64]([0] * self.banks)
        # The LSU's coming accesses, in order, each as cycle * 32 + bank. They lie from `_next` up to `_end`.
        self._bookings = vec[i64]([0] * _FIRST_ROOM)
        self._next: i64 = 0
        self._end: i64 = 0

    def holds(self, address: i64, size: i64) -> bool:
        return address >= self.base and address + size <= self.base + self.size

    def bank_of(self, address: i64) -> i64:
        offset: i64 = address - self.base
        return (offset >> self._stripe_shift if self._stripe_shift > 0 else offset // self.stripe) & (self.banks - 1)

    def book(self, cycle: i64, bank: i64) -> None:
        if self._end == len(self._bookings):
            self._keep(self._coming())
        unchecked_set(self._bookings, self._end, cycle * 32 + bank)
        self._end += 1

    def _coming(self) -> vec[i64]:
        return self._bookings[self._next : self._end]

    def _keep(self, coming: vec[i64]) -> None:
        if 2 * len(coming) > len(self._bookings):
            self._bookings = vec[i64]([0] * (2 * len(coming)))
        for index in range(len(coming)):
            self._bookings[index] = coming[index]
        self._next, self._end = 0, len(coming)

    def begin_cycle(self, cycle: i64) -> None:
        self.taken = 0
        index: i64 = self._next
        while index < self._end:
            booking: i64 = unchecked_item(self._bookings, index)
            if booking >> 5 > cycle:
                break
            if booking >> 5 == cycle:
                self.taken |= i64(1) << (booking & 31)
            index += 1
        self._next = index

    def claim(self, address: i64) -> bool:
        """Ask for the bank of a DTCM address in the present cycle. A refusal counts as a conflict."""
        if self.grants_all:
            return True
        bank: i64 = self.bank_of(address)
        if self.taken >> bank & 1:
            self.conflicts[bank] += 1
            return False
        self.taken |= 1 << bank
        return True

    def save(self) -> dict[str, Any]:
        return {"conflicts": list(self.conflicts), "bookings": list(self._coming())}

    def restore(self, state: dict[str, Any]) -> None:
        for bank, count in enumerate(state["conflicts"]):
            self.conflicts[bank] = count
        self._keep(vec[i64](state["bookings"]))
