"""Symbols, and the value of an expression before and after the layout."""

import re
from collections.abc import Mapping

from coralsim.assembler.diagnostics import Line, Problem
from coralsim.assembler.expressions import (
    Binary,
    Expression,
    Modified,
    Name,
    Symbol,
    calculate,
    combine,
    high_part,
    low_part,
)
from coralsim.assembler.sections import Layout, Location, Output
from coralsim.errors import suggest
from coralsim.isa.csrs import CSR_NUMBERS, ENGINE_CONSTANTS, ENGINE_CSRS
from coralsim.isa.registers import F_NUMBERS, V_NUMBERS, X_NUMBERS

REGISTERS = {**X_NUMBERS, **F_NUMBERS, **V_NUMBERS}
# What a name means if the program never defines it.
BUILT_IN = {**ENGINE_CSRS, **ENGINE_CONSTANTS}

_MODIFIERS = (
    "hi", "lo", "pcrel_hi", "pcrel_lo", "got_pcrel_hi", "tprel_hi", "tprel_lo", "tprel_add", "tls_ie_pcrel_hi",
)  # fmt: skip
_REGISTER_LIKE = re.compile(r"([xrvatsf]|f[ast])\d+")
_DOLLAR_LABEL = re.compile(r"[0-9]+\$")
_MOST_CANDIDATES = 5000

# Before the layout, an address is a location, and None stands for a value that is not known yet.
Value = int | Location | None


