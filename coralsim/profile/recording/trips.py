"""Trips of the innermost vector loops, taken down as they run so that they can be timed again."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.machine.runner import Runner
from coralsim.profile.recording.sites import Site
from coralsim.timing.operation import Operation
from coralsim.timing.rehearsal import Performance, Rehearsal

_LONGEST_SEARCH: Final = 1024
# A later trip replaces an earlier one, which may have been a ragged first tile.
_GROWTH: Final = 8


@final
class Trip:
    def __init__(self, sites: list[Site], performances: list[Performance]) -> None:
        self.sites: Final = sites
        self.performances: Final = performances


@final
class Trips:
    def __init__(self, runner: Runner, rehearsal: Rehearsal) -> None:
        self._runner: Final = runner
        self.rehearsal: Final = rehearsal
        # By the loop's lowest address.
        self.found: Final[dict[int, Trip]] = {}
        self.is_taking = False
        self._expected: Operation | None = None
        self._sites: list[Site] = []
        self._performances: list[Performance] = []
        self._positions: dict[int, int] = {}

    def take(self, site: Site) -> None:
        """Call after the instruction at `site` has executed: to begin, and then after each while `is_taking`."""
        site.next_trip_at = _GROWTH * site.executed + 1
        expected, hart = self._expected, self._runner.hart
        if expected is not None:
            is_lost = expected.instruction.pc != site.pc or hart.trapped or len(self._sites) == _LONGEST_SEARCH
            if is_lost or self._has_come_round(site):
                self.is_taking, self._expected = False, None
                self._sites, self._performances, self._positions = [], [], {}
                return
            self._positions[site.pc] = len(self._sites)
            self._sites.append(site)
            self._performances.append(self.rehearsal.take_down(expected))
        self.is_taking = True
        self._expected = self.rehearsal.expect(self._runner.decoder.at(hart.pc))

    def _has_come_round(self, site: Site) -> bool:
        first: i64 = self._positions.get(site.pc, -1)
        if first < 0:
            return False
        sites = self._sites[first:]
        counts = [int(each.executed) for each in sites]
        # Otherwise it left its loop, and came back by way of an outer one.
        if 2 * min(counts) <= max(counts):
            return False
        self.found[min([int(each.pc) for each in sites])] = Trip(sites, self._performances[first:])
        return True
