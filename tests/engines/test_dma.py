import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engines.guests import (
    BANK,
    BUSY,
    DDR,
    DESCRIPTORS,
    DONE,
    DRAM,
    DTCM,
    ERROR,
    FIXED_DESTINATION,
    FIXED_SOURCE,
    POLL,
    WAIT_DMA,
    descriptor,
    machine_with,
    start_dma,
    timings,
)

DATA = random.Random(1).randbytes(4096)
REGISTERS = "li s0, 0x40050000\n"
START_MAPPED = f"li t0, {DESCRIPTORS}; sw t0, 8(s0); li t0, 3; sw t0, 0(s0)\n"
WAIT_MAPPED = "9: lw a0, 4(s0); andi t0, a0, 1; bnez t0, 9b\n"


def transfer(descriptors, source=None, changes=None, **options):
    machine = machine_with(source or start_dma() + WAIT_DMA, changes, **options)
    machine.write(DRAM, DATA)
    machine.write(DESCRIPTORS, descriptors)
    return machine, machine.run(200_000)


places = st.sampled_from([DTCM, DTCM + BANK - 100, DRAM, DDR + 1000])


@settings(max_examples=25)
@given(
    timings,
    st.booleans(),
    st.lists(st.tuples(places, places, st.integers(0, 40), st.integers(0, 300)), min_size=1, max_size=3),
)
def test_a_chain_copies_the_same_bytes_under_any_timing(timing, functional, copies):
    machine = machine_with(start_dma() + WAIT_DMA, timing, functional=functional)
    for index, (source, destination, skew, length) in enumerate(copies):
        following = DESCRIPTORS + 32 * index + 32 if index + 1 < len(copies) else 0
        machine.write(source + skew, DATA[skew : skew + length])
        target = destination + 512 * (index + 1) + skew // 3
        machine.write(DESCRIPTORS + 32 * index, descriptor(source + skew, target, length, following))
    assert machine.run().ok
    assert machine.registers["a0"] == DONE
    for index, (_, destination, skew, length) in enumerate(copies):
        target = destination + 512 * (index + 1) + skew // 3
        assert machine.read_bytes(target - 1, length + 2) == b"\0" + DATA[skew : skew + length] + b"\0"


def test_the_last_word_is_there_as_soon_as_done_shows():
    poll = f"li s1, {DTCM}\n1: csrr t0, DMA_STATUS; andi t0, t0, DONE_BIT; beqz t0, 1b; lw a1, 1020(s1)\n"
    machine, result = transfer(descriptor(DRAM, DTCM, 1024), start_dma() + poll, {"dram.latency": 1})
    assert machine.registers["a1"].to_bytes(4, "little") == DATA[1020:1024]
    assert result.cycles >= 64


def test_a_read_that_comes_too_early_gets_old_data():
    machine, _ = transfer(descriptor(DRAM, DTCM, 1024), f"li s1, {DTCM}\n{start_dma()}lw a1, 1020(s1)\n{WAIT_DMA}")
    assert machine.registers["a1"] == 0
    assert machine.read_bytes(DTCM, 1024) == DATA[:1024]


@pytest.mark.parametrize("latency", [1, 20, 77])
@pytest.mark.parametrize(
    ("beat", "cost"), [(0, lambda latency: 2 * (latency + 16)), (4, lambda latency: 32 * (7 + latency + 1))]
)
def test_bursts_and_beats_take_their_stated_time(latency, beat, cost):
    def busy(length):
        return transfer(descriptor(DRAM, DTCM, length, beat=beat), changes={"dram.latency": latency})[1].dma_busy_cycles

    assert busy(512) - busy(0) == cost(latency)


def test_a_transfer_overlaps_compute():
    compute = "li t1, 300\n1: addi t1, t1, -1; bnez t1, 1b\n"
    job = descriptor(DRAM, DTCM, 4096)
    alone = transfer(job, compute)[1].cycles
    serial = transfer(job, start_dma() + WAIT_DMA + compute)[1]
    overlapped = transfer(job, start_dma() + compute + WAIT_DMA)[1]
    assert serial.cycles >= alone + serial.dma_busy_cycles
    assert overlapped.cycles < max(alone, overlapped.dma_busy_cycles) + 30


