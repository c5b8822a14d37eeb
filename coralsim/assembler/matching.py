"""Finds the form that an instruction's operands fit, or says why none does."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from coralsim.assembler.diagnostics import Problem
from coralsim.assembler.expressions import Expression, Name
from coralsim.assembler.forms import Form, Slot, spell
from coralsim.assembler.symbols import BUILT_IN, REGISTERS, Scope
from coralsim.assembler.syntax import Memory, is_name, look_alike_hint, parse_operand
from coralsim.isa.csrs import CSR_NUMBERS
from coralsim.isa.operands import FENCE_BITS, Syntax
from coralsim.isa.vtype import VTYPE_WORDS

_EXPECTED = {
    Syntax.X: "an integer register",
    Syntax.F: "a float register",
    Syntax.V: "a vector register",
    Syntax.ROUNDING: "a rounding mode (rne, rtz, rdn, rup, rmm or dyn)",
    Syntax.MASK: "v0.t",
    Syntax.V0: "v0",
    Syntax.TILE: "a tile (mt0 to mt15)",
    Syntax.FORMAT: "an element width (e8, e16 or e32, with alt after it or not)",
    Syntax.WIDENING: "a widening (w0, w1, w2 or w4)",
}
_FENCE_SET = re.compile("0|i?o?r?w?")
_ELEMENT_WIDTH = re.compile(r"e\d+")
_CSRS_IN_ANY_CASE = {name.lower(): number for name, number in reversed(CSR_NUMBERS.items())}


class Argument(NamedTuple):
    """What was written for one slot."""

    value: Expression
    text: str
    position: int


class Match(NamedTuple):
    form: Form
    arguments: list[Argument]
    # The same text gives the same words in any program.
    is_self_contained: bool


class _Mismatch(Problem):
    def __init__(self, message: str, culprit: str, after: int, *, wrong_count: bool = False) -> None:
        super().__init__(message, culprit, after)
        self.wrong_count = wrong_count


def match_form(mnemonic: str, forms: Sequence[Form], texts: list[str], scope: Scope) -> Match:
    mismatches = []
    for form in forms:
        try:
            return _Matcher(texts, scope).match(form)
        except _Mismatch as mismatch:
            mismatches.append(mismatch)
    nearest = max(mismatches, key=lambda mismatch: (mismatch.after, not mismatch.wrong_count))
    misplaced = _misplaced_offset(mnemonic, forms[0], texts)
    if misplaced:
        nearest = mismatches[0]
    accepted = " or ".join(dict.fromkeys(f"'{spell(mnemonic, form)}'" for form in forms))
    hint = misplaced or look_alike_hint("".join(texts))
    if not hint and re.search(r"[\w)]\s+\w", nearest.culprit):
        hint = "; is a comma missing?"
    raise Problem(f"{nearest.message}; the form is {accepted}{hint}", nearest.culprit, nearest.after)


def _misplaced_offset(mnemonic: str, form: Form, texts: list[str]) -> str:
    if len(texts) == 3 and len(form.slots) == 3 and form.slots[1].syntax is Syntax.OFFSET:
        if texts[1].lower() in form.slots[2].words:
            return f"; did you mean {mnemonic} {texts[0]}, {texts[2]}({texts[1]})?"
    return ""


class _Matcher:
    def __init__(self, texts: list[str], scope: Scope) -> None:
        self.texts = texts
        self.scope = scope
        self.position = 0
        self.is_self_contained = True

    def match(self, form: Form) -> Match:
        arguments: list[Argument] = []
        for index, slot in enumerate(form.slots):
            if self.position == len(self.texts):
                # Optional operands are given all or not at all.
                if slot.default is None or (arguments and form.slots[index - 1].default is not None and self.texts):
                    raise _Mismatch(f"the operand {slot.name} is missing", "", self.position, wrong_count=True)
                arguments.append(Argument(slot.default, "", self.position))
                continue
            position, text = self.position, self.texts[self.position]
            if slot.syntax is Syntax.OFFSET:
                value = self._value(self._memory(text).offset)
            else:
                value = self._read(slot, text, index > 0 and form.slots[index - 1].syntax is Syntax.OFFSET)
                self.position += 1
            arguments.append(Argument(value, text, position))
        if self.position < len(self.texts):
            extra = self.texts[self.position]
            message = f"'{extra}' is one operand too many" if extra else "nothing follows the last comma"
            raise _Mismatch(message, extra, self.position, wrong_count=True)
        return Match(form, arguments, self.is_self_contained)

    def _expected(self, what: str) -> _Mismatch:
        text = self.texts[self.position]
        return _Mismatch(f"expected {what}, but found {f'{text!r}' if text else 'nothing'}", text, self.position)

    def _read(self, slot: Slot, text: str, follows_offset: bool) -> Expression:
        if slot.is_base:
            memory = self._memory(text)
            if not follows_offset and self._value(memory.offset) != 0:
                raise self._expected("a register in parentheses, with no offset")
            text = memory.base
        if (number := slot.words.get(text.lower())) is not None:
            return number
        if slot.syntax in _EXPECTED:
            # Whether a name is an alias depends on the program, and so then does the form that fits.
            self.is_self_contained &= not is_name(text) or text.lower() in REGISTERS
            name, dot, suffix = text.partition(".")
            alias = self.scope.register_aliases.get(text) or self.scope.register_aliases.get(name, "") + dot + suffix
            if alias not in slot.words:
                raise self._expected(_EXPECTED[slot.syntax])
            return slot.words[alias]
        if slot.syntax is Syntax.FENCE_SET:
            if not text or not _FENCE_SET.fullmatch(text.lower()):
                raise self._expected("letters of 'iorw', in that order")
            return sum(FENCE_BITS.get(letter, 0) for letter in text.lower())
        if slot.syntax is Syntax.VTYPE and _ELEMENT_WIDTH.fullmatch(text.lower()):
            return self._vtype()
        if slot.syntax is Syntax.CSR and text not in BUILT_IN and text.lower() in _CSRS_IN_ANY_CASE:
            self.is_self_contained = False
            if not (text in self.scope.symbols and isinstance(self.scope.symbols[text].definition, int)):
                return CSR_NUMBERS.get(text, _CSRS_IN_ANY_CASE[text.lower()])
        return self._expression(slot, text)

    def _expression(self, slot: Slot, text: str) -> Expression:
        what = {Syntax.TARGET: "a label", Syntax.CSR: "a CSR"}.get(slot.syntax, "a number")
        # C has variables named x1 and functions named f1, so an address may share a register's name.
        if slot.syntax is not Syntax.TARGET and text.lower() in REGISTERS and not self.scope.is_defined(text):
            self.is_self_contained = False
            raise self._expected(what)
        operand = self._parse(text, what)
        if isinstance(operand, Memory):
            raise self._expected(what)
        value = self._value(operand)
        if slot.must_be_known and not isinstance(value, int):
            raise self._expected("a constant")
        return value

    def _parse(self, text: str, what: str) -> Expression | Memory:
        if not text:
            raise self._expected(what)
        try:
            return parse_operand(text)
        except Problem as problem:
            raise _Mismatch(problem.message, problem.culprit, self.position) from None

    def _memory(self, text: str) -> Memory:
        what = "an address such as (a0)" if text.lower() in REGISTERS else "an address such as 8(a0)"
        operand = self._parse(text, what)
        if isinstance(operand, Name) and text.startswith("("):
            return Memory(0, operand.text)
        if not isinstance(operand, Memory):
            raise self._expected(what)
        return operand

    def _value(self, expression: Expression) -> Expression:
        self.is_self_contained &= isinstance(expression, int)
        return self.scope.resolve(expression)

    def _vtype(self) -> int:
        """What is left out means m1, tu and mu."""
        value = 0
        start = self.position
        for words in VTYPE_WORDS:
            if self.position < len(self.texts) and self.texts[self.position].lower() in words:
                value |= words[self.texts[self.position].lower()]
                self.position += 1
            elif self.position == start:
                raise self._expected("e8, e16 or e32")
        if self.position < len(self.texts):
            raise self._expected("the group size (mf8 to m8), then ta or tu, then ma or mu")
        self.position -= 1
        return value
