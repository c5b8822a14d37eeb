"""How much of each unit and each memory a run used, and where that puts it on the roofline."""

from collections.abc import Iterable
from dataclasses import dataclass

from coralsim.config import Config
from coralsim.engines.arbiter import LINE_BYTES
from coralsim.engines.matrix import peak_macs
from coralsim.isa import kinds
from coralsim.isa.traits import LANES
from coralsim.isa.vtype import VLEN
from coralsim.memory.memory import REGION_NAMES
from coralsim.profile.recording.meter import Meter
from coralsim.profile.recording.sites import Site
from coralsim.profile.timeline import Time

DRAM_REGIONS = ("EXTMEM", "DDR")
STORES = (kinds.STORE, kinds.FLOAT_STORE, kinds.VECTOR_STORE, kinds.TILE_STORE)

# The vector unit has two integer multipliers and two float units, each one register wide. Two multiply-adds take all
# six read ports, so that is the most that it starts in a cycle.
_VECTOR_BITS_A_CYCLE = 2 * VLEN
# Zvt's array does 256 MACs a cycle on bytes, and fewer on wider elements.
_ZVT_BITS_A_CYCLE = 256 * 8
_SCALAR_ARITHMETIC = (
    kinds.ALU, kinds.MULTIPLY, kinds.DIVIDE,
    kinds.FLOAT_ARITHMETIC, kinds.FLOAT_DIVIDE, kinds.FLOAT_SQRT, kinds.FLOAT_COMPARE, kinds.FLOAT_CONVERT,
)  # fmt: skip
# For which a row holds the LSU beyond the memory's latency.
_BUS_CYCLES = 2
# Synchronisation is the limit if overlapping the units perfectly would save this share of the cycles.
_NOTABLE_SLACK = 0.2


@dataclass(frozen=True)
class MacUse:
    """`utilisation` is `macs` over `peak_per_cycle` in every cycle of the profile."""

    macs: int
    peak_per_cycle: float
    utilisation: float


@dataclass(frozen=True)
class DramUse:
    bytes: int
    bytes_per_cycle: float
    peak_bytes_per_cycle: float
    utilisation: float


@dataclass(frozen=True)
class Roofline:
    """For the unit that did most of the operations. With no DRAM traffic, `operations_per_byte` is None."""

    unit: str
    operations: int
    dram_bytes: int
    operations_per_byte: float | None
    ridge: float
    operations_per_cycle: float
    peak_operations_per_cycle: float
    attainable_operations_per_cycle: float
    # The roof above the run, `compute` or `bandwidth`; and what holds it back, one of those or `synchronisation`.
    roof: str
    limit: str


Traffic = dict[str, dict[str, dict[str, int]]]


def traffic_of(sites: Iterable[Site], meter: Meter, config: Config) -> Traffic:
    """Bytes as `[region][agent]["read" or "written"]`."""
    traffic = {
        region: {
            "core": {"read": 0, "written": 0},
            "dma": {"read": meter.dma_read[index], "written": meter.dma_written[index]},
            "matrix": {"read": 0, "written": 0},
        }
        for index, region in enumerate(REGION_NAMES)
    }
    traffic["DTCM"]["matrix"] = {"read": meter.matrix_read, "written": meter.matrix_written}
    for index, region in enumerate(REGION_NAMES if config.additions and config.additions.devices else ()):
        traffic[region]["devices"] = {"read": meter.devices_read[index], "written": meter.devices_written[index]}
    for site in sites:
        for region, count in zip(REGION_NAMES, site.bytes, strict=True):
            traffic[region]["core"]["written" if site.instruction.kind in STORES else "read"] += count
    return traffic


def memory_name(region: str, config: Config) -> str:
    """What is behind a region outside the TCMs."""
    return "SRAM" if region == "EXTMEM" and config.is_chip else "DRAM"


def dma_bytes(traffic: Traffic) -> int:
    return sum(agents["dma"]["written"] for agents in traffic.values())


