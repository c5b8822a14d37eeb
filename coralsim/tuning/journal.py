"""The finished points, on disk as they come: a line of JSON for the setup, then one for each point."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

from coralsim.errors import CoralsimError
from coralsim.tuning.results import Parameters, Point, describe, header, parse_header, parse_point


def key_of(parameters: Parameters) -> str:
    """A point's key, which is the same whatever the order of the options."""
    return json.dumps(parameters, sort_keys=True)


def journal_path(output: Path) -> Path:
    return output.with_name(output.name + ".journal")


class Journal:
    """`points` are those that an earlier run of the same work finished."""

    def __init__(self, file: BinaryIO, points: list[Point]) -> None:
        self._file = file
        self.points = points

    def add(self, point: Point) -> None:
        _append(self._file, asdict(point))


@contextmanager
def open_journal(
    output: Path, setup: Mapping[str, Any], programs: Mapping[str, str] | None, overwrite: bool
) -> Iterator[Journal]:
    """Resume or begin the journal of `output`. `programs` has, by key, the digest of each point's program,
    unless the setup decides those.

    The results of other work are an error, unless `overwrite` drops them.
    """
    path = journal_path(output)
    advice = "name another output, or replace them with --overwrite"
    has_output = output.exists() and output.stat().st_size > 0
    if has_output and not overwrite and not (path.exists() and path.stat().st_size):
        raise CoralsimError(f"{output} holds results, and there is no {path.name} to show what of; {advice}")
    with path.open("a+b") as file:
        _lock(file, output)
        file.seek(0)
        # What follows the last newline is a record that a kill cut short.
        lines = file.read().split(b"\n")[:-1]
        points = _parse_points(lines[1:])
        try:
            stored_setup = parse_header(lines[0], path)["setup"] if lines else None
        except CoralsimError:
            if not overwrite:
                raise
            stored_setup = None
        difference = "other work" if stored_setup is None else _difference(stored_setup, points, setup, programs)
        if difference and (points or has_output) and not overwrite:
            raise CoralsimError(f"{output if has_output else path} holds results of {difference}; {advice}")
        if difference:
            file.truncate(0)
            _append(file, header(setup))
        else:
            file.truncate(sum(len(line) + 1 for line in lines))
        yield Journal(file, [] if difference else points)


def _append(file: BinaryIO, record: Mapping[str, Any]) -> None:
    file.write(json.dumps(record).encode() + b"\n")
    file.flush()


def _lock(file: BinaryIO, output: Path) -> None:
    """The system releases the lock however this process ends."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CoralsimError(f"another coralsim is working on {output}; wait for it, or name another") from None


def _parse_points(lines: list[bytes]) -> list[Point]:
    """A damaged line costs only its point, which runs again."""
    points = []
    for line in lines:
        with suppress(ValueError, TypeError, RecursionError):
            points.append(parse_point(json.loads(line)))
    return points


def _difference(
    stored_setup: Mapping[str, Any], points: list[Point], setup: Mapping[str, Any], programs: Mapping[str, str] | None
) -> str | None:
    if changed := [name for name in {**setup, **stored_setup} if stored_setup.get(name) != setup.get(name)]:
        return f"a run with a different {' and '.join(changed)}"
    if programs is None:
        return None
    for point in points:
        program = programs.get(key_of(point.parameters))
        if program is None:
            return f"points that this grid lacks ({describe(point.parameters) or 'no parameters'})"
        if program != point.program:
            return "a different program"
    return None
