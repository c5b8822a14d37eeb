"""The few changes that would gain most. Each gain is measured, by compiling and running what is changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from coralsim.compiler import Code, Options, Session, compile_graph
from coralsim.compiler.graph import Array, End, Graph, Reduce, Storage, Tensor
from coralsim.compiler.sizes import round_up
from coralsim.config import Config
from coralsim.errors import CoralsimError
from coralsim.network.inference import Inference
from coralsim.text import listed

_MOST_ADVICE, _MOST_LAYERS_TRIED = 4, 3
# A change is worth a word if it gains this share of the whole, or wins this share more channels for the same cycles.
_NOTABLE_GAIN, _NOTABLE_WASTE = 0.02, 0.1
_LANES = 16


@dataclass(frozen=True)
class Advice:
    """`cycles` is that of a whole inference after the change. `options` repeats the trial on the command line."""

    change: str
    cycles: int
    gain: int
    evidence: str
    options: str = ""


def advise(code: Code, inputs: Sequence[Array], inference: Inference) -> list[Advice]:
    """The greatest gain first."""
    found = list(_for_channels(code, inference))
    for change, options, config, compiled_as in _other_machines(code):
        with suppress(CoralsimError):
            call = Session(compile_graph(code.graph, config, compiled_as)).run(inputs)
            assumed = [each for each in call.result.assumptions if each not in inference.result.assumptions]
            evidence = f"The timing of the {listed(assumed)} is an assumption." if assumed else ""
            if call.result.ok:
                found.append(Advice(change, call.cycles, inference.cycles - call.cycles, evidence, options))
    notable = [each for each in found if each.gain >= _NOTABLE_GAIN * inference.cycles]
    return sorted(notable, key=lambda each: -each.gain)[:_MOST_ADVICE]


def _other_machines(code: Code) -> Iterator[tuple[str, str, Config, Options]]:
    config, options = code.config, replace(code.options, choices={})
    plans = [each.plan for each in code.selected if each.plan]
    is_far = sum(each.outer_cycles for each in plans) > _NOTABLE_GAIN * sum(each.cycles for each in plans)
    sizes = code.footprint.by_region()
    beyond = sizes.get(config.extmem.name, 0) + sizes.get(config.ddr.name, 0)
    if code.target.multipliers == ("vector unit",) and code.graph.macs:
        preset = "chip-vme" if config.preset == config.largest_preset else "chip-vme-prod"
        with suppress(CoralsimError):
            other = config.on_preset(preset)
            larger = f", which has a DTCM of {other.dtcm.size >> 10:,} KiB" * (other.dtcm.size != config.dtcm.size)
            yield f"Use the core with the Zvt matrix unit{larger}", f"--machine {preset}", other, options
    wanted = {
        "dtcm.size": ("a DTCM", config.dtcm.size + beyond, is_far),
        "extmem.size": ("an SRAM", beyond, is_far and config.ddr.name in sizes),
    }
    for key, (memory, needed, could_gain) in wanted.items():
        size = min(1 << (needed * 9 // 8).bit_length(), 4 * config[key], config.table[key].maximum)
        if could_gain and size > config[key]:
            with suppress(CoralsimError):
                other = config.with_settings({key: size})
                yield f"Have {memory} of {size >> 10:,} KiB", f"--set {key}={size >> 10}KiB", other, options
    if options.arena is not None:
        yield "Lift the cap on the arena", "without --arena", config, replace(options, arena=None)


def _for_channels(code: Code, inference: Inference) -> Iterator[Advice]:
    """Advice for the costliest layers whose channels do not fill the lanes. Layers of one shape are tried once."""
    numbers = {origin: index for index, origin in enumerate(code.graph.origins)}
    alike: defaultdict[object, list[Reduce]] = defaultdict(list)
    for layer in code.graph.layers:
        if isinstance(layer, Reduce) and layer.macs and layer.output.shape and layer.output.shape[-1] % (2 * _LANES):
            alike[layer.origin.operator, *(each.distinct().shape for each in layer.reads)].append(layer)

    def cycles_of(layers: Sequence[Reduce]) -> int:
        return sum(inference.layers[numbers[origin]].cycles for origin in {each.origin for each in layers})

    for layers in sorted(alike.values(), key=cycles_of, reverse=True)[:_MOST_LAYERS_TRIED]:
        channels = layers[0].output.shape[-1]
        fewer, more = (channels - 1) // _LANES * _LANES, round_up(channels + 1, _LANES)
        if not fewer or cycles_of(layers) < 2 * _NOTABLE_GAIN * inference.cycles:
            continue
        with suppress(CoralsimError):
            now, less, wider = (cycles_with_channels(code, layers[0], each) for each in (channels, fewer, more))
            if min(less / fewer, wider / more) > (1 - _NOTABLE_WASTE) * now / channels:
                continue
            places = sorted({numbers[each.origin] for each in layers})
            which = f"layer{'s' * (len(places) > 1)} {listed(map(str, places))} ({layers[0].origin.operator})"
            gain = (now - less) * len(layers)
            evidence = (
                f"By itself it takes {now:,} cycles with {channels}, {less:,} with {fewer}, and {wider:,} with {more}."
            )
            change = f"Give {which} {fewer} output channels in place of {channels}"
            change += f", or get {more} for the same" * (wider <= (1 + _NOTABLE_WASTE) * now)
            yield Advice(change, inference.cycles - gain, gain, evidence)


def cycles_with_channels(code: Code, layer: Reduce, channels: int) -> int:
    """The cycles of the layer by itself, with that many elements along its output's last axis."""
    axis, storages = len(layer.output.shape) - 1, dict[Storage, Storage]()

    def resized(tensor: Tensor) -> Tensor:
        old, step, storage = tensor.shape[axis], tensor.strides[axis], tensor.storage
        shape, period = (*tensor.shape[:axis], channels, *tensor.shape[axis + 1 :]), old * step
        if step < 0 or (step and storage.size % period):
            raise CoralsimError("its channels are a part of another tensor's")
        data = storage.data if storage.is_constant else None
        if step and data is not None:
            data = data.reshape(-1, old, step)[:, np.arange(channels) % old].ravel()
        size = storage.size // old * channels if step else storage.size
        storage = storages.setdefault(storage, Storage(storage.name, storage.dtype, size, data))
        offset, *strides = (
            n + n // period * (channels - old) * step if step else n for n in (tensor.offset, *tensor.strides)
        )
        return Tensor(storage, shape, tuple(strides), offset)

    changed = layer.moved(resized)
    ends = {each: End("", Tensor.over(each)) for each in storages.values() if not each.is_constant}
    output = ends.pop(changed.output.storage)
    graph = Graph(tuple(ends.values()), (output,), (changed,))
    session = Session(compile_graph(graph, code.config, Options(dma=code.options.dma)))
    return session.run([np.zeros(each.size, each.dtype) for each in ends]).cycles
