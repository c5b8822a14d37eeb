"""Routines from typed values in virtual registers. The builder knows the core, and nothing of operators."""

from coralsim.compiler.builder.builder import Builder, Kernel
from coralsim.compiler.builder.registers import OutOfRegisters
from coralsim.compiler.builder.values import ZERO, Float, Label, Length, Scalar, Vector

__all__ = ["ZERO", "Builder", "Float", "Kernel", "Label", "Length", "OutOfRegisters", "Scalar", "Vector"]
