"""What the names in an expression mean: variables, symbols, registers and the debugger's own `$` names."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from coralsim.debug.control.debugger import Debugger
from coralsim.debug.control.frames import Frame
from coralsim.debug.control.storage import Memory, Register, vector_register
from coralsim.debug.values import (
    FLOAT,
    FUNCTION,
    INT,
    LONG,
    UNSIGNED,
    VOID,
    Constant,
    Type,
    Unavailable,
    Value,
    array_of,
    constant,
    pointer_to,
)
from coralsim.errors import CoralsimError, suggest
from coralsim.isa.csrs import ENGINE_CONSTANTS
from coralsim.isa.mtype import EDGE
from coralsim.isa.registers import F_NUMBERS, V_NUMBERS, X_NAMES, X_NUMBERS
from coralsim.machine.registers import TILE_NUMBERS
from coralsim.program import Symbol

_CODE_POINTER, _DATA_POINTER = pointer_to(FUNCTION), pointer_to(VOID)
_X_TYPES = {"ra": _CODE_POINTER, "sp": _DATA_POINTER, "gp": _DATA_POINTER, "tp": _DATA_POINTER}


class Names:
    def __init__(self, debugger: Debugger) -> None:
        self.debugger = debugger
        self.memory = Memory(debugger)
        self.history: list[Value] = []
        self.convenience: dict[str, Value] = {}
        self._program = debugger.machine.program

    def look_up(self, name: str, frame: Frame) -> Value:
        """The program's names come first; a register needs its `$` only where the program has the same name."""
        info = self.debugger.info
        entry = frame.find_variable(name)
        if entry is None and (this := frame.find_variable("this")) is not None:
            with suppress(Unavailable):
                pointer = frame.value(this)
                if name in (members := self.memory.at(pointer.type.element, pointer.whole).members()):
                    return members[name]
        if entry is None and (entries := info.globals_named(name, frame.name)):
            unit = frame.scopes[0].entry.unit if frame.scopes else None
            entry = max(entries, key=lambda each: (each.unit is unit, "DW_AT_location" in each.attributes))
        if entry is not None:
            return frame.value(entry)
        if (enumerator := info.enumerator(name)) is not None:
            return enumerator
        if (symbol := self._program.find_symbol(name)) is not None:
            return self._symbol(symbol)
        if name in ENGINE_CONSTANTS:
            return constant(INT, ENGINE_CONSTANTS[name])
        if self.is_register(name):
            return self.register(name, frame)
        if matches := self._program.symbols_named(name):
            return self._symbol(self._program.only_one(name, matches))
        raise CoralsimError(f"there is no symbol '{name}' here{suggest(name, self.known(frame))}")

    def known(self, frame: Frame) -> Iterator[str]:
        yield from (name for name, _ in frame.locals())
        yield from frame.parameters()
        yield from (symbol.label for symbol in self._program.symbols)

    def _symbol(self, symbol: Symbol) -> Value:
        if symbol.kind == "constant":
            return constant(INT, symbol.address)
        section = self._program.section_at(symbol.address)
        if symbol.kind == "function" or (symbol.kind == "label" and section is not None and section.executable):
            return self.memory.at(FUNCTION, symbol.address)
        return self.memory.at(Type("label", "data", symbol.size or self.reach(symbol.address) or 4), symbol.address)

    def reach(self, address: int) -> int:
        """The bytes from an address to the next symbol, or to the end of its section."""
        section = self._program.section_at(address)
        if section is None:
            return 0
        later = (each.address for each in self._program.symbols if each.address > address and each.kind != "constant")
        return min([section.address + section.size, *later]) - address

    def dollar(self, name: str, frame: Frame) -> Value:
        if name in ("", "$") or name.lstrip("$").isdecimal():
            return self._from_history(name)
        if name in self.convenience:
            return self.convenience[name]
        if self.is_register(name):
            return self.register(name, frame)
        if name in self.counters:
            return constant(LONG, self.counters[name])
        known = (f"${each}" for each in (*self.register_names, *self.counters, *self.convenience))
        raise CoralsimError(f"there is no register or variable ${name}{suggest(f'${name}', known)}")

    @property
    def counters(self) -> dict[str, int]:
        now = self.debugger.timeline.now
        return {"cycle": now.cycle, "cycles": now.cycle, "instructions": now.instructions}

    def _from_history(self, name: str) -> Value:
        count = len(self.history)
        number = count - int(name[1:10] or 1) if name.startswith("$") else int(name[:10] or count)
        if not 1 <= number <= count:
            raise CoralsimError(f"there is no value ${name}: {count} have been printed")
        return self.history[number - 1]

    @cached_property
    def register_names(self) -> set[str]:
        machine = self.debugger.machine
        return {*machine.registers, *X_NUMBERS, *F_NUMBERS, *(TILE_NUMBERS if machine.config.has("Zvt") else ())}

    def is_register(self, name: str) -> bool:
        return not self.register_names.isdisjoint((name, name.lower(), name.upper()))

    def register(self, name: str, frame: Frame) -> Value:
        """In an outer frame, the pc and the x and f registers are as they were at its call."""
        plain = name.lower()
        if plain in X_NUMBERS:
            return frame.register(plain, _X_TYPES.get(X_NAMES[X_NUMBERS[plain]], INT))
        if plain in F_NUMBERS or plain == "pc":
            return frame.register(plain, _CODE_POINTER if plain == "pc" else FLOAT)
        if plain in V_NUMBERS:
            return vector_register(self.debugger, plain)
        if plain in TILE_NUMBERS:
            return Value(array_of(array_of(INT, EDGE), EDGE), Constant(self.debugger.machine.registers[plain]))
        return Value(UNSIGNED, Register(self.debugger, name))
