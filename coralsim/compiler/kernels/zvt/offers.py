"""The stage of a way: its routine, its operands and its jobs."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from coralsim.compiler.graph import Layer, Shape, Tensor
from coralsim.compiler.jobs import Address, Job, Word
from coralsim.compiler.kernels.walk import Access, step_fields
from coralsim.compiler.kernels.zvt.epilogue import Finish
from coralsim.compiler.kernels.zvt.packing import packer_of, packing_job
from coralsim.compiler.kernels.zvt.problem import COLUMNS, LINES, WIDTH, is_steady, problems_of
from coralsim.compiler.kernels.zvt.routine import Design, routine_for
from coralsim.compiler.kernels.zvt.ways import Pace, Piece, Way, runs_on, ways_of
from coralsim.compiler.sizes import REGISTER_BYTES, ceil_div
from coralsim.compiler.stages import Operand, Stage
from coralsim.compiler.targets import Target
from coralsim.isa.mtype import EDGE


def offer(layer: Layer, target: Target) -> list[Stage]:
    """The quickest way, and the quickest with no groups. That has fewer constants, and a routine that layers share."""
    ways = ways_for(layer, target)
    chosen = dict.fromkeys([*ways[:1], *[way for way in ways if way.panel.group == 1][:1]])
    return list(filter(None, map(stage_of, chosen)))


def ways_for(layer: Layer, target: Target) -> list[Way]:
    """The quickest first."""
    problems = problems_of(layer) if "Zvt unit" in target.multipliers else ()
    ways = (way for each in problems for way in ways_of(each) if way.least_scratch <= target.config.dtcm.size // 2)
    return sorted(ways, key=lambda way: sum(way.cycles(way.problem.shape, way.usual_pace).values()))


def stage_of(way: Way) -> Stage | None:
    """None if the core has too few registers."""
    return _Offer(way).stage()


class _Offer:
    def __init__(self, way: Way) -> None:
        self._way, problem = way, way.problem
        names = ["output", *(f"input{index}" for index in range(len(problem.loads)))]
        self._tensors = dict(zip(names, (problem.output, *problem.loads), strict=True))
        self._steady = {name for name in names[1:] if is_steady(self._tensors[name])}
        if way.panel.is_joined:
            self._tensors |= {name: self._repeated(each) for name, each in self._tensors.items() if not runs_on(each)}
        self._loops = [axis for axis, count in enumerate(way.panel.loops) if count > 1]

    def _repeated(self, constant: Tensor) -> Tensor:
        """The constant with a further axis, which has its columns once for each row of a group."""
        values = np.tile(np.asarray(constant.distinct().data), self._way.panel.group)[..., None, :]
        repeated = Tensor.packed(values.shape, values.dtype, (values.dtype, values.tobytes()), lambda: values)
        return repeated.broadcast_to((*constant.shape, values.shape[-1]))

    def _lane_step(self, tensor: Tensor) -> int:
        """In elements. The columns of a tile are all of the problem's if rows are joined."""
        is_single = self._way.panel.is_joined and len(tensor.shape) == self._way.problem.outer + 3
        return tensor.strides[WIDTH if is_single and tensor.shape[COLUMNS] == 1 else -1]

    def _design(self) -> Design:
        way, problem, panel = self._way, self._way.problem, self._way.panel
        accesses = {
            name: Access.of(name, each.dtype, self._lane_step(each) or int(name == "output"))
            for name, each in self._tensors.items()
        }
        steady = frozenset(accesses[name] for name in self._steady)
        fixed = frozenset(each for each in steady if not any(self._tensors[each.name].strides[: problem.outer]))
        return Design(
            problem.left.dtype,
            *problem.types,
            panel.terms,
            panel.turn,
            problem.outer + 1,
            len(self._loops),
            any(problem.right.strides[: problem.outer]),
            problem.bias is not None,
            way.keeps_left,
            panel.shifts_left,
            Finish(problem.finish.formula, tuple(accesses.values()), steady, fixed, panel.across, panel.down),
        )

    def stage(self) -> Stage | None:
        way, panel, shape, design = self._way, self._way.panel, self._way.problem.shape, self._design()
        if not (built := routine_for(design)):
            return None
        self._routine, pace = built.routine, Pace(built.lanes, built.row_cycles)
        operands = tuple(self._operands(design.finish, pace.lanes))
        self._names = [each.name for each in operands]
        routines = (self._routine,) if way.problem.is_packed else (self._routine, packer_of(panel))
        rows = shape[WIDTH] if shape[WIDTH] % panel.group else panel.group * (1 if way.is_upright else EDGE)
        grains = *[1] * way.problem.outer, EDGE if way.is_upright else 1, rows, panel.strip
        shares = way.cycles(shape, pace)

        def cycles(tile: Shape) -> float:
            return sum(way.cycles(tile, pace).values())

        return Stage(
            str(way), shape, grains, operands, cycles, self._jobs, routines, max(shares, key=shares.__getitem__)
        )

    def _operands(self, finish: Finish, lanes: int) -> Iterator[Operand]:
        way, problem, panel, shape = self._way, self._way.problem, self._way.panel, self._way.problem.shape
        pieces, strips, vectors = way.pieces(shape), ceil_div(shape[COLUMNS], panel.strip), way.vectors(shape, lanes)
        blocks = prod(shape[:LINES]) * sum(map(way.blocks, pieces))
        lefts = blocks * way.lefts * (1 if way.keeps_left else strips)
        yield Operand("left", problem.left, lefts * way.left_rows(pieces[0]))
        panel_rows = blocks * strips * panel.tensor.shape[-1] / REGISTER_BYTES
        yield Operand("panel", panel.tensor, panel_rows, "read" if problem.is_packed else "scratch", by_grain=True)
        for access, (name, tensor) in zip(finish.accesses, self._tensors.items(), strict=True):
            rows = blocks if name in self._steady else prod(shape[:COLUMNS]) / panel.group
            accesses = rows * vectors * access.rows(shape[COLUMNS] * panel.group / vectors)
            yield Operand(name, tensor, accesses, "written" if name == "output" else "read")
        for name, table in problem.finish.tables.items():
            yield Operand(name, table.broadcast_to((*shape, table.size)), prod(shape) / 2)
        if way.keeps_left:
            kept = Tensor.empty((way.kept_bytes,), np.uint8)
            yield Operand("kept", kept.broadcast_to((*shape, kept.size)), use="scratch")
        if not problem.is_packed:
            yield Operand("right", problem.right, way.packed_operands(shape) * way.right_rows)

    def _jobs(self, shape: Shape, parts: Sequence[Tensor]) -> Iterator[Job]:
        problem, panel = self._way.problem, self._way.panel
        named = dict(zip(self._names, parts, strict=True))
        if not problem.is_packed:
            yield packing_job(panel, shape, named["right"], named["panel"])
        left_steps, size = named["left"].byte_strides, panel.terms * problem.left.dtype.itemsize
        steps = *left_steps[len(shape) : -1], size * (panel.taps if panel.shifts_left else 1)
        loops = {f"depth{index}": (panel.loops[axis], steps[axis]) for index, axis in enumerate(self._loops)}
        fields: dict[str, Word] = {name: count for name, (count, _) in loops.items()}
        fields |= {name: Address.of(part) for name, part in named.items()}
        fields |= step_fields("left", loops) if loops else {}
        fields |= {"left.tap": panel.loops[-1] * size if panel.overlap else left_steps[problem.outer + 1]}
        fields |= {"left.centre": problem.product.left.centre, "turns": prod(panel.loops), **problem.finish.numbers}
        for piece in self._way.pieces(shape):
            columns = shape[COLUMNS] * panel.group // panel.down
            yield self._routine.job(fields | self._walk(shape, piece, named), columns=columns)

    def _walk(self, shape: Shape, piece: Piece, parts: dict[str, Tensor]) -> dict[str, Word]:
        """The fields that lead through a piece. Lines that do not run on are one more outer axis."""
        way, outer = self._way, self._way.problem.outer
        pitch = piece.pitch(*way.left_steps(parts["left"]))
        together, pitch = (piece.lines, pitch) if pitch else (1, piece.width)
        counts = {f"outer{axis}": size for axis, size in enumerate((*shape[:outer], piece.lines // together))}
        fields: dict[str, Word] = {**counts, "width": piece.width, "gap": pitch - piece.width}
        fields["rows"] = (together - 1) * pitch + piece.width
        for name in "left", "panel", *self._tensors:
            part = parts[name]
            *steps, line, odd = part.byte_strides[: outer + 2]
            line, row = piece.steps(line, odd * way.panel.group)
            levels = dict(zip(counts, zip(counts.values(), (*steps, line), strict=True), strict=True))
            if name == "left":
                levels["rows"] = together * pitch, row
            elif name != "panel" and name not in self._steady:
                levels |= {"lines": (together, line), "rows": (piece.width, row)}
            fields |= {**step_fields(name, levels), name: Address.of(part).plus(piece.start * odd), f"{name}.odd": odd}
            fields[f"{name}.lanes"] = row if name == "left" else self._lane_step(part) * part.dtype.itemsize
        return fields
