"""Directives about sections, symbols, options and debug lines."""

import os
import re
from collections.abc import Callable
from functools import partial

from coralsim.assembler.data import DataDirectives
from coralsim.assembler.diagnostics import Problem
from coralsim.assembler.expressions import Name
from coralsim.assembler.instructions import Instructions
from coralsim.assembler.macros import unquote
from coralsim.assembler.placement import implied_by_name
from coralsim.assembler.sections import InputSection, Layout
from coralsim.assembler.symbols import Scope
from coralsim.assembler.syntax import is_name, parse_expression, parse_name, parse_text
from coralsim.assembler.text import STRING, split_operands
from coralsim.program import MARCH
from coralsim.program.dwarf.rows import LineRow
from coralsim.program.model import SymbolKind

# These concern only dynamic linking, linker optimisations or listings.
_IGNORED = """
    .ident .addrsig .addrsig_sym .variant_cc .hidden .protected .internal .extern .cg_profile .gnu_attribute
    .list .nolist .title .sbttl .psize .eject .func .endfunc
"""
_IGNORED_OPTIONS = ("relax", "norelax", "norvc", "arch", "csr-check", "no-csr-check", "exact", "noexact")
_SYMBOL_TYPES: dict[str, SymbolKind] = {"func": "function", "object": "object", "common": "object", "notype": "label"}
_FILE = re.compile(rf"(\d{{1,6}})\s+({STRING})(?:\s+({STRING}))?(?:\s+(?:md5|source)\b.*)?")
_LOC = re.compile(r"(\d{1,6})\s+(\d{1,9})(?:\s+(\d{1,9}))?((?:\s.*)?)")


