"""Sums of products of bytes on the article's matrix engine."""

from coralsim.compiler.kernels.engine.stages import offer

__all__ = ["offer"]
