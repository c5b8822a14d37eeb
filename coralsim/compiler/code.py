"""The code for a graph: its assembly, its program, and what it is made of."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from coralsim.assembler import assemble
from coralsim.compiler.emission import entries
from coralsim.compiler.emission.data import SHARED_ARENA, Contents, filled, pool_lines
from coralsim.compiler.emission.overlays import ROW_BYTES, WINDOW
from coralsim.compiler.emission.table import SHARED_FUNCTION, JobTable, Record, Symbol
from coralsim.compiler.emission.text import as_comment, function_lines, most_bytes
from coralsim.compiler.graph import Array, End, Graph, Origin, Storage
from coralsim.compiler.jobs import Address, Table
from coralsim.compiler.memory import Pool
from coralsim.compiler.memory.layout import ALIGNMENT
from coralsim.compiler.options import Options
from coralsim.compiler.placing import RESET, least_arena, place, stack_bytes
from coralsim.compiler.rewriting import improved
from coralsim.compiler.selection import Selector
from coralsim.compiler.steps import in_line
from coralsim.compiler.summary import Footprint, Part, parts_of
from coralsim.compiler.targets import target_of
from coralsim.config import Config
from coralsim.errors import CoralsimError
from coralsim.program import Program
from coralsim.program.portable import spell_for_clang

_LEAST_DTCM = 4096
_CALLER_STACK = 512


def _named(name: str, ends: Sequence[End]) -> dict[str, End]:
    return {f"{name}_{index}" if index else name: end for index, end in enumerate(ends)}


class Code:
    """`inputs` and `outputs` are by their symbols in the program."""

    def __init__(self, graph: Graph, config: Config, options: Options) -> None:
        if config.dtcm.size < _LEAST_DTCM:
            raise CoralsimError(f"generated code needs a DTCM of {_LEAST_DTCM:,} bytes or more")
        if options.function and len(graph.inputs) + len(graph.outputs) > entries.MOST_ARGUMENTS:
            raise CoralsimError(f"a function can have at most {entries.MOST_ARGUMENTS} inputs and outputs in all")
        self.graph, self.config, self.options, self.target = graph, config, options, target_of(config)
        self.inputs, self.outputs = _named("input", graph.inputs), _named("output", graph.outputs)
        self.given = list(in_line(graph.layers))
        selector = Selector(self.target, options.dma)
        self._steps = improved(graph, self.given, selector.cycles, options.fuses, options.has_views)
        longest = self._entry(lambda _: "", 0) | JobTable({}).runner("", True)
        self._placed = place(graph, self._steps, selector, options, sum(map(most_bytes, longest.values())))
        self._layout = self._placed.layout
        self.selected = [each for each in self._placed.selected if each.step.position != RESET]
        self._make_table()

    def _make_table(self) -> None:
        layout, calls = self._layout, self._placed.calls
        used = {step.layer.origin for step, jobs in calls if jobs}
        names = {
            origin: f"layer{index}_{re.sub(r'[^a-z0-9]+', '_', origin.operator.lower()[:40])}"
            for index, origin in enumerate(self.graph.origins)
            if origin in used
        }
        self.functions = names if 4 * len(names) <= self._placed.spare_code_bytes else {}
        """The label of each origin's function, if the ITCM has room for them."""
        self.table = JobTable(self.functions)
        self.table.add_call([each for each in calls if each[0].position != RESET])
        resets = [each for each in calls if each[0].position == RESET]
        self._reset = self.table.add_call(resets) if resets else None
        jobs = Table.of("jobs", self.table.nbytes // 4)
        layout.release_scratch()
        is_near = layout.locate(jobs, is_last=True)[0].region == self.config.dtcm
        self._buffer = None if is_near else layout.record_buffer()
        self._jobs, self._tables = jobs, {}
        pending: list[tuple[Storage, Sequence[Record]]] = [(jobs, self.table.records)]
        while pending:
            table, self._tables[table] = pending.pop()
            for word in (word for record in self._tables[table] for word in record.words):
                if isinstance(word, Address) and not isinstance(storage := word.storage, Symbol):
                    layout.locate(storage)
                    if isinstance(storage, Table) and storage not in self._tables:
                        self._tables[storage] = []
                        pending.append((storage, [Record(tuple(storage.words), storage.name)]))

    def locate(self, address: Address) -> tuple[str, int]:
        """A symbol of the program, and an offset from it."""
        if isinstance(address.storage, Symbol):
            return address.storage.name, address.offset
        pool, offset = self._layout.locate(address.storage)
        return self._symbol(pool), offset + address.offset

    def _symbol(self, pool: Pool) -> str:
        is_shared = self.options.function and pool.kind == "arena" and pool.region == self.config.dtcm
        return SHARED_ARENA if is_shared else pool.symbol

    def _spelled(self, address: Address) -> str:
        return "{}{:+}".format(*self.locate(address))

    @cached_property
    def parts(self) -> list[Part]:
        """One for each origin."""
        return parts_of(self.graph, self.selected, self.functions)

    @cached_property
    def least_arena(self) -> int:
        """The least cap that it could be compiled for."""
        return least_arena(self.graph, self._steps, self.target, self.options)

    @cached_property
    def footprint(self) -> Footprint:
        sizes: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
        for pool in self._layout.pools:
            sizes[pool.kind == "constants"][pool.region.name] += pool.size
        sizes[False].update({self.config.dtcm.name: stack_bytes(self.target, self.options)})
        sections = [each for each in self._outline.sections if each.name == ".text"]
        code = Counter({self.config.itcm.name: sum(each.size for each in sections) - self._caller_bytes})
        code[self.config.extmem.name] = sum(each.nbytes for each in self._placed.routines.overlaid)
        in_use: dict[Origin, int] = defaultdict(int)
        for index, each in enumerate(self.selected):
            held = self._layout.in_use(index) + (each.plan.scratch_bytes if each.plan else 0)
            in_use[each.step.layer.origin] = max(in_use[each.step.layer.origin], held)
        return Footprint(dict(+code), dict(+sizes[True]), dict(+sizes[False]), dict(in_use))

    def assembly(self, inputs: Sequence[Array] = ()) -> str:
        """Stock clang assembles it too. A whole program holds the inputs."""
        return "\n".join([self._text, *self._data(self._contents(inputs)), ""])

    def program(self, inputs: Sequence[Array] = ()) -> Program:
        """What `assembly` gives. A function gets a caller, which has buffers for the inputs and outputs."""
        pools = [(self._symbol(pool), pool.offsets) for pool in self._layout.pools]
        contents = self._contents(inputs)
        if self.options.function:
            buffers = {symbol: replace(end.tensor.storage) for symbol, end in self.inputs.items()}
            pools += [(symbol, {storage: 0}) for symbol, storage in buffers.items()]
            contents = {**contents, **dict(zip(buffers.values(), inputs, strict=False))}
        return filled(self._outline, pools, contents, self.locate)

    def _contents(self, inputs: Sequence[Array]) -> Contents:
        ends = () if self.options.function else self.graph.inputs
        return {**self._tables, **{end.tensor.storage: array for end, array in zip(ends, inputs, strict=False)}}

    @cached_property
    def _outline(self) -> Program:
        caller = self._caller() if self.options.function else []
        return assemble("\n".join([*caller, self._text, *self._data(None), ""]), self.config, name="<network>").program

    def _entry(self, spelled: Callable[[Address], str], reset: int | None) -> entries.Functions:
        if not (name := self.options.function):
            return entries.program_entry(self.target)
        inputs, outputs = (
            [(spelled(Address.of(e.tensor)), e) for e in ends] for ends in (self.graph.inputs, self.graph.outputs)
        )
        return entries.function_entry(self.target, name, inputs, outputs, reset)

    @cached_property
    def _text(self) -> str:
        lines = [
            f"# A network for the machine {self.config.preset}, generated by coralsim.",
            "# Each layer is a list of jobs. A job names a routine, and gives the fields that it reads from s10.",
            "    .option norelax\n    .text\n    .balign 4",
        ]
        entry, routines = self._entry(self._spelled, self._reset), self._placed.routines
        runner = self.table.runner(self._buffer and self._spelled(self._buffer), self.table.has_long_job)
        for label, body in (entry | runner).items():
            lines += function_lines(label, body, is_global="." not in label)
        for origin, label in self.functions.items():
            lines += function_lines(label, [f"j {SHARED_FUNCTION}"], f"{as_comment(origin.name)} -> {origin.shape}")
        for routine, label in routines.labels.items():
            if routine in routines.overlaid:
                lines.append(f'    .section .extdata.code, "ax", @progbits\n    .balign {ROW_BYTES}')
            lines += function_lines(label, (e.replace(".L", f".L{label}.") for e in routine.lines), routine.purpose)
        if routines.overlaid:
            lines += [f"    .zero {2 * ROW_BYTES}", f"    .text\n    .balign {ROW_BYTES}"]
            lines += function_lines(WINDOW, [f".zero {routines.window_bytes}"], "Those routines run here by turns.")
        return spell_for_clang("\n".join(lines), self.config)

    def _data(self, contents: Contents | None) -> Iterator[str]:
        ends = {} if self.options.function else self.inputs | self.outputs
        for pool in self._layout.pools:
            if self._symbol(pool) == SHARED_ARENA:
                yield f"\n    .comm {SHARED_ARENA}, {pool.size}, {ALIGNMENT}"
                continue
            has_input = any(end.tensor.storage in pool.offsets for end in self.graph.inputs if ends)
            yield from pool_lines(pool, pool.kind != "arena" or has_input, contents, self.locate)
        yield f"    .set jobs.all, {self._spelled(Address(self._jobs))}"
        for symbol, end in ends.items():
            yield f"    .globl {symbol}\n    .set {symbol}, {self._spelled(Address.of(end.tensor))}"
            yield f"    .type {symbol}, @object\n    .size {symbol}, {end.tensor.nbytes}"

    @property
    def _caller_bytes(self) -> int:
        return next(each.address for each in self._outline.symbols if each.name == (self.options.function or "_start"))

    def _caller(self) -> list[str]:
        ends, dtcm = self.inputs | self.outputs, self.config.dtcm
        call = [f"la a{index}, {symbol}" for index, symbol in enumerate(ends)] + [f"jal {self.options.function}"]
        lines = [*function_lines("_start", [f"li sp, {dtcm.end}", *call, entries.HALT], is_global=True)]
        size = sum(end.tensor.nbytes + ROW_BYTES for end in ends.values())
        region = next(each for each in self.config.regions[1:] if size <= each.size // 4 - _CALLER_STACK)
        lines.append(f'    .section {region.sections[0]}, "aw", @progbits')
        for symbol, end in ends.items():
            lines.append(
                f"    .balign {ROW_BYTES}\n    .size {symbol}, {end.tensor.nbytes}\n{symbol}: .zero {end.tensor.nbytes}"
            )
        return [*lines, "    .text"]
