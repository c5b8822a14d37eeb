"""Kernels of plug-ins: the planner takes them where they win, and the reference holds them."""

import os

import numpy as np
import pytest

from coralsim.compiler import Options, Session, compile_graph, selection
from coralsim.compiler.graph import load
from coralsim.compiler.kernels import plugged, stages_of
from coralsim.compiler.targets import target_of
from coralsim.config import load_config
from coralsim.hardware import PluginError, kernel
from coralsim.resources import FIRMWARE
from tests.compiler.drawn import Maker, agrees, values
from tests.compiler.test_product_kernels import Products
from tests.test_manual import blocks

DOT = FIRMWARE / "plugins" / "dot.py"


def with_plugin(path, machine="chip-highmem", settings=None):
    return load_config(machine, settings, plugins=[path])


def drawn_with_dots(seed, config):
    for attempt in range(200):
        maker = Products(1000 * seed + attempt)
        graph = maker.pick(maker.windowed, maker.windowed, maker.matrices)()
        if any(list(plugged.offer(layer, target_of(config))) for layer in graph.layers):
            return maker, graph
    raise AssertionError


@pytest.mark.parametrize("seed", range(12 * int(os.environ.get("CORALSIM_FUZZ_SCALE", 1))))
def test_every_design_around_a_dot_product_agrees_with_the_reference(seed, monkeypatch):
    config = with_plugin(DOT, *[("chip-highmem",), ("chip", {"dtcm.size": 16384})][seed % 2])
    maker, graph = drawn_with_dots(seed, config)
    choice = int(maker.rng.integers(12))

    def one_stage(layer, target):
        offered = list(plugged.offer(layer, target))
        return [offered[choice % len(offered)]] if offered else stages_of(layer, target)

    monkeypatch.setattr(selection, "stages_of", one_stage)
    assert "plug-in dot.py" in agrees(graph, config)[1].result.assumptions


def convolution():
    maker = Maker(0)
    return maker.finish(maker.convolution(maker.input((6, 6, 16)), 32))


def edited(folder, old, new):
    (path := folder / "edited.py").write_text(DOT.read_text().replace(old, new))
    return with_plugin(path)


def test_the_planner_takes_it_only_where_it_wins(tmp_path):
    slow = edited(tmp_path, 'like="vmacc.vx"', "interval=9")
    plain, quick, unused = (agrees(convolution(), each)[1] for each in ("chip-highmem", with_plugin(DOT), slow))
    assert quick.cycles < 0.7 * plain.cycles
    assert (unused.cycles, unused.result.assumptions) == (plain.cycles, ())


def test_the_reference_finds_a_wrong_instruction(tmp_path):
    graph = convolution()
    session = Session(compile_graph(graph, edited(tmp_path, "vs2.view(np.int8)", "vs2.view(np.uint8)"), Options()))
    assert session.call([values(np.random.default_rng(0), (6, 6, 16), "int8")]).difference


def test_an_exception_in_a_kernel_has_its_own_traceback():
    @kernel
    def broken(layer, target):
        return layer.no_such_thing

    with pytest.raises(PluginError, match=r"(?s)kernel broken .*return layer.no_such_thing"):
        compile_graph(convolution(), with_plugin(broken), Options())


@pytest.mark.parametrize("machine", ["chip-highmem", "chip"])
def test_the_manuals_kernel_for_quotients(tmp_path, machine):
    (path := tmp_path / "quotient.py").write_text(
        next(each for each in blocks("docs/plugins.md", "python") if "vfquot" in each)
    )
    maker = Maker(0)
    graph = maker.finish(
        maker.draft.map(load(maker.input((70, 50), "float32")) / load(maker.input((70, 50), "float32")))
    )
    plain, quick = (agrees(graph, each)[1] for each in (machine, with_plugin(path, machine)))
    assert "plug-in quotient.py" in quick.result.assumptions and quick.cycles < plain.cycles
