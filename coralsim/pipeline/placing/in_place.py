"""Where the core would make a copy only to pass over it once, the statement works on the tensor itself."""

from collections import Counter
from collections.abc import Iterator

from coralsim.errors import CoralsimError
from coralsim.pipeline.language.statements import Copy, Matmul, Statement
from coralsim.pipeline.language.steps import Steps
from coralsim.pipeline.language.storage import Window


def needless_copies(steps: Steps) -> Iterator[tuple[Copy, Statement]]:
    """Each with the one other statement that uses its buffer."""
    uses = Counter(window.storage for statement in steps.statements for window in statement.windows)
    for copy in steps.copies:
        buffer, tensor = copy.in_dtcm.storage, copy.in_dram.storage
        other = steps.readers[buffer][0] if copy.is_load else steps.writer[buffer]
        if (
            uses[buffer] == 2
            and not isinstance(other, Copy)
            and steps.depth[other] == steps.depth[copy] == steps.depth[buffer]
            and copy.in_dram.spans == copy.in_dtcm.spans == buffer.spans
            # Stores to one tensor must keep their order.
            and (not copy.is_padded if copy.is_load else uses[tensor] == 1)
            and all(_suits(other, Window(tensor, each.spans)) for each in other.windows if each.storage is buffer)
        ):
            yield copy, other


def _suits(statement: Statement, window: Window) -> bool:
    """Whether it is still a matrix there. Taps run on from one row into the next."""
    try:
        has_gaps = window.rows.strides[0] != window.columns.size * window.storage.item_bytes
    except CoralsimError:
        return False
    return not (has_gaps and isinstance(statement, Matmul) and statement.taps > 1)
