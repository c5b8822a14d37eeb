"""The machine's description: its extensions, devices, settings, presets, machine files and memory map."""

from coralsim.config.config import Config, load_config, parse_assignments
from coralsim.config.presets import PRESETS
from coralsim.config.regions import Region
from coralsim.config.settings import SETTINGS, Setting, Value, parse_integer

__all__ = [
    "PRESETS",
    "SETTINGS",
    "Config",
    "Region",
    "Setting",
    "Value",
    "load_config",
    "parse_assignments",
    "parse_integer",
]
