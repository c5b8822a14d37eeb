"""Every setting of the machine, declared once: its default, range, meaning and where the default comes from."""

import operator
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple, SupportsIndex

from coralsim.errors import CoralsimError, suggest

Value = int | bool | float | str
Source = Literal["RTL", "article", "assumption", "experiment"]

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

_UNITS = {"": 1, "k": KIB, "m": MIB, "g": GIB}
_INTEGER = re.compile(r"([+-]?)(?:(0x[\da-f_]{1,40}|0b[01_]{1,80})|(\d[\d_]{0,40})\s*(?:([kmg])(?:i?b)?|b)?)")
_SWITCH_WORDS = dict.fromkeys(("true", "on", "yes", "1"), True) | dict.fromkeys(("false", "off", "no", "0"), False)


def parse_integer(text: str) -> int | None:
    """The value of `100`, `1_000`, `0x400` or `32KiB` (K, M and G are powers of 1024). None for anything else."""
    match = _INTEGER.fullmatch(text.strip().lower())
    if not match:
        return None
    sign, prefixed, decimal, unit = match.groups()
    try:
        return int(sign + prefixed, 0) if prefixed else int(sign + decimal) * _UNITS[unit or ""]
    except ValueError:
        return None


class Setting(NamedTuple):
    """One setting. It is a switch if its default is a bool, or one of some choices, or an integer in a closed range."""

    key: str
    default: Value
    source: Source
    meaning: str
    minimum: int = 0
    maximum: int = 1
    multiple_of: int = 1
    power_of_two: bool = False
    # The extension without which it has nothing to set.
    needs: str = ""
    # The setting whose value it has, unless the preset or the user gives it one.
    follows: str = ""
    choices: tuple[Value, ...] = ()

    @property
    def accepted(self) -> str:
        """The accepted values, in words."""
        if isinstance(self.default, bool):
            return "true or false"
        if self.choices:
            return " or ".join(map(str, self.choices))
        span = f"from {self.format(self.minimum)} to {self.format(self.maximum)}"
        if self.power_of_two:
            return f"a power of two {span}"
        return f"a multiple of {self.multiple_of} {span}" if self.multiple_of > 1 else f"an integer {span}"

    def format(self, value: Value) -> str:
        """Spell a value as a user would type it."""
        if isinstance(value, bool | float | str):
            return str(value).lower()
        if self.key.endswith(".base"):
            return hex(value)
        if self.key.endswith(".size"):
            for name, unit in (("GiB", GIB), ("MiB", MIB), ("KiB", KIB)):
                if value % unit == 0:
                    return f"{value // unit}{name}"
        return str(value)

    def validate(self, given: object) -> Value:
        """Return the value that `given`, a value or its text, stands for."""
        words = _SWITCH_WORDS if isinstance(self.default, bool) else {str(each): each for each in self.choices}
        value = words.get(str(given).strip().lower()) if words else self._fit(given)
        if value is None:
            raise CoralsimError(f"{self.key} cannot be {given!r}: it takes {self.accepted}")
        return value

    def _fit(self, given: object) -> int | None:
        if isinstance(given, str):
            value = parse_integer(given)
        elif isinstance(given, float):
            value = int(given) if given.is_integer() else None
        else:
            value = operator.index(given) if isinstance(given, SupportsIndex) and not isinstance(given, bool) else None
        if value is None or not self.minimum <= value <= self.maximum or value % self.multiple_of:
            return None
        return None if self.power_of_two and value & (value - 1) else value


_LONGEST = 100_000

