"""Instructions to words: at once where the operands are known, and otherwise after the layout."""

import re
import struct
from collections.abc import Mapping, Sequence
from ctypes import c_int32

from coralsim.assembler.diagnostics import Problem
from coralsim.assembler.expressions import Binary, Expression, Modified, Symbol
from coralsim.assembler.forms import ANY_WORD, Form, Reach, Slot, form_of, word
from coralsim.assembler.matching import Argument, Match, match_form
from coralsim.assembler.pseudo import forms_of, mnemonics
from coralsim.assembler.raw_forms import RAW_FORMS
from coralsim.assembler.sections import Location
from coralsim.assembler.symbols import Scope
from coralsim.assembler.syntax import look_alike_hint, parse_expression
from coralsim.assembler.text import CACHED_LINES, Statement, split_operands
from coralsim.errors import suggest
from coralsim.isa.operands import Syntax
from coralsim.isa.row import Row
from coralsim.program import MARCH

NOP = word("addi", 0, 0, 0)

_MISSING_EXTENSIONS = (
    (r"c\..*", "compressed instructions"),
    (r"(lr|sc|amo\w+)\.[wd].*", "atomic instructions"),
    (r"l(d|wu)|sd|(add|sub|sll|srl|sra|mul|div|rem|neg)[iu]?w|[sz]ext\.w", "RV64 instructions"),
    (r"f[ls]d|f.*\.d(\..*)?", "double precision"),
    (r"sh[123]add|b(set|clr|inv|ext)i?", "Zba and Zbs"),
    (r"v[ls].*ei?64(ff)?\.v", "64-bit vector elements"),
)

# The words of statements that mention no symbol, shared by every program: a tuner's differ in few lines.
_known_words: dict[str, bytes] = {}


class Instructions:
    def __init__(self, scope: Scope, own_rows: Mapping[str, Row]) -> None:
        """`own_rows` are those that this machine has in place of the usual ones, or beside them."""
        self.scope = scope
        self.own_rows = own_rows
        self.output = scope.output
        self.is_position_independent = False

    def assemble(self, statement: Statement) -> None:
        self._begin()
        mnemonic = statement.keyword
        if mnemonic in self.own_rows:
            self._encode(mnemonic, [form_of(self.own_rows[mnemonic])], statement.rest, f"own {statement.text}")
            return
        known = _known_words.get(statement.text)
        if known is not None:
            self.output.emit(known)
            return
        if mnemonic not in mnemonics():
            raise _unknown(statement, self.own_rows)
        forms = forms_of(mnemonic)
        if mnemonic == "la" and self.is_position_independent:
            forms = (forms[0], *forms_of("lga"))
        self._encode(mnemonic, forms, statement.rest, statement.text)

    def assemble_raw(self, rest: str) -> None:
        """`.insn FORMAT fields`, or `.insn [4,] word`."""
        self._begin()
        layout, _, fields = rest.replace("\t", " ").partition(" ")
        if layout.lower() in RAW_FORMS:
            self._encode(f".insn {layout}", RAW_FORMS[layout.lower()], fields.strip(), f".insn {rest}")
            return
        values = [self.scope.constant(parse_expression(text)) for text in split_operands(rest)]
        if not values or values[:-1] not in ([], [4]) or values[-1] & 3 != 3 or not 0 <= values[-1] < 1 << 32:
            raise Problem(f".insn takes a 32-bit instruction word, or a format ({', '.join(RAW_FORMS)}) and its fields")
        self.output.emit(_pack(values[-1:]))

    def _begin(self) -> None:
        section = self.output.section
        if not section.has_instructions:
            section.has_instructions = True
            section.alignment = max(section.alignment, 4)
        self.output.mark_line()
        fragment = section.fragments[-1]
        if len(fragment.data) & 3 and (self.output.known_offset() or 0) & 3:
            self.output.warn(Problem("this instruction is not 4-byte aligned, so it cannot run; add .balign 4"))

    def _encode(self, mnemonic: str, forms: Sequence[Form], operands: str, text: str) -> None:
        match = match_form(mnemonic, forms, split_operands(operands), self.scope)
        instruction = _Instruction(mnemonic, match, self.scope)
        if instruction.is_known:
            data = instruction.render(0, 0)
            self.output.emit(data)
            if match.is_self_contained and not (match.form.warning and len(data) > 4):
                if len(_known_words) >= CACHED_LINES:
                    _known_words.clear()
                _known_words[text] = data
        elif match.form.is_flexible and not isinstance(match.arguments[-1].value, Modified):
            self.output.emit_tail(4, instruction.render, instruction.measure)
        else:
            self.output.emit_later(instruction.placeholder(), lambda address: instruction.render(address, 0))


