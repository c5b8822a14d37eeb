"""What a core can be built with. `-march`, `misa`, the predefined macros and the set of CSRs derive from these rows."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from coralsim.isa.csrs import CORE_CSRS, ENGINE_CSRS

# The first clang whose vector intrinsics are those of version 1.0.
OLDEST_CLANG = 17
_MISA_32_BITS = 1 << 30


class Extension(NamedTuple):
    """A machine decodes the instructions whose `Row.extension` is the name of one of its extensions."""

    name: str
    # None if compilers know no such name.
    version: tuple[int, int] | None
    misa_letter: str = ""
    # Beside `__riscv_NAME`, which holds the version.
    macros: Mapping[str, int] = {}
    csrs: Mapping[str, int] = {}
    # Another extension brings it along, so `-march` need not name it.
    implied: bool = False
    oldest_clang: int = OLDEST_CLANG


# fmt: off
# In the order of a canonical ISA string.
CORE = (
    Extension("I", (2, 1), "I", {"__riscv": 1, "__riscv_xlen": 32}),
    Extension("M", (2, 0), "M", {"__riscv_mul": 1, "__riscv_div": 1, "__riscv_muldiv": 1}),
    Extension("F", (2, 2), "F", {"__riscv_flen": 32, "__riscv_fdiv": 1, "__riscv_fsqrt": 1}),
    Extension("Zicsr", (2, 0)),
    Extension("Zifencei", (2, 0)),
    Extension("Zbb", (1, 0)),
    Extension("Zfbfmin", (1, 0), oldest_clang=19),
    Extension("Zve32f", (1, 0), macros={"__riscv_v_elen_fp": 32}),
    Extension("Zve32x", (1, 0), "V", {"__riscv_vector": 1, "__riscv_v_elen": 32}, implied=True),
    Extension("Zvl128b", (1, 0), macros={"__riscv_v_min_vlen": 128}),
    Extension("Zvl32b", (1, 0), implied=True),
    Extension("Zvl64b", (1, 0), implied=True),
    Extension("Zvfbfmin", (1, 0), oldest_clang=19),
    Extension("Zvfbfwma", (1, 0), oldest_clang=19),
    Extension("Machine", None, csrs=CORE_CSRS),
    Extension("CoralNPU", None),
)
# fmt: on

# The article's matrix engine and its front end to the DMA, with the queue and the bursts.
ENGINES = Extension("engines", None, macros={"__CORALNPU_ENGINES__": 1}, csrs=ENGINE_CSRS)
# Only what upstream builds. Some settings are for such a machine alone.
CHIP = Extension("chip", None)
# Upstream's matrix unit. The setting zvt.version adds the second row, which overrides the first.
ZVT = Extension("Zvt", None, macros={"__riscv_zvt": 4000})
ZVT_0_3 = Extension("Zvt0p3", None, macros={"__riscv_zvt": 3000})


def march_of(extensions: Iterable[Extension], clang: int | None = None) -> str:
    """The value of `-march`. For a major version of clang: only what that knows, as it wants it spelled."""
    names = [
        # An extension may still be experimental there, and then needs its version.
        _versioned(each) if clang and each.oldest_clang > OLDEST_CLANG else each.name.lower()
        for each in extensions
        if each.version and not each.implied and (clang is None or each.oldest_clang <= clang)
    ]
    return "rv32" + "".join(name if len(name) == 1 else f"_{name}" for name in names)


def misa_of(extensions: Iterable[Extension]) -> int:
    return _MISA_32_BITS | sum({1 << ord(each.misa_letter) - ord("A") for each in extensions if each.misa_letter})


def macros_of(extensions: Iterable[Extension]) -> dict[str, int]:
    macros = {}
    for each in extensions:
        if each.version:
            macros[f"__riscv_{each.name.lower()}"] = each.version[0] * 1_000_000 + each.version[1] * 1_000
        macros.update(each.macros)
    return macros


def _versioned(extension: Extension) -> str:
    assert extension.version
    return f"{extension.name.lower()}{extension.version[0]}p{extension.version[1]}"


CORE_NAMES = frozenset(each.name for each in CORE)
CORE_MISA = misa_of(CORE)
MARCH = march_of(CORE)
# What older compilers and binutils also take: they refuse a name that they do not know.
PORTABLE_MARCH = march_of(CORE, OLDEST_CLANG)
ELF_ARCHITECTURE = "rv32" + "_".join(
    _versioned(each) for each in CORE if each.version and each.oldest_clang <= OLDEST_CLANG
)
