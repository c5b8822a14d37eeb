"""The machines, each described once."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from coralsim.config.extensions import CHIP, CORE, ENGINES, ZVT, Extension
from coralsim.config.settings import KIB, MIB, Source, Value
from coralsim.text import listed


class Preset(NamedTuple):
    name: str
    extensions: tuple[Extension, ...]
    # The settings whose defaults are not those of their own rows, each with where the value comes from.
    settings: Mapping[str, tuple[Value, Source]]
    # The same machine with the largest TCMs.
    largest: str

    def has(self, extension: str) -> bool:
        return any(each.name == extension for each in self.extensions)

    @property
    def csrs(self) -> dict[str, int]:
        return {name: number for each in self.extensions for name, number in each.csrs.items()}


_HIGHMEM: dict[str, tuple[Value, Source]] = {
    "itcm.size": (MIB, "RTL"),
    "dtcm.base": (0x100000, "RTL"),
    "dtcm.size": (MIB, "RTL"),
}
# Upstream's VmeCoreMini_ITCM8KB_DTCM128KBAxi.
_PRODUCTION: dict[str, tuple[Value, Source]] = {
    "dtcm.base": (0x100000, "RTL"),
    "dtcm.size": (128 * KIB, "RTL"),
    "core.outer_fetch": (False, "RTL"),
}
_HIGH_DMA_CORE: dict[str, tuple[Value, Source]] = {"dma_core.base": (0x202000, "RTL")}
_SOC: dict[str, tuple[Value, Source]] = {
    "dtcm.banks": (1, "RTL"),
    # TlulToSram answers in the next cycle, and the crossbar has no register. The core's bridge, Axi2TLUL, has one.
    "extmem.latency": (2, "assumption"),
    "extmem.bridge_cycles": (1, "assumption"),
    # That of the DMA's registers, which programs poll.
    "device.latency": (6, "assumption"),
    "extmem.jitter": (0, "RTL"),
    "dma.start_cycles": (1, "RTL"),
    "dma.descriptor_cycles": (6, "RTL"),
    "dma.beat_cycles": (7, "RTL"),
    "dma.poll_cycles": (3, "RTL"),
    # Through the crossbar and the core's AXI port. A third party's trace of the SoC has 6 to 9.
    "dma.tcm_latency": (6, "assumption"),
}

_TABLE = (
    Preset("coralnpu", (*CORE, ENGINES), {}, "coralnpu-highmem"),
    Preset("coralnpu-highmem", (*CORE, ENGINES), _HIGHMEM, "coralnpu-highmem"),
    Preset("chip", (*CORE, CHIP), _SOC, "chip-highmem"),
    Preset("chip-highmem", (*CORE, CHIP), _SOC | _HIGHMEM | _HIGH_DMA_CORE, "chip-highmem"),
    Preset("chip-vme", (*CORE, CHIP, ZVT), _SOC | _HIGHMEM | _HIGH_DMA_CORE, "chip-vme"),
    Preset("chip-vme-prod", (*CORE, CHIP, ZVT), _SOC | _PRODUCTION | _HIGH_DMA_CORE, "chip-vme"),
)

DEFAULT_PRESET = "coralnpu"
DESCRIPTIONS: dict[str, Preset] = {preset.name: preset for preset in _TABLE}
PRESETS: dict[str, dict[str, Value]] = {
    preset.name: {key: value for key, (value, _) in preset.settings.items()} for preset in _TABLE
}


def presets_with(extension: str) -> str:
    """Their names in words, for a message."""
    return _names(lambda preset: preset.has(extension))


def presets_with_csr(number: int) -> str:
    """The presets that have this CSR, for a message. It is empty if none does."""
    return _names(lambda preset: number in preset.csrs.values())


def _names(chosen: Callable[[Preset], bool]) -> str:
    return listed(preset.name for preset in _TABLE if chosen(preset))
