"""Seeded random delays, the same compiled and uncompiled."""

from typing import final

from mypy_extensions import i64


@final
class Jitter:
    """Each user takes its own `stream`, so that one's draws do not shift another's."""

    def __init__(self, seed: i64, stream: i64) -> None:
        self.state: i64 = (seed + stream * 0x632BE5AB) & 0xFFFFFFFF

    def draw(self, most: i64) -> i64:
        """A delay from 0 to `most`."""
        if most == 0:
            return 0
        self.state = (self.state + 0x9E3779B9) & 0xFFFFFFFF
        mixed: i64 = (self.state ^ self.state >> 16) * 0x45D9F3B & 0xFFFFFFFF
        mixed = (mixed ^ mixed >> 16) * 0x45D9F3B & 0xFFFFFFFF
        return (mixed ^ mixed >> 16) % (most + 1)
