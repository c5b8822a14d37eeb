"""Telling a loop that waits for an engine from one that works and looks at the engine in passing.

A trip from a status read that found the engine busy back to the same read is polling if it is short and does no work:
only integer instructions, and loads and stores that stay at one address, as those of unoptimised code do. From then on
all is polling, until the pc leaves the instructions of that trip.
"""

from typing import Final, final

from mypy_extensions import i64

from coralsim.isa import kinds
from coralsim.profile.recording.ledger import Ledger
from coralsim.profile.recording.sites import Site

LONGEST_TRIP: Final = 64  # instructions
_IDLE_KINDS: Final[i64] = sum(
    1 << kind for kind in (kinds.ALU, kinds.BRANCH, kinds.JAL, kinds.JALR, kinds.CSR, kinds.FENCE)
)


@final
class Polls:
    def __init__(self, ledger: Ledger, nowhere: Site) -> None:
        self._ledger: Final = ledger
        self._followed: i64 = 0  # numbers the instructions that might be part of a trip
        # While a trip is on trial: the number of its first instruction. Otherwise 0.
        self.trial: i64 = 0
        # While the core polls: the cause, the read, and the least `seen` of the loop's instructions. Otherwise 0.
        self.cause: i64 = 0
        self.site = nowhere
        self.since: i64 = 0
        self.found_busy = False

    def read(self, cycle: i64, site: Site, cause: i64, busy: bool) -> None:
        if self.cause and site is self.site and not self.found_busy:
            self.close()
        elif self.trial and site.seen >= self.trial and site.busy_at >= 0:
            self._ledger.relabel(site.busy_at, cause)
            self.trial, self.cause, self.site, self.since = 0, cause, site, site.seen
        if site is self.site:
            self.found_busy = busy
        site.busy_at = cycle if busy else i64(-1)
        if busy and not self.cause and not self.trial:
            self.trial = self._followed + 1

    def follow(self, site: Site, kind: i64, address: i64) -> None:
        """Call for each instruction on trial, and each load and store while polling, with its address."""
        idle = _IDLE_KINDS >> kind & 1 != 0
        if kind == kinds.LOAD or kind == kinds.STORE:
            idle = site.last_address == address or site.last_address < 0
            site.last_address = address
        if self.trial:
            self._followed += 1
            site.seen = self._followed
        if not idle or (self.trial and self._followed - self.trial >= LONGEST_TRIP):
            self.close()

    def close(self) -> None:
        self.trial = self.cause = self.since = 0

    def payer(self, site: Site) -> Site:
        """A loop's cycles go to its read, unless that would move them into another function."""
        return self.site if site.function is self.site.function else site
