"""Which output section each section of the source joins, and their order in the memory map."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from coralsim.assembler.sections import InputSection
from coralsim.config import Config, Region

HALT, STARTUP, GOT = ".halt", ".startup", ".got"

_FIRST_IN_TEXT = ("._init", ".init", ".text.init")
_MERGED = {"._init": ".text", ".init": ".text", ".srodata": ".rodata", ".sdata": ".data", ".sbss": ".bss"}
_GROUPED = (".tdata", ".tbss", ".init_array", ".fini_array", ".noinit")
_ZERO_FILLED = (".bss", ".tbss", ".extbss", ".ddr_bss", ".noinit")
_WRITABLE = (".data", ".dtcm_data", ".tdata", ".extdata", ".ddr_data", *_ZERO_FILLED)
_NOT_LOADED = (".debug", ".note", ".comment", ".llvm", ".riscv.attributes")
_ALIGNMENT = 16


@dataclass
class OutputSection:
    name: str
    # None for a section that is not loaded.
    region: Region | None
    inputs: list[InputSection] = field(default_factory=list)
    address: int = 0
    size: int = 0

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def alignment(self) -> int:
        least = 1 if self.region is None or self.name == HALT else _ALIGNMENT
        return max(least, *(section.alignment for section in self.inputs))

    @property
    def zero_filled(self) -> bool:
        return all(section.zero_filled for section in self.inputs)

    @property
    def is_code(self) -> bool:
        return any(section.is_code for section in self.inputs)

    @property
    def is_writable(self) -> bool:
        return self.region is not None and self.region.start != 0


def _stem(name: str) -> str:
    stem = "." + name.removeprefix(".").partition(".")[0]
    return _MERGED.get(stem, stem)


def implied_by_name(name: str) -> tuple[str | None, bool]:
    """The flags that a section has by its name alone, and whether it is zero-filled."""
    stem = _stem(name)
    flags = "ax" if stem == ".text" else "a" if stem == ".rodata" else "aw" if stem in _WRITABLE else None
    return "" if name.startswith(_NOT_LOADED) else flags, stem in _ZERO_FILLED


def _destination(section: InputSection, config: Config) -> tuple[str, Region | None]:
    stem = _stem(section.name)
    if region := config.region_of_section(stem):
        return stem, region
    if not section.is_loaded:
        return section.name, None
    if section.name in (HALT, STARTUP):
        return section.name, config.itcm
    if section.is_code:
        return ".text", config.itcm
    is_writable = section.flags is None or "w" in section.flags or section.zero_filled
    return stem if stem in _GROUPED else section.name, config.dtcm if is_writable else config.itcm


def _rank(output: OutputSection) -> tuple[int, int]:
    """Other sections follow the region's own of their kind, but the thread-local ones stay side by side."""
    region = output.region
    if region is None:
        return 1 << 32, 0
    order = [*region.sections]
    order.insert(1, HALT)
    if ".bss" in order:
        order[-1:-1] = ["other data", GOT, ".tdata", ".tbss"]
    else:
        order += ["other data", STARTUP]
    name = output.name if output.name in order or output.zero_filled else "other data"
    return region.start, order.index(name) if name in order else len(order)


def arrange(sections: dict[tuple[str, int], InputSection], config: Config) -> list[OutputSection]:
    """Within an output section, the source's sections keep the order in which they first appear."""
    appearance = {name: index for index, name in enumerate(dict.fromkeys(name for name, _ in sections))}
    keys: Iterable[tuple[str, int]] = sorted(
        sections, key=lambda key: (key[0] not in _FIRST_IN_TEXT, key[0] == ".bss.COMMON", appearance[key[0]], key[1])
    )
    outputs: dict[str, OutputSection] = {}
    for key in keys:
        name, region = _destination(sections[key], config)
        outputs.setdefault(name, OutputSection(name, region)).inputs.append(sections[key])
    return sorted(outputs.values(), key=_rank)
