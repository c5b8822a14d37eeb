"""The builder, with what the routines of a loop share: words of state, and each other's labels."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from coralsim.compiler.builder import ZERO, Builder, Label, Scalar
from coralsim.compiler.builder.values import Instruction
from coralsim.compiler.graph import Storage
from coralsim.compiler.jobs import Address, Routine, Symbol, address_of
from coralsim.compiler.targets.movers import arguments

STATE_LABEL = "loop.state"
# No mover or kernel changes these two.
STATE, SPARE = Scalar("state", 3), Scalar("spare", 4)
RETURN = Scalar("ra", 1)


class Shared:
    """What the routines have named so far, all of which goes into the program."""

    def __init__(self) -> None:
        self.words: dict[str, str] = {}
        """The first value of each word of state."""
        self.labels: dict[Routine | Storage, str] = {}

    def word(self, name: str, first: str = "0") -> Address:
        self.words.setdefault(name, first)
        return address_of(STATE_LABEL).plus(4 * list(self.words).index(name))

    def label(self, thing: Routine | Storage) -> str:
        if isinstance(thing, Symbol):
            return thing.name
        name = thing.name if isinstance(thing, Routine) else "constants"
        return self.labels.setdefault(thing, f"{name}.{len(self.labels)}")


class Writer(Builder):
    """A loop has no stack, and no value lasts across a call. What must last is a word of state."""

    def __init__(self, name: str, purpose: str, shared: Shared) -> None:
        super().__init__(name, purpose)
        self.shared = shared

    def recall(self, name: str, first: str = "0") -> Scalar:
        value = self.load_scalar("lw", STATE, self.shared.word(name, first).offset)
        self.last.comment = name
        return value

    def keep(self, name: str, value: Scalar) -> None:
        self.store_scalar("sw", value, STATE, self.shared.word(name).offset)
        self.last.comment = name

    def address(self, label: str, offset: int = 0, into: Scalar | None = None) -> Scalar:
        into = into or Scalar()
        self.emit(Instruction("la      {}, {}", (into, f"{label}{offset:+}".removesuffix("+0")), (into,), nbytes=8))
        return into

    def total(self, terms: Iterable[tuple[Scalar, int]], offset: int = 0) -> Scalar:
        """The sum of each value times its factor. It may be one of those values, so it is not to be changed."""
        scaled = [self._scaled(*term) for term in terms if term[0] is not ZERO]
        if not scaled:
            return self.constant(offset)
        for each in scaled[1:]:
            scaled[0] = self.add(scaled[0], each)
        return self.add(scaled[0], offset) if offset else scaled[0]

    def _scaled(self, value: Scalar, factor: int) -> Scalar:
        if factor > 0 and factor.bit_count() == 1:
            return value if factor == 1 else self.scalar("slli", value, factor.bit_length() - 1)
        return self.scalar("mul", value, factor)

    def text(self, line: str) -> Instruction:
        """Assembly as it stands."""
        return self.emit(Instruction(line.replace("{", "{{").replace("}", "}}")))

    def mark(self, symbol: str) -> None:
        self.emit(Instruction(f"{symbol}:", label=Label(symbol), nbytes=0))

    def end_with(self, routine: Routine, values: Sequence[Scalar | int]) -> None:
        """It finds the values in its `arguments`, and returns in place of this routine."""
        registers = arguments(len(values))
        for value, register in zip(values, registers, strict=True):
            self.constant(value, register) if isinstance(value, int) else self.add(value, into=register)
        self.text(f"j       {self.shared.label(routine)}").reads = tuple(registers)

    @contextmanager
    def unless(self, mnemonic: str, first: Scalar, second: Scalar | int) -> Iterator[None]:
        self.branch(mnemonic, first, second, skip := Label("skip"))
        yield
        self.place(skip)

    @contextmanager
    def strips(self, count: Scalar, lanes: int, pointers: Iterable[tuple[Scalar, int]]) -> Iterator[None]:
        """Over so many elements, with the length set to those of each. Each pointer has its bytes to an element."""
        left, most = self.add(count), self.constant(lanes)
        with self.loop(1) as again:
            self.length = length = self.scalar("minu", left, most)
            yield
            self.scalar("sub", left, length, into=left)
            for pointer, item_bytes in pointers:
                self.advance(pointer, lanes * item_bytes)
            self.branch("bne", left, ZERO, again)
        self.length = None
