"""What a machine's plug-ins add to it together, once it is certain that they fit it and each other."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from coralsim.config.settings import SETTINGS, Setting, Value
from coralsim.errors import CoralsimError
from coralsim.hardware.declarations import Variable
from coralsim.hardware.instructions import Declared
from coralsim.hardware.plugin import Plugin, Source, load_plugin
from coralsim.isa.row import Row
from coralsim.isa.table import BY_MNEMONIC, replacing_rows

Kind = TypeVar("Kind")

# A micro-op has nine bits in which to say which instruction it is of.
MOST_INSTRUCTIONS = 500


class Additions:
    def __init__(self, plugins: tuple[Plugin, ...]) -> None:
        self.plugins = plugins
        self.settings = {each.key: each for each in self._named(Setting, "the setting")}
        self.variables = {each.name: each for each in self._named(Variable, "the variable")}
        self.instructions = {each.row.mnemonic: each for each in self._named(Declared, "the instruction")}
        self.csrs = {name: each.number for name, each in self.variables.items() if each.number is not None}
        if taken := self.settings.keys() & SETTINGS.keys():
            raise CoralsimError(f"a plug-in adds the setting {min(taken)}, which the machine has already")
        if len(self.instructions) > MOST_INSTRUCTIONS:
            raise CoralsimError(f"plug-ins may add {MOST_INSTRUCTIONS} instructions, not {len(self.instructions)}")
        for each in self.instructions.values():
            for given in (each.latency, each.interval):
                if isinstance(given, Setting):
                    self.settings.setdefault(given.key, given)
        self._fitted: set[frozenset[str]] = set()
        self._rows: dict[tuple[Value, ...], tuple[Row, ...]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return additions_of, (self.plugins, ())

    def _named(self, kind: type[Kind], what: str) -> list[Kind]:
        owners: dict[str, tuple[Plugin, Kind]] = {}
        for plugin in self.plugins:
            for each in plugin.all(kind):
                first, known = owners.setdefault(name := _name(each), (plugin, each))
                if known is not each:
                    whose = f"{plugin.name} declares {what} {name} twice"
                    raise CoralsimError(
                        whose if first is plugin else f"{first.name} and {plugin.name} both declare {what} {name}"
                    )
        return [each for _, each in owners.values()]

    def owner(self, declaration: object) -> Plugin:
        return next(plugin for plugin in self.plugins if any(each is declaration for each in plugin.declarations))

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
        """The same objects for the same values, as the decoder keeps what it works out for each row for good."""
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


_additions = lru_cache(64)(Additions)
