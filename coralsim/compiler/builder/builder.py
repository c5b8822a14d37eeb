"""What kernels are written against.

It steps round the chip's errata: it keeps the scalar float unit idle, lengthens short gathers, and refuses the
instructions that have no way round. The one rule left to a kernel is that a vector length is never 0.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from coralsim.compiler.builder.cost import Cost
from coralsim.compiler.builder.order import Orders, reordered, stored_orders
from coralsim.compiler.builder.registers import OutOfRegisters, Owner, allocate, hold_fields
from coralsim.compiler.builder.settings import insert_settings
from coralsim.compiler.builder.values import (
    RECORD,
    ZERO,
    Argument,
    Float,
    Group,
    Instruction,
    Label,
    Length,
    Region,
    Scalar,
    Setting,
    Trips,
    Value,
    Vector,
    registers_for,
)
from coralsim.compiler.jobs import CYCLES_PER_JOB, HEADER_BYTES, MOST_RECORD_BYTES, Routine
from coralsim.compiler.sizes import REGISTER_BYTES, ROW_BYTES
from coralsim.isa import kinds
from coralsim.isa.operands import VM, Operand, Syntax, Width
from coralsim.isa.registers import F_NAMES, X_NAMES
from coralsim.isa.row import Row
from coralsim.isa.table import BY_MNEMONIC, ROWS

_IMMEDIATES = range(-2048, 2048)
_SHORTEST_GATHER = 3
# An operand's elements, in eighths of SEW.
_EIGHTHS = {Width.SINGLE: 8, Width.ELEMENT: 8, Width.WIDE: 16, Width.WIDE_ELEMENT: 16, Width.HALF: 4, Width.QUARTER: 2}
_UNSAFE = ("vfwcvt", "vfncvt.x", "vfncvt.rtz", "vsux", "vsox")
_SAFE_FLOAT_WRITES = ("flw", "fmv.w.x")


@dataclass(frozen=True, eq=False)
class Kernel:
    routine: Routine
    cost: Cost

    def cycles(self, fields: Mapping[str, Any]) -> float:
        """An estimate for a job with these fields, and with all its operands in the DTCM."""
        return CYCLES_PER_JOB + self.cost(fields).total()

    def bound(self, fields: Mapping[str, Any]) -> Any:
        shares = self.cost(fields)
        shares["overhead"] += CYCLES_PER_JOB
        return shares.most_common(1)[0][0]


@cache
def _rows(name: str) -> list[Row]:
    """A mnemonic, or all its forms: an immediate is tried before a register."""
    forms = [row for row in ROWS if row.operation == name and row.mnemonic.startswith("v")]
    return [BY_MNEMONIC[name]] if name in BY_MNEMONIC else sorted(forms, key=lambda row: "i" not in row.mnemonic[-2:])


class Builder:
    """A method that makes a value takes a new register for it, or with `into` changes that one."""

    def __init__(self, name: str, purpose: str, added_rows: Sequence[Row] = ()) -> None:
        """`added_rows` are the instructions of plug-ins that it may name."""
        self.name, self.purpose = name, purpose
        self._added = {row.mnemonic: row for row in added_rows}
        self.length: Length | None = None
        """How many lanes the vector instructions that follow work on; None is all that their operands have."""
        self.sets_types = True
        """Whether it sets the vector length and type. Code for the matrix unit does that itself."""
        self._regions = [Region(lambda _: 1)]
        self._fields: dict[str, int] = {}
        self._section = ""
        self._late: list[Instruction] = []

    # Scalars.

    def field(self, name: str, into: Scalar | None = None) -> Scalar:
        """Load a field of the job."""
        offset = self._fields.setdefault(name, HEADER_BYTES + 4 * len(self._fields))
        value = self.load_scalar("lw", RECORD, offset, into or Scalar(name))
        self.last.comment = self.last.field = name
        return value

    def constant(self, value: int, into: Scalar | None = None) -> Scalar:
        into, value = into or Scalar(), (value + 2**31) % 2**32 - 2**31
        nbytes = 8 if value not in _IMMEDIATES and value & 0xFFF else 4
        self.emit(Instruction("li {}, {}", (into, value), (into,), nbytes=nbytes))
        return into

    def add(self, value: Scalar, amount: Scalar | int = 0, into: Scalar | None = None) -> Scalar:
        """The value plus the amount. With no amount, this makes a copy."""
        if amount == 0 and into is value:
            return value
        is_short = isinstance(amount, int) and amount in _IMMEDIATES
        return self.scalar("addi" if is_short else "add", value, amount, into=into)

    def advance(self, value: Scalar, amount: Scalar | int) -> None:
        self.add(value, amount, value)

    def scalar(self, name: str | Row, *arguments: Argument, into: Scalar | None = None) -> Scalar:
        """Any instruction with a scalar result, by its sources in the order of assembly."""
        into = into or Scalar()
        self.do(name, into, *arguments)
        return into

    def load_scalar(self, mnemonic: str, base: Scalar, offset: int = 0, into: Scalar | None = None) -> Scalar:
        into = self.scalar(mnemonic, offset, base, into=into or (Float() if mnemonic == "flw" else None))
        self.last.transactions = 1
        return into

    def store_scalar(self, mnemonic: str, value: Scalar, base: Scalar, offset: int = 0) -> None:
        self.do(mnemonic, value, offset, base).transactions = 1

    # Vectors.

    @staticmethod
    def new(dtype: DTypeLike, lanes: int) -> Vector:
        return Vector(Group(registers_for(np.dtype(dtype), lanes)), np.dtype(dtype), lanes)

    def vector(
        self,
        name: str | Row,
        *arguments: Argument,
        into: Vector | None = None,
        dtype: DTypeLike | None = None,
        keeps: bool = False,
    ) -> Vector:
        """Any instruction with a vector result, by its sources in the order of assembly.

        A name without its suffix, such as `vwmul`, takes the form that suits the sources. The result has the kind of
        the first vector, unless `dtype` says otherwise. With `keeps`, the lanes past the length stay as they were.
        """
        row = self._form(self._added.get(name, name) if isinstance(name, str) else name, arguments, into)
        if into is None:
            lanes = next(each.lanes for each in arguments if isinstance(each, Vector))
            width = row.operands[0].width
            if width is Width.MASK:
                into = Vector(Group(1, fixed=0), np.dtype(bool), lanes)
            else:
                kind = next(each.dtype.kind for each in arguments if isinstance(each, Vector)).replace("b", "u")
                dtype = dtype or f"{kind}{_sew(row.operands[1:], arguments) * _EIGHTHS[width or Width.SINGLE] // 64}"
                into = self.new(dtype, 1 if width in (Width.ELEMENT, Width.WIDE_ELEMENT) else lanes)
        each = self.do(row, into, *arguments)
        each.reads += (into,) * keeps
        return into

    def splat(self, value: Scalar | int, dtype: DTypeLike, lanes: int) -> Vector:
        return self.vector("vmv.v", value, into=self.new(dtype, lanes))

    def load(self, into: Vector, base: Scalar, stride: Scalar | None = None, rows: float = 0) -> Vector:
        """`rows` is how many rows of 16 bytes it touches, if not one for each register, or when strided each lane."""
        self._access("vl", into, base, stride, rows)
        return into

    def store(self, value: Vector, base: Scalar, stride: Scalar | None = None, rows: float = 0) -> None:
        self._access("vs", value, base, stride, rows)

    def load_whole(self, into: Vector, base: Scalar) -> Vector:
        """All its registers, whatever the length is."""
        self.do(f"vl{into.registers}re8.v", into, base).transactions = into.registers
        return into

    def store_whole(self, parts: Sequence[Vector], place: Scalar) -> None:
        """All the registers of a vector's neighbouring parts, and move the place on."""
        while parts:
            count = 1 << len(parts).bit_length() - 1
            value, parts = parts[0]._replace(lanes=parts[0].lanes * count), parts[count:]
            self.do(f"vs{value.registers}r.v", value, place).transactions = value.registers
            self.advance(place, value.registers * REGISTER_BYTES)

    def store_segments(self, values: Sequence[Vector], base: Scalar, stride: Scalar, rows: float) -> None:
        """Store the vectors interleaved: for each lane, an element of each vector side by side."""
        whole = values[0]._replace(group=Group(values[0].registers * len(values)))
        parts = [self.vector("vmv.v", each, into=whole.part(index, each.lanes)) for index, each in enumerate(values)]
        each = self.do(f"vssseg{len(parts)}e{whole.bits}.v", parts[0], base, stride)
        each.reads, each.transactions = (*parts, base, stride), max(rows, whole.group.registers)

    def load_segments(
        self, dtype: DTypeLike, lanes: int, fields: int, base: Scalar, stride: Scalar, rows: float = 0
    ) -> list[Vector]:
        """Load `fields` neighbouring elements for each lane, each into a vector of its own."""
        first = self.new(dtype, lanes)
        whole = first._replace(group=Group(first.registers * fields))
        parts = [whole.part(index, lanes) for index in range(fields)]
        each = self.do(f"vls{f'seg{fields}' * (fields > 1)}e{first.bits}.v", parts[0], base, stride)
        each.writes, each.transactions = tuple(parts), max(rows or lanes, whole.group.registers)
        return parts

    def gather(self, table: Scalar, indices: Vector, dtype: DTypeLike, rows: float) -> Vector:
        """The elements of the table at these unsigned indices, which must reach all of it when counted in bytes."""
        result, length = self.new(dtype, indices.lanes), self.length
        if size := result.dtype.itemsize.bit_length() - 1:
            # The chip cannot gather fewer wide elements than this, so any further lanes take the first.
            self.length = _SHORTEST_GATHER
            offsets = self.splat(0, indices.dtype, indices.lanes)
            self.length = length
            indices = self.vector("vsll", indices, size, into=offsets, keeps=True)
            if isinstance(length, Scalar):
                self.length = self.scalar("maxu", length, _SHORTEST_GATHER)
            elif length:
                self.length = max(length, _SHORTEST_GATHER)
        each = self.do(f"vluxei{indices.bits}.v", result, table, indices)
        each.transactions, each.apart, self.length = rows, (indices,), length
        return result

    def _access(self, prefix: str, value: Vector, base: Scalar, stride: Scalar | None, rows: float) -> None:
        strides = [stride] if stride else []
        each = self.do(f"{prefix}{'s' * len(strides)}e{value.bits}.v", value, base, *strides)
        each.transactions = rows or (value.lanes if stride else value.registers)

    # Control.

    def place(self, label: Label) -> None:
        self.emit(Instruction("{}:", (label,), label=label, nbytes=0))

    def branch(self, mnemonic: str, first: Scalar, second: Scalar | int, label: Label) -> None:
        """The core expects a branch to be taken if and only if it goes back."""
        self.do(mnemonic, first, second, label)

    def jump(self, label: Label) -> None:
        self.emit(Instruction("j {}", (label,), target=label, falls_through=False))

    @contextmanager
    def region(self, trips: Trips | float) -> Iterator[None]:
        """Tell the estimate how many times the code inside runs. This emits no loop."""
        self._regions.append(Region(trips if callable(trips) else lambda _: trips))
        yield
        inner = self._regions.pop()
        self._regions[-1].items.append(inner)

    @contextmanager
    def loop(self, trips: Trips | float) -> Iterator[Label]:
        """The body ends with its own branch back to the label."""
        self.place(label := Label("loop"))
        with self.region(trips):
            self._regions[-1].is_loop = True
            yield label

    @contextmanager
    def repeat(self, count: str | int) -> Iterator[None]:
        """A loop that runs as often as that field or number says, which must be at least once."""
        if count == 1:
            yield
            return
        left = self.field(count) if isinstance(count, str) else self.constant(count)
        with self.loop((lambda fields: fields[count]) if isinstance(count, str) else count) as again:
            self.advance(left, -1)
            yield
            self.branch("bne", left, ZERO, again)

    @contextmanager
    def aside(self, mnemonic: str, first: Scalar, second: Scalar | int) -> Iterator[None]:
        """Code for the rare case that this branch is taken. It lies out of the way, and comes back here."""
        self.branch(mnemonic, first, second, rare := Label("rare"))
        self.place(back := Label("back"))
        self._regions.append(Region(lambda _: 0))
        self.place(rare)
        yield
        self.jump(back)
        self._late += self._regions.pop().instructions()

    @contextmanager
    def section(self, bound: str) -> Iterator[None]:
        """Time that is spent inside counts for that bound."""
        outer, self._section = self._section, bound
        yield
        self._section = outer

    # Instructions.

    @property
    def last(self) -> Instruction:
        each = self._regions[-1].items[-1]
        assert isinstance(each, Instruction)
        return each

    def emit(self, instruction: Instruction) -> Instruction:
        instruction.depth, instruction.section = len(self._regions), self._section
        self._regions[-1].items.append(instruction)
        return instruction

    @contextmanager
    def kept(self) -> Iterator[list[Instruction]]:
        """The instructions inside go in the list that it gives, for `insert` to put in any number of places."""
        self._regions.append(Region(lambda _: 1))
        yield (code := [])
        code += self._regions.pop().instructions()

    def insert(self, code: Sequence[Instruction]) -> None:
        for each in code:
            self.emit(copy(each)).section = each.section

    def do(self, name: str | Row, *arguments: Argument) -> Instruction:
        """One instruction with all its operands. A number where a register belongs is put in one."""
        row = self._added.get(name) or _rows(name)[0] if isinstance(name, str) else name
        operands = row.operands[: len(arguments)]
        is_narrow_move = row.mnemonic == "vmv.x.s" and _sew(operands, arguments) < 32
        is_float = operands[0].syntax is Syntax.F and row.mnemonic not in _SAFE_FLOAT_WRITES if operands else False
        if row.mnemonic.startswith(_UNSAFE) or is_narrow_move or is_float:
            raise ValueError(f"{row.mnemonic} can meet an erratum of the chip")
        pairs = [
            (
                operand,
                (self.constant(each) if each else ZERO)
                if operand.syntax is Syntax.X and isinstance(each, int)
                else each,
            )
            for operand, each in zip(operands, arguments, strict=True)
        ]
        text = ", ".join(
            "{}@" if each.syntax is Syntax.OFFSET else "({})" if each.is_base else "{}" for each in operands
        )
        text = re.sub(r"@, \(?{}\)?", "({})", text)
        values: list[tuple[Operand, Value]] = [(a, b) for a, b in pairs if isinstance(b, (Scalar, Vector))]
        writes = tuple(value for operand, value in values if operand.writes)
        widths = {operand.width for operand, _ in values if operand.writes}
        made = Instruction(
            f"{row.mnemonic:7} {text}",
            tuple(each for _, each in pairs),
            writes,
            tuple(value for operand, value in values if operand.reads),
            tuple(
                value
                for operand, value in values
                if isinstance(value, Vector) and writes and (row.disjoint or operand.width not in widths)
            ),
            row,
            target=next((each for each in arguments if isinstance(each, Label)), None),
            unsettles=row.kind == kinds.VECTOR_CONFIGURE,
        )
        lanes = max((value.lanes for _, value in values if isinstance(value, Vector)), default=0)
        if lanes and self.sets_types and row.operands[0].width is not Width.WHOLE:
            lanes = max(lanes, REGISTER_BYTES // 4)
            length = lanes if self.length is None else self.length
            length = min(length, lanes) if isinstance(length, int) else length
            made.setting = Setting(length, lanes, _sew(operands, arguments) or None)
        return self.emit(made)

    @staticmethod
    def _form(name: str | Row, sources: Sequence[Argument], into: Vector | None) -> Row:
        for row in _rows(name) if isinstance(name, str) else [name]:
            operands = [each for each in row.operands if each is not VM]
            if len(operands) == len(sources) + 1 and all(map(_fits, operands[1:], sources)):
                sews = {
                    value.bits * 8 // _EIGHTHS[operand.width]
                    for operand, value in zip(operands, (into, *sources), strict=True)
                    if isinstance(value, Vector) and operand.width in _EIGHTHS
                }
                if len(sews) <= 1 and sews <= set(row.sews or sews):
                    return row
        raise TypeError(f"no form of {name} takes {', '.join(map(_describe, sources))}")

    @property
    def code(self) -> Region:
        return self._regions[0]

    def finish(self, orders: Orders | None = None) -> Kernel:
        """Each block takes its stored order, if it has one. Raises `OutOfRegisters` if the core has too few."""
        if HEADER_BYTES + 4 * len(self._fields) > MOST_RECORD_BYTES:
            raise OutOfRegisters(False)
        root, is_changed = reordered(self.code, stored_orders() if orders is None else orders)
        if is_changed and orders is None:
            # It was found in another routine, which may have had more registers to spare.
            with suppress(OutOfRegisters):
                return self._finish(root, is_changed)
            return self.finish({})
        return self._finish(root, is_changed)

    def _finish(self, root: Region, aligns: bool) -> Kernel:
        root.items.append(Instruction("ret", falls_through=False))
        whole = Region(root.trips, [root, *self._late])
        insert_settings(whole)
        registers = allocate(whole.instructions())
        hold_fields(whole, registers)
        code = whole.instructions()
        code = _padding(code) + code if aligns else code
        labels = {each.label: index for index, each in enumerate(code) if each.label}
        lines = tuple(_spell(each, registers, labels) for each in code)
        routine = Routine(
            self.name, self.purpose, lines, tuple(self._fields), sum(each.nbytes for each in code), builder=self
        )
        return Kernel(routine, Cost(root))


def _padding(code: Sequence[Instruction]) -> list[Instruction]:
    """It puts the innermost loop at the start of a row. An order is at its best only where it was measured."""
    loop = max(range(len(code)), key=lambda index: (code[index].depth if code[index].label else -1, index))
    missing = -sum(each.nbytes for each in code[:loop]) % ROW_BYTES
    return [Instruction(f".balign {ROW_BYTES}", nbytes=ROW_BYTES - 4), *[Instruction("nop")] * (missing // 4)]


def _fits(operand: Operand, source: Argument) -> bool:
    if isinstance(source, int):
        return operand.syntax is Syntax.X or (operand.syntax is Syntax.IMMEDIATE and source in operand.values)
    if isinstance(source, Scalar):
        return operand.syntax is (Syntax.F if isinstance(source, Float) else Syntax.X)
    return operand.syntax in (Syntax.V, Syntax.V0)


def _sew(operands: Sequence[Operand], arguments: Sequence[Argument]) -> int:
    """0 if it needs none."""
    for operand, value in zip(operands, arguments, strict=False):
        if isinstance(value, Vector) and operand.width in _EIGHTHS:
            return value.bits * 8 // _EIGHTHS[operand.width]
    return 0


def _describe(source: Argument) -> str:
    return f"{source.lanes} x {source.dtype}" if isinstance(source, Vector) else type(source).__name__.lower()


def _spell(instruction: Instruction, registers: Mapping[Owner, int], labels: Mapping[Label, int]) -> str:
    def word(each: Argument) -> object:
        if isinstance(each, Vector):
            return f"v{registers[each.group] + each.first}"
        if isinstance(each, Scalar):
            return (F_NAMES if isinstance(each, Float) else X_NAMES)[registers[each]]
        return f".L{each.name}{labels[each]}" if isinstance(each, Label) else each

    text = "    " * (not instruction.label) + instruction.text.format(*map(word, instruction.arguments))
    return f"{text:43} # {instruction.comment}" if instruction.comment else text
