"""The kernel for any map or reduction. Its lanes lie across an axis of the output, or along one that is reduced."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import cache
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from coralsim.compiler.builder import ZERO, Builder, Kernel, Label, OutOfRegisters, Vector
from coralsim.compiler.builder.values import Value
from coralsim.compiler.graph import Expression, Layer, Map, Reduce, Shape, Tensor
from coralsim.compiler.graph.tensor import DType, merged_axes
from coralsim.compiler.jobs import Address, Job, Word
from coralsim.compiler.kernels.formula import Formula, Split, split
from coralsim.compiler.kernels.lowering import Lowering, instruction_for
from coralsim.compiler.kernels.walk import Access, Cursor, nested, step_fields, strips
from coralsim.compiler.rewriting.arithmetic import simplified
from coralsim.compiler.sizes import GROUP_BYTES, ceil_div
from coralsim.compiler.stages import Operand, Stage
from coralsim.compiler.targets import Target

_FEWEST_LANES = 4
# An axis this long, along which all operands are dense, is not worth comparing with others.
_LONG = 16
_MOST_UNROLLED = 3
# The share of a full vector's time that the shortest one takes too.
_FIXED_SHARE = 0.35
_REDUCTIONS = {"add": "sum", "maximum": "max", "minimum": "min"}


class _Design(NamedTuple):
    """All that its code depends on. `accesses` has the output, the result's loads, and then the term's."""

    result: Formula
    accesses: tuple[Access, ...]
    steady: tuple[bool, ...]
    """For the output and each of the result's loads, whether it is the same in every row."""
    outer: int
    term: Formula = ()
    combine: str = ""
    depth: tuple[int, ...] = ()
    """For each loop over the terms, its count if it is unrolled."""
    is_along: bool = False


def offer(layer: Layer, target: Target) -> Iterator[Stage]:
    if not isinstance(layer, Map):
        return
    result, rank = split(layer.result), len(layer.output.shape)
    term = split(simplified(layer.term), "term.") if isinstance(layer, Reduce) else Split((), [], {}, {})
    tensors = [layer.output, *result.loads, *term.loads]
    order = sorted(range(rank), key=lambda axis: -abs(layer.output.strides[axis]))
    shape = tuple(layer.output.shape[axis] for axis in order)
    axes = merged_axes(shape, [tuple(each.strides[axis] for axis in order) for each in tensors])
    axes = axes or [(1, (1,) * len(tensors))]
    depth = merged_axes(layer.depth, [each.strides[rank:] for each in term.loads]) if isinstance(layer, Reduce) else []
    if isinstance(layer, Reduce):
        depth = depth or [(1, (0,) * len(term.loads))]
    combine = layer.combine if isinstance(layer, Reduce) else ""

    def views(axes: list[tuple[int, Shape]], depth: list[tuple[int, Shape]]) -> list[Tensor]:
        first = 1 + len(result.loads)
        found = []
        for index, each in enumerate(tensors):
            own = [(size, steps[index]) for size, steps in axes]
            own += [(size, steps[index - first]) for size, steps in depth if index >= first]
            found.append(Tensor(each.storage, tuple(n for n, _ in own), tuple(step for _, step in own), each.offset))
        return found

    for ordered in _with_lanes_last(axes):
        yield from _Way(views(ordered, depth), result, term, combine, False).stages()
    if combine in _REDUCTIONS and prod(size for size, _ in depth) >= _LONG / 2 and not _is_long(axes[-1]):
        yield from _Way(views(axes, _with_lanes_last(depth)[0]), result, term, combine, True).stages()


def mapping(output: Tensor, result: Expression) -> Stage | None:
    """A stage with which another kernel can end. It keeps the output's axes, and its lanes lie along the last."""
    parts = split(result)
    return next(_Way([output, *parts.loads], parts, Split((), [], {}, {}), "", False).stages(), None)


def _is_long(axis: tuple[int, Shape]) -> bool:
    return axis[0] >= _LONG and set(axis[1]) <= {0, 1}


def _with_lanes_last(axes: list[tuple[int, Shape]]) -> list[list[tuple[int, Shape]]]:
    """The orders worth trying, the likeliest first. Before the lanes' axis comes the longest of the others."""
    ranked = sorted(axes, key=lambda axis: sum(min(abs(step), _LONG) for step in axis[1]) + 2 * _LONG / axis[0])
    tried = ranked[:1] if _is_long(ranked[0]) else ranked[:2]
    return [[*sorted((a for a in axes if a is not last), key=lambda axis: axis[0]), last] for last in tried]


