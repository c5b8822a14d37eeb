"""The DTCM's banks. Each grants one access a cycle: first to the LSU, then to whoever asks first."""

from collections.abc import Mapping
from typing import Any, Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

LINE_BYTES: Final = 16
_COMPACT_AFTER: Final = 256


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
        # The LSU's coming accesses, in order, each as cycle * 32 + bank. Those before `next_booking` are past.
        self.bookings = vec[i64]()
        self.next_booking: i64 = 0

    def holds(self, address: i64, size: i64) -> bool:
        return address >= self.base and address + size <= self.base + self.size

    def bank_of(self, address: i64) -> i64:
        offset: i64 = address - self.base
        return (offset >> self._stripe_shift if self._stripe_shift > 0 else offset // self.stripe) & (self.banks - 1)

    def book(self, cycle: i64, bank: i64) -> None:
        self.bookings = append(self.bookings, cycle * 32 + bank)

    def begin_cycle(self, cycle: i64) -> None:
        self.taken = 0
        if self.next_booking < len(self.bookings):
            self._take_bookings(cycle)

    def _take_bookings(self, cycle: i64) -> None:
        count: i64 = len(self.bookings)
        while self.next_booking < count and self.bookings[self.next_booking] >> 5 <= cycle:
            booking: i64 = self.bookings[self.next_booking]
            if booking >> 5 == cycle:
                self.taken |= 1 << (booking & 31)
            self.next_booking += 1
        if self.next_booking >= _COMPACT_AFTER and 2 * self.next_booking >= count:
            self.bookings = self.bookings[self.next_booking :]
            self.next_booking = 0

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
        return {"conflicts": list(self.conflicts), "bookings": list(self.bookings[self.next_booking :])}

    def restore(self, state: dict[str, Any]) -> None:
        for bank, count in enumerate(state["conflicts"]):
            self.conflicts[bank] = count
        self.bookings = vec[i64](state["bookings"])
        self.next_booking = 0
