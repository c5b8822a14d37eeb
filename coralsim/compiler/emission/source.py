"""Placed code as assembly, and as a program."""

import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from coralsim.assembler import assemble
from coralsim.compiler.emission import entries
from coralsim.compiler.emission.data import Contents, filled, pool_lines
from coralsim.compiler.emission.overlays import WINDOW
from coralsim.compiler.emission.table import SHARED_FUNCTION, JobTable, Record, runner
from coralsim.compiler.emission.text import as_comment, body_of, function_lines, most_bytes
from coralsim.compiler.graph import Array, End, External, Graph, Storage
from coralsim.compiler.jobs import Address, Symbol, Table
from coralsim.compiler.memory import Pool
from coralsim.compiler.memory.layout import ALIGNMENT
from coralsim.compiler.options import Options
from coralsim.compiler.placing import RESET, Placed
from coralsim.compiler.sizes import ROW_BYTES
from coralsim.compiler.targets import Target
from coralsim.machine.loader import read_program
from coralsim.program import Program
from coralsim.program.portable import spell_for_clang

SHARED_ARENA = "coralsim_arena"
"""All the functions of a program have one arena in the DTCM, since the linker keeps the largest."""


def named(name: str, ends: Sequence[End]) -> dict[str, End]:
    return {f"{name}_{index}" if index else name: end for index, end in enumerate(ends)}


def fixed_bytes(graph: Graph, target: Target, options: Options) -> int:
    """The most that the code around the routines can take."""
    return sum(map(most_bytes, (_entry(graph, target, options, str, 0) | runner("", True)).values()))


def _entry(
    graph: Graph, target: Target, options: Options, spelled: Callable[[Address], str], reset: int | None
) -> entries.Functions:
    if not options.function:
        return entries.program_entry(target, bool(options.sources))
    inputs, outputs = ([(spelled(Address.of(e.tensor)), e) for e in ends] for ends in (graph.inputs, graph.outputs))
    return entries.function_entry(target, options.function, inputs, outputs, reset)


