"""The trace for ui.perfetto.dev, in the JSON trace event format. A cycle is written as a microsecond."""

import json
import warnings
from collections.abc import Iterator
from typing import Any, BinaryIO

from coralsim.errors import CoralsimError, CoralsimWarning
from coralsim.events import DMA, MATRIX, Descriptor, Job
from coralsim.profile.causes import WORDS
from coralsim.profile.figures import Figures
from coralsim.profile.recording.recorder import Recorder
from coralsim.profile.recording.sites import Function
from coralsim.profile.recording.tracks import MOST_SPANS, Track
from coralsim.profile.views.tables import name_of
from coralsim.program.names import short_name

_LONGEST_NAME = 120


def _tracks(recorder: Recorder) -> dict[str, list[Track]]:
    return {
        "core": [recorder.visits.track],
        "core waits": [recorder.ledger.waits],
        "vector unit": [recorder.meter.vector_track],
        "DMA": [recorder.jobs.tracks[DMA], recorder.descriptor_track],
        "matrix engine": [recorder.jobs.tracks[MATRIX]],
        **{f"device {each.name}": [recorder.jobs.tracks[each.agent]] for each in recorder.engines.added},
    }


def keep_no_spans(recorder: Recorder) -> None:
    """Keeping them is much of the cost of profiling a program with many short jobs."""
    for parts in _tracks(recorder).values():
        for track in parts:
            track.full_at = 0


def write_trace(report: Figures, stream: BinaryIO) -> None:
    recorder = report.recorder
    if recorder is None:
        raise CoralsimError("a pickled profile has no trace; write the trace before you pickle it")
    if not report.traced:
        raise CoralsimError("this profile kept no trace; make it with profile(..., trace=True)")
    tracks = _tracks(recorder)
    # All tracks end together: one that ended early would look like an idle unit.
    filled = [track.full_at for parts in tracks.values() for track in parts if track.full_at >= 0]
    end = min([recorder.window.latest, *filled])
    if end < recorder.window.latest:
        message = (
            f"the Perfetto trace ends at cycle {end:,}, where a track reached {MOST_SPANS:,} slices; "
            f"pick a later part, as with --cycles {end}:"
        )
        warnings.warn(message, CoralsimWarning, stacklevel=3)
    about = {"time unit": "one microsecond is one cycle", "assumed timing": list(report.result.assumptions)}
    stream.write(f'{{"otherData": {json.dumps(about)}, "traceEvents": [\n'.encode())
    stream.write(_line({"ph": "M", "name": "process_name", "args": {"name": name_of(report)}})[1:])
    for number, (name, parts) in enumerate(tracks.items(), 1):
        stream.write(_line({"ph": "M", "tid": number, "name": "thread_name", "args": {"name": name}}))
        for begin, length, subject in _nested(parts, recorder.window.earliest, end):
            stream.write(_line({"ph": "X", "tid": number, "ts": begin, "dur": length, **_describe(report, subject)}))
    stream.write(b"]}\n")


def _line(event: dict[str, Any]) -> bytes:
    return f",{json.dumps({'pid': 100, **event})}\n".encode()


def _nested(tracks: list[Track], first: int, end: int) -> Iterator[tuple[int, int, object]]:
    """The spans between two cycles, each after those that contain it. An outer call was added after its inner ones."""
    spans = [
        (max(begin, first), min(finish, end), subject)
        for track in tracks
        for begin, finish, subject in reversed(list(zip(track.begins, track.ends, track.subjects, strict=True)))
    ]
    for begin, finish, subject in sorted(spans, key=lambda span: (span[0], -span[1])):
        if begin <= finish and begin < end:
            yield begin, finish - begin, subject


def _address(report: Figures, address: int) -> str:
    return f"{address:#x} ({report.program.describe(address)})" if report.program.symbol_at(address) else hex(address)


def _describe(report: Figures, subject: object) -> dict[str, Any]:
    """The name and the arguments of a slice."""
    if isinstance(subject, Function):
        return {"name": short_name(subject.name, _LONGEST_NAME)}
    if isinstance(subject, Descriptor):
        ends = {"source": subject.source, "destination": subject.destination}
        regions = [report.config.region_at(address) for address in ends.values()]
        arguments = {
            **{name: hex(address) for name, address in ends.items()},
            **{
                f"{name} symbol": report.program.describe(at)
                for name, at in ends.items()
                if report.program.symbol_at(at)
            },
            "bytes": subject.length,
            "descriptor": hex(subject.address),
        }
        return {"name": " to ".join(region.name if region else "nowhere" for region in regions), "args": arguments}
    if isinstance(subject, Job):
        arguments = {"number": subject.number, "started in cycle": subject.cycle, "by": _address(report, subject.pc)}
        if subject.problem:
            arguments["problem"] = subject.problem
        if subject.engine not in (DMA, MATRIX):
            return {"name": "job", "args": arguments}
        job = subject.operands
        if job is None:
            return {"name": "chain", "args": {**arguments, "first descriptor": hex(subject.first_descriptor)}}
        arguments |= {"a": hex(job.a), "b": hex(job.b), "o": hex(job.o), "accumulate": job.accumulate}
        return {"name": f"{job.m}x{job.n}x{job.k}", "args": arguments}
    return {"name": WORDS[subject] if isinstance(subject, str) else "busy"}
