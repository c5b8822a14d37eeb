"""Commands by name. A command's docstring is its help: the usage, then a summary, then any details."""

import inspect
import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from coralsim.debug.prompt.session import Session
from coralsim.errors import CoralsimError, suggest

Handler = Callable[[Session, str], None]

# The modules that add commands, each with its heading in the help.
MODULES = {
    "running": "Running",
    "reversing": "Running backward",
    "breaking": "Stopping",
    "numbered": "Stopping",
    "examining": "Values",
    "matrices": "Values",
    "registers": "Values",
    "source": "Source and frames",
    "hardware": "Hardware",
    "general": "Other",
}


class Command(NamedTuple):
    name: str
    aliases: tuple[str, ...]
    run: Handler
    repeats: bool

    @property
    def help(self) -> list[str]:
        return inspect.cleandoc(self.run.__doc__ or "\n\n").split("\n")


class Table:
    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self.commands: dict[str, Command] = {}

    def add(self, name: str, *aliases: str, repeats: bool = False) -> Callable[[Handler], Handler]:
        """An empty line runs a command that `repeats` again."""

        def register(run: Handler) -> Handler:
            self.commands |= dict.fromkeys((name, *aliases), Command(name, aliases, run, repeats))
            return run

        return register

    def distinct(self) -> list[Command]:
        return list(dict.fromkeys(self.commands.values()))

    def find(self, word: str) -> Command:
        """The command with this name or alias, or the only one that begins so."""
        if word in self.commands:
            return self.commands[word]
        matching = {command.name: command for name, command in self.commands.items() if name.startswith(word)}
        if len(matching) > 1:
            raise CoralsimError(f"'{self._prefix}{word}' could be any of: {', '.join(sorted(matching))}")
        if not matching:
            hint = suggest(word, self.commands) or f"; see help {self._prefix}".rstrip()
            raise CoralsimError(f"there is no command '{self._prefix}{word[:40]}'{hint}")
        return matching.popitem()[1]


COMMANDS = Table()
INFO = Table("info ")


def takes_nothing(arguments: str) -> None:
    if arguments:
        raise CoralsimError(f"this command takes no argument, and was given '{arguments}'")


def numbers_in(arguments: str, known: Collection[int], noun: str) -> list[int]:
    """Those of `known` that a list such as `2 4-6` names. An empty list names all."""
    numbers = []
    for word in arguments.replace(",", " ").split():
        span = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", word)
        named = [number for number in known if span and int(span[1]) <= number <= int(span[2] or span[1])]
        if not named:
            raise CoralsimError(f"there is no {noun} {word}; there are: {', '.join(map(str, known)) or 'none'}")
        numbers += named
    return numbers or list(known)


def required(arguments: str, what: str) -> str:
    if not arguments:
        raise CoralsimError(f"this command needs {what}")
    return arguments
