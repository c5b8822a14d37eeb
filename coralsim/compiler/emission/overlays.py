"""Where each routine lies. Production cores fetch only from the ITCM, so what outgrows it is brought in by turns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from coralsim.compiler.builder import Builder
from coralsim.compiler.emission.table import Call
from coralsim.compiler.jobs import Job, Routine, address_of
from coralsim.compiler.planning import Planner
from coralsim.compiler.selection import Selected
from coralsim.compiler.sizes import ROW_BYTES, round_up
from coralsim.compiler.steps import Mark, Step

WINDOW = "overlay.window"


def _size(routines: Iterable[Routine]) -> int:
    return sum(round_up(each.nbytes, ROW_BYTES) for each in routines)


@cache
def _refetch() -> Job:
    build = Builder("refetch", "Drop the instructions that were fetched ahead.")
    build.do("fence.i")
    return build.finish().routine.job()


class Routines:
    """`needed` is the least room in the ITCM that would do. Only if `room` has that does `calls` work."""

    def __init__(self, selected: Sequence[Selected], planner: Planner, room: int) -> None:
        self._planner, self.overlaid_bytes = planner, 0
        steps = {frozenset(job.routine for job in each.jobs) for each in selected}
        uses = Counter(routine for each in selected for routine in dict.fromkeys(job.routine for job in each.jobs))
        self.resident, self.overlaid, self.window_bytes = list(uses), list[Routine](), 0
        self.needed = sum(each.nbytes for each in uses)
        if self.needed > room and planner.dma:
            trial = [*planner.overlay(address_of(WINDOW), address_of(WINDOW), ROW_BYTES), _refetch()]
            self.resident = list(dict.fromkeys(job.routine for job in trial))
            self.needed = min(self.needed, self._needed(self.resident, steps))
            for routine, _ in uses.most_common():
                if routine not in self.resident:
                    # A routine that only one step uses is brought in only once anyway.
                    stays = uses[routine] > 1 and self._needed([*self.resident, routine], steps) <= room
                    (self.resident if stays else self.overlaid).append(routine)
            self.window_bytes = room - _size(self.resident) & -ROW_BYTES
        names = Counter[str]()
        self.labels: dict[Routine, str] = {}
        for routine in self.resident + self.overlaid:
            names[routine.name] += 1
            self.labels[routine] = f"{routine.name}.{names[routine.name]}"

    @property
    def stored_bytes(self) -> int:
        """The most that those which take turns need in the SRAM, with the padding round them."""
        return sum(each.nbytes + 3 * ROW_BYTES for each in self.overlaid)

    @staticmethod
    def _needed(resident: Sequence[Routine], steps: Iterable[frozenset[Routine]]) -> int:
        return _size(resident) + max(_size(each.difference(resident)) for each in steps)

    def calls(self, selected: Sequence[Selected]) -> list[tuple[Step, list[Call]]]:
        addresses = {each: address_of(self.labels[each]) for each in self.resident}
        loaded: dict[Routine, int] = {}
        steps = []
        for step, _, jobs, *_ in selected:
            wanted = [each for each in dict.fromkeys(job.routine for job in jobs) if each not in self.resident]
            if isinstance(step.layer, Mark) or _size({*loaded, *wanted}) > self.window_bytes:
                loaded = {}
            loads: list[Job] = []
            for routine in wanted:
                if routine not in loaded:
                    loaded[routine] = _size({*loaded})
                    addresses[routine] = address_of(WINDOW).plus(loaded[routine])
                    source = address_of(self.labels[routine])
                    loads += self._planner.overlay(source, addresses[routine], _size([routine]))
            loads += [_refetch()] if loads else []
            self.overlaid_bytes += sum(_size([each]) for each in wanted) * bool(loads)
            steps.append((step, [Call(addresses[job.routine], job) for job in (*loads, *jobs)]))
        return steps
