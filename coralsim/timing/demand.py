"""What one execution of an instruction asks of the pipeline, wherever in the program that stands."""

from typing import final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from coralsim.timing.access import Access
from coralsim.timing.state import EMPTY


@final
@mypyc_attr(acyclic=True)
class Demand:
    def __init__(self) -> None:
        # Where it went, unless to the next instruction.
        self.target: i64 = EMPTY
        # Whether fetch went elsewhere, and must start again.
        self.redirects = False
        # A trapping instruction starts no work in any unit.
        self.trapped = False
        # Its time in the divider or the float unit.
        self.cycles: i64 = EMPTY
        self.access: Access | None = None
        self.uops = vec[i64]()
        # Whether those are stand-ins for what `Deferred` holds.
        self.is_deferred = False
