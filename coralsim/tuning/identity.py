"""Digests that tell whether two runs are of the same work."""

import hashlib
from functools import cache

from coralsim._extension import PACKAGE
from coralsim.config import Config, Value
from coralsim.program import Program


def digest(*parts: bytes | str) -> str:
    whole = hashlib.sha256()
    for part in parts:
        whole.update(hashlib.sha256(part.encode(errors="replace") if isinstance(part, str) else part).digest())
    return whole.hexdigest()[:16]


@cache
def package_digest() -> str:
    """A digest of all of coralsim's source."""
    return digest(*(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py"))))


def machine_identity(config: Config) -> dict[str, Value | str]:
    """Two presets can have the same values and different parts, so only the settings of its own parts count."""
    plugins = {f"plug-in {each.name}": each.digest for each in config.plugins}
    return {key: value for key, value in config.items() if config.takes(key)} | plugins


def image_digest(program: Program) -> str:
    """A digest of what is loaded, so that neither a comment nor a file's place is part of it."""
    places = [(segment.address, segment.size) for segment in program.segments]
    return digest(repr((program.entry, places)), *(segment.data for segment in program.segments))
