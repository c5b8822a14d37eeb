"""Seeded random delays, the same compiled and uncompiled."""

from typing import Final, final

from mypy_extensions import i64


@final
class Jitter:
    """Draws delays from 0 to `most`. Each user takes its own `stream`, so that one's draws do not shift another's."""

    def __init__(self, most: i64, seed: i64, stream: i64) -> None:
        self.most: Final[i64] = most
        self.state: i64 = (seed + stream * 0x632BE5AB) & 0xFFFFFFFF

    def draw(self) -> i64:
        if self.most == 0:
            return 0
        self.state = (self.state + 0x9E3779B9) & 0xFFFFFFFF
        mixed: i64 = (self.state ^ self.state >> 16) * 0x45D9F3B & 0xFFFFFFFF
        mixed = (mixed ^ mixed >> 16) * 0x45D9F3B & 0xFFFFFFFF
        return (mixed ^ mixed >> 16) % (self.most + 1)
