"""Inferences as text and as a page: one, or two side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from coralsim.compiler.graph import Array
from coralsim.network.advice import Advice
from coralsim.network.compiled import Network
from coralsim.network.ends import End
from coralsim.network.inference import Inference
from coralsim.profile.views import terminal
from coralsim.profile.views.tables import Table, figure, percent
from coralsim.reporting.layers import LayerResult, by_operator, fullest, layer_table, memory_table, operator_table
from coralsim.reporting.page import Page
from coralsim.text import listed, printable, shortened

_TOP_OUTPUTS = 5


@dataclass(frozen=True)
class Report:
    """`runs` are by name, and the first is of `network`. `budget` is in cycles, and `remarks` go below the totals."""

    title: str
    network: Network
    runs: Mapping[str, Inference]
    megahertz: float | None = None
    budget: int | None = None
    classes: Sequence[str] = ()
    advice: Sequence[Advice] | None = None
    remarks: Mapping[str, str] = field(default_factory=dict)

    @property
    def _first(self) -> Inference:
        return next(iter(self.runs.values()))

    @property
    def is_within_budget(self) -> bool:
        return self.budget is None or (max(self._first.calls) <= self.budget and not self._first.partial)

    def text(self) -> str:
        layers = self._first.layers
        tables = [self._comparison() or layer_table(layers)]
        tables += [operator_table(layers)] * (
            len(self.runs) == 1 and len(by_operator(layers)) < sum(map(_runs, layers))
        )
        tables += [memory_table(self.network.code.footprint)]
        totals = [*self._facts(), *[("verdict", self._verdict())] * (self.budget is not None)]
        advice = [line for pair in self._advice() for line in (f"  {pair[0]}", f"    {pair[1]}")]
        lines = [f"{name:12}{text}" for name, text in totals]
        return terminal.joined(
            [[self.title], *map(terminal.table_lines, tables), lines, advice and ["advice", *advice]]
        )

    def html(self) -> str:
        first, advice = self._first, None if self.advice is None else self._advice()
        is_good = first.ok and self.is_within_budget and not first.partial
        facts, code = list(self._facts()), self.network.code
        return Page(self.title, self._verdict(), is_good, facts, code, first.layers, advice, self._comparison()).html()

    def _time(self, cycles: float) -> str:
        return f", {cycles / self.megahertz / 1000:,.3f} ms at {self.megahertz:g} MHz" if self.megahertz else ""

    def _verdict(self) -> str:
        run = self._first
        if not run.ok:
            return f"It does not run right: {run.difference or _failure(run)}."
        worst, call = max(run.calls), "the worst call" if len(run.calls) > 1 else "a call"
        takes = f"{call} takes {worst:,} cycles{self._time(worst)}"
        assumed = " The timing is partly assumed." * bool(run.result.assumptions)
        if run.partial:
            return f"PARTIAL: some layers cannot run. Without them, {takes}.{assumed}"
        memory = f"It needs {sum(run.footprint.values()):,} bytes, of which it writes {run.footprint['arena']:,}."
        if self.budget is None:
            return f"It runs on {run.machine}, where {takes}. {memory}{assumed}"
        outcome = "meets" if self.is_within_budget else "MISSES"
        return f"It {outcome} its budget: {takes}, which is {percent(worst / self.budget)} of it. {memory}{assumed}"

    def _advice(self) -> list[tuple[str, str]]:
        whole, partial = self._first.cycles, "PARTIAL: " * self._first.partial
        return [
            (
                f"{each.change}: it saves {percent(each.gain / whole)}.",
                f"{partial}{each.cycles:,} cycles in all{self._time(each.cycles)}"
                + f", with {each.options}" * bool(each.options)
                + f". {each.evidence}".rstrip(),
            )
            for each in self.advice or ()
        ]

    def _comparison(self) -> Table | None:
        """The two runs side by side: by layer if they have the same layers, and otherwise by operator."""
        if len(self.runs) == 1:
            return None
        first, second = (run.layers for run in self.runs.values())
        if [each.operator for each in first] == [each.operator for each in second]:
            pairs = {f"{at} {a.operator}": ([a], [b]) for at, (a, b) in enumerate(zip(first, second, strict=True))}
        else:
            groups = by_operator(first), by_operator(second)
            pairs = {name: (groups[0].get(name, []), groups[1].get(name, [])) for name in groups[0] | groups[1]}
        rows = []
        for name, sides in (*pairs.items(), ("in all", (list(first), list(second)))):
            cycles = [sum(each.cycles for each in side) for side in sides]
            cells = [text for side, total in zip(sides, cycles, strict=True) for text in _side(side, total)]
            rows.append([name, *cells, f"{cycles[1] / cycles[0]:.2f}" if all(cycles) else ""])
        columns = [text for name in self.runs for text in (name, "MACs a cycle", "bound by")]
        return Table(("layer", *columns, "ratio"), "<>><>><>", rows)

    def _facts(self) -> Iterator[tuple[str, str]]:
        for name, run in self.runs.items():
            partial, rate = "PARTIAL: " * run.partial, figure(run.macs / (run.cycles or 1))
            yield "machine" if run is self._first else "against", name
            yield "cycles", f"{partial}{run.cycles:,}{self._time(run.cycles)}; {run.macs:,} MACs, {rate} a cycle"
            if len(run.calls) > 1:
                text = "{count:,}; cycles of the first {first:,}, mean {mean:,.0f}, worst {worst:,}"
                yield "calls", partial + text.format(**run.call_cycles)
            if run.accuracy is not None:
                yield "accuracy", f"{run.accuracy:.1%}: {round(run.accuracy * len(run.calls)):,} of {len(run.calls):,}"
            if run is self._first:
                yield "arena", f"{fullest(run.layers)}; --arena can go down to {self.network.least_arena:,}"
            else:
                yield "memory", ", ".join(f"{part} {size:,} bytes" for part, size in run.footprint.items())
            yield "result", run.difference or _outcome(run)
            if run.result.assumptions:
                yield "assumed", f"the timing of: {', '.join(run.result.assumptions)}"
            yield from (("note", note) for note in run.result.notes)
        first = self._first
        if stored := self.network.code.footprint.code.get("EXTMEM"):
            yield "code", f"all runs from the ITCM, to which the DMA brings {stored:,} bytes of it by turns"
        if first.has_branches and len(first.calls) == 1:
            yield "branches", "other calls may run other layers; a stream of inputs gives the worst call"
        yield from (("left out", cause) for cause in first.left_out)
        if first.result.status == "halted" and not first.partial and first.accuracy is None:
            for index, (end, values) in enumerate(zip(self.network.outputs, first.outputs, strict=True)):
                yield end.symbol, _top(end, values, () if index else self.classes)
        yield from self.remarks.items()


def _runs(layer: LayerResult) -> bool:
    return layer.cycles > 0


def _side(layers: Sequence[LayerResult], cycles: int) -> tuple[str, str, str]:
    macs = sum(each.macs for each in layers)
    return f"{cycles:,}", figure(macs / cycles) if macs and cycles else "", layers[0].remark if len(layers) == 1 else ""


def _failure(run: Inference) -> str:
    errors = (each.message for each in run.result.diagnostics if each.severity == "error")
    return run.result.reason if run.result.status != "halted" else next(errors, "")


def _outcome(run: Inference) -> str:
    if run.result.status != "halted":
        return f"the run failed: {run.result.reason}"
    others = len(run.calls) - run.compared_calls
    calls = f"; that is in {run.compared_calls:,} calls, and in the other {others:,} the outputs do" * bool(others)
    unknown = f", but for {listed(map(str, run.unchecked))}, which it does not know" * bool(run.unchecked)
    return f"every layer{' that ran' * run.has_branches} equals the reference{unknown}{calls}"


def _top(end: End, values: Array, classes: Sequence[str]) -> str:
    """The last call's largest outputs, by flat index, with the real number that each stands for."""
    is_stream, digits = values.ndim > len(end.shape), 3 if end.scale or end.dtype.kind == "f" else 19
    real = end.real(values[-1] if is_stream else values).ravel()
    names = [f" {shortened(each, 30)}" for each in classes] if len(classes) == real.size else [""] * real.size
    order = np.argsort(-real, kind="stable")[:_TOP_OUTPUTS]
    largest = ", ".join(f"[{index}]{names[index]} {real[index]:.{digits}g}" for index in order)
    return printable(
        f"{shortened(end.name, 40)}, largest{' in the last call' * (is_stream and len(values) > 1)}: {largest}"
    )
