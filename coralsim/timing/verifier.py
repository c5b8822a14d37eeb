"""A second model that takes no shortcut, to hold the memo against.

It is never loaded from the memo, so it shows a field that `record` leaves out. It makes each vector demand anew from
the hart and with no stand-in, so it shows a key that leaves something out. And it steps through every cycle and byte.
"""

from collections.abc import Mapping
from typing import Final, final

from mypy_extensions import i64

from coralsim.core.code import Code
from coralsim.errors import MemoMismatch
from coralsim.timing.demands import Demands, is_trap
from coralsim.timing.model import Interval, Model
from coralsim.timing.operation import Operation, Operations
from coralsim.timing.run import Player, Run
from coralsim.timing.tape import Tape


@final
class Verifier:
    def __init__(
        self, config: Mapping[str, int], code: Code, operations: Operations, demands: Demands, run: Run
    ) -> None:
        model = Model(config, code)
        model.skips_quiet_cycles = False
        self._model: Final = model
        self._demands: Final = demands
        self._player: Final = Player(model, operations, demands, run)

    def adopt(self, model: Model) -> None:
        """After an interrupt, a sleep or a restore."""
        self._model.record(Tape(model.save()))

    def dispatch(self, operation: Operation, key: i64) -> None:
        is_vector = operation.has_uops and not is_trap(key)
        demand = self._demands.whole_demand(operation) if is_vector else self._demands.demand(operation, key)
        self._model.dispatch(operation, demand)

    def wait(self, usual: i64, operation: Operation, claimed: Interval) -> None:
        model, found = self._model, Interval()
        model.deferred.begin_leg()
        self._player.begin(usual)
        self._player.play(usual, operation, found)
        if found.summary() != claimed.summary():
            raise MemoMismatch(
                f"at {model.next_pc:#x} the memo has {claimed.summary()}, and the model {found.summary()}"
            )
