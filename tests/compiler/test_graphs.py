"""Whole graphs: fusion, views, control flow, state, arenas, overlays and functions."""

import os
import re

import numpy as np
import pytest

from coralsim import CoralsimError, Machine
from coralsim.compiler import Options, Session, compile_graph
from coralsim.compiler.graph import If, Origin, Tensor, While, load, number
from coralsim.compiler.graph.functions import centred
from coralsim.config import load_config
from tests.compiler.drawn import Maker, agrees, values

SEEDS = range(6 * int(os.environ.get("CORALSIM_FUZZ_SCALE", "1")))
MACHINES = ("chip", "chip-highmem", "coralnpu", "chip-vme")


@pytest.mark.parametrize("seed", SEEDS)
def test_drawn_networks(seed):
    agrees(Maker(seed).network(), MACHINES[seed % 4], {"dtcm.size": "8KiB"} if seed % 3 == 0 else None)


@pytest.mark.parametrize("seed", sorted({*SEEDS, 23}))
def test_a_cap_is_met_or_refused_with_the_least_that_would_do(seed):
    graph, machine = Maker(100 + seed).network(side=24), MACHINES[seed % 4]
    with pytest.raises(CoralsimError, match="the least that would do") as refusal:
        compile_graph(graph, load_config(machine), Options(arena=100))
    least = int(re.findall(r"[\d,]+", str(refusal.value))[-1].replace(",", ""))
    for arena in "min", least, least * 3 // 2:
        code, _ = agrees(graph, machine, arena=arena, check=arena == least)
        assert code.footprint.totals()["arena"] <= (least if arena == "min" else arena)
    assert code.least_arena == least
    with pytest.raises(CoralsimError, match=f"the least that would do is {least:,}"):
        compile_graph(graph, load_config(machine), Options(arena=least - 1))


@pytest.mark.parametrize("machine", ["chip", "chip-vme"])
def test_an_output_overwrites_the_rows_of_its_input_that_are_done_with(machine):
    maker = Maker(0)
    x = maker.input((24, 10, 16))
    for size in 3, 1, 3:
        x = maker.convolution(x, 16, size)
    graph = maker.finish(x)
    code, capped = agrees(graph, machine, arena=x.nbytes * 2)
    offsets = [each.step.overlap.offset for each in code.selected if each.step.overlap]
    assert min(offsets) < 0 < max(offsets)
    assert capped.cycles < 1.4 * agrees(graph, machine, check=False)[1].cycles


def test_constants_take_the_dtcm_that_no_step_uses():
    maker = Maker(0)
    x = maker.input((1, 1, 32))
    for _ in range(30):
        x = maker.convolution(x, 32, 1)
    constants = agrees(maker.finish(x), "chip")[0].footprint.constants
    assert constants["DTCM"] > 24_000
    assert constants["EXTMEM"] > 0


def test_stripes_need_less_than_one_tensor_of_the_chain():
    maker = Maker(0)
    wide = maker.convolution(maker.convolution(maker.input((40, 16, 2)), 32), 0)
    code, _ = agrees(maker.finish(maker.convolution(wide, 2, 1)), arena=12_000)
    assert wide.nbytes > 20_000
    assert all(part.stripes > 1 for part in code.parts)


def test_a_wrong_byte_in_memory_is_found_at_its_layer():
    maker = Maker(3)
    graph = maker.finish(maker.pool(maker.convolution(maker.pool(maker.input((16, 16, 8))), 8)))
    session = Session(code := compile_graph(graph, load_config("chip-highmem")))
    session.machine.write("constants.dtcm", bytes(256))
    call = session.call([values(maker.rng, (16, 16, 8), "int8")])
    assert call.difference.startswith("layer 1, CONV")
    assert [bool(each.difference) for each in call.spent] == [False, True, False]
    assert code.footprint.constants["DTCM"] > 256


def counting_graph():
    """It adds its input to its state so many times, and negates the sum if that is odd."""
    maker = Maker(0)
    draft, x, times = maker.draft, maker.input((40,), "int32"), maker.input((), "uint8")
    state, flag = Tensor.state(np.arange(40, dtype="int32")), Tensor.empty((), "bool")
    doubled, left = draft.map(load(x) * 2), draft.map(load(times) & 7)
    with draft.block() as test:
        draft.map(load(left) > 0, flag)
    with draft.block() as body:
        draft.copy(draft.map(load(state) + draft.map(load(doubled) - x)[::-1]), state)
        draft.map(load(left) - 1, left)
    draft.layers.append(While(Origin("WHILE"), flag, (tuple(test), tuple(body))))
    output, is_odd = Tensor.empty((40,), "int32"), draft.map((load(state[0]) & 1).cast("bool"))
    with draft.block() as odd:
        draft.map(-load(state), output)
    with draft.block() as even:
        draft.copy(state, output)
    draft.layers.append(If(Origin("IF"), is_odd, (tuple(odd), tuple(even))))
    return maker.finish(output)