class _Way:
    """Of the output's axes, the last is that of the lanes unless they lie along the terms, and then come the rows."""

    def __init__(self, tensors: list[Tensor], result: Split, term: Split, combine: str, is_along: bool) -> None:
        self._tensors, self._is_along = tensors, is_along
        self._tables, self._numbers = result.tables | term.tables, result.numbers | term.numbers
        self._extents, first = tensors[0].shape, 1 + len(result.loads)
        rank = self._rank = len(self._extents)
        self._depth = tensors[-1].shape[rank:]
        names = ["output", *(f"input{index}" for index in range(1, len(tensors)))]
        strides = [each.strides[-1 if is_along else rank - 1] for each in tensors]
        strides[:first] = [strides[0] or 1, *strides[1:first]] if not is_along else [1, *[0] * (first - 1)]
        rows = rank - 1 if is_along else rank - 2
        self._design = _Design(
            result.formula,
            tuple(Access.of(*each) for each in zip(names, (t.dtype for t in tensors), strides, strict=True)),
            (False, *(not each.strides[max(rows, 0)] for each in tensors[1:first])),
            max(rows, 0),
            term.formula,
            combine,
            tuple(
                size * (size <= _MOST_UNROLLED and len(self._depth) < 3) for size in self._depth[: -is_along or None]
            ),
            is_along,
        )

    def stages(self) -> Iterator[Stage]:
        if not (built := _widest(self._design)):
            return
        self._kernel, self._lanes = built
        size, names = prod(self._extents), [each.name for each in self._design.accesses]
        used = min(self._lanes, self._depth[-1] if self._is_along else self._extents[-1])
        operands = [
            Operand(name, each, each.size / used * access.rows(used), "read" if name != "output" else "written")
            for name, each, access in zip(names, self._tensors, self._design.accesses, strict=True)
        ]
        lookups = size * prod(self._depth) / 2
        operands += [Operand(k, t.broadcast_to((*self._extents, t.size)), lookups) for k, t in self._tables.items()]
        grains = (*[1] * (self._rank - 1), 1 if self._is_along else self._lanes)
        name = f"{self._design.combine or 'map'}{' along' * self._is_along}, {used} lanes"
        bound = self._kernel.bound(self._counts(self._pieces(self._extents)[0][0]))
        routines = (self._kernel.routine,)
        yield Stage(name, self._extents, grains, tuple(operands), self._cycles, self._jobs, routines, bound)

    def _pieces(self, shape: Shape) -> list[tuple[Shape, int]]:
        """The shape of each job, with rows, and where along the lanes' axis it starts."""
        if self._is_along or len(shape) > 1:
            return [(shape, 0)]
        rows, rest = divmod(shape[0], self._lanes)
        if rows < 4 and rest:
            return [((1, shape[0]), 0)]
        whole = (rows, self._lanes), 0
        return [whole, ((1, rest), rows * self._lanes)] if rest else [whole]

    def _counts(self, shape: Shape) -> dict[str, int]:
        """The count of each loop, in the order of the axes."""
        names = [*(f"outer{index}" for index in range(self._design.outer)), "rows", *["width"] * (not self._is_along)]
        names += [*(f"depth{index}" for index in range(len(self._design.depth))), *["width"] * self._is_along]
        return dict(zip(names, (*shape, *self._depth), strict=True))

    def _cycles(self, shape: Shape) -> float:
        cycles = 0.0
        for piece, _ in self._pieces(shape):
            counts = self._counts(piece)
            filled = counts["width"] / ceil_div(counts["width"], self._lanes) / self._lanes
            cycles += self._kernel.cycles(counts) * (_FIXED_SHARE + (1 - _FIXED_SHARE) * filled)
        return cycles

    def _jobs(self, shape: Shape, parts: Sequence[Tensor]) -> Iterator[Job]:
        for piece, start in self._pieces(shape):
            counts = self._counts(piece)
            fields: dict[str, Word] = {**counts, **self._numbers}
            fields |= {name: Address.of(t) for name, t in zip(self._tables, parts[len(self._tensors) :], strict=True)}
            for access, part in zip(self._design.accesses, parts, strict=False):
                steps = part.byte_strides
                steps = (steps[0] * self._lanes, *steps) if len(piece) > len(shape) else steps
                levels = {name: (counts[name], step) for name, step in zip(counts, steps, strict=False)}
                stride = levels.get("width", (0, 0))[1]
                if "width" in levels:
                    levels["width"] = ceil_div(counts["width"], self._lanes), stride * self._lanes
                if not self._is_along:
                    levels = {name: levels[name] for name in sorted(levels, key=_nesting)}
                fields |= step_fields(access.name, levels)
                fields |= {access.name: Address.of(part).plus(start * stride), f"{access.name}.lanes": stride}
            yield self._kernel.routine.job(fields)


def _nesting(level: str) -> int:
    """Across the output, each strip goes down all rows."""
    return "owrd".index(level[0])


@cache
def _widest(design: _Design) -> tuple[Kernel, int] | None:
    """The core spends no time on lanes past the length, so more lanes never cost anything."""
    most = GROUP_BYTES // max(node.dtype.itemsize for node in design.result + design.term)
    for lanes, holds in product([most >> n for n in range(6) if most >> n >= _FEWEST_LANES], (True, False)):
        with suppress(OutOfRegisters):
            return _Writer(design, lanes, holds).kernel(), lanes
    return None


