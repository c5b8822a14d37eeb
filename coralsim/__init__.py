"""A cycle-level emulator of the CoralNPU."""

from coralsim._extension import choose_implementation

# Why the core runs uncompiled, or None when it is compiled. Settled before any module of the core is imported.
_UNCOMPILED_BECAUSE = choose_implementation()