class Scope:
    def __init__(self, output: Output, added: Mapping[str, int]) -> None:
        self.output = output
        self._built_in = BUILT_IN | dict(added)
        self.symbols: dict[str, Symbol] = {}
        self.labels: list[Symbol] = []
        self.sizes: dict[str, tuple[Expression, Line, str]] = {}
        self.register_aliases: dict[str, str] = {}
        self.thread_base = Symbol("%tprel")
        self.got: dict[tuple[Symbol, bool], Symbol] = {}
        # Labels such as 1$, which are known from one ordinary label to the next.
        self._dollar_labels: dict[str, Symbol] = {}
        self._numeric_counts: dict[int, int] = {}
        self._numeric: dict[tuple[int, int], Symbol] = {}
        self._pc_relative: dict[Location, Expression] = {}
        self._before_layout: dict[Symbol, int | Location] = {}
        self._after_layout: dict[Symbol, int] = {}

    def symbol(self, name: str) -> Symbol:
        if _DOLLAR_LABEL.fullmatch(name):
            return self._dollar_labels.setdefault(name, Symbol(name))
        if name not in self.symbols:
            self.symbols[name] = Symbol(name)
        return self.symbols[name]

    def is_defined(self, name: str) -> bool:
        return name in self.symbols and self.symbols[name].definition is not None

    def define_label(self, name: str) -> Symbol:
        if name.isascii() and name.isdigit() and len(name) <= 20:
            symbol = self._numeric_label(f"{name}f")
            self._numeric_counts[int(name)] = self._numeric_counts.get(int(name), 0) + 1
        else:
            symbol = self.symbol(name)
            if symbol.definition is not None:
                raise self._redefined(symbol)
            if not name.startswith(".L") and name not in self._dollar_labels:
                self._dollar_labels = {}
        symbol.definition, symbol.line = self.output.here(), self.output.line
        self.labels.append(symbol)
        return symbol

    def assign(self, name: str, expression: Expression, *, once: bool = False) -> None:
        """Earlier uses keep the earlier value, as they hold the earlier `Symbol`."""
        value = self.resolve(expression)
        symbol = self.symbol(name)
        if symbol.definition is not None:
            if once or isinstance(symbol.definition, Location):
                raise self._redefined(symbol)
            earlier, symbol = symbol, Symbol(name)
            symbol.is_global = earlier.is_global
            self.symbols[name] = symbol
        symbol.definition, symbol.line = value, self.output.line
        self.register_aliases.pop(name, None)
        if isinstance(expression, Name) and not isinstance(value, int):
            register = self.register_aliases.get(expression.text, expression.text.lower())
            if register in REGISTERS:
                self.register_aliases[name] = register

    def resolve(self, expression: Expression, *, is_use: bool = True) -> Expression:
        """An integer if the value is known by now, and otherwise a tree whose names have their present meaning."""
        if isinstance(expression, int):
            return expression
        bound = self._bind(expression, is_use and self.output.section.is_loaded)
        value = self.locate(bound)
        return value if isinstance(value, int) else bound

    def constant(self, expression: Expression) -> int:
        """A value that is needed at once, as by `.if`."""
        value = self.locate(self._bind(expression, False), complete=True)
        if not isinstance(value, int):
            raise Problem("this must be a constant that is known by now, but it depends on where code or data lands")
        return value

    def _bind(self, expression: Expression, is_use: bool) -> Expression:
        if isinstance(expression, Name):
            name = expression.text
            if name == "." and isinstance(self.output.section, Layout):
                if (offset := self.output.known_offset()) is None:
                    raise Problem("each size in a .struct must be known by the time that it is used")
                return offset
            if name == ".":
                return Symbol(name, self.output.here())
            is_numeric = name[:-1].isascii() and name[:-1].isdigit() and name[-1] in "bf" and len(name) <= 21
            symbol = self._numeric_label(name) if is_numeric else self.symbol(name)
            symbol.is_used |= is_use
            return symbol.definition if isinstance(symbol.definition, int) else symbol
        if isinstance(expression, Binary):
            left, right = self._bind(expression.left, is_use), self._bind(expression.right, is_use)
            return combine(expression.operator, left, right)
        if isinstance(expression, Modified):
            return self._bind_modified(expression.modifier, self._bind(expression.value, is_use))
        return expression

    def _bind_modified(self, modifier: str, value: Expression) -> Expression:
        if modifier not in _MODIFIERS:
            raise Problem(f"%{modifier} is not supported{suggest(modifier, _MODIFIERS)}", f"%{modifier}")
        if modifier == "tprel_add":
            return 0
        if modifier.startswith("tprel_"):
            return Modified(modifier[-2:], Binary("-", value, self.thread_base))
        if modifier.endswith("pcrel_hi"):
            if modifier != "pcrel_hi":
                value = self.got_entry(value, thread_local=modifier.startswith("tls"))
            here = self.output.here()
            self._pc_relative[here] = Binary("-", value, Symbol(".", here))
            return Modified("hi", self._pc_relative[here])
        return Modified(modifier, value)

    def got_entry(self, target: Expression, *, thread_local: bool) -> Symbol:
        """The word of the global offset table that holds a symbol's address, or its offset from tp."""
        if not isinstance(target, Symbol):
            target = Symbol("", target)
        if (target, thread_local) not in self.got:
            self.got[target, thread_local] = entry = Symbol(target.name)
            entry.line = self.output.line
        return self.got[target, thread_local]

    def _numeric_label(self, reference: str) -> Symbol:
        number = int(reference[:-1])
        instance = self._numeric_counts.get(number, 0) + (reference[-1] == "f")
        if instance == 0:
            raise Problem(f"there is no label '{number}:' before this line; did you mean {number}f?", reference)
        return self._numeric.setdefault((number, instance), Symbol(reference))

    def locate(self, expression: Expression, *, complete: bool = False) -> Value:
        """The value before the layout. With `complete`, a name that is undefined by now is built in or an error."""
        if isinstance(expression, Symbol):
            definition = expression.definition
            if isinstance(definition, Location):
                return definition.anchored()
            if definition is None:
                return self._undefined(expression) if complete else None
            if expression not in self._before_layout:
                self._enter(expression)
                value = self.locate(definition, complete=complete)
                expression.evaluating = False
                if value is None:
                    return None
                self._before_layout[expression] = value
            return self._before_layout[expression]
        if isinstance(expression, Binary):
            left = self.locate(expression.left, complete=complete)
            right = None if left is None else self.locate(expression.right, complete=complete)
            return _calculate_before_layout(expression.operator, left, right)
        if isinstance(expression, Modified):
            value = self.locate(expression.value, complete=complete)
            if not isinstance(value, int) or expression.modifier == "pcrel_lo":
                return None
            return high_part(value) if expression.modifier == "hi" else low_part(value)
        assert isinstance(expression, int)
        return expression

    def addresses_changed(self) -> None:
        self._after_layout.clear()

    def evaluate(self, expression: Expression) -> int:
        """The value under the present layout."""
        if isinstance(expression, Symbol):
            definition = expression.definition
            if isinstance(definition, Location):
                return definition.address
            if definition is None:
                return self._undefined(expression)
            if expression not in self._after_layout:
                self._enter(expression)
                try:
                    self._after_layout[expression] = self.evaluate(definition)
                finally:
                    expression.evaluating = False
            return self._after_layout[expression]
        if isinstance(expression, Binary):
            return calculate(expression.operator, self.evaluate(expression.left), self.evaluate(expression.right))
        if isinstance(expression, Modified):
            if expression.modifier == "pcrel_lo":
                return low_part(self.evaluate(self._paired_distance(expression.value)))
            value = self.evaluate(expression.value)
            return high_part(value) if expression.modifier == "hi" else low_part(value)
        assert isinstance(expression, int)
        return expression

    def _paired_distance(self, label: Expression) -> Expression:
        location = label.definition if isinstance(label, Symbol) else None
        if not isinstance(location, Location) or location not in self._pc_relative:
            raise Problem("%pcrel_lo takes the label of the auipc that has the %pcrel_hi, as in %pcrel_lo(1b)", "%")
        return self._pc_relative[location]

    def _enter(self, symbol: Symbol) -> None:
        if symbol.evaluating:
            raise Problem(f"'{symbol.name}' is defined in terms of itself", symbol.name)
        symbol.evaluating = True

    def _undefined(self, symbol: Symbol) -> int:
        name = symbol.name
        if name in self._built_in:
            return self._built_in[name]
        if symbol.is_weak:
            return 0
        if _DOLLAR_LABEL.fullmatch(name):
            raise Problem(f"there is no label '{name}:' between the ordinary labels on either side of this line", name)
        if name[:-1].isdigit():
            raise Problem(f"there is no label '{name[:-1]}:' after this line", name)
        if name.lower() in REGISTERS:
            hint = f"; {name} is a register, and memory at it is written 0({name})"
        elif _REGISTER_LIKE.fullmatch(name):
            hint = ", and there is no such register"
        else:
            defined = [other for other in self.symbols if self.is_defined(other)][:_MOST_CANDIDATES]
            hint = suggest_any_case(name, [*defined, *self._built_in, *CSR_NUMBERS])
        raise Problem(f"'{name}' is not defined{hint}", name)

    def _redefined(self, symbol: Symbol) -> Problem:
        earlier = f" at {symbol.line.file}:{symbol.line.number}" if symbol.line else ""
        hint = "; in a macro, use a numeric label or add \\@ to the name" if self.output.line.macro else ""
        return Problem(f"'{symbol.name}' is already defined{earlier}{hint}", symbol.name)


def suggest_any_case(name: str, known: list[str]) -> str:
    same = [other for other in known if other.lower() == name.lower()]
    return f"; did you mean {same[0]}?" if same else suggest(name[:100], known)


def _calculate_before_layout(sign: str, left: Value, right: Value) -> Value:
    if left is None or right is None:
        return None
    if isinstance(left, int):
        if isinstance(right, int):
            return calculate(sign, left, right)
        return right._replace(offset=left + right.offset) if sign == "+" else None
    if isinstance(right, int):
        return left._replace(offset=calculate(sign, left.offset, right)) if sign in ("+", "-") else None
    if left.fragment is right.fragment and sign in ("-", "==", "!=", "<", "<=", ">", ">="):
        return calculate(sign, left.offset, right.offset)
    return None
