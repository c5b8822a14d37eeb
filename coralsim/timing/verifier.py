"""A second model that takes no shortcut, to hold the memo against.

It is never loaded from the memo, so it shows a field that `record` leaves out. It makes each vector demand anew from
the hart, so it shows a key that leaves something out. And it steps through every cycle and every byte.
"""

from collections.abc import Mapping
from typing import Final, final

from mypy_extensions import i64

from coralsim.core.code import Code
from coralsim.errors import MemoMismatch
from coralsim.timing.buses import Buses
from coralsim.timing.demands import Demands, is_trap
from coralsim.timing.model import Interval, Model
from coralsim.timing.operation import Operation, Operations
from coralsim.timing.run import Run, play
from coralsim.timing.tape import Tape


@final
class Verifier:
    def __init__(self, config: Mapping[str, int], code: Code, operations: Operations) -> None:
        self._operations: Final = operations
        self._model: Final = Model(config, code, Buses(config))
        self._model.skips_quiet_cycles = False

    def adopt(self, model: Model) -> None:
        """After an interrupt, a sleep or a restore."""
        self._model.record(Tape(model.save()))

    def dispatch(self, operation: Operation, key: i64, demands: Demands) -> None:
        is_vector = operation.has_uops and not is_trap(key)
        demand = demands.vector_demand(operation, False) if is_vector else demands.demand(operation, key)
        self._model.dispatch(operation, demand)

    def wait(self, run: Run, usual: i64, operation: Operation, claimed: Interval, demands: Demands) -> None:
        model, found = self._model, Interval()
        play(model, self._operations, demands, run, usual, found)
        model.wait(operation, found)
        if found.summary() != claimed.summary():
            raise MemoMismatch(
                f"at {model.next_pc:#x} the memo has {claimed.summary()}, and the model {found.summary()}"
            )