def test_the_lsu_has_the_bank_first_and_never_waits_for_the_dma():
    def run(address):
        loads = f"li s1, {address}; li t1, 150\n1: lw a1, 0(s1); lw a2, 0(s1); addi t1, t1, -1; bnez t1, 1b\n"
        return transfer(descriptor(DRAM, DTCM, 2048), start_dma() + loads)

    (machine, same), (_, apart) = run(DTCM + 0x1000), run(DTCM + BANK)
    assert same.cycles == apart.cycles
    conflicts = machine.describe_engines()["conflicts_by_bank"]
    assert conflicts == [same.dma_busy_cycles - apart.dma_busy_cycles, 0, 0, 0]
    assert conflicts[0] > 0


def test_fixed_addresses_stay_put():
    fill = descriptor(DRAM, DTCM, 16, DESCRIPTORS + 32, beat=2, flags=FIXED_SOURCE)
    machine, _ = transfer(fill + descriptor(DRAM, DTCM + 64, 5, flags=FIXED_DESTINATION))
    assert machine.read_bytes(DTCM, 17) == DATA[:4] * 4 + b"\0"
    assert machine.read_bytes(DTCM + 64, 2) == DATA[4:5] + b"\0"


@pytest.mark.parametrize("functional", [False, True])
def test_a_polling_descriptor_waits_for_its_flag(functional):
    job = descriptor(DRAM, DTCM, 8, beat=2, flags=POLL, poll=(DTCM + 64, 0xF0, 0x50))
    delay = "li t1, 100\n1: addi t1, t1, -1; bnez t1, 1b\n"
    source = f"li s1, {DTCM}\n{start_dma()}{delay}lw a1, 0(s1); li t1, 0x5f; sw t1, 64(s1)\n{WAIT_DMA}"
    machine, _ = transfer(job, source, functional=functional)
    assert (machine.registers["a1"], machine.read_bytes(DTCM, 8)) == (0, DATA[:8])


@pytest.mark.parametrize(
    ("job", "code"),
    [
        (descriptor(DRAM, DTCM, 4, DESCRIPTORS + 4), 1),
        (descriptor(DRAM, DTCM, 4, 0x30000000), 1),
        (descriptor(DRAM, DTCM, 6, beat=2), 1),
        (descriptor(DRAM, DTCM, 64, beat=5), 1),
        (descriptor(DRAM, DTCM, 4, flags=POLL, poll=(0x30000000, 1, 1)), 2),
        (descriptor(0x30000000, DTCM, 4), 3),
        (descriptor(0xFFFFFFF0, DTCM, 64), 3),
        (descriptor(DRAM, DTCM + 0x7FF0, 64), 4),
    ],
    ids=range(8),
)
def test_a_failure_sets_its_code_until_it_is_cleared(job, code):
    machine, _ = transfer(job, start_dma() + WAIT_DMA + "csrwi DMA_STATUS, ERROR_BIT; csrr a1, DMA_STATUS\n")
    assert [machine.registers[name] for name in ("a0", "a1", "DMA_COMPLETED")] == [DONE | ERROR | code << 4, DONE, 1]


def test_abort_ends_every_start():
    machine, _ = transfer(descriptor(DRAM, DTCM, 4096), start_dma() * 3 + "csrwi DMA_CTRL, 4\n" + WAIT_DMA)
    assert (machine.registers["a0"], machine.registers["DMA_COMPLETED"]) == (ERROR | 5 << 4, 3)
    assert machine.read_bytes(DTCM + 4000, 4) == bytes(4)


def test_starts_queue_and_done_means_all_finished():
    first = "1: csrr a1, DMA_COMPLETED; beqz a1, 1b; csrr a2, DMA_STATUS\n"
    jobs = descriptor(DRAM, DTCM, 1024) + descriptor(DTCM, DDR, 1024)
    machine, _ = transfer(jobs, start_dma() + start_dma(DESCRIPTORS + 32) + first + WAIT_DMA)
    assert [machine.registers[name] for name in ("a1", "a2", "a0", "DMA_COMPLETED")] == [1, BUSY, DONE, 2]
    assert machine.read_bytes(DDR, 1024) == DATA[:1024]


@pytest.mark.parametrize(("depth", "finished"), [(0, 2), (1, 1), (2, 0)])
def test_a_full_queue_stalls_the_start(depth, finished):
    source = start_dma() * 3 + "csrr a1, DMA_COMPLETED\n" + WAIT_DMA
    machine, _ = transfer(descriptor(DRAM, DTCM, 1024), source, {"dma.queue_depth": depth})
    assert (machine.registers["a1"], machine.registers["DMA_COMPLETED"]) == (finished, 3)