class Source:
    """It makes the table of jobs, which completes the layout."""

    def __init__(self, graph: Graph, target: Target, options: Options, placed: Placed) -> None:
        self._graph, self._target, self._options, self._placed = graph, target, options, placed
        self._ends = named("input", graph.inputs) | named("output", graph.outputs)
        layout, calls = placed.layout, placed.calls
        used = {step.layer.origin for step, jobs in calls if jobs}
        names = {
            origin: f"layer{index}_{re.sub(r'[^a-z0-9]+', '_', origin.operator.lower()[:40])}"
            for index, origin in enumerate(graph.origins)
            if origin in used
        }
        self.functions = names if 4 * len(names) <= placed.spare_code_bytes else {}
        """The label of each origin's function, if the ITCM has room for them."""
        self.table = JobTable(self.functions)
        self.table.add_call([each for each in calls if each[0].position != RESET])
        resets = [each for each in calls if each[0].position == RESET]
        self._reset = self.table.add_call(resets) if resets else None
        self._jobs = Table.of("jobs", self.table.nbytes // 4)
        layout.reserve_for_code(placed.routines.stored_bytes)
        is_near = layout.locate(self._jobs, is_last=True)[0].region == target.config.dtcm
        self._buffer = None if is_near else layout.record_buffer()
        self._tables: dict[Storage, Sequence[Record]] = {}
        self._add_table(self._jobs, self.table.records)

    def _add_table(self, table: Table, records: Sequence[Record]) -> None:
        """Place all that it points to."""
        self._tables[table] = records
        for word in (word for record in records for word in record.words):
            if isinstance(word, Address) and not isinstance(storage := word.storage, Symbol):
                self._placed.layout.locate(storage)
                if isinstance(storage, Table) and storage not in self._tables:
                    self._add_table(storage, [Record(tuple(storage.words), storage.name)])

    def locate(self, address: Address) -> tuple[str, int]:
        """A symbol of the program, and an offset from it."""
        if isinstance(address.storage, Symbol):
            return address.storage.name, address.offset
        pool, offset = self._placed.layout.locate(address.storage)
        return self.symbol_of(pool), offset + address.offset

    def symbol_of(self, pool: Pool) -> str:
        if not self._options.function or pool.kind != "arena":
            return f"{pool.kind}.{pool.region.name.lower()}"
        is_near = pool.region == self._target.config.dtcm
        return SHARED_ARENA if is_near else f"{self._options.function}_{pool.region.name.lower()}_arena"

    def _spelled(self, address: Address) -> str:
        return "{}{:+}".format(*self.locate(address))

    def assembly(self, inputs: Sequence[Array]) -> str:
        return "\n".join([self._text, *self._data(self._contents(inputs)), ""])

    def program(self, inputs: Sequence[Array]) -> Program:
        pools = [(self.symbol_of(pool), pool.offsets) for pool in self._placed.layout.pools]
        contents = dict(self._contents(inputs))
        for (symbol, end), array in zip(self._ends.items(), inputs if self._options.function else (), strict=False):
            pools.append((symbol, {(buffer := replace(end.tensor.storage)): 0}))
            contents[buffer] = array
        return filled(self._outline, pools, contents, self.locate)

    @property
    def itcm_bytes(self) -> int:
        """The bytes of ITCM that the code takes, without the caller that is added to run a function."""
        start = self._outline.symbol(self._options.function).address if self._options.function else 0
        itcm = self._target.config.itcm
        return max(each.address + each.size for each in self._outline.sections if itcm.holds(each.address)) - start

    def _contents(self, inputs: Sequence[Array]) -> Contents:
        ends = () if self._options.function else self._graph.inputs
        return {**self._tables, **{end.tensor.storage: array for end, array in zip(ends, inputs, strict=False)}}

    @cached_property
    def _outline(self) -> Program:
        name, config = self._options.function, self._target.config
        taken = Counter({config.extmem: self._placed.routines.stored_bytes})
        for pool in self._placed.layout.pools:
            taken[pool.region] += pool.size
        caller = entries.caller(self._target, name, self._ends, taken) if name else []
        text = "\n".join([*caller, self._text, *self._data(None), ""])
        if not self._options.sources:
            return assemble(text, config, name="<network>").program
        called = {each.step.layer.function for each in self._placed.selected if isinstance(each.step.layer, External)}
        with tempfile.TemporaryDirectory(prefix="coralsim-") as folder:
            path = Path(folder, "network.s")
            path.write_text(f"{text}\n.section .rodata\n.word {', '.join(sorted(called)) or 0}\n", encoding="utf-8")
            return read_program([path, *self._options.sources], config, {}, ())

    @cached_property
    def _text(self) -> str:
        config, routines = self._target.config, self._placed.routines
        lines = [
            f"# A network for the machine {config.preset}, generated by coralsim.",
            "# Each layer is a list of jobs. A job names a routine, and gives the fields that it reads from s10.",
            "    .option norelax\n    .text\n    .balign 4",
        ]
        entry = _entry(self._graph, self._target, self._options, self._spelled, self._reset)
        running = runner(self._buffer and self._spelled(self._buffer), self.table.has_long_job)
        for label, body in (entry | running).items():
            lines += function_lines(label, body, is_global="." not in label)
        for origin, label in self.functions.items():
            lines += function_lines(label, [f"j {SHARED_FUNCTION}"], f"{as_comment(origin.name)} -> {origin.shape}")
        for routine, label in routines.labels.items():
            if routine in routines.overlaid:
                lines.append(f'    .section .extdata.routines, "aw", @progbits\n    .balign {ROW_BYTES}')
            lines += function_lines(label, body_of(routine, label), routine.purpose)
        if routines.overlaid:
            lines += [f"    .zero {2 * ROW_BYTES}", f"    .text\n    .balign {ROW_BYTES}"]
            lines += function_lines(WINDOW, [f".zero {routines.window_bytes}"], "Those routines run here by turns.")
        return spell_for_clang("\n".join(lines), config)

    def _data(self, contents: Contents | None) -> Iterator[str]:
        is_program = not self._options.function
        for pool in (layout := self._placed.layout).pools:
            if (symbol := self.symbol_of(pool)) == SHARED_ARENA:
                yield f"\n    .comm {symbol}, {pool.size}, {ALIGNMENT}"
                continue
            has_input = is_program and any(end.tensor.storage in pool.offsets for end in self._graph.inputs)
            is_stored = pool.kind != "arena" or has_input or layout.is_first(pool)
            yield from pool_lines(pool, symbol, is_stored, contents, self.locate, layout.gap_before(pool))
        yield f"    .set jobs.all, {self._spelled(Address(self._jobs))}"
        for symbol, end in self._ends.items() if is_program else ():
            yield f"    .globl {symbol}\n    .set {symbol}, {self._spelled(Address.of(end.tensor))}"
            yield f"    .type {symbol}, @object\n    .size {symbol}, {end.tensor.nbytes}"
