"""Finds synchronisation bugs from what a program has observed, whatever the timing. See docs/checking.md."""

from coralsim.check.checker import Checker, check

__all__ = ["Checker", "check"]