def dram_use(traffic: Traffic, config: Config, cycles: int) -> DramUse:
    """The peak is that of the DMA's bursts. A burst from DRAM to DRAM counts once, as it pays one latency."""
    by_core, by_dma, by_devices = (
        sum(sum(traffic[region].get(agent, {}).values()) for region in DRAM_REGIONS)
        for agent in ("core", "dma", "devices")
    )
    moved, burst = by_core + by_devices + min(by_dma, dma_bytes(traffic)), config["dma.burst_bytes"]
    peak = burst / (config["dram.latency"] + config["dram.jitter"] / 2 + burst / config["dma.bytes_per_cycle"])
    if not config.dma_outruns_core:
        in_sram, in_ddr = (sum(sum(each.values()) for each in traffic[region].values()) for region in DRAM_REGIONS)
        cycles_a_read = config["extmem.latency" if in_sram >= in_ddr else "dram.latency"] + _BUS_CYCLES
        peak = LINE_BYTES * min(1, config["lsu.outstanding_reads"] / cycles_a_read)
    if by_devices:
        # A device can have several beats under way, so only the width of the bus is sure to bound it.
        peak = LINE_BYTES
    return DramUse(moved, moved / cycles, peak, moved / cycles / peak)


def _is_fused(site: Site) -> bool:
    return site.instruction.row.traits.fused


def _of_vector_unit(sites: list[Site]) -> list[Site]:
    return [site for site in sites if site.elements and not site.array_cycles]


def _lanes(sites: list[Site], bits_a_cycle: int = _VECTOR_BITS_A_CYCLE) -> float:
    """The elements that fit in a cycle, at the mean width of those that these instructions worked on."""
    elements, bits = sum(int(site.elements) for site in sites), sum(int(site.element_bits) for site in sites)
    return bits_a_cycle * elements / bits if bits else bits_a_cycle / 8


def mac_use(sites: list[Site], meter: Meter, config: Config, cycles: int) -> dict[str, MacUse]:
    """A vector multiplication with no addition counts too: it takes the same multiplier."""
    products = [site for site in _of_vector_unit(sites) if _is_fused(site) or "mul" in site.instruction.row.mnemonic]
    units = {
        "matrix": (int(meter.macs), peak_macs(config)),
        "vector": (sum(int(site.elements) for site in products), _lanes(products)),
    }
    if config.has("Zvt"):
        multiplies = [site for site in sites if site.array_cycles]
        units["zvt"] = sum(int(site.elements) for site in multiplies), _lanes(multiplies, _ZVT_BITS_A_CYCLE)
    return {unit: MacUse(macs, peak, macs / peak / cycles) for unit, (macs, peak) in units.items()}


def roofline_of(sites: list[Site], macs: dict[str, MacUse], dram: DramUse, time: Time) -> Roofline:
    """A multiply-add is two operations. Scalar arithmetic is mostly addresses, so it leads only if it is nearly all."""
    scalar = sum(
        (site.executed - site.polled) * (1 + _is_fused(site))
        for site in sites
        if site.instruction.kind in _SCALAR_ARITHMETIC
    )
    vector = _of_vector_unit(sites)
    unit, operations, peak = max(
        *((unit, 2 * use.macs, 2 * use.peak_per_cycle) for unit, use in macs.items() if unit != "vector"),
        ("vector", sum(site.elements * (1 + _is_fused(site)) for site in vector), 2 * _lanes(vector)),
        key=lambda candidate: candidate[1],
    )
    if 10 * operations <= scalar:
        unit, operations, peak = "scalar", scalar, LANES
    intensity = operations / dram.bytes if dram.bytes else None
    ridge = peak / dram.peak_bytes_per_cycle
    under_bandwidth = intensity is not None and intensity < ridge
    return Roofline(
        unit=unit,
        operations=operations,
        dram_bytes=dram.bytes,
        operations_per_byte=intensity,
        ridge=ridge,
        operations_per_cycle=operations / time.total,
        peak_operations_per_cycle=peak,
        attainable_operations_per_cycle=peak if intensity is None else peak * min(intensity / ridge, 1),
        roof="bandwidth" if under_bandwidth else "compute",
        limit=_limit(time),
    )


def _limit(time: Time) -> str:
    """Perfect overlap would leave the longer of compute and transfer. Only waits for an engine can be overlapped."""
    moving = time.transfer + time.hidden
    slack = min(time.total - max(time.compute, moving), time.waiting + time.waiting_on_dma)
    if slack >= _NOTABLE_SLACK * time.total:
        return "synchronisation"
    return "compute" if time.compute >= moving else "bandwidth"
