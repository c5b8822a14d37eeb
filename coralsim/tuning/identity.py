"""Digests that tell whether two runs are of the same work."""

import hashlib
from functools import cache

from coralsim._extension import source_digest
from coralsim.program import Program


def digest(*parts: bytes | str) -> str:
    whole = hashlib.sha256()
    for part in parts:
        whole.update(hashlib.sha256(part.encode(errors="replace") if isinstance(part, str) else part).digest())
    return whole.hexdigest()[:16]


@cache
def simulator_digest() -> str:
    """Of the code that decides what a program computes, and in how many cycles."""
    return source_digest()


def image_digest(program: Program) -> str:
    """Of what is loaded, so that neither a comment nor a file's place is part of it."""
    places = [(segment.address, segment.size) for segment in program.segments]
    return digest(repr((program.entry, places)), *(segment.data for segment in program.segments))