class _Instruction:
    def __init__(self, mnemonic: str, match: Match, scope: Scope) -> None:
        self.mnemonic = mnemonic
        self.form = match.form
        self.arguments = match.arguments
        self.scope = scope
        self.section = scope.output.section
        self.values: list[int] = []
        # For each operand that waits for the layout: its index, its expression, and whether the pc is subtracted.
        self.pending: list[tuple[int, Expression, bool]] = []
        for index, (slot, (value, _, _)) in enumerate(zip(self.form.slots, self.arguments, strict=True)):
            is_target = slot.syntax is Syntax.TARGET
            if isinstance(value, int) and (not is_target or slot.reach is Reach.LABEL):
                self.values.append(value)
                continue
            if slot.reach in (Reach.GOT_ENTRY, Reach.THREAD_GOT_ENTRY):
                value = scope.got_entry(value, thread_local=slot.reach is Reach.THREAD_GOT_ENTRY)
            self.values.append(0)
            self.pending.append((index, value, is_target))
        self.is_known = not self.pending

    def placeholder(self) -> bytes:
        return _pack(self.form.encode(*self.values))

    def measure(self, address: int, size: int) -> int:
        """Sizes only grow, so that the layout settles."""
        if self.form.encode_far and (size > 4 or self._leaves_the_section()):
            return 8
        self._evaluate(address)
        return max(size, 4 * len(self.form.encode(*(c_int32(value).value for value in self.values))))

    def render(self, address: int, size: int) -> bytes:
        self._evaluate(address)
        values = [
            value if value in slot.values else self._fit(slot, value, argument)
            for slot, value, argument in zip(self.form.slots, self.values, self.arguments, strict=True)
        ]
        words = (self.form.encode_far if self.form.encode_far and size > 4 else self.form.encode)(*values)
        if self.form.warning and len(words) > 1:
            self.scope.output.warn(Problem(self.form.warning, *self.arguments[-1][1:]))
        return _pack(words + [NOP] * (size // 4 - len(words)))

    def _evaluate(self, address: int) -> None:
        for index, expression, is_target in self.pending:
            value = self.scope.evaluate(expression)
            self.values[index] = c_int32(value - address).value if is_target else value

    def _leaves_the_section(self) -> bool:
        """clang gives a branch its far form whenever the linker may move the target, and cycle counts depend on it."""
        target = self.arguments[-1].value
        location = self.scope.locate(target)
        symbol = target.left if isinstance(target, Binary) else target
        if isinstance(symbol, Symbol) and symbol.is_global:
            return True
        return isinstance(location, Location) and location.fragment.section is not self.section

    def _fit(self, slot: Slot, value: int, argument: Argument) -> int:
        """A negative number may be written as its 32 bits."""
        allowed = slot.values
        if 0 <= value < 1 << 32 and c_int32(value).value in allowed:
            return c_int32(value).value
        if slot.syntax is Syntax.TARGET:
            reason = "is at an odd address" if value & 1 else f"is {value:,} bytes away, and a jump reaches"
            reason += "" if value & 1 else f" only {allowed[-1]:,}; use call or tail"
            raise Problem(f"'{argument.text}' {reason}", argument.text, argument.position)
        if slot.syntax is Syntax.TILE:
            reason = "multiplies accumulate in mt0, mt4, mt8 or mt12"
            raise Problem(f"{self.mnemonic} cannot take {argument.text}: {reason}", argument.text, argument.position)
        if slot.syntax is Syntax.FORMAT:
            reason = "in version 0.3 of Zvt only msetmtype can set altfmt, which is bit 8 of its second register"
            raise Problem(f"{self.mnemonic} cannot take {argument.text}: {reason}", argument.text, argument.position)
        span = "32 bits" if allowed == ANY_WORD else f"{allowed[0]} to {allowed[-1]}"
        shown = argument.text if argument.text == str(value) else f"{argument.text} ({value})"
        hint = ""
        if slot.syntax is Syntax.OFFSET:
            shown, hint = f"the offset {value}", "; add the large part to the base register first"
        elif self.mnemonic in ("lui", "auipc"):
            hint = "; it takes the upper 20 bits, as from %hi(...), and li takes a whole value"
        elif slot.syntax is Syntax.IMMEDIATE and self.mnemonic.startswith(("add", "slt", "csr", "v")):
            hint = "; load it into a register with li, and use that"
        raise Problem(f"{shown} is out of range: {self.mnemonic} takes {span}{hint}", argument.text, argument.position)


def _pack(words: list[int]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


def _unknown(statement: Statement, own_rows: Mapping[str, Row]) -> Problem:
    mnemonic = statement.keyword
    written = statement.text.split()[0]
    for pattern, what in _MISSING_EXTENSIONS:
        if re.fullmatch(pattern, mnemonic[:40]):
            return Problem(f"the CoralNPU lacks {what}, so it has no '{written}'; compile with -march={MARCH}")
    known = sorted({*mnemonics(), *own_rows})
    forms = [name for name in known if name.startswith(f"{mnemonic}.")]
    hint = f"; did you mean {' or '.join(forms)}?" if forms else ""
    hint = look_alike_hint(statement.text) or hint or suggest(mnemonic[:40], known)
    if not hint and not statement.rest:
        hint = "; a label ends in a colon"
    return Problem(f"there is no instruction or macro '{written}'{hint}")
