"""What a machine's plug-ins add to it together, once it is certain that they fit it and each other."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from coralsim.config.devices import DEVICES
from coralsim.config.regions import Region
from coralsim.config.settings import SETTINGS, Setting, Value
from coralsim.errors import CoralsimError
from coralsim.hardware.declarations import Variable, value_of
from coralsim.hardware.devices import DeviceType
from coralsim.hardware.dma_core import DmaCore
from coralsim.hardware.instructions import Declared
from coralsim.hardware.kernels import Offer
from coralsim.hardware.plugin import Plugin, Source, load_plugin
from coralsim.isa.row import Row
from coralsim.isa.table import BY_MNEMONIC, replacing_rows

Kind = TypeVar("Kind")

# A micro-op has nine bits in which to say which instruction it is of.
MOST_INSTRUCTIONS = 500
MOST_DEVICES = 16
MOST_OUTSTANDING = 1024


class Additions:
    def __init__(self, plugins: tuple[Plugin, ...], built_in: tuple[Plugin, ...] = ()) -> None:
        self.plugins = plugins
        self.built_in = built_in
        self.settings = {each.key: each for each in self._named(Setting, "the setting")}
        self.variables = {each.name: each for each in self._named(Variable, "the variable")}
        self.instructions = {each.row.mnemonic: each for each in self._named(Declared, "the instruction")}
        self.devices = {each.name: each for each in self._named(DeviceType, "the device")}
        self.kernels = [each for plugin in plugins for each in plugin.all(Offer)]
        self.csrs = {name: each.number for name, each in self.variables.items() if each.number is not None}
        if taken := self.settings.keys() & SETTINGS.keys():
            raise CoralsimError(f"a plug-in adds the setting {min(taken)}, which the machine has already")
        if len(self.instructions) > MOST_INSTRUCTIONS:
            raise CoralsimError(f"plug-ins may add {MOST_INSTRUCTIONS} instructions, not {len(self.instructions)}")
        if len(self.devices) > MOST_DEVICES:
            raise CoralsimError(f"plug-ins may add {MOST_DEVICES} devices, not {len(self.devices)}")
        for each in (*self.instructions.values(), *self.devices.values()):
            for given in vars(each).values():
                if isinstance(given, Setting) and given.key not in SETTINGS:
                    self.settings.setdefault(given.key, given)
        self._fitted: set[frozenset[str]] = set()
        self._rows: dict[tuple[Value, ...], tuple[Row, ...]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return with_dma_core if self.built_in else _additions, (self.plugins,)

    def _named(self, kind: type[Kind], what: str) -> list[Kind]:
        owners: dict[str, tuple[Plugin, Kind]] = {}
        for plugin in (*self.built_in, *self.plugins):
            for each in plugin.all(kind):
                first, known = owners.setdefault(name := _name(each), (plugin, each))
                if known is not each:
                    whose = f"{plugin.name} declares {what} {name} twice"
                    raise CoralsimError(
                        whose if first is plugin else f"{first.name} and {plugin.name} both declare {what} {name}"
                    )
        return [each for _, each in owners.values()]

    def owner(self, declaration: object) -> Plugin:
        everyone = (*self.built_in, *self.plugins)
        return next(plugin for plugin in everyone if any(each is declaration for each in plugin.declarations))

    def credit(self, declaration: object) -> str:
        """Its owner, as the assumptions of a result name that."""
        owner = self.owner(declaration)
        return owner.name if owner in self.built_in else f"plug-in {owner.name}"

    def symbols(self, values: Mapping[str, Value]) -> dict[str, int]:
        """What assembly knows by name: the CSRs, and the addresses and lines of the devices."""
        symbols = dict(self.csrs)
        for device in self.devices.values():
            base = value_of(device.base, values)
            parts = {"base": base, "line": device.line} | {
                name: base + each.offset for name, each in device.registers.items()
            }
            symbols |= {device.symbol(name): value for name, value in parts.items()}
        return symbols

    def check_devices(self, values: Mapping[str, Value], regions: Iterable[Region]) -> None:
        taken = [(f"the {each.name}", each.start, each.size) for each in regions] + [each[:3] for each in DEVICES]
        lines: dict[int, str] = {}
        for name, device in self.devices.items():
            base, whose = value_of(device.base, values), f"the device {name}"
            remedy = f"; set {device.base.key}" if isinstance(device.base, Setting) else ""
            if base % 4 or not 0 <= base <= (1 << 32) - device.size:
                raise CoralsimError(f"{whose} is at {base:#x}, and a base is a multiple of 4 within 32 bits{remedy}")
            for other, start, size in taken:
                if base < start + size and start < base + device.size:
                    raise CoralsimError(f"{whose}, at {base:#x}, overlaps {other}, at {start:#x}{remedy}")
            taken.append((whose, base, device.size))
            if device.line and lines.setdefault(device.line, name) != name:
                raise CoralsimError(f"{whose} and the device {lines[device.line]} both have the line {device.line}")
            if not 1 <= value_of(device.outstanding, values) <= MOST_OUTSTANDING:
                raise CoralsimError(f"{whose} may have from 1 to {MOST_OUTSTANDING:,} beats outstanding")

    def check_fit(self, extensions: frozenset[str], csrs: Mapping[str, int]) -> None:
        """Against a machine with these extensions and CSRs."""
        if extensions in self._fitted:
            return
        table = (BY_MNEMONIC | replacing_rows(extensions)).values()
        earlier = [(row, row.mask, row.mnemonic) for row in table if row.extension in extensions]
        for each in self.instructions.values():
            row, mask, name = each.row, each.row.mask, f"{each.row.mnemonic} of {self.owner(each).name}"
            for other, other_mask, other_name in earlier:
                if (row.match ^ other.match) & mask & other_mask == 0:
                    raise CoralsimError(
                        f"the encoding of {name} overlaps that of {other_name}: {row.match | other.match:#010x} would "
                        "be both. RISC-V keeps the opcodes 0001011, 0101011, 1011011 and 1111011 for custom use"
                    )
            earlier.append((row, mask, name))
        taken = dict(csrs)
        for name, number in self.csrs.items():
            for other_name, other_number in taken.items():
                if number == other_number or name.lower() == other_name.lower():
                    raise CoralsimError(f"the CSR {name} ({number:#x}) clashes with {other_name} ({other_number:#x})")
            taken[name] = number
        self._fitted.add(extensions)

    def rows(self, values: Mapping[str, Value]) -> tuple[Row, ...]:
        """The added rows of the table. Equal values give the same objects, because the decoder caches by row."""
        key = tuple(values[each] for each in self.settings)
        if key not in self._rows:
            units = list(dict.fromkeys(each.unit for each in self.instructions.values()))
            declared = enumerate(self.instructions.values())
            self._rows[key] = tuple(each.timed_row(index, units.index(each.unit), values) for index, each in declared)
        return self._rows[key]


def _name(declaration: object) -> str:
    if isinstance(declaration, Setting):
        return declaration.key
    return declaration.row.mnemonic if isinstance(declaration, Declared) else str(vars(declaration)["name"])


def additions_of(earlier: tuple[Plugin, ...], sources: Collection[Source] | Source) -> Additions:
    listed: Iterable[Source] = (
        sources if isinstance(sources, Collection) and not isinstance(sources, str) else [sources]
    )
    return _additions(tuple(dict.fromkeys((*earlier, *map(load_plugin, listed)))))


@lru_cache(64)
def _additions(plugins: tuple[Plugin, ...]) -> Additions:
    return Additions(plugins)


@lru_cache(64)
def with_dma_core(plugins: tuple[Plugin, ...]) -> Additions:
    return Additions(plugins, (load_plugin(DmaCore),))
