"""Seeded graphs of every kind of layer, and a way to run one."""

import numpy as np

from coralsim.compiler import Options, Session, compile_graph
from coralsim.compiler.graph import Draft, End, Origin, Tensor, load, lookup, reference, total, where
from coralsim.compiler.graph.functions import centred, rescale, to_quantized
from coralsim.config import load_config

TYPES = ("int8", "uint8", "int16", "int32", "float32", "bool")


def values(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return (rng.standard_normal(shape) * 8).astype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    info = np.iinfo(dtype)
    drawn = rng.integers(info.min, info.max, shape, endpoint=True) >> rng.integers(0, info.bits, shape) * (
        info.bits > 8
    )
    return np.where(rng.random(shape) < 0.05, rng.choice([info.min, info.max, 0], shape), drawn).astype(dtype)


def agrees(graph, machine="chip-highmem", settings=None, calls=1, check=True, **options):
    """Run it, hold each step and then the outputs to the reference, and return the code and the last call."""
    code = compile_graph(graph, load_config(machine, settings), Options(**options))
    session, kept, rng = Session(code, check), reference.Values(), np.random.default_rng(0)
    for _ in range(calls):
        inputs = [values(rng, end.tensor.shape, end.tensor.dtype) for end in graph.inputs]
        call = session.call(inputs)
        assert call.result.status == "halted", call.result.diagnostics
        assert not call.result.diagnostics
        assert call.difference is None
        assert sum(each.cycles for each in call.spent) == call.cycles
        if all(end.tensor.dtype.kind != "f" for end in (*graph.inputs, *graph.outputs)):
            for found, expected in zip(call.outputs, reference.call(graph, inputs, kept), strict=True):
                np.testing.assert_array_equal(found, expected)
    return code, call


class Maker:
    """A graph in the making, with seeded constants."""

    def __init__(self, seed):
        self.rng, self.draft, self.inputs = np.random.default_rng(seed), Draft(Origin("MAP")), []

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def input(self, shape, dtype="int8"):
        self.inputs.append(End(f"in{len(self.inputs)}", Tensor.empty(shape, dtype)))
        return self.inputs[-1].tensor

    def finish(self, *outputs):
        return self.draft.finish(self.inputs, [End("out", each) for each in outputs])

    def begin(self, operator):
        self.draft.origin = Origin(operator)
        return self.draft

    def view(self, shape, dtype):
        """Of a new input or constant: dense, transposed, strided, reversed or broadcast."""
        order = [int(axis) for axis in self.pick(np.arange, self.rng.permutation)(len(shape))]
        steps = [self.pick(1, 1, 1, 1, 2, -1, 0) for _ in shape]
        stored = [shape[axis] * abs(steps[axis]) or 1 for axis in order]
        is_input = not self.inputs or self.rng.random() < 0.7
        whole = self.input(stored, dtype) if is_input else Tensor.constant(values(self.rng, stored, dtype))
        return whole.transposed(*map(order.index, range(len(shape))))[
            tuple(slice(None, None, step or 1) for step in steps)
        ].broadcast_to(shape)

    def expression(self, shape, dtype, depth):
        dtype, pick = np.dtype(dtype), self.pick
        if not depth:
            return load(self.view(shape, dtype))

        def operand(of=dtype):
            return self.expression(shape, of, int(self.rng.integers(depth)))

        def second(of=dtype):
            return values(self.rng, (), of).item() if self.rng.random() < 0.5 else operand(of)

        def compared():
            of = pick(*TYPES[:5])
            name = pick("__lt__", "__le__", "__gt__", "__ge__", "equals", "differs")
            return getattr(operand(of), name)(second(of))

        def shifted():
            bits = 8 * dtype.itemsize
            amount = pick(lambda: int(self.rng.integers(bits)), lambda: operand() & bits - 1)()
            names = ("shift_left", "shift_right", "shift_nearest", "shift_away")
            return operand().apply(pick(*names[: 4 if dtype.kind == "i" else 3]), amount)

        ways = [
            lambda: operand(pick(*TYPES)).cast(dtype),
            lambda: where(operand("bool"), operand(), second()),
            lambda: lookup(values(self.rng, 256, dtype), operand(pick("int8", "uint8"))),
        ]
        if dtype.kind == "b":
            return pick(*ways, compared, compared, lambda: operand().apply(pick("and", "or", "xor"), operand()))()
        names = ["add", "subtract", "multiply", "minimum", "maximum"]
        if dtype.kind == "f":
            ways += [lambda: operand() / (abs(operand()) + 1.0), lambda: abs(operand()).sqrt()]
        else:
            names += ["divide", "and", "or", "xor", "add_saturating", "multiply_high"]
            names += ["multiply_fraction"] * (dtype.kind == "i")
            ways += [
                shifted,
                shifted,
                lambda: operand(pick(*TYPES[2:4]) if dtype.itemsize < 4 else dtype).saturate(dtype),
            ]
            ways += [lambda: operand("float32").nearest().saturate(dtype)]
        ways += [lambda: operand().apply(pick(*names), second())] * 5
        return pick(*ways, lambda: second() - operand(), lambda: abs(operand()))()

    def shape(self, rank):
        return tuple(self.pick(1, 2, 3, 5, 8, *[17, 40, 130][: 4 - rank]) for _ in range(rank))

    def map(self):
        return self.draft.map(self.expression(self.shape(self.pick(1, 2, 3, 4)), self.pick(*TYPES), 3))

    def reduction(self):
        kept, depth, dtype = self.shape(self.pick(0, 1, 2, 3)), self.shape(self.pick(1, 1, 2, 3)), self.pick(*TYPES[:5])
        kept = kept if np.prod(kept + depth) < 20_000 else ()
        combine = self.pick("add", "add", "maximum", "minimum", *["multiply"] * (dtype != "float32"))
        term = self.expression(kept + depth, dtype, self.pick(0, 1))
        result = self.pick(lambda: total(dtype), lambda: total(dtype) + self.expression(kept, dtype, 1))()
        return self.draft.reduce(combine, term, len(depth), result)

    # The layers of an int8 network, on tensors of height, width and channels.

    def requantised(self, sums, scale, channels=1):
        multipliers = self.rng.integers(1 << 30, 1 << 31, channels)
        shifts = np.round(np.log2(scale) + self.rng.uniform(-1, 1, channels)).astype(int)
        zero_point = self.pick(-128, int(self.rng.integers(-20, 20)))
        clamp = self.pick((-128, 127), (zero_point, 127), (zero_point, 100))
        return to_quantized(rescale(sums, multipliers, shifts), zero_point, "int8", clamp)

    def windows(self, x, size, stride, fill):
        border = ((size - 1) // 2, size // 2)
        return self.draft.pad(x, [border, border, (0, 0)], fill).windows(0, size, stride).windows(1, size, stride)

    def convolution(self, x, channels, size=3, stride=1):
        """With no channels, depthwise."""
        draft, centre = self.begin("CONV"), int(self.rng.integers(-128, 128))
        taps = self.windows(x, size, stride, centre)
        taps = taps.transposed(0, 1, 3, 4, 2)[:, :, None] if channels else taps
        shape = (channels, *taps.shape[3:]) if channels else taps.shape[2:]
        weights = Tensor.constant(self.rng.integers(-127, 128, shape).astype("int8"))
        sums = total("int32") + self.rng.integers(-999, 999, shape[0])
        result = self.requantised(sums, 0.005 / np.sqrt(weights.size / shape[0]), shape[0])
        return draft.reduce("add", centred(taps, centre) * centred(weights), len(shape) - 1, result)

    def add(self, x, y):
        scaled = [rescale(centred(each, 5) << 20, self.rng.integers(1 << 30, 1 << 31), -1) for each in (x, y)]
        return self.begin("ADD").map(self.requantised(scaled[0] + scaled[1], 2**-19))

    def swish(self, x):
        gate = self.begin("LOGISTIC").map(lookup(values(self.rng, 256, "int8"), load(x)))
        return self.begin("MUL").map(self.requantised(centred(x, 3) * centred(gate, -128), 2**-8))

    def pool(self, x):
        return self.begin("POOL").reduce("maximum", load(self.windows(x, 2, 2, -128)), 2)

    def mean(self, x):
        result = self.requantised(total("int32"), 1 / (x.shape[0] * x.shape[1]))
        return self.begin("MEAN").reduce("add", centred(x.transposed(2), 7), 2, result)

    def network(self, layers=6, side=None):
        x = self.input((side or self.pick(9, 16, 21), side or self.pick(5, 12), self.pick(1, 3, 8)))
        for _ in range(layers):
            x = self.pick(
                lambda x: self.convolution(x, self.pick(4, 8, 20), self.pick(1, 3), self.pick(1, 1, 2)),
                lambda x: self.convolution(x, 0, self.pick(2, 3), self.pick(1, 1, 2)),
                lambda x: self.add(x, self.convolution(self.convolution(x, 8), x.shape[2], 1)),
                lambda x: self.begin("CONCAT").concatenate([x, self.convolution(x, 4, 1)], self.pick(2)),
                lambda x: self.swish(self.convolution(x, 8, 1)),
                lambda x: self.begin("TRANSPOSE").copy(x.transposed(1, 0)),
                lambda x: self.begin("SLICE").copy(x[:, :, : x.shape[2] // 2 + 1]),
                self.pool,
            )(x)
        return self.finish(self.pick(self.mean, lambda x: x)(x))
