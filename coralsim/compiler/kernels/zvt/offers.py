"""A stage for each of the ways that are likely to be quickest."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import gcd, prod

from coralsim.compiler.builder.values import REGISTER_BYTES
from coralsim.compiler.graph import Layer, Reduce, Shape, Tensor
from coralsim.compiler.graph.expression import FLOAT32, INT32
from coralsim.compiler.jobs import CYCLES_PER_JOB, Address, Job, Word
from coralsim.compiler.kernels.products.product import Product
from coralsim.compiler.kernels.walk import Access, step_fields
from coralsim.compiler.kernels.zvt import unit
from coralsim.compiler.kernels.zvt.epilogue import Finish
from coralsim.compiler.kernels.zvt.packing import Packing, packer_for
from coralsim.compiler.kernels.zvt.routine import Design, routine_for
from coralsim.compiler.kernels.zvt.ways import COLUMNS, LINES, WIDTH, Way, ways_of
from coralsim.compiler.sizes import ceil_div
from coralsim.compiler.stages import Bound, Operand, Stage
from coralsim.compiler.targets import Target
from coralsim.isa.mtype import EDGE

_MOST_OFFERED = 2
# Cycles, measured on the timing model.
_ACCESS, _MULTIPLY, _LINE_END, _TILES_READ, _STRIP, _BLOCK, _JOB = 2, 4, 12, 35, 50, 20, 30
_USUAL_ROW = {EDGE: 14.0, 2 * EDGE: 18.0}


def offer(layer: Layer, target: Target) -> list[Stage]:
    if "Zvt unit" not in target.multipliers or not isinstance(layer, Reduce) or not layer.macs:
        return []
    if not (product := Product.of(layer)) or layer.term.dtype not in (INT32, FLOAT32):
        return []
    if (layer.term.dtype == FLOAT32) != (product.left.tensor.dtype == FLOAT32):
        return []
    products = [product, Product.of(layer, swapped=True)] if product.weights is None else [product]
    options = [each for p in products if p for way in ways_of(p) for each in _options(way)]
    options.sort(key=lambda each: each.cycles(each.way.output.shape))
    return [stage for each in options[:_MOST_OFFERED] if (stage := each.stage())]


def _options(way: Way) -> Iterator["_Option"]:
    needed, must_keep = ceil_div(way.output.shape[COLUMNS], EDGE), way.left.dtype != way.types[0]
    for tiles in [needed] if needed <= unit.TILES else range(2, unit.TILES + 1):
        for keeps_left in {must_keep, must_keep or needed > 2 * tiles}:
            yield _Option(way, tiles, 1, keeps_left)
    if way.group == 1 and needed > 1 and way.output.shape[WIDTH] % 2 == 0:
        yield _Option(way, 2, 2, must_keep or needed > 2)


class _Option:
    def __init__(self, way: Way, tiles: int, down: int, keeps_left: bool) -> None:
        self.way, self._tiles, self._down, self._keeps_left = way, tiles, down, keeps_left
        self._turn, self._turns = way.turn(tiles, down), prod(way.loops)
        self._registers = way.terms * way.types[0].itemsize
        self._rights = len({number for tap in self._turn for _, number in tap})
        self._lanes = min(tiles, 2) * EDGE
        self._row_cycles = _USUAL_ROW[self._lanes] + self._lanes * (way.output.strides[COLUMNS] > 1)

    def stage(self) -> Stage | None:
        way, shape, tensors = self.way, self.way.output.shape, (self.way.output, *self.way.loads)
        names = ["output", *(f"input{index}" for index in range(len(way.loads)))]
        steps = [each.strides[COLUMNS] or int(each is way.output) for each in tensors]
        accesses = tuple(map(Access.of, names, (each.dtype for each in tensors), steps))
        steady = frozenset(a for a, each in zip(accesses[1:], way.loads, strict=True) if way.is_steady(each))
        fixed = frozenset(a for a, t in zip(accesses[1:], way.loads, strict=True) if not any(t.strides[:COLUMNS]))
        self._loops = [index for index, count in enumerate(way.loops) if count > 1]
        design = Design(
            way.left.dtype,
            *way.types,
            way.terms,
            self._turn,
            way.rank + WIDTH,
            len(self._loops),
            any(way.right.strides[: way.rank + LINES]),
            way.bias is not None,
            self._keeps_left,
            Finish(way.finish.formula, accesses, steady, fixed, self._tiles, self._down),
        )
        if not self._rights or not (built := routine_for(design)):
            return None
        self._routine, self._lanes, self._row_cycles = built
        blocks, strips = prod(shape[:LINES]) * self._blocks(shape), ceil_div(shape[COLUMNS], self._tiles * EDGE)
        panel, vectors = way.panel(self._tiles), ceil_div(shape[COLUMNS], self._lanes)
        panel_rows = blocks * strips * panel.shape[-1] / REGISTER_BYTES
        left_rows = (
            blocks * self._turns * len(self._turn) * self._left_rows(shape) * (1 if self._keeps_left else strips)
        )
        operands = [
            Operand("left", way.left, left_rows),
            Operand("panel", panel, panel_rows, "read" if way.is_packed else "scratch", by_grain=True),
        ]
        for access, tensor in zip(accesses, tensors, strict=True):
            rows = (blocks if access in steady else prod(shape[:COLUMNS])) * vectors
            rows_each = access.rows(shape[COLUMNS] / vectors)
            operands.append(Operand(access.name, tensor, rows * rows_each, "read" if operands[2:] else "written"))
        for name, table in way.finish.tables.items():
            operands.append(Operand(name, table.broadcast_to((*shape, table.size)), prod(shape) / 2))
        if self._keeps_left:
            kept = Tensor.empty((self._turns * self._down * self._registers * REGISTER_BYTES,), "uint8")
            operands.append(Operand("kept", kept.broadcast_to((*shape, kept.size)), use="scratch"))
        if not way.is_packed:
            operands.append(Operand("right", way.right, self._packed_operands(shape) * self._right_rows))
        self._names = [each.name for each in operands]
        shares = self._shares(shape)
        name = f"Zvt, {self._down} by {self._tiles} tiles" + f", {way.group} rows as one" * (way.group > 1)
        name += ", upright" * (way.output.strides[LINES] and way.output.strides[LINES] < way.output.strides[WIDTH])
        name += ", left kept" * self._keeps_left + ", 16 bits" * (way.types[0].itemsize == 2)
        routines = (self._routine,) if way.is_packed else (self._routine, packer_for(self._packing))
        grains = *[1] * (way.rank + WIDTH), self._down * EDGE, self._tiles * EDGE
        bound = max(shares, key=shares.__getitem__)
        return Stage(name, shape, grains, tuple(operands), self.cycles, self._jobs, routines, bound)

    # The estimate.

    def cycles(self, shape: Shape) -> float:
        return sum(self._shares(shape).values())

    def _shares(self, shape: Shape) -> dict[Bound, float]:
        way, planes, tiles = self.way, prod(shape[:LINES]), self._tiles
        blocks, strips = planes * self._blocks(shape), ceil_div(shape[COLUMNS], tiles * EDGE)
        vectors = ceil_div(shape[COLUMNS], self._lanes) if tiles != 3 else strips * ceil_div(3 * EDGE, self._lanes)
        operand = self._registers + _ACCESS
        turned = self._left_rows(shape) + way.terms * way.left.dtype.itemsize + _ACCESS
        lefts = sum(map(bool, self._turn)) * (operand if self._keeps_left else turned)
        multiplies = sum(map(len, self._turn)) * min(way.terms, 2) * _MULTIPLY
        turn = max(lefts + self._rights * operand, multiplies)
        keeping = self._keeps_left * self._down * (turned + operand + 1 + 6 * (way.left.dtype != way.types[0]))
        packing = 0 if way.is_packed else self._packed_operands(shape) * (self._right_cycles + operand + 4) + 2 * _JOB
        rows = planes * shape[LINES] * (shape[WIDTH] * self._row_cycles + self._down * _LINE_END)
        return {
            "loads": blocks * self._turns * (strips * turn + keeping) + packing,
            "requantising": vectors * (rows + blocks * self._down * _TILES_READ),
            "overhead": CYCLES_PER_JOB + _JOB + blocks * (_BLOCK + strips * _STRIP),
        }

    def _blocks(self, shape: Shape) -> int:
        lines, width, pitch = shape[LINES], shape[WIDTH] // self._down, self._pitch(shape, self.way.left)
        return ceil_div((lines - 1) * pitch + width, EDGE) if pitch else lines * ceil_div(width, EDGE)

    def _pitch(self, shape: Shape, left: Tensor) -> int:
        """How many rows apart the lines of the left factor start, if blocks are to run on from one to the next."""
        line, row = left.strides[self.way.rank + LINES : self.way.rank + COLUMNS]
        row, width = row * self._down, shape[WIDTH] // self._down
        pitch = line // row if row and line % row == 0 else 0
        return pitch if width <= pitch < ceil_div(width, EDGE) * EDGE else 0

    def _left_rows(self, shape: Shape) -> float:
        """How many rows of memory an operand touches."""
        left, lanes = self.way.left, min(EDGE, shape[LINES] * shape[WIDTH] / self._down / self._blocks(shape))
        lanes = EDGE if lanes > 4 and self._pitch(shape, left) else lanes
        size, step = self.way.terms * left.dtype.itemsize, abs(left.byte_strides[self.way.rank + WIDTH]) * self._down
        straddling = (size - gcd(size, *left.byte_strides[:-1])) / REGISTER_BYTES
        return min(lanes * (1 + straddling), (lanes - 1) * step / REGISTER_BYTES + 1 + straddling)

    def _packed_operands(self, shape: Shape) -> int:
        planes = prod(size for size, step in zip(shape[:LINES], self.way.right.strides, strict=False) if step)
        return planes * ceil_div(shape[COLUMNS], EDGE) * self._turns

    @property
    def _right_rows(self) -> float:
        return EDGE if self._packing.has_runs else self.way.terms * self._packing.right.rows(EDGE)

    @property
    def _right_cycles(self) -> float:
        return self._right_rows + (self._registers + _ACCESS if self._packing.has_runs else self.way.terms * _ACCESS)

    @cached_property
    def _packing(self) -> Packing:
        way, right = self.way, self.way.right
        access = Access.of("right", right.dtype, right.strides[way.rank + COLUMNS] or 1)
        has_runs, rest = right.strides[-1] == 1, way.depth[-1] % way.terms
        return Packing(access, way.types[1], way.terms, rest, has_runs, way.rank + LINES, len(way.depth) - 1)

    # Jobs.

    def _jobs(self, shape: Shape, parts: Sequence[Tensor]) -> Iterator[Job]:
        way, named = self.way, dict(zip(self._names, parts, strict=True))
        fields: dict[str, Word] = {name: Address.of(part) for name, part in named.items()}
        fields |= {"columns": shape[COLUMNS], "left.centre": way.product.left.centre, **way.finish.numbers}
        if not way.is_packed:
            yield self._packing_job(shape, named["right"], named["panel"], fields)
        left, lines, width = named["left"], shape[LINES], shape[WIDTH] // self._down
        pitch = self._pitch(shape, left) if lines > 1 else 0
        # Lines that do not run on are one more outer axis.
        together, pitch = (lines, pitch) if pitch else (1, width)
        counts = {f"outer{axis}": size for axis, size in enumerate((*shape[:LINES], lines // together))}
        fields |= {**counts, "rows": (together - 1) * pitch + width, "width": width, "gap": pitch - width}
        for name, part in named.items():
            *outer, row, column = part.byte_strides[: way.rank]
            fields[f"{name}.odd"], row = row, row * self._down
            levels = dict(zip(counts, zip(counts.values(), outer, strict=True), strict=True))
            if name == "left":
                levels["rows"], column = (together * pitch, row), row
            elif name == "output" or (name.startswith("input") and not way.is_steady(way.loads[int(name[5:])])):
                levels |= {"lines": (together, outer[-1]), "rows": (width, row)}
            fields |= {**step_fields(name, levels), f"{name}.lanes": column}
        size = way.terms * left.dtype.itemsize
        steps = *left.byte_strides[way.rank : -1], size
        loops = {f"depth{index}": (way.loops[axis], steps[axis]) for index, axis in enumerate(self._loops)}
        fields |= {name: count for name, (count, _) in loops.items()}
        fields |= step_fields("left", loops) if loops else {}
        tap = fields["left.odd"] if self._down > 1 else way.loops[-1] * size
        yield self._routine.job(fields | {"left.tap": tap, "turns": self._turns})

    def _packing_job(self, shape: Shape, right: Tensor, panel: Tensor, known: dict[str, Word]) -> Job:
        way, steps, tiles = self.way, right.byte_strides, ceil_div(shape[COLUMNS], EDGE)
        outer = {f"outer{axis}": size if steps[axis] else 1 for axis, size in enumerate(shape[:LINES])}
        depth = {f"depth{axis}": size for axis, size in enumerate(way.depth[:-1])}
        counts = {**outer, "columns": tiles, **depth, "term": way.depth[-1]}
        strides = *steps[: len(outer)], steps[way.rank + COLUMNS] * EDGE, *steps[way.rank :]
        fields = known | outer | depth | {"operands": way.depth[-1] // way.terms, "tiles": self._tiles}
        fields |= step_fields("right", dict(zip(counts, zip(counts.values(), strides, strict=True), strict=True)))
        fields |= {"right.lanes": steps[way.rank + COLUMNS], "right.centre": way.product.right.centre}
        size, strip = self._registers * REGISTER_BYTES, panel.shape[-1]
        gone = tiles // self._tiles * strip + tiles % self._tiles * size
        levels = {name: (count, step) for (name, count), step in zip(outer.items(), panel.strides, strict=False)}
        fields |= step_fields("panel", levels | {"plane": (1, gone)})
        fields |= {"panel.operand": self._tiles * size, "panel.columns": size - strip}
        return packer_for(self._packing).job(fields | {"panel.strip": strip - self._tiles * size})