class Directives:
    def __init__(self, scope: Scope, instructions: Instructions, data: DataDirectives) -> None:
        self.scope = scope
        self.output = scope.output
        self.instructions = instructions
        self.data = data
        # The compiler's numbering, which its own debug sections rely on.
        self.files: dict[int, str] = {}
        self.working_folder = ""
        self.is_statement = True
        self.section_stack: list[tuple[InputSection, InputSection]] = []
        self.option_stack: list[bool] = []
        self.table: dict[str, Callable[[str], None]] = {
            **data.table,
            **dict.fromkeys(_IGNORED.split(), lambda _: None),
            **{name: partial(self._standard_section, name) for name in (".text", ".data", ".bss", ".rodata")},
            ".section": self._section,
            ".subsection": lambda rest: self._standard_section(self.output.section.name, rest),
            ".pushsection": self._push_section,
            ".popsection": self._pop_section,
            ".previous": lambda _: self.output.switch(self.output.previous),
            **dict.fromkeys((".struct", ".offset"), self._struct),
            ".weakref": self._weak_reference,
            ":": self._label,
            **dict.fromkeys(("=", ".set", ".equ"), partial(self._assign, False)),
            **dict.fromkeys((".equiv", ".eqv"), partial(self._assign, True)),
            **{name: partial(self._visibility, name) for name in (".globl", ".global", ".weak", ".local")},
            ".type": self._type,
            ".size": self._size,
            ".comm": partial(self._common, True),
            ".common": partial(self._common, True),
            ".lcomm": partial(self._common, False),
            ".insn": instructions.assemble_raw,
            ".option": self._option,
            ".attribute": self._attribute,
            ".file": self._file,
            ".loc": self._loc,
            **dict.fromkeys((".error", ".err", ".abort"), self._error),
            **dict.fromkeys((".warning", ".print"), lambda rest: self.output.warn(Problem(parse_text(rest)))),
        }

    def _standard_section(self, name: str, rest: str) -> None:
        subsection = self.scope.constant(parse_expression(rest)) if rest else 0
        first = self.output.open(name, *implied_by_name(name))
        self.output.switch(self.output.open(name, first.flags, first.zero_filled, subsection))

    def _section(self, rest: str) -> None:
        name, *details = split_operands(rest) or [""]
        name = unquote(name)
        if not name or not name.isprintable() or " " in name:
            raise Problem("the form is '.section name[, \"flags\"[, @type]]'", rest)
        flags, zero_filled = implied_by_name(name)
        if details:
            flags = (flags or "") + parse_text(details[0])
        zero_filled |= any(detail.strip('@%"') == "nobits" for detail in details[1:2])
        self.output.switch(self.output.open(name, flags, zero_filled))

    def _push_section(self, rest: str) -> None:
        self.section_stack.append((self.output.section, self.output.previous))
        self._section(rest)

    def _pop_section(self, _: str) -> None:
        if not self.section_stack:
            raise Problem(".popsection has no .pushsection before it")
        self.output.section, self.output.previous = self.section_stack.pop()

    def _label(self, name: str) -> None:
        if name == ".":
            raise Problem("'.' is the current address, and cannot be a label")
        name = name if name.removesuffix("$").isdigit() or is_name(name) else parse_name(name)
        if isinstance(self.output.section, Layout):
            self.scope.assign(name, Name("."), once=True)
        else:
            self.scope.define_label(name)

    def _struct(self, rest: str) -> None:
        start = self.scope.constant(parse_expression(rest)) if rest else 0
        if start < 0:
            raise Problem(f"an offset cannot be negative, and this is {start}", rest)
        self.output.switch(Layout(self.output.line))
        self.output.fill(b"\0", start)

    def _weak_reference(self, rest: str) -> None:
        alias, target = map(parse_name, _arguments(rest, 2, 2, ".weakref alias, target"))
        self.scope.symbol(target).is_weak |= not self.scope.is_defined(target)
        self.scope.assign(alias, Name(target), once=True)

    def _assign(self, once: bool, rest: str) -> None:
        name, value = _arguments(rest, 2, 2, ".equ name, value")
        if name == ".":
            self.data.org(value)
        else:
            self.scope.assign(parse_name(name), parse_expression(value), once=once)

    def _visibility(self, directive: str, rest: str) -> None:
        for name in split_operands(rest):
            symbol = self.scope.symbol(parse_name(name))
            symbol.is_local = directive == ".local"
            symbol.is_global = not symbol.is_local
            symbol.is_weak |= directive == ".weak"

    def _type(self, rest: str) -> None:
        name, written = _arguments(rest if "," in rest else ",".join(rest.split()), 2, 2, ".type name, @function")
        kind = next((kind for word, kind in _SYMBOL_TYPES.items() if word in written.lower()), None)
        if kind is None:
            raise Problem(f"expected @function, @object or @notype, but found '{written}'", written, 1)
        self.scope.symbol(parse_name(name)).kind = kind

    def _size(self, rest: str) -> None:
        name, text = _arguments(rest, 2, 2, ".size name, bytes")
        size = self.scope.resolve(parse_expression(text), is_use=False)
        self.scope.sizes[parse_name(name)] = (size, self.output.line, self.output.statement)

    def _common(self, is_global: bool, rest: str) -> None:
        name, *numbers = _arguments(rest, 2, 3, ".comm name, bytes[, alignment]")
        size, *alignment = (self.scope.constant(parse_expression(text)) for text in numbers)
        if size < 0:
            raise Problem(f"a size cannot be negative, and this is {size}", numbers[0], 1)
        symbol = self.scope.symbol(parse_name(name))
        symbol.is_global |= is_global and not symbol.is_local
        current = self.output.section
        self.output.section = self.output.open(".bss.COMMON" if symbol.is_global else ".bss", "aw", True)
        natural = min(1 << max(size.bit_length() - 1, 0), 16)
        self.data.align((alignment[0] or 1) if alignment else natural)
        self.scope.define_label(symbol.name).kind = "object"
        self.scope.sizes[symbol.name] = (size, self.output.line, self.output.statement)
        self.output.fill(b"\0", size)
        self.output.section = current

    def _option(self, rest: str) -> None:
        option, *extensions = split_operands(rest.lower()) or [""]
        if option == "push":
            self.option_stack.append(self.instructions.is_position_independent)
        elif option == "pop":
            if not self.option_stack:
                raise Problem(".option pop has no .option push before it")
            self.instructions.is_position_independent = self.option_stack.pop()
        elif option in ("pic", "nopic"):
            self.instructions.is_position_independent = option == "pic"
        elif option == "rvc" or "+c" in extensions:
            self.output.warn(Problem("the CoralNPU has no compressed instructions, so none are used", rest))
        elif option not in _IGNORED_OPTIONS:
            self.output.warn(Problem(f"the option '{option}' is unknown, and ignored", rest))

    def _attribute(self, rest: str) -> None:
        if '"rv64' in rest.lower():
            raise Problem(f"this was compiled for RV64, and the CoralNPU is RV32; use -march={MARCH} -mabi=ilp32")

    def _file(self, rest: str) -> None:
        if rest.startswith('"'):
            return
        found = _FILE.fullmatch(rest)
        if found is None:
            raise Problem('the form is \'.file [number] ["folder"] "name"\'', rest)
        parts = [parse_text(part) for part in found.groups()[1:] if part]
        if found[1] == "0" and len(parts) == 2:
            self.working_folder = parts[0]
        self.files[int(found[1])] = os.path.normpath(os.path.join(self.working_folder, *parts))  # noqa: PTH118

    def _loc(self, rest: str) -> None:
        found = _LOC.fullmatch(rest)
        if found is None:
            raise Problem("the form is '.loc file line [column]'", rest)
        if int(found[1]) not in self.files:
            raise Problem(f"no .file has the number {found[1]}", found[1])
        words = found[4].split()
        options = dict(zip(words, [*words[1:], ""], strict=False))
        self.is_statement = options.get("is_stmt", str(int(self.is_statement))) != "0"
        # gcc numbers the views of one address, to place variables between them. One view serves as well.
        if is_name(options.get("view", "")):
            self.scope.assign(options["view"], 0)
        fragment, offset = self.output.here()
        file, line, column = self.files[int(found[1])], int(found[2]), int(found[3] or 0)
        row = LineRow(offset, file, line, column, self.is_statement, "prologue_end" in options)
        self.output.section.rows.append((fragment, row))
        self.output.section.has_compiler_lines = True

    def _error(self, rest: str) -> None:
        raise Problem(parse_text(rest) if rest else "the source asks to stop here")


def _arguments(rest: str, least: int, most: int, form: str) -> list[str]:
    texts = split_operands(rest)
    if not least <= len(texts) <= most:
        raise Problem(f"the form is '{form}'", rest)
    return texts
