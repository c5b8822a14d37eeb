"""Every generated operator equals NumPy and passes the checker."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralsim import CoralsimError, Machine
from coralsim.compiler.graph import load
from coralsim.pipeline import PLACEMENTS, DtcmOverflow, Operator
from tests.compiler.drawn import Maker, agrees
from tests.pipeline.strategies import CHIPS, TIMINGS, assert_clean, examples

HIGHMEM = "coralnpu-highmem"


@st.composite
def operators(draw):
    def sizes(*largest):
        return [draw(st.integers(1, each)) for each in largest]

    name = draw(st.sampled_from(["gemm", "gemm", "conv3x3", "pointwise", "add"]))
    parameters = {"name": name, "fused": name != "add" and draw(st.booleans())}
    if name == "gemm":
        shape = extents = sizes(50, 50, 50)
    elif name == "pointwise":
        shape = sizes(6, 6, 40, 40)
        extents = [shape[0] * shape[1], shape[3], shape[2]]
    elif name == "conv3x3":
        shape = sizes(5, 20, 20, 20)
        extents = [shape[1], shape[3], shape[2]]
        parameters["padding"] = draw(st.sampled_from(["same", "valid"])) if min(shape[:2]) >= 3 else "same"
    else:
        shape = sizes(9, 300)
        extents = [shape[0] * shape[1]]
    if parameters["fused"]:
        parameters["shift"] = draw(st.none() | st.integers(0, 31))
    if draw(st.integers(0, 5)) < 5:
        tiles = st.integers(1, 12 if name == "add" else 4)
        parameters["tile"] = [-(-extent // draw(tiles)) + draw(st.integers(0, 1)) for extent in extents]
    count = st.integers(1, 4)
    names = ["inputs", "accumulator", "output", "a_tile", "b_tile"]
    return parameters | {
        "shape": shape,
        "order": draw(st.sampled_from(Operator(name, shape).orders)),
        "slots": draw(count | st.dictionaries(st.sampled_from(names), count)),
        "placement": draw(st.sampled_from(PLACEMENTS[:2])),
        "preload": draw(st.none() | st.booleans()),
        "chains": draw(st.booleans()),
    }


@pytest.mark.slow
@settings(max_examples=examples(50))
@given(operators(), TIMINGS, TIMINGS)
def test_any_shape_slots_and_timing(parameters, timing, other_timing):
    operator = Operator(settings=timing, **parameters)
    report = operator.run(check=True)
    assert_clean(report.result)
    assert report.mismatches == 0
    assert report.lower_bound <= report.cycles
    assert operator.run(settings=other_timing).ok


@pytest.mark.slow
@settings(max_examples=examples(30))
@given(operators(), CHIPS)
def test_any_shape_on_the_chip(parameters, chip):
    report = Operator(machine=chip, **parameters).run(check=True)
    assert_clean(report.result)
    assert report.mismatches == 0
    assert report.lower_bound <= report.cycles


def test_slots_that_the_chip_cannot_use_get_a_note():
    assert Operator("add", (4096,), "chip", tile=(512,)).notes == []
    assert "each buffer has 1 slot" in Operator("add", (4096,), "chip", tile=(512,), slots=3).notes[0]


@pytest.mark.parametrize("machine", ["chip", "chip-vme"])
def test_a_product_takes_the_same_cycles_as_an_operator_and_as_a_layer(machine):
    maker = Maker(0)
    a, b = maker.input((70, 90)), maker.input((90, 50))
    sums = maker.draft.reduce("add", load(a[:, None]).cast("int32") * load(b.transposed(1)).cast("int32"), 1)
    operator = Operator("gemm", (70, 50, 90), machine)
    assert operator.run().cycles == agrees(maker.finish(sums), machine, has_far_ends=True)[1].cycles
    assert Operator(machine=machine, **operator.parameters).pipeline.assembly == operator.pipeline.assembly


def test_on_the_chip_a_huge_shape_is_still_a_loop():
    operator = Operator("gemm", (3000, 3000, 3000), "chip")
    assert operator.parameters["tile"] != [3000] * 3 and len(operator.pipeline.assembly) < 100_000


def test_gemm_against_integer_arithmetic():
    operator = Operator("gemm", (5, 7, 9), tile=(4, 4, 4), shift=3)
    random = np.random.default_rng(1)
    a, b = random.integers(-9, 9, (5, 9), np.int8), random.integers(-128, 128, (9, 7), np.int8)
    bias = random.integers(-500, 500, 7, np.int32)
    machine = Machine()
    machine.load(operator.pipeline.assembly)
    for name, array in {"a": a, "b": b, "bias": bias}.items():
        machine.write(name, array)
    assert machine.run().ok
    expected = np.clip(np.floor((a.astype(int) @ b.astype(int) + bias) / 8 + 0.5), 0, 127)
    assert machine.read("c", np.int8, (5, 7)).tolist() == expected.tolist()


@pytest.mark.parametrize("padding", ["same", "valid"])
def test_convolution_against_its_definition(padding):
    random = np.random.default_rng(2)
    a, b = random.integers(-128, 128, (4, 5, 3), np.int8), random.integers(-128, 128, (3, 3, 3, 2), np.int8)
    machine = Machine()
    machine.load(Operator("conv3x3", (4, 5, 3, 2), padding=padding, tile=(2, 2, 3)).pipeline.assembly)
    machine.write("a", a)
    machine.write("b", b)
    assert machine.run().ok
    image = np.pad(a, [(1, 1), (1, 1), (0, 0)]) if padding == "same" else a
    windows = np.lib.stride_tricks.sliding_window_view(image.astype(int), (3, 3), (0, 1))
    expected = np.einsum("yxcij,ijcf->yxf", windows, b.astype(int))
    assert machine.read("c", np.int32, expected.shape).tolist() == expected.tolist()


def test_a_wrong_program_is_reported():
    operator = Operator("add", (100,))
    operator.pipeline.assembly = operator.pipeline.assembly.replace("vsadd", "vadd")
    report = operator.run()
    assert report.result.ok and report.mismatches and not report.ok


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(512, 512, 512), (500, 520, 510)])
def test_a_large_gemm_keeps_the_matrix_engine_busy(shape):
    report = Operator("gemm", shape, HIGHMEM).run()
    assert report.ok and report.mac_utilisation >= 0.85
    assert report.mac_utilisation == pytest.approx(np.prod(shape) / 256 / report.cycles)


@pytest.mark.slow
def test_two_buffers_beat_one():
    double = Operator("gemm", (200, 200, 300), slots=2)
    cycles = double.run().cycles
    for tile in (None, double.parameters["tile"]):
        assert cycles < 0.9 * Operator("gemm", (200, 200, 300), slots=1, tile=tile).run().cycles


@pytest.mark.slow
@pytest.mark.parametrize(
    ("machine", "timing", "tile", "knob", "better", "worse"),
    [
        (HIGHMEM, {}, (16, 64, 128), "placement", "banked", "one-bank"),
        (None, {}, (32, 32, 32), "chains", True, False),
        (None, {}, (32, 64, 64), "preload", True, False),
    ],
)
def test_each_choice_has_an_effect(machine, timing, tile, knob, better, worse):
    fast, slow = (
        Operator("gemm", (128, 64, 128), machine, timing, tile=tile, **{knob: choice}).run()
        for choice in (better, worse)
    )
    assert fast.ok and slow.ok and fast.cycles < 0.97 * slow.cycles


@pytest.mark.slow
def test_the_parameters_give_the_same_program_again():
    operator = Operator("gemm", (40, 600, 70), fused=True, slots=3)
    again = Operator(**json.loads(json.dumps(operator.parameters)))
    assert again.pipeline.assembly == operator.pipeline.assembly


def test_the_default_tile_follows_the_machine():
    small, large = (Operator("gemm", (256, 256, 256), settings={"dtcm.size": size}) for size in ("8K", "128K"))
    assert np.prod(small.parameters["tile"]) < np.prod(large.parameters["tile"])


def test_a_memory_too_small_for_a_whole_block_gets_a_part_of_one():
    assert Operator("gemm", (17, 17, 17), settings={"dtcm.size": "1KiB"}).run().ok


@pytest.mark.slow
def test_every_candidate_tile_fits():
    tiles = Operator("gemm", (64, 100, 400), slots=2).candidate_tiles()
    assert (16, 16, 16) in tiles and (64, 100, 400) not in tiles
    for tile in tiles[::20]:
        assert Operator("gemm", (64, 100, 400), tile=tile).pipeline.lower_bound > 0


def test_the_code_does_not_grow_with_the_shape():
    operator = Operator("conv3x3", (499, 499, 133, 133), fused=True, tile=(9, 9, 9), order="nyx", slots=8)
    program = Machine().load(operator.pipeline.assembly)
    assert next(section.size for section in program.sections if section.name == ".text") < 4096


@pytest.mark.parametrize(
    ("name", "shape", "parameters", "message"),
    [
        ("gem", (1, 1, 1), {}, "did you mean gemm"),
        ("gemm", (1, 1), {}, "3 sizes"),
        ("gemm", (1, 0, 1), {}, "at least 1, not 0"),
        ("gemm", (1, 2.5, 1), {}, "not 2.5"),
        ("gemm", (10**9,) * 3, {}, "the DRAM has room"),
        ("gemm", (8192,) * 3, {"tile": (16, 16, 16), "order": "mn"}, "the limit is 20,000,000,000"),
        ("gemm", (9, 9, 9), {"tile": (4, 4)}, "3 sizes"),
        ("gemm", (9, 9, 9), {"slots": 0}, "at least 1, not 0"),
        ("gemm", (9, 9, 9), {"slots": {"acumulator": 1}}, "did you mean accumulator"),
        ("gemm", (9, 9, 9), {"order": "km"}, "mn or nm"),
        ("gemm", (9, 9, 9), {"placement": "best"}, "banked, packed, one-bank"),
        ("gemm", (9, 9, 9), {"shift": 32}, "from 0 to 31"),
        ("gemm", (9, 9, 9), {"padding": "same"}, "conv3x3 takes"),
        ("conv3x3", (2, 9, 1, 1), {"padding": "valid"}, "no room for a 3x3 window"),
        ("add", (9,), {"fused": True}, "no sums"),
        ("add", (10**8,), {}, "compared with NumPy"),
    ],
)
def test_bad_parameters(name, shape, parameters, message):
    with pytest.raises(CoralsimError, match=message):
        Operator(name, shape, **parameters).run()


def test_one_bank_means_one_bank():
    with pytest.raises(DtcmOverflow, match="8,192 are available in one bank"):
        Operator("gemm", (64, 64, 64), tile=(64, 64, 64), placement="one-bank").run()
