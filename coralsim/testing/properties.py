"""The ready properties. Each checks one case, so it works under `for_all` and in a plain test alike."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from coralsim.errors import CoralsimError
from coralsim.testing.arguments import POISON, Arguments, call_reference
from coralsim.testing.failures import Returning, Violation
from coralsim.testing.fence import Fence
from coralsim.testing.guest import Guest, Run, Timing
from coralsim.testing.strategies import EXTREME_TIMINGS


def assert_equals_reference(
    guest: Guest,
    arguments: Arguments,
    reference: Callable[..., Any],
    *,
    timing: Timing | None = None,
    rtol: float = 0,
    atol: float = 0,
) -> Run:
    """The results equal what `reference` returns: an array or a number, or a tuple of them if there are several.

    `reference` gets the arguments without the outputs, and with plain arrays; those of a whole program as keywords.
    """
    __tracebackhide__ = True
    expected = call_reference(reference, arguments)
    options = {"reference": Returning(expected), "timing": timing, "rtol": rtol, "atol": atol}
    with guest._case("assert_equals_reference", arguments, **options):
        run = guest._run(arguments, timing)
        _require_results(guest, run)
        several = len(run.results) > 1
        wanted = expected if isinstance(expected, tuple) or (several and isinstance(expected, list)) else [expected]
        if expected is None or len(wanted) != len(run.results):
            count = 0 if expected is None else len(wanted)
            raise CoralsimError(f"the reference returned {count} results, and {guest} has: {', '.join(run.results)}")
        for (name, actual), value in zip(run.results.items(), wanted, strict=True):
            target = numpy.asarray(value)
            if target.shape != actual.shape:
                raise CoralsimError(f"{name} has the shape {actual.shape}, and the reference's has {target.shape}")
            wrong = _mismatches(actual, target, rtol, atol)
            if wrong.any():
                raise Violation(f"differs from the reference in {name}: {_describe(actual, target, wrong)}")
        return run


def assert_timing_independent(guest: Guest, arguments: Arguments, timing: Timing | None = None) -> Run:
    """The results and the output are the same, bit for bit, on the guest's own machine and under `timing`.

    With no `timing`, it tries the fastest engines, the slowest, and jitter.
    """
    __tracebackhide__ = True
    with guest._case("assert_timing_independent", arguments, timing=timing) as case:
        usual = guest._run(arguments, None)
        if not usual.result.output:
            _require_results(guest, usual)
        for tried in EXTREME_TIMINGS if timing is None else [timing]:
            case.options["timing"] = tried
            other = guest._run(arguments, tried)
            for name, actual in other.results.items():
                wrong = _bytes(actual) != _bytes(usual.results[name])
                if wrong.any():
                    difference = _describe(actual, usual.results[name], wrong.any(axis=-1))
                    raise Violation(f"depends on timing, in {name}: {difference}")
            if other.result.output != usual.result.output:
                raise Violation(f"depends on timing: it printed {other.result.output!r}, not {usual.result.output!r}")
        return usual


def assert_stays_in_buffers(
    guest: Guest, arguments: Arguments, *, also: Sequence[str] = (), shell: bool = False, timing: Timing | None = None
) -> Run:
    """Neither the core nor an engine touches DRAM, or anything but the arrays, the stack and constants in the ITCM.

    `also` names further symbols that the guest may use. A `shell` may use arrays in DRAM, and all of its own variables.
    """
    __tracebackhide__ = True
    symbols = [also] if isinstance(also, str) else list(also)
    with guest._case("assert_stays_in_buffers", arguments, also=symbols, shell=shell, timing=timing):
        return guest._run(
            arguments, timing, lambda machine, placed: Fence(machine, placed, len(arguments), symbols, shell)
        )


def assert_within_cycles(guest: Guest, arguments: Arguments, budget: float, *, timing: Timing | None = None) -> Run:
    """The run takes at most `budget` cycles."""
    __tracebackhide__ = True
    with guest._case("assert_within_cycles", arguments, budget=budget, timing=timing):
        run = guest._run(arguments, timing)
        cycles, assumptions = run.result.cycles or 0, run.result.assumptions
        if not cycles <= budget:
            assumed = f" (with the assumed timing of: {', '.join(assumptions)})" if assumptions else ""
            raise Violation(f"took {cycles:,} cycles, and its budget is {budget:,}{assumed}")
        return run


def _require_results(guest: Guest, run: Run) -> None:
    if not run.results:
        raise CoralsimError(f"{guest} has no result to compare: pass an Output or an InOut, or give Guest `returns`")


def _mismatches(actual: NDArray[Any], expected: NDArray[Any], rtol: float, atol: float) -> NDArray[numpy.bool_]:
    if rtol or atol:
        return numpy.asarray(~numpy.isclose(actual.astype(float), expected.astype(float), rtol, atol, equal_nan=True))
    both_nan = (actual != actual) & (expected != expected)
    return numpy.asarray((actual != expected) & ~both_nan)


def _bytes(array: NDArray[Any]) -> NDArray[numpy.uint8]:
    """The array with one more axis, which runs over the bytes of each element."""
    return numpy.frombuffer(array.tobytes(), numpy.uint8).reshape(*array.shape, array.itemsize)


def _describe(actual: NDArray[Any], expected: NDArray[Any], wrong: NDArray[Any]) -> str:
    if not actual.ndim:
        return f"{actual} instead of {expected}"
    places = numpy.argwhere(wrong)
    first = tuple(places[0])
    text = f"element {places[0].tolist()} is {actual[first]} instead of {expected[first]}"
    if len(places) > 1:
        text += f"; {len(places):,} of {actual.size:,} differ, the last at {places[-1].tolist()}"
    if (_bytes(actual)[wrong] == POISON).all():
        text += f"; {'they look' if len(places) > 1 else 'it looks'} never written"
    return text
