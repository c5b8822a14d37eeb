"""A user's session: it runs command lines, and holds what they share."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import PurePath

from coralsim.debug.control.debugger import Debugger
from coralsim.debug.control.frames import Frame, backtrace
from coralsim.debug.expressions.evaluation import Evaluator
from coralsim.debug.expressions.formats import Formatter
from coralsim.debug.expressions.names import Names
from coralsim.debug.expressions.syntax import Node, parse
from coralsim.debug.values import Type, Value
from coralsim.errors import CoralsimError
from coralsim.machine import Result
from coralsim.program import SourceLine
from coralsim.text import printable


class Quit(Exception):
    def __init__(self, status: int | None) -> None:
        self.status = status


class Session:
    def __init__(
        self,
        debugger: Debugger,
        write: Callable[[str], None],
        complain: Callable[[str], None],
        summarize: Callable[[Result], str],
    ) -> None:
        """`write` and `complain` are given whole lines: of output, and of errors."""
        self.debugger = debugger
        self.machine = debugger.machine
        self.names = Names(debugger)
        self.summarize = summarize
        self._write = write
        self.complain = complain
        self.failed = False
        self.interrupted = False
        debugger.is_interrupted = lambda: self.interrupted
        # The selected frame, and the inlined calls at the pc that a step has yet to enter.
        self.level = 0
        self.unentered = 0
        self._selected_at = self.machine.pc
        self.displays: dict[int, str] = {}
        self.last_display = 0
        # What an empty line does.
        self.repeat = ""
        # Where `list` and `x` go on, and the format that `x` last had.
        self.listed: tuple[str, range] | None = None
        self.examine_at: int | None = None
        self.examine_letter, self.examine_size = "x", "w"
        # The lines of a `commands` block that is being typed, and those that the last stop has asked for.
        self.block: list[str] | None = None
        self.triggered: list[str] = []
        self.scripts: list[str] = []
        self._sources: dict[str, list[str]] = {}

    def say(self, text: str = "") -> None:
        """A program's source and names must not steer the terminal."""
        self._write(printable(text, keep="\t\n"))

    def execute(self, line: str, place: str = "") -> None:
        """Run a line, and the commands of the breakpoints that it hits. `place` is its file and line number."""
        from coralsim.debug.commands import dispatch

        try:
            dispatch(self, line.strip())
            while self.triggered and not self.interrupted:
                dispatch(self, self.triggered.pop(0))
        except CoralsimError as error:
            self.failed = True
            self.complain(f"{place}{': ' if place else ''}error: {error}")
        finally:
            self.triggered = []

    @contextmanager
    def catching_interrupts(self) -> Iterator[None]:
        """Ctrl-C only sets `interrupted`, so that it can never leave the machine halfway through a change."""

        def note(_number: int, _frame: object) -> None:
            self.interrupted = True

        self.interrupted = False
        previous = signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)

    def frames(self) -> Iterator[Frame]:
        if self._selected_at != self.machine.pc:  # the user has set the pc
            self.arrive()
        return islice(backtrace(self.debugger), self.unentered, None)

    def arrive(self, unentered: int = 0) -> None:
        """Select the innermost frame at a new pc."""
        self.level, self.unentered, self.listed, self._selected_at = 0, unentered, None, self.machine.pc

    @property
    def frame(self) -> Frame:
        return next(islice(self.frames(), self.level, None))

    def default_line(self) -> SourceLine:
        """What a bare line number and `list` refer to: the last listing, the present line, or else main."""
        lines, main = self.debugger.info.lines, self.machine.program.find_symbol("main")
        if self.listed is not None:
            return SourceLine(self.listed[0], self.listed[1].start)
        candidates = [self.frame.line, lines.at(main.address) if main else None]
        if self.frame.depth == 0 and self.frame.routine is None:
            candidates.reverse()  # start-up code is of little interest
        line = next(filter(None, candidates), min(lines.addresses, default=None))
        if line is None:
            raise CoralsimError("the program has no source lines; build it with -g, or use disassemble")
        return line

    def source(self, file: str) -> list[str]:
        if file not in self._sources:
            lines = self.machine.program.source_lines(file)
            self._sources[file] = lines[:-1] if lines[-1:] == [""] else lines
        return self._sources[file]

    def find_type(self, name: str) -> Type | None:
        is_variable = self.frame.find_variable(name) is not None or self.machine.program.find_symbol(name) is not None
        return None if is_variable else self.debugger.info.type_named(name)

    def parse(self, text: str) -> Node:
        if not text:
            raise CoralsimError("an expression is needed; see help expressions")
        return parse(text, self.find_type)

    def evaluate(self, expression: str | Node, frame: Frame | None = None) -> Value:
        node = self.parse(expression) if isinstance(expression, str) else expression
        return Evaluator(self.names, frame or self.frame).evaluate(node)

    def count(self, text: str) -> int:
        """The optional count of a command."""
        number = self.evaluate(text).whole if text else 1
        if number < 1:
            raise CoralsimError(f"the count must be positive, and is {number}")
        return number

    def show(self, value: Value, letter: str = "") -> str:
        return Formatter(self.names, letter).text(value)

    def address(self, address: int) -> str:
        """`0x10000 <buffer+0x10>`"""
        return Formatter(self.names).address(address)

    def code_place(self, pc: int) -> str:
        """`0x1c <kernel+0x4> (kernel.s:12)`"""
        line = self.debugger.info.lines.at(pc)
        return self.address(pc) + (f" ({short(line)})" if line else "")


def short(line: SourceLine) -> str:
    return f"{PurePath(line.file).name}:{line.line}"
