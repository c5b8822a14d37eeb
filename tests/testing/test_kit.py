"""What each property and strategy of coralsim.testing accepts and refuses."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import find

from coralsim import Config, CoralsimError
from coralsim.testing import (
    Buffer,
    Guest,
    InOut,
    Output,
    PropertyFailure,
    alignments,
    assert_equals_reference,
    assert_stays_in_buffers,
    assert_timing_independent,
    assert_within_cycles,
    for_all,
    ragged_shapes,
    ragged_sizes,
    tensors,
    timings,
)

SOURCE = """
_start:     la a0, number; la a1, copy; call copy_word; mpause
copy_word:  lw t0, 0(a0); sw t0, 0(a1); ret
poke:       add a0, a0, a1; sb zero, 0(a0); ret
peek:       add a0, a0, a1; lb a0, 0(a0); ret
spill:      addi sp, sp, -16; sw a0, 0(sp); lw a0, 16(sp); addi sp, sp, 16; ret
below_sp:   sw zero, -4(sp); ret
look_up:    lw a0, number; lw a1, constant; ret
clock:      lw t0, 0(a0); csrr a0, mcycle; ret
forever:    addi a0, a0, 1; j forever
crash:      ebreak
    .section .rodata
constant:   .word 2
    .data
number:     .word 1; .size number, 4
    .bss
