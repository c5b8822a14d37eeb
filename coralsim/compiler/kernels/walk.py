"""Loops that step pointers through strided views, with their counts and steps in the job's fields."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from coralsim.compiler.builder import ZERO, Builder, Scalar, Vector
from coralsim.compiler.builder.values import Value
from coralsim.compiler.graph.tensor import DType
from coralsim.compiler.sizes import REGISTER_BYTES, ceil_div

_SCALAR_LOADS = {"i1": "lb", "u1": "lbu", "b1": "lbu", "i2": "lh", "u2": "lhu"}


class Access(NamedTuple):
    """How an operand lies along the lanes. `spacing` is 0, 1 for neighbours, or else about its stride."""

    name: str
    dtype: DType
    spacing: int

    @classmethod
    def of(cls, name: str, dtype: DType, stride: int) -> "Access":
        return cls(name, dtype, stride if stride in (0, 1) else 4 if abs(stride) <= 4 else REGISTER_BYTES)

    def rows(self, lanes: float) -> float:
        """How many rows of memory so many lanes touch."""
        return max(1, lanes * min(1, self.spacing * self.dtype.itemsize / REGISTER_BYTES))


class Cursor:
    """A pointer to an operand. Unless one is given, it starts at the field of the operand's name."""

    def __init__(self, builder: Builder, access: Access, pointer: Scalar | None = None) -> None:
        self._builder, self.access = builder, access
        self.pointer = pointer or builder.field(access.name)
        self._stride = builder.field(f"{access.name}.lanes") if access.spacing > 1 else None
        self._steps: dict[str, Scalar] = {}

    def hold(self, level: str) -> None:
        """Keep its step for that loop in a register."""
        self._steps[level] = self._builder.field(f"{self.access.name}.{level}")

    def step(self, level: str) -> None:
        self._builder.advance(
            self.pointer, self._steps.get(level) or self._builder.field(f"{self.access.name}.{level}")
        )

    def load(self, lanes: int, into: Value | None = None) -> Value:
        build, dtype = self._builder, self.access.dtype
        if not self.access.spacing:
            assert not isinstance(into, Vector)
            return build.load_scalar(_SCALAR_LOADS.get(dtype.str[1:], "lw"), self.pointer, into=into)
        assert not isinstance(into, Scalar)
        return build.load(into or build.new(dtype, lanes), self.pointer, self._stride, self.access.rows(lanes))

    def store(self, value: Vector) -> None:
        self._builder.store(value, self.pointer, self._stride, self.access.rows(value.lanes))


def nested(builder: Builder, levels: Mapping[str, int], cursors: Sequence[Cursor], body: Callable[[], None]) -> None:
    """A loop for each level, as often as the field of its name says. A level with a count of its own is unrolled."""
    if not levels:
        body()
        return
    (level, count), *inner = levels.items()
    with builder.repeat(1 if count else level):
        for _ in range(count or 1):
            nested(builder, dict(inner), cursors, body)
            for each in cursors:
                each.step(level)


@contextmanager
def strips(builder: Builder, level: str, lanes: int, cursors: Sequence[Cursor]) -> Iterator[None]:
    """Over as many elements as the field `level` says, with the builder's length set to those of each strip."""
    left = builder.field(level)
    with builder.loop(lambda fields: ceil_div(fields[level], lanes)) as again:
        builder.length = builder.scalar("minu", left, lanes)
        builder.scalar("sub", left, builder.length, into=left)
        yield
        for each in cursors:
            each.step(level)
        builder.branch("bne", left, ZERO, again)
    builder.length = None


def step_fields(name: str, levels: Mapping[str, tuple[int, int]]) -> dict[str, int]:
    """`levels` has the turns and the stride in bytes of each loop, outermost first. A step undoes the loops inside."""
    inside = [turns * stride for turns, stride in levels.values()][1:] + [0]
    return {f"{name}.{level}": stride - gone for (level, (_, stride)), gone in zip(levels.items(), inside, strict=True)}
