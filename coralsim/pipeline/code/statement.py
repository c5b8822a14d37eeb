"""What the machine makes of one statement: which unit does it, at what cost, and with what code."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, Literal, NamedTuple, TypeVar

from coralsim.compiler.planning.nest import Work, Worker
from coralsim.compiler.targets import Target
from coralsim.pipeline.code.calls import Calls
from coralsim.pipeline.code.cursors import Cursor
from coralsim.pipeline.language.statements import Statement
from coralsim.pipeline.language.steps import Steps
from coralsim.pipeline.listing import Listing

Kind = TypeVar("Kind", bound=Statement, covariant=True)

CYCLES_PER_CALL = 55


class Cost(NamedTuple):
    """`least` is for the whole run, and is never more than the statement holds its resource for."""

    work: Work
    least: int
    macs: int = 0


@dataclass(frozen=True, eq=False)
class StatementCode(ABC, Generic[Kind]):
    """`room` is the bytes of the DTCM that the buffers leave free."""

    statement: Kind
    steps: Steps
    target: Target
    room: int

    unit: ClassVar[Worker]
    resource: ClassVar[Literal["DMA", "multiplier", "LSU"]]

    @abstractmethod
    def cost(self) -> Cost: ...

    @abstractmethod
    def emit(self, cursor: Cursor, calls: Calls, out: Listing) -> None:
        """Its routine, which does the next tile. It may change t0-t3, a0-a7, s1-s6 and the vector registers."""

    def begin(self, out: Listing) -> None:
        """Before the loop."""

    def support(self) -> list[str]:
        """Routines that it calls, and that other statements may share."""
        return []

    @property
    def scratch_bytes(self) -> int:
        return 0
