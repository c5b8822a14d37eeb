"""An observer that lets scalar code sprint, and hears of each run of instructions afterwards."""

from mypy_extensions import i64

from coralsim.events import Observer


class RunListener(Observer):
    """A run has no vector work and no trap, any access is an aligned one to the DTCM, and no engine is busy."""

    def __init__(self, guarded_registers: i64, vets_loads: bool) -> None:
        super().__init__()
        # No instruction of a run writes these x registers.
        self.guarded_registers = guarded_registers
        self.vets_loads = vets_loads

    def takes_runs(self) -> bool:
        """Whether it could hear of the next instructions late, with the hart already past them."""
        raise NotImplementedError

    def takes_load(self, address: i64, size: i64) -> bool:
        """If it `vets_loads`, whether this one may be part of a run."""
        return True

    def on_run(self, start: i64, count: i64, first_access: i64) -> None:
        """Stands for the events of `count` instructions from `start`. `Addresses.at` numbers their accesses.

        One that listens to stalls must call `CorePipeline.pass_step` for each.
        """
        raise NotImplementedError
