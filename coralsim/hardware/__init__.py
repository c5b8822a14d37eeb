"""What a plug-in imports to add hardware to the machine. `docs/plugins.md` is its manual."""

from coralsim.hardware.declarations import csr, setting, state
from coralsim.hardware.devices import Bus, Device, JobError, register
from coralsim.hardware.instructions import Trap, instruction
from coralsim.hardware.kernels import kernel
from coralsim.hardware.plugin import Plugin, PluginError, load_plugin

__all__ = [
    "Bus",
    "Device",
    "JobError",
    "Plugin",
    "PluginError",
    "Trap",
    "csr",
    "instruction",
    "kernel",
    "load_plugin",
    "register",
    "setting",
    "state",
]
