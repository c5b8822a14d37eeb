"""A complete, validated set of settings, from a preset or a machine file."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coralsim.config.extensions import ENGINES, ZVT_0_3, Extension, macros_of, march_of, misa_of
from coralsim.config.presets import DEFAULT_PRESET, DESCRIPTIONS, PRESETS, presets_with
from coralsim.config.regions import Region, memory_map
from coralsim.config.settings import MIB, SETTINGS, Setting, Source, Value, find_setting
from coralsim.errors import CoralsimError, suggest
from coralsim.files import note_input
from coralsim.text import text_of_file

if TYPE_CHECKING:
    from coralsim.hardware.additions import Additions
    from coralsim.hardware.plugin import Plugin
    from coralsim.hardware.plugin import Source as PluginSource

# Settings carry their machine's plug-ins under this key, once `with_plugins` has loaded them. No file can give that.
PLUGINS = "<plug-ins>"
FILE_VERSION = 1
LARGEST_FILE = MIB


class Config(Mapping[str, Any]):
    """An immutable mapping from every setting's key to its value: `config["dram.latency"]`.

    Two are equal if they have the same extensions, plug-ins and values.
    """

    def __init__(self, preset: str = DEFAULT_PRESET, settings: Mapping[str, object] | None = None) -> None:
        if preset not in PRESETS:
            hint = suggest(preset, PRESETS) or f"; the presets are {', '.join(PRESETS)}"
            raise CoralsimError(f"there is no preset {preset!r}{hint}")
        self.preset = preset
        settings = dict(settings or {})
        self.table = table = settings_table(settings)
        self.additions = _additions_in(settings)
        self._loaded = {PLUGINS: settings.pop(PLUGINS)} if self.additions else {}
        chosen = {}
        for key, given in settings.items():
            setting = find_setting(key, table)
            chosen[setting.key] = setting.validate(given)
        fixed = {key: each.default for key, each in table.items() if not each.follows} | PRESETS[preset]
        values = fixed | chosen
        self._values = {key: values[key if key in values else each.follows] for key, each in table.items()}
        self._changes = {key: values[key] for key in table if key in chosen and values[key] != fixed.get(key)}
        self.extension_names = frozenset(each.name for each in self.extensions)
        for key in self._changes:
            if not self.takes(key):
                raise CoralsimError(
                    f"{key} sets a part that the preset {preset} lacks; "
                    f"it is a setting of {presets_with(SETTINGS[key].needs)}"
                )
        self.regions = memory_map(
            self["itcm.size"], self["dtcm.base"], self["dtcm.size"], self["extmem.size"], self["ddr.size"]
        )
        self.itcm, self.dtcm, self.extmem, self.ddr = self.regions
        if self.itcm.end > self.dtcm.start:
            raise CoralsimError(
                f"the ITCM ends at {self.itcm.end:#x}, past the start of the DTCM at {self.dtcm.start:#x}: "
                f"set dtcm.base={self.itcm.end:#x} or more"
            )
        self.plugins: tuple[Plugin, ...] = self.additions.plugins if self.additions else ()
        if self["dma_core.enabled"]:
            from coralsim.hardware.additions import with_dma_core

            self.additions = with_dma_core(self.plugins)
        self.added_rows = self.additions.rows(self) if self.additions else ()
        if self.additions:
            self.additions.check_fit(self.extension_names, self.csrs)
            self.additions.check_devices(self, self.regions)

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Config) and (self.extension_names, self.plugins) != (other.extension_names, other.plugins):
            return False
        return super().__eq__(other)

    def __hash__(self) -> int:
        return hash((self.extension_names, *self._values.values()))

    def __repr__(self) -> str:
        return f"Config({self.preset!r}, {self.changes!r})"

    @property
    def changes(self) -> dict[str, Value]:
        """The settings that differ from the preset."""
        return dict(self._changes)

    @property
    def extensions(self) -> tuple[Extension, ...]:
        older = (ZVT_0_3,) if self["zvt.version"] == 0.3 else ()
        return (*DESCRIPTIONS[self.preset].extensions, *older)

    def has(self, extension: str) -> bool:
        """Whether the core has an extension such as `Zbb`."""
        return extension in self.extension_names

    @property
    def has_engines(self) -> bool:
        """Whether it has the article's engine CSRs, matrix engine and DMA bursts."""
        return self.has(ENGINES.name)

    @property
    def units(self) -> tuple[str, ...]:
        """The units that work beside the core, as reports name them."""
        return "vector", *["matrix"] * self.has_engines, *["zvt"] * self.has("Zvt"), "dma"

    @property
    def dma_outruns_core(self) -> bool:
        """Whether its DMA makes bursts. One that does not is slower than a copy by the core."""
        return self.has_engines

    @property
    def is_chip(self) -> bool:
        """Whether it has only what upstream builds, so that the errata of the RTL bite."""
        return not self.has_engines

    @property
    def has_measured_errata(self) -> bool:
        """Whether those of them that upstream has since fixed bite too."""
        return self.is_chip and self["core.revision"] == "measured"

    @property
    def largest_preset(self) -> str:
        """The preset of this kind that has the largest TCMs."""
        return DESCRIPTIONS[self.preset].largest

    @property
    def march(self) -> str:
        return march_of(self.extensions)

    @property
    def misa(self) -> int:
        return misa_of(self.extensions)

    @property
    def macros(self) -> dict[str, int]:
        """What the preprocessor predefines for this machine, in assembly and in C."""
        return dict.fromkeys(ENGINES.macros, 0) | macros_of(self.extensions)

    @property
    def csrs(self) -> dict[str, int]:
        """The number of each CSR that it has, by name."""
        return DESCRIPTIONS[self.preset].csrs

    def takes(self, key: str) -> bool:
        """Whether it has the part that a setting belongs to."""
        return not self.table[key].needs or self.has(self.table[key].needs)

    def source_of(self, key: str) -> Source:
        """Where the preset's value of a setting comes from."""
        own = DESCRIPTIONS[self.preset].settings
        return own[key][1] if key in own else self.table[key].source

    def with_settings(self, settings: Mapping[str, object]) -> "Config":
        return Config(self.preset, {**self.changes, **self._loaded, **settings})

    def on_preset(self, preset: str, without: Collection[str] = ()) -> "Config":
        """Another preset with the same plug-ins and changes, but for those of the settings `without`."""
        return Config(preset, {key: value for key, value in self.changes.items() if key not in without} | self._loaded)

    def region_at(self, address: int, size: int = 1) -> Region | None:
        """The region that holds all `size` bytes at `address`."""
        return next((region for region in self.regions if region.holds(address, size)), None)

    def region_of_section(self, name: str) -> Region | None:
        """Where a section such as `.data` or `.text.startup` goes."""
        stem = "." + name.removeprefix(".").partition(".")[0]
        return next((region for region in self.regions if stem in region.sections), None)

    def to_toml(self) -> str:
        """A machine file that gives this configuration."""
        lines = [f"version = {FILE_VERSION}", f'base = "{self.preset}"']
        lines += [f"{key} = {json.dumps(value)}" for key, value in self.changes.items()]
        return "\n".join(lines) + "\n"


