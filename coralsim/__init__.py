"""A cycle-level emulator of the CoralNPU."""

import importlib
from typing import TYPE_CHECKING, Any

from coralsim._extension import choose_implementation
from coralsim.errors import CoralsimError, CoralsimWarning

if TYPE_CHECKING:
    from coralsim.config import Config
    from coralsim.events import Observer
    from coralsim.machine import Buffer, CallResult, Diagnostic, Machine, Result, Snapshot

__all__ = [
    "Buffer",
    "CallResult",
    "Config",
    "CoralsimError",
    "CoralsimWarning",
    "Diagnostic",
    "Machine",
    "Observer",
    "Result",
    "Snapshot",
]

# Why the core runs uncompiled, or None when it is compiled. Settled before any module of the core is imported.
_UNCOMPILED_BECAUSE = choose_implementation()


def __getattr__(name: str) -> Any:
    """Import the public names on first use, so that commands that simulate nothing start quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'coralsim' has no attribute {name!r}")
    module = {"Config": "config", "Observer": "events"}.get(name, "machine")
    return getattr(importlib.import_module(f"coralsim.{module}"), name)