def test_a_start_behind_a_stuck_poll_is_a_deadlock():
    job = descriptor(DRAM, DTCM, 4, flags=POLL, poll=(DTCM + 64, 1, 1))
    _, result = transfer(job, start_dma() * 2, {"dma.queue_depth": 0})
    assert (result.status, result.diagnostics[0].kind) == ("fault", "deadlock")
    assert result.cycles < 100


@pytest.mark.parametrize("functional", [False, True])
def test_a_chain_that_loops_meets_the_limit(functional):
    machine = machine_with(start_dma() + WAIT_DMA, functional=functional)
    machine.write(DESCRIPTORS, descriptor(DRAM, DTCM, 64, DESCRIPTORS + 32) + descriptor(DRAM, DTCM, 0, DESCRIPTORS))
    assert machine.run(2000).status == "limit"


def test_jitter_follows_its_seed():
    def busy(seed):
        changes = {"dram.jitter": 30, "dma.jitter": 30, "jitter.seed": seed}
        return transfer(descriptor(DRAM, DTCM, 1024), changes=changes)[1].dma_busy_cycles

    assert busy(1) == busy(1)
    assert len({busy(seed) for seed in range(4)}) > 1


def test_the_mapped_registers_move_a_byte_a_beat():
    source = REGISTERS + START_MAPPED + WAIT_MAPPED + "lw a1, 12(s0); lw a2, 16(s0); lw a3, 0(s0)\n"
    machine, result = transfer(descriptor(DRAM, DTCM, 10), source)
    assert machine.read_bytes(DTCM, 11) == DATA[:10] + b"\0"
    assert [machine.registers[name] for name in ("a0", "a1", "a2", "a3")] == [DONE, DESCRIPTORS, 0, 1]
    assert result.dma_busy_cycles >= 10 * (7 + 20 + 1)


@pytest.mark.parametrize(("starts", "taken"), [("li t0, 2; sw t0, 0(s0)\n", 0), (START_MAPPED * 3, 2)])
def test_the_mapped_registers_need_enable_and_latch_one_start(starts, taken):
    machine, _ = transfer(descriptor(DRAM, DTCM, 64, beat=4), REGISTERS + starts + WAIT_MAPPED)
    dma = machine.describe_engines()["dma"]
    assert (dma["finished"], dma["dropped"]) == (taken, 1)


@pytest.mark.parametrize(
    ("access", "kind"), [("sw t0, 4(s0)", "store-access-fault"), ("lw t0, 20(s0)", "load-access-fault")]
)
def test_the_mapped_registers_give_bus_errors(access, kind):
    assert transfer(b"", REGISTERS + access)[1].diagnostics[0].kind == kind


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize(("length", "beat"), [(0, 0), (6, 2)])
def test_a_runaway_transfer_stops_the_run(length, beat, functional):
    source = REGISTERS + START_MAPPED + WAIT_MAPPED
    _, result = transfer(descriptor(DRAM, DTCM, length, beat=beat), source, functional=functional)
    assert (result.status, result.diagnostics[0].kind) == ("fault", "dma-runaway")
    assert result.diagnostics[0].disassembly.startswith("sw")


def test_the_dma_can_load_code():
    machine = machine_with(f"{start_dma()}{WAIT_DMA}call patch; mpause\npatch: li a1, 1; ret\n")
    machine.write(DRAM, (0x00700593).to_bytes(4, "little"))
    machine.write(DESCRIPTORS, descriptor(DRAM, machine.address_of("patch"), 4))
    assert machine.run().ok
    assert machine.registers["a1"] == 7


@pytest.mark.slow
def test_the_longest_transfer():
    data = DATA * 4096
    machine = machine_with(start_dma() + "li t0, 0x800; csrw mie, t0; wfi\n", {"dma.interrupt": True})
    machine.write(DDR, data)
    machine.write(DESCRIPTORS, descriptor(DDR, DDR + len(data), len(data) - 1))
    assert machine.run().dma_busy_cycles == pytest.approx(65536 * (20 + 16), abs=10)
    assert machine.read_bytes(DDR + len(data), len(data)) == data[:-1] + b"\0"
