import pytest

from coralsim import Observer, events
from tests.engines.guests import (
    BANK,
    DESCRIPTORS,
    DRAM,
    DTCM,
    POLL,
    WAIT_DMA,
    WAIT_MATRIX,
    descriptor,
    machine_with,
    set_matrix,
    start_dma,
)

ENABLE = "li t0, 0x800; csrw mie, t0\n"
HANDLED = f"""
    la t0, handler; csrw mtvec, t0; {ENABLE} csrsi mstatus, 8
    {start_dma()} csrwi KISA, START; {start_dma() * 2}
1:  wfi
    csrr t0, DMA_COMPLETED; li t1, 3; bne t0, t1, 1b
    mpause
handler:
    addi s1, s1, 1; csrr s2, mcause
    csrwi DMA_STATUS, DONE_BIT; csrwi MATRIX_STATUS, DONE_BIT
    mret
"""
BOTH = {"dma.interrupt": True, "matrix.interrupt": True, "dma.queue_depth": 0}


def loaded(source, changes=None, job=None, **options):
    machine = machine_with(source, changes, **options)
    machine.write(DESCRIPTORS, job or descriptor(DRAM, DTCM, 1024))
    set_matrix(machine, DTCM + 0x1000, DTCM + BANK, DTCM + 2 * BANK)
    return machine


class Recorder(Observer):
    def __init__(self):
        super().__init__()
        self.engine_events, self.accesses, self.dispatches, self.stalls, self.traps = [], [], [], [], []

    def on_instruction(self, cycle, pc, word, kind):
        self.dispatches.append(cycle)

    def on_stall(self, cycle, pc, cause, cycles):
        self.stalls += range(cycle, cycle + cycles)

    def on_access(self, cycle, agent, pc, address, size, is_write):
        self.accesses.append((agent, address, size, is_write))

    def on_trap(self, cycle, pc, cause):
        self.traps.append(cause)

    def on_start(self, job, outcome):
        self.engine_events.append(("start", job.engine, job.number, outcome))

    def on_descriptor_begin(self, cycle, job, descriptor):
        self.engine_events.append(("descriptor", descriptor.source, descriptor.destination, descriptor.length))

    def on_job_end(self, cycle, job):
        self.engine_events.append(("end", job.engine, job.number))

    def on_status_read(self, cycle, engine, pc, register, value, finished):
        if not value & 1:
            self.engine_events.append(("seen", engine, finished))


def test_wfi_sleeps_until_the_dma_is_done():
    result = loaded(ENABLE + start_dma() + "wfi\n", {"dma.interrupt": True, "dram.latency": 100_000}).run()
    assert result.ok
    assert result.instructions < 10
    assert 0 < result.cycles - result.dma_busy_cycles < 20


def test_a_handler_takes_the_interrupts_of_both_engines():
    machine = loaded(HANDLED, BOTH)
    assert machine.run().ok
    assert machine.registers["s1"] >= 2
    assert machine.registers["s2"] == 0x8000000B


@pytest.mark.parametrize(
    ("source", "changes", "message"),
    [
        (ENABLE + start_dma(), {}, "dma.interrupt=true"),
        (start_dma(), BOTH, "bit 11 of mie"),
        (ENABLE, BOTH, "no engine"),
        (ENABLE + start_dma(), BOTH, "polls for a value"),
    ],
    ids=range(4),
)
def test_a_wfi_that_nothing_can_wake_ends_at_once(source, changes, message):
    result = loaded(source + "wfi\n", changes, descriptor(DRAM, DTCM, 4, flags=POLL, poll=(DTCM + 8, 1, 1))).run()
    (diagnostic,) = result.diagnostics
    assert (result.status, diagnostic.kind, diagnostic.disassembly) == ("fault", "deadlock", "wfi")
    assert message in diagnostic.message
    assert result.cycles < 100


@pytest.mark.parametrize("stride", [pytest.param(1, marks=pytest.mark.slow), 13])
def test_stopping_and_restoring_in_every_cycle_moves_none(stride):
    whole = loaded(HANDLED, BOTH)
    expected = whole.run()
    machine = loaded(HANDLED, BOTH)
    start = machine.snapshot()
    while (result := machine.run(until_cycle=machine.cycles + stride)).status == "stopped":
        here = machine.snapshot()
        machine.restore(start)
        machine.restore(here)
    assert result == expected
    assert dict(machine.registers) == dict(whole.registers)


def test_observers_move_no_cycle_and_account_for_each_one():
    machine, recorders = loaded(HANDLED, BOTH), [Recorder(), Recorder()]
    for recorder in recorders:
        machine.attach(recorder)
    result = machine.run()
    assert result == loaded(HANDLED, BOTH).run()
    assert vars(recorders[0]) == vars(recorders[1])
    assert len(recorder.dispatches) == result.instructions
    assert recorder.traps == [0x8000000B] * machine.registers["s1"]
    assert sorted([*set(recorder.dispatches), *recorder.stalls]) == list(range(result.cycles))


def test_the_events_tell_who_did_what():
    source = (
        f"{start_dma() * 2}{WAIT_DMA}csrwi KISA, START; csrwi KISA, START\n{WAIT_MATRIX}li t0, {DTCM}; sh t0, 2(t0)"
    )
    machine, recorder = loaded(source), Recorder()
    machine.attach(recorder)
    machine.run()
    copy = ("descriptor", DRAM, DTCM, 1024)
    dma, matrix = events.DMA, events.MATRIX
    assert [event for event in recorder.engine_events if event[0] != "start"] == [
        *(copy, ("end", dma, 1), copy, ("end", dma, 2), ("seen", dma, 2)),
        *(("end", matrix, 1), ("seen", matrix, 1)),
    ]
    assert [event[1:] for event in recorder.engine_events if event[0] == "start"] == [
        (dma, 1, events.ACCEPTED),
        (dma, 2, events.QUEUED),
        (matrix, 1, events.ACCEPTED),
        (matrix, 0, events.DROPPED),
    ]
    written = {
        who: sum(size for agent, _, size, is_write in recorder.accesses if agent == who and is_write)
        for who in (events.CORE, dma, matrix)
    }
    assert written == {events.CORE: 2, dma: 2048, matrix: 1024}


def test_an_observer_stops_the_run_and_it_goes_on():
    class StopAtEnd(Observer):
        def on_job_end(self, cycle, job):
            self.stop()

    machine = loaded(start_dma() + WAIT_DMA)
    machine.attach(StopAtEnd())
    assert machine.run().reason == "observer"
    assert machine.run() == loaded(start_dma() + WAIT_DMA).run()
