"""Gives every section its address, settles the sizes that depend on addresses, and builds the program."""

from collections.abc import Iterator
from functools import partial

from coralsim.assembler import runtime
from coralsim.assembler.data import MAX_STORED_BYTES
from coralsim.assembler.diagnostics import Line, Problem
from coralsim.assembler.expressions import Symbol as Named
from coralsim.assembler.placement import HALT, OutputSection, arrange
from coralsim.assembler.sections import Fragment, Location
from coralsim.assembler.symbols import Scope
from coralsim.config import PRESETS, Config
from coralsim.errors import CoralsimError
from coralsim.program import Program, Section, Segment, Symbol
from coralsim.program.dwarf.rows import LineRow, LineSequence, line_ranges

MAX_PASSES = 40


class Linker:
    def __init__(self, scope: Scope, config: Config, name: str) -> None:
        self.scope = scope
        self.output = scope.output
        self.config = config
        self.name = name
        self.outputs: list[OutputSection] = []
        self.sequences: list[LineSequence] = []
        self.unloaded: dict[str, bytes] = {}

    def link(self, sources: dict[str, str]) -> Program:
        scope = self.scope
        if all(section.is_empty for section in self.output.sections.values() if section.is_loaded):
            raise CoralsimError(f"{self.name} is empty: it has no instructions or data")
        runtime.build_got(scope)
        runtime.add_halt(scope, arrange(self.output.sections, self.config)[0])
        self.outputs = arrange(self.output.sections, self.config)
        runtime.provide_symbols(scope, self.outputs, self.config)
        self._settle()
        self._check_fit()
        for fragment, offset, render, line, statement in self.output.fixups:
            self._blame(line, statement)
            data = render(fragment.address + offset)
            fragment.data[offset : offset + len(data)] = data
        sections, segments = [], []
        for output in self.outputs:
            data = self._render(output)
            if output.region is None:
                self.unloaded[output.name] = data
            elif output.size:
                flags = (output.is_code, output.is_writable, output.zero_filled)
                sections.append(Section(output.name, output.address, output.size, *flags, output.alignment))
                segments.append(Segment(output.address, data, output.size, output.is_code))
                self.sequences += self._line_sequences(output)
        entry = next((scope.evaluate(scope.symbols[name]) for name in ("_start", "main") if self._is_entry(name)), 0)
        read_lines = partial(line_ranges, self.sequences)
        symbols = tuple(self._symbols())
        return Program(entry & 0xFFFFFFFF, tuple(segments), tuple(sections), symbols, self.name, read_lines, sources)

    def _is_entry(self, name: str) -> bool:
        return self.scope.is_defined(name) and (name == "_start" or self.scope.symbols[name].is_global)

    def _blame(self, line: Line, statement: str) -> None:
        self.output.line, self.output.statement = line, statement

    def _fragments(self, output: OutputSection) -> Iterator[Fragment]:
        return (fragment for section in output.inputs for fragment in section.fragments)

    def _measure(self, fragment: Fragment) -> int:
        tail = fragment.tail
        assert tail is not None and tail.measure is not None
        self._blame(tail.line, tail.statement)
        return tail.measure(fragment.address + len(fragment.data), fragment.tail_size)

    def _place(self) -> None:
        address, region = 0, None
        for output in self.outputs:
            if output.region is None or output.region is not region:
                region = output.region
                address = region.start if region else 0
            if not all(section.is_empty for section in output.inputs):
                address += -address % output.alignment
            output.address = address
            for section in output.inputs:
                address += -address % section.alignment
                for fragment in section.fragments:
                    fragment.address = address
                    if fragment.tail is not None and fragment.tail.is_padding:
                        fragment.tail_size = self._measure(fragment)
                    address = fragment.end
            output.size = address - output.address
        self.scope.addresses_changed()

    def _settle(self) -> None:
        flexible = [
            fragment
            for output in self.outputs
            for fragment in self._fragments(output)
            if fragment.tail and fragment.tail.measure and not fragment.tail.is_padding
        ]
        for _ in range(MAX_PASSES):
            self._place()
            changed = None
            for fragment in flexible:
                size = self._measure(fragment)
                if size != fragment.tail_size:
                    fragment.tail_size, changed = size, fragment.tail
            if changed is None:
                return
            self._blame(changed.line, changed.statement)
        raise Problem(f"this size depends on addresses that it moves, and has not settled in {MAX_PASSES} passes")

    def _overflowing(self) -> OutputSection | None:
        return next((each for each in self.outputs if each.region and each.size and each.end > each.region.end), None)

    def _check_fit(self) -> None:
        halt = next((output for output in self.outputs if output.name == HALT), None)
        overflowing = self._overflowing()
        if halt and overflowing and overflowing.region is halt.region:
            self.outputs.remove(halt)
            self._settle()
            self._blame(halt.inputs[0].line, "")
            self.output.warn(Problem("the ITCM has no room for a halt after the code; end the code with mpause"))
            overflowing = self._overflowing()
        if overflowing:
            raise self._too_large(overflowing)
        if sum(output.size for output in self.outputs if not output.zero_filled) > MAX_STORED_BYTES:
            self._blame(max(self.outputs, key=lambda output: output.size * (not output.zero_filled)).inputs[0].line, "")
            raise Problem(
                f"the program stores more than {MAX_STORED_BYTES >> 20} MiB, the limit; "
                "reserve space in .ddr_bss, and fill it with --load"
            )

    def _too_large(self, output: OutputSection) -> Problem:
        region = output.region
        assert region is not None
        self._blame(output.inputs[0].line, "")
        crossing = next((fragment for fragment in self._fragments(output) if fragment.end > region.end), None)
        if crossing and crossing.tail and crossing.address + len(crossing.data) <= region.end:
            self._blame(crossing.tail.line, crossing.tail.statement)
        needed = max(other.end for other in self.outputs if other.region is region) - region.start
        setting = f"{region.name.lower()}.size"
        largest = self.config.largest_preset
        larger = PRESETS[largest].get(setting)
        if larger is None:
            advice = "the 2 GiB DDR takes .ddr_data and .ddr_bss" if region is self.config.extmem else "use less"
        elif needed <= int(larger):
            advice = f"use --machine {largest}, whose {region.name} has {int(larger) >> 20} MiB"
        else:
            advice = f"even {largest} has only {int(larger) >> 20} MiB; data can go to DRAM, in .extdata or .ddr_data"
        return Problem(
            f"{output.name} does not fit in the {region.name}: the program needs {needed} bytes there, "
            f"which is {needed - region.size} more than its {region.size}; {advice}"
        )

    def _render(self, output: OutputSection) -> bytes:
        pieces: list[bytes | bytearray] = []
        address = output.address
        for fragment in self._fragments(output):
            tail = fragment.tail
            if not output.zero_filled:
                pieces += (bytes(fragment.address - address), fragment.data)
                address = fragment.end
            # An empty tail may still have an error to report, such as a .org that moves back.
            if tail is not None and not (output.zero_filled and fragment.tail_size):
                self._blame(tail.line, tail.statement)
                pieces.append(tail.render(fragment.address + len(fragment.data), fragment.tail_size))
        return b"".join(pieces)

    def _line_sequences(self, output: OutputSection) -> Iterator[LineSequence]:
        for section in output.inputs:
            if section.rows:
                rows = [LineRow(fragment.address + row[0], *row[1:]) for fragment, row in section.rows]
                yield LineSequence(rows, section.fragments[-1].end)

    def _symbols(self) -> Iterator[Symbol]:
        scope = self.scope
        for name, symbol in scope.symbols.items():
            if symbol.definition is None or (name in scope.register_aliases and scope.locate(symbol) is None):
                continue
            self._blame(symbol.line or self.output.line, "")
            place = scope.locate(symbol)
            is_address = isinstance(place, Location)
            if not place.fragment.section.is_loaded if isinstance(place, Location) else name.startswith(".L"):
                continue
            value, size = scope.evaluate(symbol), 0
            # Another name for a function or a variable has its size too.
            sized = symbol.definition if isinstance(symbol.definition, Named) and name not in scope.sizes else symbol
            if sized.name in scope.sizes:
                expression, line, statement = scope.sizes[sized.name]
                self._blame(line, statement)
                size = scope.evaluate(expression)
            kind = sized.kind if is_address else "constant"
            yield Symbol(name, value & 0xFFFFFFFF, size & 0xFFFFFFFF, kind, symbol.is_global)