def with_plugins(settings: Mapping[str, object], sources: "Collection[PluginSource]") -> dict[str, Any]:
    """The settings, with these plug-ins beside any that they have. This runs the files."""
    if not sources:
        return dict(settings)
    from coralsim.hardware.additions import additions_of

    earlier = _additions_in(settings)
    return {**settings, PLUGINS: additions_of(earlier.plugins if earlier else (), sources)}


def _additions_in(settings: Mapping[str, object]) -> "Additions | None":
    if PLUGINS not in settings:
        return None
    from coralsim.hardware.additions import Additions

    return additions if isinstance(additions := settings[PLUGINS], Additions) else None


def settings_table(settings: Mapping[str, object]) -> Mapping[str, Setting]:
    """The machine's own settings, and those of the plug-ins among `settings`."""
    additions = _additions_in(settings)
    return SETTINGS | additions.settings if additions else SETTINGS


def load_config(
    machine: str | os.PathLike[str] | Config | None = None,
    settings: Mapping[str, object] | None = None,
    *,
    plugins: "Collection[PluginSource]" = (),
) -> Config:
    """The configuration of a preset's name or a machine file's path, with `settings` and `plugins` on top."""
    inherited = machine._loaded if isinstance(machine, Config) and plugins else {}
    settings = with_plugins({**inherited, **(settings or {})}, plugins)
    if isinstance(machine, Config):
        return machine.with_settings(settings) if settings else machine
    name = DEFAULT_PRESET if machine is None else os.fspath(machine)
    if name.lower() in PRESETS or not (name.lower().endswith(".toml") or os.sep in name or Path(name).is_file()):
        return Config(name.lower(), settings)
    note_input(name)
    try:
        with Path(name).open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise CoralsimError(f"{name}: cannot read the machine file: {error.strerror}") from None
    return parse_machine_file(content, name, settings)


def parse_machine_file(content: bytes, name: str, settings: Mapping[str, object]) -> Config:
    """The machine that the file describes, with `settings` on top. `name` stands for the file in messages."""
    try:
        preset, from_file = _settings_in(content, settings_table(settings))
    except CoralsimError as error:
        raise CoralsimError(f"{name}: {error}") from None
    return Config(preset, {**from_file, **settings})


def parse_assignments(assignments: Iterable[str], table: Mapping[str, Setting] = SETTINGS) -> dict[str, Value]:
    """Validate `KEY=VALUE` texts. The last value of a key wins."""
    settings = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise CoralsimError(f"{assignment!r} is not KEY=VALUE, as in dram.latency=40")
        setting = find_setting(key, table)
        settings[setting.key] = setting.validate(text)
    return settings


def _settings_in(machine_file: bytes, known: Mapping[str, Setting]) -> tuple[str, dict[str, Value]]:
    import tomllib

    if len(machine_file) > LARGEST_FILE:
        raise CoralsimError("a machine file may have at most 1 MiB")
    try:
        # Text pasted from a web page has non-breaking spaces.
        table = tomllib.loads(text_of_file(machine_file, "it").replace("\N{NO-BREAK SPACE}", " "))
    except (ValueError, RecursionError) as error:
        raise CoralsimError(f"not valid TOML: {error}") from None
    if not table:
        raise CoralsimError(f'the machine file is empty; it needs at least a line such as base = "{DEFAULT_PRESET}"')
    version = table.pop("version", 1)
    if str(version) not in ("1", "1.0"):
        raise CoralsimError(
            f"it has version {version!r}, and this coralsim reads machine files of version {FILE_VERSION}: "
            "upgrade coralsim"
        )
    if "plugins" in table or "plugin" in table:
        raise CoralsimError("a plug-in is code, which no machine file may name; give it with --plugin FILE.py")
    preset = Config(str(table.pop("base", DEFAULT_PRESET)).lower()).preset
    settings: dict[str, Value] = {}
    for group, content in table.items():
        entries = content.items() if isinstance(content, dict) else [("", content)]
        for name, given in entries:
            setting = find_setting(f"{group}.{name}" if name else group, known)
            if setting.key in settings:
                raise CoralsimError(f"{setting.key} is set twice; keep one")
            settings[setting.key] = setting.validate(given)
    return preset, settings
