"""The command language, which is GDB's as far as GDB has one."""

import importlib
import re

from coralsim.debug.commands.table import COMMANDS, MODULES
from coralsim.debug.prompt.session import Session

for _module in MODULES:
    importlib.import_module(f"{__name__}.{_module}")


def split(line: str) -> tuple[str, str]:
    """A command's name and its arguments. As in `x/4w` and `b*0x10`, no space need part them."""
    name = re.match(r"[\w-]+|\S*", line)
    assert name is not None
    return name[0], line[name.end() :].strip()


def dispatch(session: Session, line: str) -> None:
    if not line or line.startswith("#"):
        return
    if session.block is not None:
        if line == "end":
            session.block = None
        else:
            session.block.append(line)
        return
    name, arguments = split(line)
    session.repeat = ""
    command = COMMANDS.find(name.lower())
    session.repeat = line if command.repeats else ""
    command.run(session, arguments)
