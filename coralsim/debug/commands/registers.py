"""The registers, as lists."""

from collections.abc import Iterable

from coralsim.core.vector.state import lmul_eighths_of
from coralsim.debug.commands.table import INFO
from coralsim.debug.prompt.session import Session
from coralsim.debug.values import Value
from coralsim.errors import CoralsimError, suggest
from coralsim.isa.csrs import CORE_CSRS, ENGINE_CSRS
from coralsim.isa.registers import F_NAMES, V_NAMES, X_NAMES
from coralsim.isa.vtype import VILL, VLENB
from coralsim.program.disassembly import vtype_words

_VECTOR_CSRS = ("vtype", "vl", "vstart", "vxrm", "vxsat")
_GROUPS = {
    "general": (*X_NAMES[1:], "pc"),
    "float": (*F_NAMES, "fcsr"),
    "csr": (*CORE_CSRS, *ENGINE_CSRS),
    "engine": tuple(ENGINE_CSRS),
}


def _list(session: Session, names: Iterable[str]) -> None:
    frame = session.frame
    for name in names:
        if not session.names.is_register(name):
            raise CoralsimError(f"there is no register {name}{suggest(name, session.names.register_names)}")
        value = session.names.register(name, frame)
        session.say(f"{name:15}{_lanes(session, value) if value.type.has_elements else _scalar(session, name, value)}")


def _scalar(session: Session, name: str, value: Value) -> str:
    natural = session.show(value)
    if name == "vtype":
        natural = "vill" if value.whole & VILL else ", ".join(vtype_words(value.whole))
    return f"{session.show(value, 'x'):19}{natural}"


def _lanes(session: Session, value: Value) -> str:
    """A bar parts the first vl lanes from the tail."""
    vtype, length = (session.machine.registers[name] for name in ("vtype", "vl"))
    lanes = [session.show(value.element(index)) for index in range(value.type.count)]
    is_whole_group = value.type.size * 8 >= VLENB * lmul_eighths_of(vtype)
    if is_whole_group and 0 < length < len(lanes):
        return f"{{{', '.join(lanes[:length])} | {', '.join(lanes[length:])}}}"
    return f"{{{', '.join(lanes)}}}"


@INFO.add("registers", "r", "reg")
def info_registers(session: Session, arguments: str) -> None:
    """info registers [NAME...]

    The x registers and the pc, or those named, or a group: float, vector, csr or engine."""
    additions = session.machine.config.additions
    for name in arguments.replace("$", "").replace(",", " ").split() or ["general"]:
        if name == "csr":
            _list(session, (*_GROUPS[name], *(additions.csrs if additions else ())))
        elif name == "vector":
            info_vector(session, "")
        elif name == "all":
            info_all_registers(session, "")
        else:
            _list(session, _GROUPS.get(name, [name]))


@INFO.add("all-registers")
def info_all_registers(session: Session, arguments: str) -> None:
    """info all-registers

    Every register."""
    info_registers(session, arguments or "general float vector csr")


@INFO.add("float")
def info_float(session: Session, arguments: str) -> None:
    """info float

    The f registers."""
    info_registers(session, arguments or "float")


@INFO.add("vector", "v")
def info_vector(session: Session, arguments: str) -> None:
    """info vector [NAME...]

    The vector registers, as groups of lanes under the present vtype. A bar marks vl."""
    group = session.names.register("v0", session.frame).type.size // VLENB
    _list(session, (*_VECTOR_CSRS, *(arguments.replace("$", "").split() or V_NAMES[::group])))
