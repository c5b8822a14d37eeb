"""How the columns lie over the tiles, and so which right operands a strip takes, in which order."""

from dataclasses import dataclass
from functools import cached_property
from math import gcd, prod

import numpy as np

from coralsim.compiler.graph import Array, Shape, Tensor
from coralsim.compiler.graph.expression import FLOAT32
from coralsim.compiler.kernels.zvt import unit
from coralsim.compiler.kernels.zvt.problem import COLUMNS, Problem
from coralsim.compiler.kernels.zvt.routine import Turn
from coralsim.compiler.sizes import ceil_div, round_up
from coralsim.isa.mtype import EDGE

# The registers hold one left operand and these.
_HELD_RIGHTS = 3


@dataclass(frozen=True, eq=False)
class Panel:
    problem: Problem
    across: int
    """The tiles of a strip."""
    group: int = 1
    """So many neighbouring rows are taken as one, and load only once the operands that they share."""
    is_joined: bool = False
    """Whether they make one row with more columns. Otherwise each has tiles of its own."""
    shifts_left: bool = False
    """Whether the only row brings several left operands with one load."""

    @property
    def down(self) -> int:
        return 1 if self.is_joined else self.group

    @property
    def strip(self) -> int:
        """How many of the problem's columns it has."""
        return self.problem.shape[COLUMNS] if self.is_joined else self.across * EDGE

    @cached_property
    def terms(self) -> int:
        """The terms in an operand. Integers past the end of a run meet zeros, but floats there might be NaN."""
        dtype = self.problem.types[0]
        return gcd(unit.most_terms(dtype), self.problem.depth[-1]) if dtype == FLOAT32 else unit.most_terms(dtype)

    @cached_property
    def overlap(self) -> int:
        """If the runs of a group are taken as a single one, how far apart they start."""
        problem = self.problem
        step, run = problem.left.strides[problem.outer + 1], problem.depth[-1]
        is_exact = problem.types[0] != FLOAT32 or step % self.terms == 0
        return step if self.group > 1 and problem.is_packed and is_exact and 0 < step < run + self.is_joined else 0

    @cached_property
    def taps(self) -> int:
        """The left operands of a turn."""
        if not self.overlap:
            return unit.SHIFTED_OPERANDS if self.shifts_left else self.group
        apart = gcd(self.overlap, self.problem.depth[-1])
        return ceil_div(self._run, self.terms if apart % self.terms else apart)

    @property
    def _run(self) -> int:
        """The terms that a group takes from one run of each row."""
        run = self.problem.depth[-1]
        return run + (self.group - 1) * self.overlap if self.overlap else self.group * round_up(run, self.terms)

    @cached_property
    def loops(self) -> Shape:
        """The counts of those around a turn."""
        return (*self.problem.depth[:-1], ceil_div(self._run, self.terms * self.taps))

    @cached_property
    def turn(self) -> Turn:
        if self.is_joined or self.overlap:
            return self._sparse[0]
        tiles, across = range(self.across), self.across
        if self.shifts_left:
            return tuple(tuple((tile, tap * across + tile) for tile in tiles) for tap in range(self.taps))
        return tuple(tuple((tap * across + tile, tile) for tile in tiles) for tap in range(self.taps))

    @cached_property
    def rights(self) -> int:
        """How many a turn loads."""
        return len({number for tap in self.turn for _, number in tap})

    @cached_property
    def _sparse(self) -> tuple[Turn, list[tuple[int, int]]]:
        """A turn that skips operands of zeros and loads equal ones once, and the tap and tile of each that it loads."""
        operands, kinds = self._operands(self.group), dict[bytes, int]()
        uses = [
            (tap, tile, kinds.setdefault(each.tobytes(), len(kinds)))
            for tap in range(self.taps)
            for tile in reversed(range(self.across * self.down))
            if (each := operands[..., tap, tile, :, :]).any()
        ]
        turn, loaded = [list[tuple[int, int]]() for _ in range(self.taps)], list[tuple[int, int]]()
        held: dict[int, int] = {}
        for index, (tap, tile, kind) in enumerate(uses):
            if kind not in held:
                if len(held) == _HELD_RIGHTS:
                    del held[max(held, key=[*(each for *_, each in uses[index:]), *held].index)]
                held[kind] = len(loaded)
                loaded.append((tap, tile))
            turn[tap].append((tile, held[kind]))
        return tuple(map(tuple, turn)), loaded

    def _operands(self, group: int) -> Array:
        """For so many rows. By panel, strip, run, turn, tap, tile, term and lane."""
        problem, run, turns = self.problem, self.problem.depth[-1], self.loops[-1]
        weights = np.asarray(problem.panels.data).astype(problem.types[1])
        weights -= np.array(problem.product.right.centre).astype(weights.dtype)
        weights = self._in_strips(weights.reshape(-1, problem.shape[COLUMNS], prod(problem.depth[:-1]), run))
        taps, tiles = (self.taps, self.across * self.down) if group == self.group else (1, self.across)
        matrix = np.zeros(
            (*weights.shape[:2], tiles * EDGE, weights.shape[3], taps * turns * self.terms), weights.dtype
        )
        for row in range(group):
            start = row * (self.overlap or turns * self.terms)
            matrix[:, :, row * self.strip : (row + 1) * self.strip, :, start : start + run] = weights
        shape = *matrix.shape[:2], tiles, EDGE, weights.shape[3]
        if self.shifts_left:
            return matrix.reshape(*shape, turns, taps, self.terms).transpose(0, 1, 4, 5, 6, 2, 7, 3)
        return matrix.reshape(*shape, taps, turns, self.terms).transpose(0, 1, 4, 6, 5, 2, 7, 3)

    def _in_strips(self, values: Array) -> Array:
        """Its second axis, that of the columns, becomes two."""
        padded = np.zeros((len(values), round_up(values.shape[1], self.strip), *values.shape[2:]), values.dtype)
        padded[:, : values.shape[1]] = values
        return padded.reshape(len(values), -1, self.strip, *values.shape[2:])

    @cached_property
    def tensor(self) -> Tensor:
        """Bytes, with one index for each strip: the bias, and then the operands of each turn."""
        problem = self.problem
        size = self.rights * prod(self.loops) * self.terms * EDGE * problem.types[1].itemsize
        size += ceil_div(self.across, 2) * unit.OPERAND_BYTES * (problem.bias is not None)
        strips = ceil_div(problem.shape[COLUMNS], self.strip)
        shape = (*problem.panels.shape[: problem.outer], 1, 1, strips, size)
        key = "zvt", problem.product.key, problem.types, self.across, self.group, self.overlap, self.loops, self.turn
        panel = Tensor.packed(shape, np.uint8, key, self._packed) if problem.is_packed else Tensor.empty(shape, "u1")
        return panel.broadcast_to((*problem.shape[:COLUMNS], strips, size))

    def _packed(self) -> Array:
        if self.is_joined or self.overlap:
            every = self._operands(self.group)
            operands = np.stack([every[..., tap, tile, :, :] for tap, tile in self._sparse[1]], -3)
        else:
            operands = self._operands(1)
        packed = np.ascontiguousarray(operands).reshape(*operands.shape[:2], -1).view(np.uint8)
        if self.problem.bias is None:
            return packed
        bias = np.tile(self._in_strips(self.problem.bias.reshape(len(packed), -1)), self.group // self.down)
        bias = np.pad(bias, [(0, 0), (0, 0), (0, -bias.shape[-1] % (2 * EDGE))])
        return np.concatenate([unit.packed_bias(bias), packed], -1)