class _Writer:
    """With `holds`, numbers and steps stay in registers."""

    def __init__(self, design: _Design, lanes: int, holds: bool) -> None:
        self._design, self._lanes = design, lanes
        name = f"reduce.{design.combine}" if design.term else "map"
        build = self._build = Builder(name, f"A {'reduction' if design.term else 'map'}, in {lanes} lanes.")
        self._cursors = [Cursor(build, each) for each in design.accesses]
        self._terms = self._cursors[len(design.steady) :]
        self._moving = [each for each, steady in zip(self._cursors, design.steady, strict=False) if not steady]
        self._result, self._term = Lowering(build, design.result), Lowering(build, design.term)
        self._depth = {f"depth{index}": count for index, count in enumerate(design.depth)}
        if holds:
            self._result.hold()
            self._term.hold()
            for each in self._moving + self._terms:
                each.hold("rows")
            for each, level in product(self._terms, [*self._depth, *["width"] * design.is_along][-2:]):
                each.hold(level)

    def kernel(self) -> Kernel:
        nested(self._build, {f"outer{n}": 0 for n in range(self._design.outer)}, self._cursors, self._plane)
        return self._build.finish()

    def _plane(self) -> None:
        design = self._design
        with nullcontext() if design.is_along else strips(self._build, "width", self._lanes, self._cursors):
            inputs = self._cursors[1 : len(design.steady)]
            self._loaded = {each: each.load(self._lanes) for each in inputs if each not in self._moving}
            if design.term:
                nested(self._build, {"rows": 0}, self._moving + self._terms, self._reduced_row)
            else:
                self._mapped_rows()

    def _mapped_rows(self) -> None:
        """Accesses run in order, so a row is stored only after the next one's loads: it would hold them up."""
        build, (output, *inputs) = self._build, self._moving

        def load_row() -> None:
            for each in inputs:
                self._loaded[each] = each.load(self._lanes, self._loaded.get(each))
                each.step("rows")

        def store_row(value: Vector) -> None:
            output.store(value)
            output.step("rows")

        left = build.field("rows")
        # The value of a copy is in the very registers that the next row is loaded into.
        if not inputs or all(node.operation in ("load", "bits", "cast") for node in self._design.result):
            steady = None if inputs else self._value(self._lanes)
            with build.loop(lambda fields: fields["rows"]) as again:
                build.advance(left, -1)
                load_row()
                store_row(steady or self._value(self._lanes))
                build.branch("bne", left, ZERO, again)
            return
        load_row()
        with build.loop(lambda fields: fields["rows"]) as again:
            build.advance(left, -1)
            value = self._value(self._lanes)
            build.branch("beq", left, ZERO, last := Label("last"))
            load_row()
            store_row(value)
            build.jump(again)
        build.place(last)
        store_row(value)

    def _value(self, lanes: int, totals: Sequence[Vector] = ()) -> Vector:
        def load(index: int) -> list[Value]:
            cursor = self._cursors[1 + index]
            return [self._loaded.get(cursor) or cursor.load(lanes)]

        return self._result.emit(lanes, load, totals)[0]

    def _reduced_row(self) -> None:
        build, design, dtype = self._build, self._design, self._design.term[-1].dtype
        total = build.splat(identity := _identity(design.combine, dtype), dtype, self._lanes)

        def add_term() -> None:
            with strips(build, "width", self._lanes, self._terms) if design.is_along else nullcontext():
                self._term.combine(design.combine, [total], lambda index: [self._terms[index].load(self._lanes)])

        nested(build, self._depth, self._terms, add_term)
        if not design.is_along:
            self._cursors[0].store(self._value(self._lanes, [total]))
            return
        # A reduction is slow, and all the more over several registers.
        while total.registers > 1:
            halves = (total.part(index, total.lanes // 2) for index in range(2))
            total = build.vector(instruction_for(design.combine, dtype), *halves, dtype=dtype)
        name = _REDUCTIONS[design.combine]
        name = f"vfred{name.replace('sum', 'usum')}" if dtype.kind == "f" else f"vred{name}"
        name += "u" * (dtype.kind in "ub" and design.combine != "add")
        total = build.vector(name, total, build.splat(identity, dtype, total.lanes), dtype=dtype)
        build.length = 1
        self._cursors[0].store(self._value(_FEWEST_LANES, [total._replace(lanes=_FEWEST_LANES)]))
        build.length = None


def _identity(combine: str, dtype: DType) -> int:
    """Its bits."""
    if dtype.kind == "f":
        return int(np.float32({"add": 0, "multiply": 1, "maximum": -np.inf, "minimum": np.inf}[combine]).view(np.int32))
    least, most = (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    return {"add": 0, "multiply": 1, "maximum": least, "minimum": most}[combine]
