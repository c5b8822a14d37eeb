"""What a loop does in a step: copies, matrix steps and vector kernels."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd

from coralsim.errors import CoralsimError
from coralsim.pipeline.language.spans import Run, Span, merge
from coralsim.pipeline.language.storage import Buffer, Storage, Window

MOST_KERNEL_INPUTS = 3
_MOST_COPY_RUNS = 3


@dataclass(frozen=True, eq=False)
class Statement:
    name: str
    inputs: tuple[Window, ...]
    output: Window

    @property
    def windows(self) -> tuple[Window, ...]:
        return (*self.inputs, self.output)

    @cached_property
    def reads(self) -> list[Storage]:
        """The buffers among its inputs."""
        return list(dict.fromkeys(each.storage for each in self.inputs if isinstance(each.storage, Buffer)))

    @cached_property
    def buffers(self) -> list[Storage]:
        return [*self.reads, self.output.storage] if isinstance(self.output.storage, Buffer) else self.reads

    def find_problem(self) -> str:
        """Why the machine cannot do it, or nothing."""
        raise NotImplementedError

    def validate(self) -> None:
        for window in self.windows:
            if isinstance(window.storage, Buffer) and not window.is_inside:
                held = ", ".join(map(str, window.storage.spans))
                raise CoralsimError(f"{self}: {window} is not inside its buffer, which holds [{held}]")
        if problem := self.find_problem():
            raise CoralsimError(f"{self}: {problem}")


@dataclass(frozen=True, eq=False)
class Copy(Statement):
    # A word of what lies outside the tensor, or None if the copy must stay inside.
    pad: int | None

    def __str__(self) -> str:
        return f"{self.output} = {self.inputs[0]}"

    @cached_property
    def is_load(self) -> bool:
        return isinstance(self.output.storage, Buffer)

    @property
    def in_dram(self) -> Window:
        return self.inputs[0] if self.is_load else self.output

    @property
    def in_dtcm(self) -> Window:
        return self.output if self.is_load else self.inputs[0]

    @cached_property
    def dimensions(self) -> list[Run]:
        """Outermost first, each with its stride in the tensor and in the buffer."""
        tensor, buffer = self.in_dram.storage, self.in_dtcm.storage
        return [
            Run(span, (tensor.strides[index], buffer.strides[index]), limit=tensor.shape[index])
            for index, span in enumerate(self.in_dram.spans)
        ]

    @cached_property
    def runs(self) -> list[Run]:
        """The bytes of a descriptor, then the rows and the planes of descriptors, as far as there are any."""
        return merge([Run(Span(0, self.output.storage.item_bytes), (1, 1)), *reversed(self.dimensions)])

    @cached_property
    def alignment(self) -> int:
        """The alignment of the starts of its runs, at both ends."""
        runs = [*self.runs[1:], *(run for run in self.dimensions if run.overhang)]
        return gcd(*(window.alignment for window in self.windows), *(each for run in runs for each in run.strides))

    @cached_property
    def is_padded(self) -> bool:
        return any(run.overhang for run in self.dimensions)

    def find_problem(self) -> str:
        source, tensor = self.inputs[0], self.in_dram.storage
        if isinstance(source.storage, Buffer) == self.is_load:
            return "a copy is between a tensor and a buffer"
        sizes = [[(span.size, span.ragged) for span in window.spans] for window in (source, self.output)]
        if sizes[0] != sizes[1] or source.storage.dtype != self.output.storage.dtype:
            return f"the two sides differ in type or shape; the buffer is {self.in_dtcm.storage}"
        if self.is_padded and (self.pad is None or not self.is_load):
            return f"it reaches outside {tensor.name}, which is {tensor}; only a load with `pad` may"
        for span, extent in zip(self.in_dram.spans, tensor.shape, strict=True):
            last_start = span.offset + sum(axis.extent - axis.last_size for axis in span.axes)
            if span.offset + span.size <= 0 or last_start >= extent:
                return f"some tile lies wholly outside {tensor.name}, which is {tensor}"
        if len(self.runs) > _MOST_COPY_RUNS:
            return f"a copy may have {_MOST_COPY_RUNS} dimensions that do not merge, and this has {len(self.runs)}"
        return ""


@dataclass(frozen=True, eq=False)
class Matmul(Statement):
    taps: int

    def __str__(self) -> str:
        return f"{self.output} += {self.inputs[0]} @ {self.inputs[1]}"

    @cached_property
    def shape(self) -> tuple[Run, Run, Run]:
        """M, N and K."""
        return self.output.rows, self.output.columns, self.inputs[1].rows

    def find_problem(self) -> str:
        a, b = self.inputs
        if not all(isinstance(window.storage, Buffer) for window in (a, b, self.output)):
            return "the matrix engine works on buffers; copy the tensor into one"
        if {a.storage.dtype, b.storage.dtype} - {"int8", "uint8"} or self.output.storage.dtype != "int32":
            return "the matrix engine multiplies int8 or uint8, into int32"
        m, n, k = self.shape
        if self.taps > 1 and not (a.columns.is_fixed and a.rows.strides[0] == a.columns.size):
            return f"with taps, each row of {a} must follow the one before with no gap, in every tile"
        rows = replace(m, span=m.span + range(self.taps))
        if not (a.rows.matches(rows) and b.columns.matches(n) and k.matches(replace(a.columns, factor=self.taps))):
            shapes = [f"{window.rows.size}x{window.columns.size}" for window in (a, b, self.output)]
            return "the shapes {} @ {} -> {} do not agree in every tile".format(*shapes)
        return ""


@dataclass(frozen=True, eq=False)
class Kernel(Statement):
    body: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.output} = {self.name}({', '.join(map(str, self.inputs))})"

    def repeats(self, window: Window) -> bool:
        """Whether this input is one row that serves for every row of the output."""
        return len(window.spans) == 1 and len(self.output.spans) > 1

    @property
    def widest(self) -> int:
        return max(window.storage.item_bytes for window in self.windows)

    def find_problem(self) -> str:
        if not all(isinstance(window.storage, Buffer) for window in self.windows):
            return "a kernel works on buffers; copy the tensor into one"
        if len(self.inputs) > MOST_KERNEL_INPUTS:
            return f"a kernel has at most {MOST_KERNEL_INPUTS} inputs"
        rows, columns = self.output.rows, self.output.columns
        for index, window in enumerate(self.inputs):
            if not window.columns.matches(columns) or not (self.repeats(window) or window.rows.matches(rows)):
                return f"{window} has neither the output's shape nor that of one of its rows"
            if index == 0 and self.repeats(window):
                return "the first input shares its registers with the result, so it cannot be a single row"
        return ""