copy:       .zero 4; .size copy, 4
"""
FOUR = np.arange(1, 5, dtype=np.int8)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fails(problem, holds, *arguments, **options):
    """The property fails so, and so does its replay."""
    with pytest.raises(PropertyFailure, match=problem) as caught:
        holds(*arguments, **options)
    with pytest.raises(PropertyFailure) as replayed:
        exec(caught.value.replay, {})
    assert replayed.value.problem == caught.value.problem


def test_every_run_guards_inputs_and_margins():
    poke = Guest(SOURCE, "poke")
    fails("changed byte 3 of argument 1, an input", poke.run, [FOUR, 3])
    fails("past the end of argument 1", poke.run, [InOut(FOUR), 4])
    fails("before the start of argument 1", poke.run, [InOut(FOUR, "dram", 5), -1])
    assert poke.run([InOut(FOUR), 3]).results["argument 1"].tolist() == [1, 2, 3, 0] and FOUR[3] == 4


def test_every_run_has_to_end_cleanly():
    fails("ebreak", Guest(SOURCE, "crash").run, [])
    fails("still running after max_cycles=100", Guest(SOURCE, "forever", max_cycles=100).run, [])


@pytest.mark.filterwarnings("error")
def test_a_whole_program_takes_its_arrays_by_symbol():
    arguments = {"number": np.int32(5), "copy": Output(np.int32, ())}
    assert_equals_reference(Guest(SOURCE), arguments, lambda number: number)
    assert_stays_in_buffers(Guest(SOURCE), arguments)
    fails("in copy: 5 instead of 6", assert_equals_reference, Guest(SOURCE), arguments, lambda number: number + 1)


def test_floats_match_exactly_or_within_a_tolerance():
    guest = Guest(SOURCE, "copy_word")
    arguments = np.array([1.5, np.nan], ml_dtypes.bfloat16), Output(ml_dtypes.bfloat16, 2)
    assert_equals_reference(guest, arguments, lambda values: values)
    assert_equals_reference(guest, arguments, lambda _: [1.501, np.nan], rtol=1e-3)
    fails("1.5 instead of 1.501", assert_equals_reference, guest, arguments, lambda _: [1.501, np.nan])


def test_a_reference_that_overflows_the_outputs_type_does_not_match():
    guest, arguments = Guest(SOURCE, "copy_word"), (FOUR, Output(np.int8, 4))
    fails("1 instead of 257", assert_equals_reference, guest, arguments, lambda x: x + np.int32([256]))


def test_the_value_returned_has_its_dtype():
    assert_equals_reference(Guest(SOURCE, "look_up", returns=np.int64), [], lambda: 2 << 32 | 1)
    assert_equals_reference(Guest(SOURCE, "peek", returns=np.int8), [-FOUR, 2], lambda values, index: values[index])


def test_a_kernel_may_touch_its_arrays_its_stack_and_what_is_named():
    assert_stays_in_buffers(Guest(SOURCE, "peek"), [FOUR, 3])
    assert_stays_in_buffers(Guest(SOURCE, "spill"), list(range(9)))
    assert_stays_in_buffers(Guest(SOURCE, "look_up"), [], also=["number"])
    assert_stays_in_buffers(Guest(SOURCE, "peek"), [Buffer(FOUR, "dram"), 0], shell=True)


@pytest.mark.parametrize(
    ("function", "arguments", "problem"),
    [
        ("peek", [FOUR, 4], "read 1 byte .* up to byte 4 of argument 1, which has 4"),
        ("peek", [FOUR, -1], "byte -1 of argument 1"),
        ("peek", [Buffer(FOUR, "dram"), 0], "leaves DRAM to its shell"),
        ("poke", [np.zeros(4, np.int8), 0], "an input"),
        ("look_up", [], r"also=\['number'\]"),
        ("below_sp", [], "none of its arrays"),
    ],
)
def test_a_kernel_may_touch_nothing_else(function, arguments, problem):
    fails(problem, assert_stays_in_buffers, Guest(SOURCE, function), arguments)


def test_a_budget_is_met_to_the_cycle():
    guest, arguments = Guest(SOURCE, "copy_word"), [Buffer(FOUR, "dram"), Output(np.int8, 4)]
    cycles = guest.run(arguments).result.cycles
    assert_within_cycles(guest, arguments, cycles)
    fails(f"took {cycles} cycles", assert_within_cycles, guest, arguments, cycles - 1)


def test_without_a_timing_the_extremes_are_tried():
    assert_timing_independent(Guest(SOURCE, "copy_word"), [Buffer(FOUR, "dram"), Output(np.int8, 4)])
    clock = Guest(SOURCE, "clock", returns=np.int32)
    fails("depends on timing(?s:.*)dram.latency", assert_timing_independent, clock, [Buffer(FOUR, "dram")])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Guest(SOURCE, "copy_wrd"), "did you mean copy_word"),
        (lambda: Guest(SOURCE).run([FOUR]), "whole program"),
        (lambda: Guest(SOURCE, "peek").run(FOUR), "list or a tuple"),
        (lambda: assert_equals_reference(Guest(SOURCE, "peek"), [FOUR, 0], lambda *_: 1), "no result to compare"),
        (lambda: assert_timing_independent(Guest(SOURCE, "peek"), [FOUR, 0]), "no result to compare"),
        (lambda: assert_equals_reference(Guest(SOURCE, "poke"), [InOut(FOUR), 0], lambda *_: 0), "shape"),
        (lambda: assert_equals_reference(Guest(SOURCE, "poke"), [InOut(FOUR), 0], lambda *_: None), "returned 0"),
        (lambda: tensors(np.int8, 4, 0, 200), "cannot have values"),
        (lambda: ragged_sizes(0), "no sizes"),
    ],
)
def test_a_mistake_in_a_test_is_an_error_and_never_a_pass(mistake, message):
    with pytest.raises(CoralsimError, match=message):
        mistake()


def drawn(strategy):
    values = []
    for_all(strategy)(lambda value: values.append(value))()
    return values


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [(np.int8, -128, 127), (np.uint64, 0, 2**64 - 1), (np.int32, -9, -3), (np.float32, 0, 0.5)],
)
def test_tensors_keep_to_their_range_and_reach_its_ends(dtype, low, high):
    arrays = drawn(tensors(dtype, ragged_shapes((4, 8)), low, high))
    assert all(array.dtype == dtype and array.ndim == 2 for array in arrays)
    assert (min(map(np.min, arrays)), max(map(np.max, arrays))) == (low, high)


def test_sizes_favour_the_edges_of_tiles():
    seen = set(drawn(ragged_sizes(1000, 2)))
    assert {1, 999, 1000, 1001, 1999, 2000} <= seen and (min(seen), max(seen)) == (1, 2000)


def test_alignments_and_timings_shrink_to_what_matters():
    assert find(alignments(np.int32), bool) == 4
    assert find(timings(), lambda timing: Config(settings=timing)["dram.latency"] > 50) == {"dram.latency": 200}


def test_timings_are_valid_and_have_jitter_under_many_seeds():
    configs = {Config(settings=timing) for timing in drawn(timings())}
    assert len({config["jitter.seed"] for config in configs if config["dram.jitter"] or config["dma.jitter"]}) > 5


def test_one_run_leaves_nothing_for_the_next():
    guest, arguments = Guest(SOURCE, "clock", returns=np.int32), [Buffer(FOUR, "dram")]
    first = guest.run(arguments, {"dram.jitter": 100}).result
    fails("DRAM", assert_stays_in_buffers, guest, arguments, timing={"dram.jitter": 100})
    assert guest.run(arguments, {"dram.jitter": 100}).result == first
