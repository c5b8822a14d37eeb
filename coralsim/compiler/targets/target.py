"""A machine, as the planner and the kernels see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from coralsim.compiler.builder import ZERO, Builder, Scalar
from coralsim.compiler.graph.tensor import DType
from coralsim.compiler.targets.copying import CoreMover
from coralsim.compiler.targets.dma import BeatDma, BurstDma
from coralsim.compiler.targets.dma_core import PassDma
from coralsim.compiler.targets.engine import wait_while_busy
from coralsim.compiler.targets.movers import Dma
from coralsim.config import Config
from coralsim.engines.matrix import peak_macs
from coralsim.isa import csrs

Multiplier = Literal["vector unit", "Zvt unit", "matrix engine"]

# Two multipliers of four 32-bit lanes, and a tile's edge squared.
_VECTOR_MACS, _ZVT_MACS = 8, 256


@dataclass(frozen=True, eq=False)
class Target:
    config: Config
    multipliers: tuple[Multiplier, ...]
    """The fastest first."""
    peak_macs: float
    """Of the fastest, in a cycle, into 32-bit sums."""
    core: CoreMover
    dma: Dma
    busy_csrs: tuple[str, ...] = ()
    """Beside its DMA's, the status of each unit that other firmware may have left running."""
    kept_csrs: tuple[int, ...] = ()
    """Those that generated code changes, and that other firmware relies on."""
    other_dmas: tuple[Dma, ...] = ()
    """A plan may use one of these in place of `dma`."""

    @property
    def most_macs(self) -> float:
        """No kernel makes more in a cycle. Products that stay 16 bits wide have twice the lanes."""
        return max(self.peak_macs, 2 * _VECTOR_MACS)

    def peak(self, types: Sequence[DType]) -> float:
        """The most MACs in a cycle, of factors of these types."""
        if (size := max(each.itemsize for each in types)) == 1:
            return self.most_macs
        return _ZVT_MACS / size if "Zvt unit" in self.multipliers else _VECTOR_MACS

    @property
    def switch_on(self) -> list[str]:
        """Assembly that readies the units for routines. It changes t0."""
        units = 0x20002200 if "Zvt unit" in self.multipliers else 0x2200
        # The chip cannot load whole registers before it has had a type.
        return [f"li t0, {units:#x}", "csrs mstatus, t0", "csrwi vxrm, 0", "vsetivli zero, 1, e8, m1, ta, ma"]

    def save_state(self, build: Builder, place: Scalar) -> None:
        """Before generated code runs inside other firmware. `place` has a word for each of `kept_csrs`."""
        for mover in self.dma, *self.other_dmas:
            mover.emit_take_over(build)
        for status in self.busy_csrs:
            wait_while_busy(build, status)
        for index, csr in enumerate(self.kept_csrs):
            build.store_scalar("sw", build.scalar("csrrs", csr, ZERO), place, 4 * index)

    def restore_state(self, build: Builder, place: Scalar) -> None:
        for index, csr in enumerate(self.kept_csrs):
            build.do("csrrw", ZERO, csr, build.load_scalar("lw", place, 4 * index))


@cache
def target_of(config: Config) -> Target:
    core = CoreMover(config)
    if config.has_engines:
        kept = csrs.DMA_DESC_ADDR, csrs.DMA_COMPLETED, csrs.KISA, *range(csrs.KSCM_ADDR_A, csrs.KSCM_STRIDE_O + 1)
        units: tuple[Multiplier, ...] = "matrix engine", "vector unit"
        return Target(config, units, peak_macs(config), core, BurstDma(config), ("MATRIX_STATUS",), kept)
    others = (PassDma(config),) if config["dma_core.enabled"] else ()
    if config.has("Zvt"):
        return Target(config, ("Zvt unit", "vector unit"), _ZVT_MACS, core, BeatDma(config), other_dmas=others)
    return Target(config, ("vector unit",), _VECTOR_MACS, core, BeatDma(config), other_dmas=others)
