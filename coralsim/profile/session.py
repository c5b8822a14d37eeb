"""Running a machine under the recorder."""

import operator
from collections.abc import Callable

from coralsim.config import Value
from coralsim.errors import CoralsimError
from coralsim.machine import DEFAULT_MAX_CYCLES, Machine, Result
from coralsim.machine.execution import FOREVER
from coralsim.machine.loader import Source
from coralsim.machine.places import Where
from coralsim.profile.advice.experiments import run_experiments
from coralsim.profile.advice.findings import find
from coralsim.profile.advice.stakes import NO_CONFLICTS, needs_measuring
from coralsim.profile.figures import Pick
from coralsim.profile.functions import FunctionMap
from coralsim.profile.recording.recorder import Recorder
from coralsim.profile.report import Report
from coralsim.profile.views.perfetto import keep_no_spans
from coralsim.program.names import short_name

# Runs a machine until it ends, stops or reaches a limit of cycles.
Run = Callable[[Machine, int], Result]


def profile(
    program: Machine | Source,
    *,
    function: Where | None = None,
    cycles: tuple[int | None, int | None] | None = None,
    what_if: bool = False,
    trace: bool = False,
    max_cycles: int | None = DEFAULT_MAX_CYCLES,
) -> Report:
    """Run a program, and report where its cycles went.

    `program` is anything that `Machine.load` takes, or a machine that is loaded and has not run yet. `function` picks
    out the cycles from each call of a function to its return, and `cycles` those from a first up to an end.
    `what_if` reruns the program with each cost removed. `trace` keeps what `write_perfetto` needs.
    """
    if isinstance(program, Machine):
        machine = program
    else:
        machine = Machine()
        machine.load(program)
    return profile_with(Machine.run, machine, function, cycles, what_if, trace, max_cycles)


def profile_with(
    run: Run,
    machine: Machine,
    function: Where | None,
    cycles: tuple[int | None, int | None] | None,
    what_if: bool,
    trace: bool,
    max_cycles: int | None,
) -> Report:
    """As `profile`, with the command line's way to run."""
    if machine.cycles is None:
        raise CoralsimError("a functional machine has no cycles to profile; make the Machine without functional=True")
    if machine.cycles:
        raise CoralsimError(
            f"the machine has already run for {machine.cycles:,} cycles; reset() it, and pick a part with cycles="
        )
    if what_if and cycles is not None:
        raise CoralsimError("a range of cycles means other work in a what-if run; pick a function, or nothing")
    limit = FOREVER if max_cycles is None else min(max_cycles, FOREVER)
    begin, end = _bounds(cycles, limit)
    may_measure = cycles is None and "matrix" in machine.config.units and machine.is_self_contained
    start = machine.clone({}) if what_if or may_measure else None

    recorder, functions, picked, result = _record(run, machine, function, begin, end, limit, cycles is None, trace)
    if not recorder.window.counted_by(FOREVER):
        ending = f"the run ended at cycle {result.cycles:,} ({result.reason})"
        during = "" if cycles is None else " in those cycles"
        missing = f"{short_name(picked)} never ran{during}" if picked else f"there is no cycle {begin:,} to profile"
        hint = "; a compiler may have inlined it" if picked and cycles is None and result.status == "halted" else ""
        raise CoralsimError(f"{missing}: {ending}{hint}")
    pick = Pick(picked, None if cycles is None else (begin, min(end, result.cycles or 0)))
    report = Report(machine, result, recorder, functions, pick)
    report.traced = trace

    def rerun(settings: dict[str, Value]) -> tuple[Result, int]:
        assert start is not None
        changed = start.clone(settings)
        if function is None:
            outcome = run(changed, limit)
            return outcome, outcome.cycles or 0
        again, _, _, outcome = _record(run, changed, function, 0, limit, limit, True, False)
        return outcome, again.window.counted_by(FOREVER)

    if start is not None and result.status != "stopped" and (what_if or needs_measuring(report.findings)):
        measured = list(run_experiments(report, rerun, None if what_if else NO_CONFLICTS))
        report.what_if = measured if what_if else []
        report.findings = find(report, recorder, measured)
    return report


def _bounds(cycles: tuple[int | None, int | None] | None, limit: int) -> tuple[int, int]:
    try:
        first, last = (None, None) if cycles is None else cycles
        begin, end = operator.index(first or 0), FOREVER if last is None else operator.index(last)
    except (TypeError, ValueError):
        raise CoralsimError(f"{cycles!r} is no range of cycles, such as (1000, 2000) or (1000, None)") from None
    if not 0 <= begin < end:
        raise CoralsimError(f"there are no cycles from {begin:,} up to {end:,}; give the first, then the end")
    if begin >= limit:
        raise CoralsimError(f"the limit of {limit:,} cycles ends the run before cycle {begin:,}; raise it")
    return begin, min(end, limit)


def _record(
    run: Run,
    machine: Machine,
    function: Where | None,
    begin: int,
    end: int,
    limit: int,
    from_hottest: bool,
    trace: bool,
) -> tuple[Recorder, FunctionMap, str | None, Result]:
    functions = FunctionMap(machine.program)
    picked = None if function is None else functions.pick(function)
    recorder = Recorder(machine.execution.runner, machine.config, functions.function_at, picked, begin, end)
    recorder.excerpt.follows_heat = from_hottest
    if not trace:
        keep_no_spans(recorder)
    machine.attach(recorder)
    machine.hart.flow = recorder.stack
    try:
        result = run(machine, begin) if begin else None
        if result is None or result.status == "limit":
            recorder.window.enter_range()
            result = run(machine, end)
        recorder.finish()
    finally:
        machine.detach(recorder)
        machine.hart.flow = None
    if result.status == "limit" and end < limit:
        result = run(machine, limit)
    return recorder, functions, picked.name if picked else None, result
