"""The prompt, with history and completion."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.shortcuts import CompleteStyle

from coralsim.debug.commands import split
from coralsim.debug.commands.breaking import CATCHABLE
from coralsim.debug.commands.table import COMMANDS, INFO
from coralsim.debug.prompt.locations import source_files
from coralsim.debug.prompt.session import Session
from coralsim.errors import CoralsimError


class CommandCompleter(Completer):
    def __init__(self, session: Session) -> None:
        self._session = session

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor.lstrip()
        if text.startswith("source "):
            yield from PathCompleter(expanduser=True).get_completions(Document(split(text)[1]), complete_event)
            return
        word = re.split(r"[^\w.$]" if " " in text and not text.startswith("help") else r"\s", text)[-1]
        with suppress(CoralsimError):
            for candidate in sorted(set(self._candidates(text.removesuffix(word), word))):
                if candidate.startswith(word):
                    yield Completion(candidate, -len(word))

    def _candidates(self, before: str, word: str) -> Iterable[str]:
        session = self._session
        name, arguments = split(before)
        command = COMMANDS.find(name).name if name else "help"
        if command == "help" and not arguments:
            return [each.name for each in COMMANDS.distinct()] + ["expressions"] * bool(name)
        if command == "help" or (command == "info" and not arguments):
            return [each.name for each in INFO.distinct()]
        if command in ("catch", "tcatch") and "if" not in arguments.split():
            return [event.split()[-1] for event in CATCHABLE if event.split()[:-1] == arguments.split()]
        if word.startswith("$"):
            names = session.names
            return [f"${each}" for each in (*names.register_names, *names.counters, *names.convenience)]
        if command == "info" and arguments.startswith("r"):
            return session.names.register_names
        info = session.debugger.info
        files = [PurePath(file).name for file in source_files(info) if command in ("break", "tbreak", "list", "until")]
        known = (each for each in session.names.known(session.frame) if not each.startswith(".L"))
        return [*known, *files, *(routine.name for routine in info.routines())]


def _history() -> History:
    folder = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "coralsim")  # noqa: PTH111
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "debug-history").open("ab").close()
    except OSError:
        return InMemoryHistory()
    return FileHistory(folder / "debug-history")


def interact(session: Session) -> None:
    """Until Ctrl-D. At the prompt, Ctrl-C drops the line."""
    prompt: PromptSession[str] = PromptSession(
        history=_history(), completer=CommandCompleter(session), complete_style=CompleteStyle.READLINE_LIKE
    )
    while True:
        try:
            text = prompt.prompt("(coralsim) " if session.block is None else "> ")
        except KeyboardInterrupt:
            session.block = None
            continue
        except EOFError:
            return
        # Some versions of prompt-toolkit leave their own handler of Ctrl-C behind.
        with session.catching_interrupts():
            # Pasted text can have several lines.
            for line in text.strip().splitlines() or [session.repeat]:
                if not session.interrupted:
                    session.execute(line)