@pytest.mark.parametrize("options", [{}, {"arena": "min"}, {"function": "count"}])
def test_loops_branches_and_state(options):
    agrees(counting_graph(), "chip", calls=8, **options)


def test_a_loop_that_never_ends_meets_the_limit():
    maker = Maker(0)
    flag, x = Tensor.empty((), "bool"), maker.input((4,))
    with maker.draft.block() as test:
        maker.draft.map(number(True, "bool"), flag)
    maker.draft.layers.append(While(Origin("WHILE"), flag, (tuple(test), ())))
    session = Session(compile_graph(maker.finish(x), load_config("chip")), max_cycles=5_000)
    assert session.call([np.zeros(4, "int8")]).result.status == "limit"


def test_reset_sets_the_state_back_from_python_and_in_the_guest():
    session = Session(compile_graph(counting_graph(), load_config("chip"), Options(function="count")))
    inputs = [np.full(40, 2, "int32"), np.array(3, "uint8")]
    first = session.run(inputs).outputs[0]
    for reset in session.reset, lambda: session.machine.call("count_reset"):
        assert (session.run(inputs).outputs[0] != first).all()
        reset()
        assert (session.run(inputs).outputs[0] == first).all()


@pytest.mark.parametrize("machine", ["chip", "coralnpu"])
def test_code_that_outgrows_the_itcm_is_brought_in_by_turns(machine):
    maker = Maker(5)
    graph = maker.finish(*(maker.map() for _ in range(24)))
    code, _ = agrees(graph, machine, {"itcm.size": "2KiB"})
    assert code.footprint.code["EXTMEM"] > 0
    with pytest.raises(CoralsimError, match=r"needs [\d,]+ bytes of ITCM"):
        compile_graph(graph, code.config, Options(dma=False))


@pytest.mark.parametrize("arena", [None, "min"])
def test_the_assembly_is_the_program_that_was_timed(arena):
    maker = Maker(7)
    code = compile_graph(graph := maker.network(), load_config("chip"), Options(arena=arena))
    inputs = [values(maker.rng, graph.inputs[0].tensor.shape, "int8")]
    call, machine = Session(code).call(inputs), Machine("chip")
    machine.load(code.assembly(inputs))
    assert machine.run().cycles == call.cycles
    assert machine.read_bytes("output") == call.outputs[0].tobytes()


def test_what_does_not_fit_says_how_much_would():
    maker = Maker(0)
    graph = maker.finish(maker.convolution(maker.convolution(maker.input((2, 2, 256)), 256, 1), 512, 1))
    settings = {"ddr.size": 0, "extmem.size": "64KiB"}
    with pytest.raises(CoralsimError, match="would do") as refusal:
        compile_graph(graph, load_config("chip", settings))
    size = int(re.search(r"extmem.size=(\d+)KiB", str(refusal.value))[1])
    assert 192 <= size <= 320
    agrees(graph, "chip", settings | {"extmem.size": size << 10}, check=False)


@pytest.mark.parametrize("machine", ["chip-highmem", "chip-vme"])
@pytest.mark.parametrize("size", [1, 3])
def test_a_residual_sum_needs_no_pass_of_its_own(machine, size):
    maker = Maker(1)
    x = maker.input((12, 16, 64))
    code, _ = agrees(maker.finish(maker.add(x, maker.convolution(x, 64, size))), machine, check=False)
    assert code.parts[-1].fused_into is code.parts[0].origin


def test_element_wise_layers_run_in_the_kernel_before_them():
    maker = Maker(1)
    x = maker.input((8, 8, 32))
    graph = maker.finish(maker.swish(maker.add(x, maker.convolution(x, 32))))
    code, call = agrees(graph)
    convolution, *others = code.parts
    assert [part.fused_into for part in others] == [convolution.origin] * 3
    assert [each.cycles for each in call.spent[1:]] == [0, 0, 0]


def test_concatenation_and_slices_are_views():
    maker = Maker(2)
    x = maker.input((8, 8, 16))
    parts = [maker.convolution(x, 32, 1), maker.convolution(x, 32, 1)]
    both = maker.begin("CONCAT").concatenate(parts, 2)
    half = maker.begin("SLICE").copy(both[:, :, 16:48])
    _, call = agrees(maker.finish(maker.convolution(half, 8, 1), maker.convolution(half, 8, 1)), fuses=False)
    assert [each.origin.operator for each in call.spent if not each.cycles] == ["CONCAT", "SLICE"]


@pytest.mark.parametrize("machine", ["chip-highmem", "chip-vme"])
def test_a_product_of_two_inputs_needs_no_scratch(machine):
    maker = Maker(0)
    a, b = maker.input((40, 1, 32)), maker.input((32, 40)).transposed(1, 0)
    agrees(maker.finish(maker.draft.reduce("add", centred(a, 3) * centred(b, -5), 1)), machine, arena="min")
