"""Every plan of a stage computes the same, and has no race."""

import numpy as np
import pytest

from coralsim.compiler import Options, compile_graph
from coralsim.compiler.graph import Tensor, load
from coralsim.compiler.kernels import stages_of
from coralsim.compiler.planning import Planner
from coralsim.compiler.planning.search import largest_tiles, sizes_along
from coralsim.compiler.targets import target_of
from coralsim.config import load_config
from tests.compiler.drawn import Maker, agrees


def plans_of(graph, machine, room, dma=True):
    config = load_config(machine)
    planner, stages = Planner(target_of(config), dma), stages_of(graph.layers[-1], target_of(config))
    plans = [each for stage in stages for each in planner.plans(stage, [config.ddr] * len(stage.operands), room)]
    return sorted(plans, key=lambda plan: plan.cycles)


def sum_of_two(size):
    maker = Maker(0)
    return maker.finish(maker.draft.map(load(maker.input((size,))) + load(maker.input((size,)))))


@pytest.mark.parametrize("machine", ["coralnpu", "chip"])
@pytest.mark.parametrize("seed", range(6))
def test_any_plan_is_right_and_has_no_race(monkeypatch, machine, seed):
    """Each layer takes a drawn one of its plans, in a drawn part of the room."""
    maker, plans = Maker(seed), Planner.plans

    def drawn(planner, stage, regions, room, within=np.inf):
        found = plans(planner, stage, regions, room // maker.pick(1, 2, 5)) or plans(planner, stage, regions, room)
        found = [each for each in found if each.moved_bytes] or found
        return [maker.pick(*found)] if found else []

    monkeypatch.setattr(Planner, "plans", drawn)
    settings = {"dtcm.size": "6KiB", "extmem.latency": maker.pick(9, 40), "dma.jitter": 30}
    code, _ = agrees(maker.network(3, 33), machine, settings)
    assert any(part.moved_bytes for part in code.parts)


def test_the_dma_keeps_to_the_bytes_of_an_input_that_the_output_overwrites():
    """Tiles of whole rows of 1,001 bytes are not aligned, so they would be widened into the rows being written."""
    maker = Maker(0)
    x = maker.begin("COPY").map(load(maker.input((90, 1001))) + 1)
    y = maker.add(x, maker.input((1001,)))
    agrees(maker.finish(maker.begin("MAX").reduce("maximum", load(y), 1)), "chip", fuses=False)


@pytest.mark.parametrize("flips", [(1, 1), (-1, 1), (1, -1), (-2, 3)])
def test_windows_on_any_view_pass_through_the_dtcm(flips):
    maker = Maker(0)
    x = maker.input((40, 50, 12))[:: flips[0], :: flips[1]].windows(0, 3, 2, 3).windows(1, 2)
    code, _ = agrees(maker.finish(maker.draft.reduce("maximum", load(x), 2)), "coralnpu", {"dtcm.size": "8KiB"})
    assert code.parts[0].moved_bytes


def test_overlapping_windows_are_copied_once():
    maker = Maker(0)
    x = maker.input((20, 20, 16))
    graph = maker.finish(maker.draft.reduce("maximum", load(x.windows(0, 3).windows(1, 3)), 2))
    whole = [plan.moved_bytes for plan in plans_of(graph, "coralnpu", 1 << 20, dma=False) if not plan.order]
    assert x.nbytes in whole


@pytest.mark.parametrize("room", [0, 700, 5000, 1 << 20])
def test_a_plan_keeps_to_its_room(room):
    plans = plans_of(sum_of_two(100_000), "coralnpu", room)
    assert all(plan.scratch_bytes <= room for plan in plans) and bool(plans[0].moved_bytes) == (room > 0)


def test_without_the_dma_no_routine_starts_it():
    graph = sum_of_two(100_000)
    names = [{each.name for each in plans_of(graph, "coralnpu", 20_000, dma)[0].routines} for dma in (True, False)]
    assert ["dma.start" in each for each in names] == [True, False]


def test_the_dma_hides_behind_a_kernel():
    maker = Maker(0)
    graph = maker.finish(maker.add(maker.input((60_000,)), maker.input((60_000,))))
    with_dma, without = (agrees(graph, "coralnpu", check=False, dma=dma)[1].cycles for dma in (True, False))
    assert with_dma < 0.6 * without
    assert str(plans_of(graph, "coralnpu", 20_000)[0]).count("overlapped") == 3


def test_tables_stay_a_small_part_of_a_large_layer():
    maker = Maker(0)
    weights = Tensor.constant(np.ones((8192, 512), np.int8))
    term = load(maker.input((512,))).cast("int32") * load(weights).cast("int32")
    code = compile_graph(maker.finish(maker.draft.reduce("add", term, 1)), load_config("coralnpu"), Options())
    assert code.footprint.totals()["constants"] < 1.05 * weights.nbytes


def test_sizes_leave_no_sliver():
    assert sizes_along(100, 16) == [100, 64, 48, 32, 16]


def test_the_largest_tiles_are_those_that_cannot_grow():
    sizes = [8, 4, 2, 1]
    found = largest_tiles([4, 4], lambda rungs: sizes[rungs[0]] * sizes[rungs[1]] <= 4)
    assert found == [(1, 3), (2, 2), (3, 1)]
