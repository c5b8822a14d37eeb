"""A tool whose state belongs to the run, and must follow what the host does to the machine."""

from collections.abc import Collection
from typing import Any, Protocol


class Companion(Protocol):
    def begin(self, written: Collection[tuple[int, int]] | None) -> None:
        """Forget everything. Memory holds the program and the writes of these addresses and sizes.

        With None the past is unknown, and the run may be under way.
        """

    def on_write(self, address: int, size: int) -> None:
        """The host has written memory."""

    def on_call(self, arguments: Collection[tuple[int, int]]) -> None:
        """The core and the engines were reset for a call, with arguments at these addresses and of these sizes."""

    def on_halt(self) -> None:
        """The program has halted, and its result is about to be made."""

    def save(self) -> Any:
        """The state, for a snapshot in memory."""

    def restore(self, state: Any) -> None: ...
