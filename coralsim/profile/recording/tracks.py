"""Spans of time, kept for the Perfetto trace up to a limit."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

MOST_SPANS: Final = 50_000


@final
class Track:
    """Once it is full it takes only spans that had begun by then, so it is complete up to the cycle `full_at`."""

    def __init__(self) -> None:
        self.begins = vec[i64]()
        self.ends = vec[i64]()
        self.subjects: Final[list[object]] = []
        self.full_at: i64 = -1

    def add(self, begin: i64, end: i64, subject: object) -> None:
        if self.full_at < 0 or begin < self.full_at:
            self.begins = append(self.begins, begin)
            self.ends = append(self.ends, end)
            self.subjects.append(subject)
            if len(self.subjects) == MOST_SPANS:
                self.full_at = end

    def extend(self, begin: i64, end: i64, subject: object) -> None:
        """As `add`, but join the last span if it has that subject and ends where this begins."""
        last: i64 = len(self.ends) - 1
        if last >= 0 and self.ends[last] == begin and self.subjects[last] is subject:
            self.ends[last] = end
        elif end > begin:
            self.add(begin, end, subject)
