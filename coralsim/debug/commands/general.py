"""Help, scripts and the end of a session."""

import os
from collections.abc import Iterable

from coralsim.debug.commands.table import COMMANDS, INFO, MODULES, Command, Table
from coralsim.debug.prompt.session import Quit, Session
from coralsim.errors import CoralsimError
from coralsim.program import read_program_file
from coralsim.text import text_of_file

_DEEPEST_SCRIPTS = 20
_EXPRESSIONS = """\
Expressions are C's, without calls.
  $a0 $x10 $fa0 $pc $mstatus $DMA_STATUS   registers; the $ may be left out
  $v8  $v8[3]  $v8.u8  $v8.f32             lanes under the present vtype, or as another type
  $cycle  $instructions                    where the run stands
  count  table[1][2]  p->next  &count      C variables, in the selected frame
  buffer  buffer+16  *buffer  buffer[2]    a label is an address; it leads to words
  *0x10000  *(short *) $a0  {i8} $a0       memory; the types are C's, the program's, and i8, u8 ... f32, bf16
  {i8} buffer @ 16                         16 in a row
  $  $2  $$  $mine                         printed values, and your own: set $mine = $a0"""


@COMMANDS.add("info", "i", "inf")
def info(session: Session, arguments: str) -> None:
    """info TOPIC

    Show registers, breakpoints, locals, the pipeline, the engines and more; see help info."""
    topic, _, rest = arguments.replace("\t", " ").partition(" ")
    if topic:
        INFO.find(topic.lower()).run(session, rest.strip())
    else:
        _summarize(session, INFO.distinct())


@COMMANDS.add("help", "h", "?")
def help_(session: Session, arguments: str) -> None:
    """help [COMMAND | expressions]

    List the commands, or explain one."""
    words = arguments.lower().split()
    if not words:
        for heading in dict.fromkeys(MODULES.values()):
            session.say(heading)
            _summarize(session, (each for each in COMMANDS.distinct() if _heading(each) == heading))
        session.say("A command may be cut short. An empty line repeats a step.")
    elif words[0].startswith("expr"):
        session.say(_EXPRESSIONS)
    elif COMMANDS.find(words[0]).run is info:
        _explain(session, INFO, words[1]) if words[1:] else info(session, "")
    else:
        _explain(session, COMMANDS, words[0])


def _heading(command: Command) -> str:
    return MODULES[command.run.__module__.rpartition(".")[2]]


def _summarize(session: Session, commands: Iterable[Command]) -> None:
    for command in commands:
        session.say(
            f"  {', '.join((command.name, *command.aliases[:1])):24}{command.help[2].split('. ')[0].rstrip('.')}"
        )


def _explain(session: Session, table: Table, name: str) -> None:
    command = table.find(name)
    session.say("\n".join(filter(None, command.help)))
    if command.aliases:
        session.say(f"Also called: {', '.join(command.aliases)}")


@COMMANDS.add("source")
def source(session: Session, arguments: str) -> None:
    """source FILE

    Run the commands in a file."""
    if not arguments:
        raise CoralsimError("source needs a file")
    run_script(session, arguments, read_program_file(os.path.expanduser(arguments)))  # noqa: PTH111


def run_script(session: Session, name: str, content: bytes) -> None:
    """A command that fails is reported, and the rest still run. Ctrl-C ends the script."""
    if name in session.scripts or len(session.scripts) > _DEEPEST_SCRIPTS:
        raise CoralsimError(f"the script {name} runs itself")
    lines = text_of_file(content, name).split("\n")
    session.scripts.append(name)
    try:
        for number, line in enumerate(lines, 1):
            if session.interrupted:
                break
            session.execute(line, f"{name}:{number}")
    finally:
        session.scripts.pop()
        session.repeat = ""


@COMMANDS.add("record")
def record(session: Session, arguments: str) -> None:
    """record

    Not needed: every run can go backward."""
    session.say("Every run is recorded already.")


@COMMANDS.add("quit", "q", "exit")
def quit_(session: Session, arguments: str) -> None:
    """quit [STATUS]

    Leave the debugger. So does Ctrl-D."""
    raise Quit(session.evaluate(arguments).whole % 256 if arguments else None)
