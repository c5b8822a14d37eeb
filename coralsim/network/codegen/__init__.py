"""From a graph to code for a machine. `kernels` says how a layer can be computed, and the rest where and when."""

from collections.abc import Mapping, Sequence

from coralsim.config import Config
from coralsim.errors import CoralsimError
from coralsim.network.codegen.jobs import Word
from coralsim.network.codegen.kernels import parts_of
from coralsim.network.codegen.memory import Memory, least_scratch
from coralsim.network.codegen.program import JOBS, LAYER_END, Code, LayerCode
from coralsim.network.codegen.schedule import DESCRIPTORS, Scheduler
from coralsim.network.codegen.simplify import simplified
from coralsim.network.codegen.stages import Stage
from coralsim.network.codegen.tiling import Tiler, Tiling
from coralsim.network.graph import Array, Graph, Layer, Rearrange, Tensor
from coralsim.pipeline.targets import target_of

__all__ = ["LAYER_END", "Code", "LayerCode", "generate"]

_LEAST_DTCM = 4096
# A whole program needs no stack, but linker scripts insist on one.
_LINKER_STACK = 1024 + 64
_MOST_ARGUMENTS = 8
_MOST_CHOICES = 12


def generate(
    graph: Graph,
    config: Config,
    *,
    dma: bool = True,
    inputs: Sequence[Array] = (),
    function: str | None = None,
    choices: Mapping[int, str] | None = None,
) -> Code:
    """`choices` has, by a layer's index, one of its `LayerCode.choices` to take in place of the first."""
    if config.dtcm.size < _LEAST_DTCM:
        raise CoralsimError(f"a network needs a DTCM of {_LEAST_DTCM:,} bytes or more")
    if function and len(graph.inputs) + len(graph.outputs) > _MOST_ARGUMENTS:
        raise CoralsimError(f"a function can have at most {_MOST_ARGUMENTS} inputs and outputs in all")
    # Other firmware needs a stack and data of its own.
    dtcm_bytes = config.dtcm.size * 3 // 4 if function else config.dtcm.size - _LINKER_STACK
    rewritten = [simplified(layer, least_scratch(dtcm_bytes)) for layer in graph.layers]
    ends = _named("input", graph.inputs), _named("output", graph.outputs)
    values = {tensor: array.tobytes() for tensor, array in zip(graph.inputs, inputs, strict=False)}
    memory = Memory(config, dtcm_bytes, [each for layers in rewritten for each in layers], ends[0] | ends[1], values)
    scheduler = Scheduler(target_of(config), memory, dma)
    codes, position = [], 0
    for index, (layer, layers) in enumerate(zip(graph.layers, rewritten, strict=True)):
        for each in layers:
            choice, others, estimate = _schedule(each, position, scheduler, (choices or {}).get(index))
            position += 1
        jobs, moved = scheduler.finish_layer()
        symbol, output = f"layer{index}_{layer.operator.lower()}", memory.locate(layer.output).address
        codes.append(LayerCode(layer, symbol, output, jobs, moved, choice, others, estimate + moved))
    _add_table(memory, DESCRIPTORS, [(words, "") for words in scheduler.descriptors])
    records: list[tuple[Sequence[Word], str]] = []
    for code in codes:
        records += [*((job.words, "") for job in code.jobs), ((0,), f"the end of {code.symbol}")]
    _add_table(memory, JOBS, records or [((0,), "")])
    return Code(scheduler.target, codes, memory.blocks, *ends, memory.used(), bool(scheduler.descriptors), function)


def _named(name: str, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    return {f"{name}_{index}" if index else name: tensor for index, tensor in enumerate(tensors)}


def _schedule(
    layer: Layer, position: int, scheduler: Scheduler, wanted: str | None
) -> tuple[str, tuple[str, ...], float]:
    """Return what was chosen, what there was to choose from, and the estimate."""
    if isinstance(layer, Rearrange):
        scheduler.rearrange(layer)
        return "copy", (), 0
    scratch, room = scheduler.memory.scratch(position)
    parts = parts_of(layer, scheduler.target)
    choice, estimate = "nothing to do", 0.0
    others: tuple[str, ...] = ()
    for stages in parts:
        tilings = sorted(
            (each for stage in stages for each in _tilings(stage, room, scheduler)), key=lambda t: t.cycles
        )
        if not tilings:
            raise CoralsimError(f"{layer.operator} {layer.name!r} does not fit in a DTCM of this size")
        chosen = next((each for each in tilings if str(each) == wanted), tilings[0]) if wanted else tilings[0]
        scheduler.compute(chosen, scratch)
        choice, estimate = str(chosen), estimate + chosen.cycles
        if len(parts) == 1:
            others = _varied(tilings)
    return choice, others, estimate


def _tilings(stage: Stage, room: int, scheduler: Scheduler) -> list[Tiling]:
    memory = scheduler.memory
    regions = [memory.region_of(each.source) if each.source else memory.config.dtcm for each in stage.operands]
    return list(Tiler(stage, regions, room, scheduler.target, scheduler.dma).tilings())


def _varied(tilings: Sequence[Tiling]) -> tuple[str, ...]:
    """The best of each kernel and way of moving, since estimates are most often wrong between those."""
    best: dict[object, Tiling] = {}
    for each in tilings:
        if each.cycles < 2 * tilings[0].cycles:
            best.setdefault((each.stage.kernel, each.transports, each.order), each)
    return tuple(map(str, best.values()))[:_MOST_CHOICES]


def _add_table(memory: Memory, name: str, records: Sequence[tuple[Sequence[Word], str]]) -> None:
    if size := 4 * sum(len(words) for words, _ in records):
        memory.add(name, size, memory.region_for(size, last=True)).records = records
