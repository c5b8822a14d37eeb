"""Calls of a network's code: layer by layer, timed, and compared with the reference."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from coralsim.compiler import Call, Session
from coralsim.compiler.graph import Array, External, If, While
from coralsim.compiler.graph.layers import flattened
from coralsim.machine import DEFAULT_MAX_CYCLES, Result
from coralsim.network.batches import Outcome, sound_outcomes
from coralsim.network.reading import Model
from coralsim.reporting.layers import LayerResult, layer_results

if TYPE_CHECKING:
    from coralsim.tuning import Runner

Progress = Callable[[str, int, int], None]
"""It is told what is counted, which is layers or calls, how many are done, and how many there are."""

COMPARED_CALLS = 16
"""Of calls that do not depend on each other, only so many are compared layer by layer, unless they are checked."""
LOOP_CYCLES = 1_000_000_000
"""The default limit on a call that has a WHILE, beyond 100 cycles for each MAC."""


@dataclass(frozen=True)
class Inference:
    """Of a stream, `result` and `layers` are those of the first call, or of the one that failed and so ended it.

    `difference` tells of the first layer that differs from the reference.
    """

    machine: str
    result: Result
    layers: tuple[LayerResult, ...]
    outputs: tuple[Array, ...] = field(repr=False)
    memory: Mapping[str, int]
    """The bytes in use, by region."""
    difference: str | None
    footprint: Mapping[str, int]
    calls: tuple[int, ...] = field(repr=False)
    """The cycles of each."""
    signature: str | None
    left_out: tuple[str, ...]
    """What could not run, if the network is partial. The cycles then leave it out, and the outputs mean nothing."""
    compared_calls: int
    """How many were compared layer by layer. Of the others, the outputs were."""
    unchecked: tuple[int, ...]
    """The layers that are a user's own operators, and so have no reference."""
    has_branches: bool
    """Whether a call may leave some layers out."""
    accuracy: float | None = None

    @property
    def ok(self) -> bool:
        """Whether the run ended well, and every layer equals the reference."""
        return self.result.ok and self.difference is None

    @property
    def cycles(self) -> int:
        return self.result.cycles or 0

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    @property
    def partial(self) -> bool:
        return bool(self.left_out)

    @property
    def call_cycles(self) -> dict[str, float]:
        return {"count": len(self.calls), "first": self.calls[0], "mean": fmean(self.calls), "worst": max(self.calls)}

    def to_json(self) -> dict[str, Any]:
        """The object that `coralsim model --json` prints."""
        return {
            **self.result.to_json(),
            "machine": self.machine,
            "ok": self.ok,
            "difference": self.difference,
            "macs": self.macs,
            "memory": dict(self.memory),
            "footprint": dict(self.footprint),
            "calls": self.call_cycles,
            "compared_calls": self.compared_calls,
            **({} if self.accuracy is None else {"accuracy": self.accuracy}),
            "signature": self.signature,
            "partial": self.partial,
            "left_out": list(self.left_out),
            "layers": [asdict(layer) for layer in self.layers],
        }


def infer(
    model: Model,
    session: Session,
    inputs: Sequence[Sequence[Array]],
    is_stream: bool,
    compares_all: bool,
    max_cycles: int | None,
    runner: "Runner | None",
    progress: Progress | None,
) -> Inference:
    code, calls = session.code, list[Call]()
    layers = list(flattened(code.graph.layers))
    may_never_end = any(isinstance(each, While) and each.origin.operator == "WHILE" for each in layers)
    default = LOOP_CYCLES + 100 * sum(each.macs for each in layers) if may_never_end else DEFAULT_MAX_CYCLES
    session.max_cycles = max_cycles or default

    def tell(begun: int, more_calls: int = 0) -> None:
        if progress:
            progress(
                *(("call", len(calls) + more_calls, len(inputs)) if is_stream else ("layer", begun, len(model.rows)))
            )

    compared, sound = 0, dict[int, Outcome]()
    for number, arrays in enumerate(inputs):
        if number == COMPARED_CALLS and not (compares_all or session.state):
            rest = dict(enumerate(inputs[number:], number))
            sound = sound_outcomes(session, rest, calls[0].cycles, runner, partial(tell, 0))
        if outcome := sound.get(number):
            calls.append(Call(replace(calls[0].result, cycles=outcome.cycles), (), outcome.outputs, None))
            continue
        # Only a call that is followed layer by layer tells a wrong result from floats that have drifted apart.
        calls.append((may_never_end and _unended(session, arrays)) or session.call(arrays, progress=tell))
        compared += 1
        if not calls[-1].ok:
            break
    shown = calls[0] if calls[-1].ok else calls[-1]
    outputs = []
    for index, end in enumerate(model.graph.outputs[: model.outputs]):
        stacked = np.stack([call.outputs[index] for call in calls]).view(end.tensor.dtype)
        outputs.append(stacked.reshape((len(calls),) * is_stream + end.tensor.shape))
    return Inference(
        code.config.preset,
        shown.result,
        layer_results(code, shown.spent, model.rows),
        tuple(outputs),
        code.footprint.by_region(),
        shown.difference and f"call {len(calls) - 1}, " * is_stream + shown.difference,
        code.footprint.totals(),
        tuple(call.cycles for call in calls),
        model.signature,
        model.left_out,
        compared,
        tuple(
            code.graph.origins.index(each.origin) for each in layers if isinstance(each, External) and not each.expected
        ),
        any(isinstance(each, If) for each in layers),
    )


def _unended(session: Session, arrays: Sequence[Array]) -> Call | None:
    """A call that pauses after each layer would take hours to reach the limit, so one that does not goes first."""
    state, call = session.state, session.run(arrays)
    session.reset(state)
    return call if call.result.status != "halted" else None
