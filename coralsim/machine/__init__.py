"""The public facade: load, write, run, step, read, snapshot."""

from coralsim.machine.calls import Buffer, CallResult
from coralsim.machine.machine import DEFAULT_MAX_CYCLES, Machine
from coralsim.machine.result import Diagnostic, Result
from coralsim.machine.snapshot import Snapshot

__all__ = ["DEFAULT_MAX_CYCLES", "Buffer", "CallResult", "Diagnostic", "Machine", "Result", "Snapshot"]
