"""What the machine makes of one statement: which unit does it, at what cost, and with what code."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Literal, NamedTuple, TypeVar

from coralsim.compiler.planning.nest import Work, Worker
from coralsim.compiler.targets import Target
from coralsim.compiler.targets.dma import RingDma
from coralsim.config import Region
from coralsim.pipeline.code.cursors import Cursor
from coralsim.pipeline.code.writer import Writer
from coralsim.pipeline.language.statements import Statement
from coralsim.pipeline.language.steps import Steps
from coralsim.pipeline.language.storage import Storage, Window

Kind = TypeVar("Kind", bound=Statement, covariant=True)

CYCLES_PER_CALL = 55


class Cost(NamedTuple):
    """`least` is for the whole run, and is never more than the statement holds its resource for."""

    unit: Worker
    work: Work
    resource: Literal["DMA", "multiplier", "LSU"]
    least: int
    macs: int = 0


class Context(NamedTuple):
    """What the code of every statement of a loop depends on."""

    steps: Steps
    target: Target
    regions: Mapping[Storage, Region]
    """Of the tensors."""
    dma: RingDma | None
    """If the machine has one that a loop can run ahead in."""
    room: int
    """The bytes of the DTCM that the buffers leave free."""
    in_place: Mapping[Storage, Storage] = {}
    """The buffers that are left out, each with the tensor that is used in its place."""

    def region_of(self, window: Window) -> Region:
        return self.regions.get(window.storage, self.target.config.dtcm)


@dataclass(frozen=True, eq=False)
class StatementCode(ABC, Generic[Kind]):
    statement: Kind
    context: Context

    @cached_property
    def windows(self) -> list[Window]:
        """The statement's own, where they really lie."""
        in_place = self.context.in_place
        return [Window(in_place[e.storage], e.spans) if e.storage in in_place else e for e in self.statement.windows]

    @abstractmethod
    def cost(self) -> Cost: ...

    @abstractmethod
    def emit(self, build: Writer, cursor: Cursor) -> None:
        """Its routine, which does the present tile and advances the cursor."""

    def begin(self, build: Writer) -> None:
        """Before the loop."""

    @property
    def scratch_bytes(self) -> int:
        return 0
