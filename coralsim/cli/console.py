"""A run on the terminal: the guest's output, progress, the summary and the exit status."""

import sys
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import click

from coralsim.cli import EXIT_GUEST_FAILED, EXIT_INTERRUPTED, EXIT_LIMIT
from coralsim.machine import Machine, Result
from coralsim.machine.result import Diagnostic, locate

INTERRUPTED = "interrupted"

_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.2
_CLEAR_LINE = "\r\x1b[K"


class Console:
    """Keeps the guest's output and the progress line out of each other's way."""

    def __init__(self) -> None:
        self._mid_line = False
        self._progress_shown = False

    def print_guest_output(self, data: bytes) -> None:
        """Print a piece of the guest's output. This is what to pass as `Machine(on_output=...)`."""
        self._clear_progress()
        click.echo(data, nl=False)
        self._mid_line = not data.endswith(b"\n")

    def end_line(self) -> None:
        if self._mid_line:
            click.echo()
            self._mid_line = False

    def run(self, machine: Machine, max_cycles: int) -> Result:
        """Run, with progress if standard error is a terminal. Ctrl-C gives a result whose reason is INTERRUPTED."""
        began = time.monotonic()
        due = began + _QUIET_SECONDS

        def show_progress() -> None:
            nonlocal due
            now = time.monotonic()
            if now >= due and not self._mid_line:
                due = now + _REFRESH_SECONDS
                count, unit = (machine.cycles, "cycles") if machine.cycles else (machine.instructions, "instructions")
                where = machine.program.describe(machine.pc)[:30]
                rate = count / (now - began) / 1e6
                click.echo(
                    f"{_CLEAR_LINE}{count:,} {unit}, {rate:.1f} million a second, at {where}", nl=False, err=True
                )
                self._progress_shown = True

        try:
            return machine.run(max_cycles, progress=show_progress if sys.stderr.isatty() else None)
        except KeyboardInterrupt:
            result = machine.result
            place = locate(machine.program, machine.pc, machine.inspect.instruction_at(machine.pc).word, machine.config)
            stood = Diagnostic(INTERRUPTED, "stopped by Ctrl-C", severity="warning", cycle=machine.cycles, **place)
            return replace(result, reason=INTERRUPTED, diagnostics=(*result.diagnostics, stood))
        finally:
            self._clear_progress()

    def _clear_progress(self) -> None:
        if self._progress_shown:
            click.echo(_CLEAR_LINE, nl=False, err=True)
            self._progress_shown = False


def exit_status(result: Result) -> int:
    if result.reason == INTERRUPTED:
        return EXIT_INTERRUPTED
    if result.status == "limit":
        return EXIT_LIMIT
    return 0 if result.ok else EXIT_GUEST_FAILED


def assumed_timing(parts: Iterable[str]) -> str:
    return f"the timing of: {', '.join(parts)} (see `coralsim settings`)"


def summarize(machine: Machine, result: Result) -> str:
    engines = machine.describe_engines()
    dma, matrix = engines["dma"], engines["matrix"]
    reason = result.reason
    if result.status in ("fault", "limit") and result.exit_code is None:
        last = result.diagnostics[-1]
        kind = "still running" if result.status == "limit" else last.kind.replace("-", " ")
        reason = f"{kind} at {machine.program.describe(last.pc)}"
    rate = f" ({result.instructions / result.cycles:.2f} a cycle)" if result.cycles else ""
    rows = {
        result.status: reason,
        "cycles": "not counted (--functional)" if result.cycles is None else f"{result.cycles:,}",
        "instructions": f"{result.instructions:,}{rate}",
        "DMA": _engine_summary(
            dma, result.cycles, f"{sum(dma['bytes_written'].values()) + dma['device_bytes']:,} bytes"
        ),
        "matrix engine": _engine_summary(matrix, result.cycles, f"{matrix['macs']:,} MACs"),
    }
    if "matrix" not in machine.config.units:
        del rows["matrix engine"]
    # The user has not seen the settings that a program brings with it.
    brought = machine.config.changes if machine.program.machine_file else {}
    if machine.config.preset != "coralnpu" or brought:
        rows["machine"] = ", ".join([machine.config.preset, *(f"{key}={value}" for key, value in brought.items())])
    if result.assumptions:
        rows["assumed"] = assumed_timing(result.assumptions)
    if result.notes:
        rows["note"] = "; ".join(result.notes)
    return "\n".join(f"{name:15}{text}" for name, text in rows.items())


def _engine_summary(engine: dict[str, Any], cycles: int | None, work: str) -> str:
    if not engine["started"] and not engine["dropped"]:
        return "not used"
    busy = f"busy for {engine['busy_cycles']:,} cycles ({engine['busy_cycles'] / cycles:.0%}), " if cycles else ""
    text = f"{busy}{work} in {engine['started']:,} start{'' if engine['started'] == 1 else 's'}"
    if engine["busy"]:
        text += f"; {len(engine['jobs'])} unfinished"
    mishaps = [f"{engine[name]:,} {name}" for name in ("failed", "dropped") if engine[name]]
    return f"{text}; {', '.join(mishaps)}, the last because {engine['last_problem']}" if mishaps else text
