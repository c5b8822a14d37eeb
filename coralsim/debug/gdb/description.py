"""What GDB reads about the target: its registers, and the program as an ELF file."""

from coralsim.debug.dwarf.lines import line_sequences
from coralsim.isa.csrs import CORE_CSRS, ENGINE_CSRS
from coralsim.isa.registers import F_NAMES, V_NAMES, X_NAMES
from coralsim.isa.vtype import VLEN
from coralsim.program import Program
from coralsim.program.dwarf.writer import DebugInformation
from coralsim.program.elf_writer import write_elf

GENERAL = (*X_NAMES, "pc")
_FLOAT_CSRS = ("fflags", "frm", "fcsr")
_FEATURES = {
    "cpu": GENERAL,
    "fpu": (*F_NAMES, *_FLOAT_CSRS),
    "vector": V_NAMES,
    "csr": tuple(name for name in CORE_CSRS | ENGINE_CSRS if name not in _FLOAT_CSRS),
}
# By GDB's numbers.
REGISTERS = tuple(name for names in _FEATURES.values() for name in names)

_TYPES = {
    **dict.fromkeys(("ra", "pc"), "code_ptr"),
    **dict.fromkeys(("sp", "gp", "tp"), "data_ptr"),
    **dict.fromkeys(F_NAMES, "ieee_single"),
    **dict.fromkeys(V_NAMES, "lanes"),
}
_LANES = {
    **{f"{sign[0]}{bits}": (f"{sign}{bits}", bits) for sign in ("int", "uint") for bits in (8, 16, 32)},
    "f32": ("ieee_single", 32),
    "bf16": ("bfloat16", 16),
}


def target_xml() -> bytes:
    """With no OS ABI named, gdb-multiarch would assume Linux, and step by planting breakpoints."""
    lanes = "".join(
        f'<vector id="{name}" type="{type}" count="{VLEN // bits}"/>' for name, (type, bits) in _LANES.items()
    )
    lanes += '<union id="lanes">' + "".join(f'<field name="{name}" type="{name}"/>' for name in _LANES) + "</union>"
    text = '<?xml version="1.0"?><target version="1.0"><architecture>riscv:rv32</architecture><osabi>none</osabi>'
    for feature, names in _FEATURES.items():
        text += f'<feature name="org.gnu.gdb.riscv.{feature}">{lanes if feature == "vector" else ""}'
        for name in names:
            type, bits = _TYPES.get(name, "uint32" if feature == "csr" else "int"), VLEN if name in V_NAMES else 32
            # Restoring a CSR after a call from GDB would start an engine, or install a trap handler.
            kept = ' save-restore="no"' if feature == "csr" else ""
            text += f'<reg name="{name}" bitsize="{bits}" type="{type}"{kept}/>'
        text += "</feature>"
    return f"{text}</target>".encode()


def executable(program: Program) -> bytes:
    """So that GDB has symbols and lines even for a program that was given as source."""
    return program.image or write_elf(
        program, DebugInformation(program.name, line_sequences(program), {}, {}).build_sections()
    )