# fmt: off
_TABLE = (
    Setting("itcm.size", 8 * KIB, "RTL", "bytes of instruction memory, at address 0", KIB, 64 * MIB, KIB),
    Setting("dtcm.base", 0x10000, "RTL", "address of the data memory", 0x400, 0x10000000, KIB),
    Setting("dtcm.size", 32 * KIB, "RTL", "bytes of data memory", KIB, 64 * MIB, KIB),
    Setting("dtcm.banks", 4, "article", "DTCM banks; each grants one 16-byte access a cycle", 1, 32, power_of_two=True),
    Setting("dtcm.interleave", 0, "assumption", "bytes after which the next bank follows; 0 gives each bank one range",
            0, 64 * MIB, 16),
    Setting("extmem.size", 4 * MIB, "RTL", "bytes of EXTMEM, at 0x20000000", 64 * KIB, 256 * MIB, 64 * KIB),
    Setting("ddr.size", 2 * GIB, "RTL", "bytes of DRAM at 0x80000000, or 0 for none", 0, 2 * GIB, 64 * KIB),
    Setting("dram.latency", 20, "assumption", "cycles from an accepted DRAM request to its response", 1, _LONGEST),
    Setting("dram.jitter", 0, "assumption", "most cycles added at random to each DRAM response", 0, _LONGEST),
    Setting("extmem.latency", 20, "assumption", "the core's latency to EXTMEM, which on the chip is SRAM",
            1, _LONGEST, follows="dram.latency"),
    Setting("extmem.bridge_cycles", 0, "assumption", "cycles of that latency that the DMA is spared", 0, _LONGEST),
    Setting("device.latency", 20, "assumption", "the latency of a device's registers", 1, _LONGEST,
            follows="dram.latency"),
    Setting("extmem.jitter", 0, "assumption", "most cycles added at random to EXTMEM's and devices' responses",
            0, _LONGEST, follows="dram.jitter"),
    Setting("jitter.seed", 0, "assumption", "seed of all jitter; the same seed gives the same run", 0, 2**32 - 1),

    Setting("core.revision", "measured", "RTL", "whose errata it has: the measured RTL's, or a later upstream's",
            choices=("measured", "later")),
    Setting("core.outer_fetch", True, "RTL", "it can fetch code from outside the ITCM"),
    Setting("core.instruction_entries", 8, "RTL", "instructions fetched ahead of dispatch", 4, 32),
    Setting("core.retirement_entries", 16, "RTL", "instructions between dispatch and retirement", 4, 48),
    Setting("lsu.queue_entries", 4, "RTL", "memory instructions that wait for the LSU's one slot", 1, 16),
    Setting("lsu.outstanding_reads", 1, "RTL", "reads of SRAM or DRAM that one load can have under way", 1, 64),
    Setting("vector.command_entries", 8, "RTL", "vector instructions that wait to be checked", 1, 32),
    Setting("vector.uop_entries", 16, "RTL", "micro-ops that wait to dispatch", 4, 64),
    Setting("vector.station_entries", 8, "RTL", "micro-ops that wait for each pair of like units", 2, 16),
    Setting("vector.reorder_entries", 16, "RTL", "micro-ops between dispatch and retirement", 8, 16),
    Setting("lsu.dispatch_width", 4, "RTL", "memory instructions dispatched in a cycle; 1 is the article's rule", 1, 4),
    Setting("vector.agnostic_ones", False, "RTL", "fill agnostic tail and masked-off elements with ones"),
    Setting("zvt.version", 0.4, "RTL", "the version of Zvt, whose configuration instructions differ", needs="Zvt",
            choices=(0.3, 0.4)),

    Setting("dma.queue_depth", 16, "assumption", "starts that can wait behind the running one", 0, 1024,
            needs="engines"),
    Setting("dma.burst_bytes", 256, "assumption", "bytes moved for each DRAM latency, at beat size 0",
            16, 64 * KIB, 16, needs="engines"),
    Setting("dma.bytes_per_cycle", 16, "assumption", "bytes moved in each cycle of a burst", 1, 16, power_of_two=True,
            needs="engines"),
    Setting("dma.start_cycles", 0, "assumption", "cycles of a start, before its first descriptor", 0, _LONGEST),
    Setting("dma.beat_cycles", 7, "assumption", "cycles of a sized beat, beside its read and write latency",
            0, _LONGEST),
    Setting("dma.descriptor_cycles", 4, "assumption", "cycles of a descriptor fetch, beside its two reads",
            0, _LONGEST),
    Setting("dma.poll_cycles", 2, "assumption", "cycles of a poll, beside its read", 0, _LONGEST),
    Setting("dma.tcm_latency", 1, "assumption", "cycles in which a TCM answers the DMA", 1, _LONGEST),
    Setting("dma.jitter", 0, "assumption", "most cycles added at random to each descriptor", 0, _LONGEST),
    Setting("dma.interrupt", False, "assumption", "raise the external interrupt while the DMA shows done",
            needs="engines"),

    Setting("dma_core.enabled", False, "RTL", "add upstream's newer DMA, DmaCore", needs="chip"),
    Setting("dma_core.base", 0x32000, "RTL", "address of its registers", 0x1000, 0x7FFF_F000, 0x1000, needs="chip"),
    Setting("dma_core.outstanding", 8, "assumption", "beats that it can have under way", 1, 16, needs="chip"),

    Setting("matrix.block_cycles", 16, "assumption", "cycles of a 16x16x16 block without bank conflicts", 16, _LONGEST,
            needs="engines"),
    Setting("matrix.start_cycles", 0, "assumption", "cycles from a start to the first block", 0, _LONGEST,
            needs="engines"),
    Setting("matrix.accumulate_reads", True, "assumption", "accumulating costs a bank read before each write of O",
            needs="engines"),
    Setting("matrix.interrupt", False, "assumption", "raise the external interrupt while the matrix engine shows done",
            needs="engines"),

    Setting("whatif.free_transfers", False, "experiment", "DMA transfers take no time"),
    Setting("whatif.free_matrix", False, "experiment", "jobs of the matrix engine and of accelerators take no time"),
    Setting("whatif.no_bank_conflicts", False, "experiment", "a bank grants every access at once"),
)
# fmt: on

SETTINGS: dict[str, Setting] = {setting.key: setting for setting in _TABLE}


def find_setting(key: str, table: Mapping[str, Setting] = SETTINGS) -> Setting:
    normal = key.strip().lower().replace("-", "_")
    if normal in table:
        return table[normal]
    same_ending = [known for known in table if known.endswith("." + normal)]
    hint = f"; did you mean {' or '.join(same_ending)}?" if same_ending else suggest(normal, table)
    raise CoralsimError(f"there is no setting {key!r}{hint or '.'} `coralsim settings` lists them")
