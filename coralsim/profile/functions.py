"""Which function each address belongs to, also in assembly that has only labels and in a stripped file."""

import sys
from array import array
from bisect import bisect_right
from collections.abc import Iterator

from coralsim.errors import CoralsimError
from coralsim.isa import kinds
from coralsim.isa.operands import Syntax
from coralsim.isa.table import find_row
from coralsim.machine.places import Where, find_place
from coralsim.profile.recording.sites import Function
from coralsim.program import Program, Symbol

_AUIPC, _BRANCH, _JALR, _JAL = 0x17, 0x63, 0x67, 0x6F
_PADDING = (0x00000013, 0)
_ENDINGS = (kinds.MRET, kinds.MPAUSE, kinds.EBREAK)
_NOWHERE = "(outside the program)"


class FunctionMap:
    """A function starts at a symbol that is typed as one. Elsewhere it starts at the entry, at a global label, at the
    target of a call, and at a label that code can neither run nor branch into, such as a trap handler's."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._code = [(each.address, each.size) for each in program.sections or program.segments if each.executable]
        self._labels = {
            symbol.address: symbol
            for symbol in sorted(program.symbols, key=_prominence)
            if symbol.kind in ("function", "label") and not symbol.name.startswith((".L", "$"))
            if self._is_code(symbol.address)
        }
        self._label_starts = sorted(self._labels)
        self._nowhere = Function(_NOWHERE, -1)
        self._starts: list[int] = []
        self._functions: list[Function] = []
        self._divide_code()

    def function_at(self, pc: int) -> Function:
        index = bisect_right(self._starts, pc)
        return self._functions[index - 1] if index and self._is_code(pc) else self._nowhere

    def label_at(self, pc: int) -> str:
        """The nearest label before `pc` in its function, or else the function's name."""
        function, index = self.function_at(pc), bisect_right(self._label_starts, pc)
        if index and self._label_starts[index - 1] > function.start >= 0:
            return self._labels[self._label_starts[index - 1]].name
        return function.name

    def pick(self, where: Where) -> Function:
        """The function there. A label inside one becomes a function of its own, up to the next label."""
        address = find_place(self._program, where).address
        if not self._is_code(address):
            raise CoralsimError(f"{where} is not code; name a function, or a label in one")
        around = self.function_at(address)
        if address == around.start or address not in self._labels:
            return around
        index = bisect_right(self._starts, address)
        after = next((start for start in self._label_starts if start > address), 1 << 32)
        if index == len(self._starts) or after < self._starts[index]:
            self._starts.insert(index, after)
            self._functions.insert(index, around)
        self._starts.insert(index, address)
        self._functions.insert(index, Function(self._labels[address].name, address))
        return self._functions[index]

    def _is_code(self, address: int) -> bool:
        return any(0 <= address - start < size for start, size in self._code)

    def _divide_code(self) -> None:
        called = {self._program.entry, *(start for start, _ in self._code)}
        branched_to: set[int] = set()
        for target, is_call in self._transfers():
            (called if is_call else branched_to).add(target)
        sized_until = 0
        for address in sorted(filter(self._is_code, called | set(self._labels))):
            label = self._labels.get(address)
            if label is not None and label.kind == "function":
                sized_until = max(sized_until, address + label.size)
            elif address < sized_until:
                continue
            elif label is not None and address not in called and not label.is_global:
                if address in branched_to or self._runs_into(address):
                    continue
            self._starts.append(address)
            self._functions.append(Function(label.name if label else hex(address), address))

    def _transfers(self) -> Iterator[tuple[int, bool]]:
        """The target of each conditional branch and of each call, with whether it is a call. `tail` counts as one."""
        for start, size in self._code:
            words = array("I", self._program.read(start, size - size % 4))
            if sys.byteorder == "big":
                words.byteswap()
            for index, word in enumerate(words):
                opcode, pc = word & 0x7F, start + 4 * index
                if opcode == _BRANCH or (opcode == _JAL and word >> 7 & 31):
                    yield pc + _operand(word, Syntax.TARGET), opcode == _JAL
                elif opcode == _JALR and index and words[index - 1] & 0xFFF == (word >> 15 & 31) << 7 | _AUIPC:
                    offset = (word >> 20 ^ 0x800) - 0x800
                    yield pc - 4 + (words[index - 1] & 0xFFFFF000) + offset & 0xFFFFFFFF, True

    def _runs_into(self, address: int) -> bool:
        word = 0
        while word in _PADDING and self._is_code(address := address - 4):
            word = int.from_bytes(self._program.read(address, 4), "little")
            if word in _PADDING and address in self._labels:
                return True
        row = find_row(word)
        if row is None:
            return False
        return bool(word >> 7 & 31) if row.kind in (kinds.JAL, kinds.JALR) else row.kind not in _ENDINGS


def _prominence(symbol: Symbol) -> tuple[bool, ...]:
    return symbol.kind == "function", not symbol.name.startswith("__"), symbol.is_global


def _operand(word: int, syntax: Syntax) -> int:
    row = find_row(word)
    return next(each.decode(word) for each in row.operands if each.syntax is syntax) if row else 0
