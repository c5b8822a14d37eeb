"""From a formula to vector instructions."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from coralsim.compiler.builder import Builder, Float, Scalar, Vector
from coralsim.compiler.builder.values import Value
from coralsim.compiler.graph.expression import BOOL, FLOAT32, INT32
from coralsim.compiler.graph.tensor import DType
from coralsim.compiler.kernels.formula import Formula, Node

# For signed integers, unsigned ones, and floats.
_INSTRUCTIONS = {
    "add": ("vadd", "vadd", "vfadd"),
    "subtract": ("vsub", "vsub", "vfsub"),
    "multiply": ("vmul", "vmul", "vfmul"),
    "divide": ("vdiv", "vdivu", "vfdiv"),
    "minimum": ("vmin", "vminu", "vfmin"),
    "maximum": ("vmax", "vmaxu", "vfmax"),
    "and": ("vand", "vand"),
    "or": ("vor", "vor"),
    "xor": ("vxor", "vxor"),
    "shift_left": ("vsll", "vsll"),
    "shift_right": ("vsra", "vsrl"),
    "shift_nearest": ("vssra", "vssrl"),
    "add_saturating": ("vsadd", "vsaddu"),
    "multiply_high": ("vmulh", "vmulhu"),
    "multiply_fraction": ("vsmul",),
    "less": ("vmslt", "vmsltu", "vmflt"),
    "less_or_equal": ("vmsle", "vmsleu", "vmfle"),
    "equal": ("vmseq", "vmseq", "vmfeq"),
    "unequal": ("vmsne", "vmsne", "vmfne"),
}
_WIDENING = {"add": ("vwadd", "vwaddu"), "subtract": ("vwsub", "vwsubu"), "multiply": ("vwmul", "vwmulu")}
_ORDERED = ("subtract", "divide", "less", "less_or_equal", "shift_left", "shift_right", "shift_nearest")
_REVERSED = {"vsub": "vrsub", "vfsub": "vfrsub", "vfdiv": "vfrdiv", "vmflt": "vmfgt", "vmfle": "vmfge"}
_COMPARISONS = ("less", "less_or_equal", "equal", "unequal")
_ROWS_PER_LOOKUP = 0.5

Values = Sequence[Value]


def instruction_for(operation: str, dtype: DType) -> str:
    return _INSTRUCTIONS[operation]["iuf".index(dtype.kind.replace("b", "u"))]


class Lowering:
    """It can work on several vectors at once, such as those of neighbouring pixels, a node at a time."""

    def __init__(self, builder: Builder, formula: Formula) -> None:
        self._builder, self._formula = builder, formula
        self._uses = Counter(each for node in formula for each in node.operands)
        self._held: dict[Node, Scalar] = {}
        # A last bit can change which whole number a float becomes, so what leads to that is rounded step by step.
        self._exact: set[int] = set()
        for index, node in reversed(list(enumerate(formula))):
            if node.dtype.kind != "f" or index in self._exact:
                self._exact.update(each for each in node.operands if formula[each].dtype.kind == "f")

    def hold(self) -> None:
        """Keep its numbers and tables in registers from here on. Otherwise each is loaded where it is used."""
        for node in self._formula:
            if node.operation == "number" and node.dtype.kind == "f":
                self._held[node] = self._builder.scalar("fmv.w.x", self._scalar(node), into=Float())
            elif isinstance(node.detail, str):
                self._held[node] = self._scalar(node)

    def emit(self, lanes: int, load: Callable[[int], Values], totals: Sequence[Vector] = ()) -> list[Vector]:
        """`load` gives one of the formula's loads: a value for each vector, or one for all. `totals` may change.

        A scalar stands for the same element in each lane, and must be extended as its type says.
        """
        self._begin(lanes, load, totals)
        return self._vectors(len(self._formula) - 1)

    def combine(self, operation: str, totals: Sequence[Vector], load: Callable[[int], Values]) -> None:
        """Combine the formula's value into each of `totals`."""
        self._begin(totals[0].lanes, load, ())
        last, build = len(self._formula) - 1, self._builder
        if operation == "add" and self._formula[last].operation == "multiply":
            self._multiply_add(last, totals)
            return
        halves = self._halves([last]) if operation == "add" else None
        for total, term in _zipped(totals, self._vectors(halves[0] if halves else last)):
            name = _WIDENING["add"][term.dtype.kind != "i"] if halves else instruction_for(operation, total.dtype)
            build.vector(name, total, term, into=total)

    def _begin(self, lanes: int, load: Callable[[int], Values], totals: Sequence[Vector]) -> None:
        self._lanes, self._load, self._totals = lanes, load, totals
        self._done: dict[int, Values] = {}

    def _scalar(self, node: Node) -> Scalar:
        if node in self._held:
            return self._held[node]
        return self._builder.constant(node.detail) if isinstance(node.detail, int) else self._builder.field(node.detail)

    def _values(self, index: int) -> Values:
        node = self._formula[index]
        if node.operation == "number":
            return [self._scalar(node)]
        if index not in self._done:
            self._done[index] = self._compute(index, node)
        return self._done[index]

    def _vectors(self, index: int) -> list[Vector]:
        dtype = self._formula[index].dtype
        return [self._spread(each, dtype) for each in self._values(index)]

    def _spread(self, value: Value, dtype: DType) -> Vector:
        if isinstance(value, Float):
            return self._builder.vector("vfmv.v", value, into=self._builder.new(dtype, self._lanes))
        return value if isinstance(value, Vector) else self._builder.splat(value, dtype, self._lanes)

    def _source(self, value: Value, dtype: DType) -> Value:
        """The value in a form that can be an instruction's other operand. A float must be in a float register."""
        return self._spread(value, dtype) if dtype.kind == "f" and not isinstance(value, Float) else value

    def _compute(self, index: int, node: Node) -> Values:
        build, dtype = self._builder, node.dtype
        match node.operation:
            case "load":
                return self._load(int(node.detail))
            case "total":
                return self._totals
            case "bits":
                return [each.typed(dtype) for each in self._vectors(node.operands[0])]
            case "cast":
                return self._cast(node)
            case "saturate":
                return self._saturate(node)
            case "lookup":
                indices, table = self._vectors(node.operands[0]), self._scalar(node)
                return [build.gather(table, each, dtype, self._lanes * _ROWS_PER_LOOKUP) for each in indices]
            case "where":
                condition, chosen, otherwise = node.operands
                pairs = _zipped(self._values(chosen), self._vectors(otherwise), self._masks(condition))
                names = {True: "vfmerge", False: "vmerge"}
                return [build.vector(names[isinstance(a, Float)], b, a, mask()) for a, b, mask in pairs]
            case "multiply_add":
                left, right, addend = node.operands
                sums = [self._spread(each, dtype) for each in self._values(addend)]
                factors = _zipped(self._values(left), self._values(right))
                copies = [build.vector("vmv.v", each) for each, _ in _zipped(sums, factors)]
                return self._accumulate("vfmacc", copies, factors, dtype)
            case "nearest":
                return [build.vector("vfcvt.x.f", each, dtype=INT32) for each in self._vectors(node.operands[0])]
            case "square_root":
                return [build.vector("vfsqrt", each) for each in self._vectors(node.operands[0])]
            case "absolute":
                return [self._absolute(each) for each in self._vectors(node.operands[0])]
            case "shift_away":
                return self._shift_away(node)
            case operation if operation in _COMPARISONS:
                zeros = build.splat(0, BOOL, self._lanes)
                return [build.vector("vmerge", zeros, 1, mask(), dtype=BOOL) for mask in self._masks(index)]
        return self._widening(node) or self._fused(node) or [each() for each in self._binary(node)]

    def _binary(self, node: Node) -> list[Callable[[], Vector]]:
        """The last instruction is left to the caller, since there is only one register for a mask."""
        dtype = self._formula[node.operands[0]].dtype

        def apply(first: Value, second: Value) -> Callable[[], Vector]:
            name = instruction_for(node.operation, dtype)
            if isinstance(first, Scalar) and (name in _REVERSED or node.operation not in _ORDERED):
                if isinstance(first, Float) or dtype.kind != "f":
                    name, first, second = _REVERSED.get(name, name), second, first
            sources = self._spread(first, dtype), self._source(second, dtype)
            return lambda: self._builder.vector(name, *sources, dtype=node.dtype)

        return [apply(*pair) for pair in _zipped(*map(self._values, node.operands))]

    def _masks(self, index: int) -> list[Callable[[], Vector]]:
        if self._formula[index].operation in _COMPARISONS:
            return self._binary(self._formula[index])
        return [partial(self._builder.vector, "vmsne", each, 0) for each in self._vectors(index)]

    def _halves(self, indices: Sequence[int]) -> list[int] | None:
        """If each of these integers is a cast from one type of half the size, what they were cast from."""
        nodes = [self._formula[index] for index in indices]
        if any(node.operation != "cast" or node.dtype.kind == "f" for node in nodes):
            return None
        halves = [node.operands[0] for node in nodes]
        first, *others = {self._formula[index].dtype for index in halves}
        return halves if not others and 2 * first.itemsize == nodes[0].dtype.itemsize else None

    def _widening(self, node: Node) -> Values | None:
        if node.operation not in _WIDENING or not (halves := self._halves(node.operands)):
            return None
        name = _WIDENING[node.operation][self._formula[halves[0]].dtype.kind != "i"]
        pairs = _zipped(self._vectors(halves[0]), self._values(halves[1]))
        return [self._builder.vector(name, *pair, dtype=node.dtype) for pair in pairs]

    def _fused(self, node: Node) -> Values | None:
        """A product and a sum in one instruction, which overwrites the addend."""
        for product, addend in (node.operands, node.operands[::-1]) if node.operation == "add" else ():
            if self._formula[product].operation != "multiply" or self._uses[product] > 1 or product in self._exact:
                continue
            operation = self._formula[addend].operation
            is_fresh = self._uses[addend] == 1 and (operation in _INSTRUCTIONS or operation == "total")
            if is_fresh or operation == "number":
                count = self._up_to_widening(product)
                addends = self._values(addend) if is_fresh else [*self._values(addend)] * count
                if len(addends) >= count:
                    return self._multiply_add(product, [self._spread(each, node.dtype) for each in addends])
        return None

    def _up_to_widening(self, product: int) -> int:
        """Return how many products there are. A narrow factor takes fewer registers while the addend is worked out."""
        nodes = {index: self._formula[index] for index in self._formula[product].operands}
        return max(len(self._kept(e.operands[0] if e.operation == "cast" else index)) for index, e in nodes.items())

    def _factors(self, product: int) -> list[tuple[Value, ...]]:
        operands = self._formula[product].operands
        return _zipped(*(self._kept(each) for each in self._halves(operands) or operands))

    def _kept(self, index: int) -> Values:
        return self._done.get(index) or self._done.setdefault(index, self._values(index))

    def _multiply_add(self, product: int, totals: Sequence[Vector]) -> Values:
        node = self._formula[product]
        halves = self._halves(node.operands)
        dtype = self._formula[halves[0]].dtype if halves else node.dtype
        name = "vfmacc" if dtype.kind == "f" else f"vwmacc{'u' * (dtype.kind != 'i')}" if halves else "vmacc"
        return self._accumulate(name, totals, self._factors(product), dtype)

    def _accumulate(self, name: str, totals: Sequence[Vector], factors: Sequence[Values], dtype: DType) -> Values:
        for total, (first, second) in _zipped(totals, factors):
            first, second = (second, first) if isinstance(second, Scalar) else (first, second)
            self._builder.vector(name, self._source(first, dtype), self._spread(second, dtype), into=total)
        return totals

    def _absolute(self, value: Vector) -> Vector:
        if value.dtype.kind == "f":
            return self._builder.vector("vfsgnjx", value, value)
        other = self._builder.vector("vrsub", value, 0) if value.dtype.kind == "i" else value
        return self._builder.vector("vmax", value, other)

    def _shift_away(self, node: Node) -> Values:
        """The core takes ties up, so a negative value first loses 1, unless nothing is shifted out."""
        build, amounts = self._builder, self._values(node.operands[1])
        ones = [build.vector("vminu", n, 1) if isinstance(n, Vector) else build.scalar("sltu", 0, n) for n in amounts]
        return [
            build.vector("vssra", build.vector("vsadd", value, build.vector("vmulh", value, one)), amount)
            for value, one, amount in _zipped(self._vectors(node.operands[0]), ones, amounts)
        ]

    def _cast(self, node: Node) -> Values:
        build, source = self._builder, self._formula[node.operands[0]].dtype
        if np.can_cast(source, node.dtype) and node.dtype.kind != "f":
            values = self._values(node.operands[0])
            return [each if isinstance(each, Scalar) else self._resized([each], node.dtype)[0] for each in values]
        vectors = self._vectors(node.operands[0])
        if source.kind == "f":
            vectors = [build.vector("vfcvt.rtz.x.f", each, dtype=INT32) for each in vectors]
        if node.dtype.kind != "f":
            return self._resized(vectors, node.dtype)
        name = "vfcvt.f.x" if source.kind == "i" else "vfcvt.f.xu"
        return [build.vector(name, each, dtype=FLOAT32) for each in self._resized(vectors, INT32)]

    def _resized(self, vectors: list[Vector], dtype: DType, narrowing: str = "vnsrl") -> list[Vector]:
        while vectors[0].dtype.itemsize > dtype.itemsize:
            vectors = [self._builder.vector(narrowing, each, 0) for each in vectors]
        if (times := dtype.itemsize // vectors[0].dtype.itemsize) > 1:
            name = f"v{'s' if vectors[0].dtype.kind == 'i' else 'z'}ext.vf{times}"
            return [self._builder.vector(name, each, dtype=dtype) for each in vectors]
        return [each.typed(dtype) for each in vectors]

    def _saturate(self, node: Node) -> Values:
        build, source = self._builder, self._formula[node.operands[0]]
        if source.dtype.kind != node.dtype.kind:
            limit = ("vmax", 0) if source.dtype.kind == "i" else ("vminu", int(np.iinfo(node.dtype).max))
            vectors = [build.vector(limit[0], each, limit[1]) for each in self._vectors(node.operands[0])]
            return self._resized(vectors, node.dtype, "vnclipu")
        name = "vnclip" if source.dtype.kind == "i" else "vnclipu"
        if source.operation == "shift_nearest" and self._uses[node.operands[0]] == 1:
            value, amount = source.operands
            (amount,) = self._halves([amount]) or [amount]
            if self._formula[amount].operation == "number" or amount != source.operands[1]:
                pairs = _zipped(self._vectors(value), self._values(amount))
                return self._resized([build.vector(name, *pair) for pair in pairs], node.dtype, name)
        return self._resized(self._vectors(node.operands[0]), node.dtype, name)


def _zipped(*lists: Sequence[Any]) -> list[tuple[Any, ...]]:
    """A list of one item serves all the others' items."""
    return [tuple(each[index % len(each)] for each in lists) for index in range(max(map(len, lists)))]
