"""Loops whose timing follows random data stay in the memo, and keep the cycles of a model that defers nothing."""

import pytest

from tests.timing.programs import loaded

LOOP = """
    la s0, near; li s1, 0x20000000; li s2, {trips}; li a0, 49; li t1, 3635633
    la t0, descriptor; csrw DMA_DESC_ADDR, t0
    vsetvli t0, zero, e32, m4, ta, mu; vid.v v8; vadd.vi v8, v8, 1; vmul.vx v8, v8, t1
1:  vsetvli t0, zero, e32, m4, ta, mu
    vsll.vi v12, v8, 13; vxor.vv v8, v8, v12; vsrl.vi v12, v8, 17; vxor.vv v8, v8, v12
    vsll.vi v12, v8, 5; vxor.vv v8, v8, v12
    {body}
    addi s2, s2, -1; bnez s2, 1b
    mpause
    .data
descriptor: .word 0x20001000, near + 1024, 256, 0, 0, 0, 0, 0
near: .zero 2048
"""
BYTES = "vsetvli t0, zero, e8, m4, ta, mu; "
BODIES = {
    "gather": BYTES + "vluxei8.v v16, (s0), v8",
    "scatter": BYTES + "vsuxei8.v v8, (s0), v8",
    "ordered gather from DRAM": "vloxei8.v v16, (s1), v8",
    "masked store": BYTES + "vmslt.vx v0, v8, zero; vse8.v v8, (s0), v0.t",
    "divide": "vsrl.vv v16, v8, v8; vdiv.vx v16, v16, a0; vse32.v v16, (s0)",
    "masked sum": "vmslt.vx v0, v8, zero; vfredosum.vs v1, v24, v1, v0.t",
    "jitter": "vle32.v v16, (s1)",
}
SETTINGS = {"dram.latency": 3, "dram.jitter": 4, "dtcm.interleave": 16}
each_body = pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)


@pytest.mark.slow
@each_body
def test_few_trips_leave_the_memo(body):
    trips = 10_000
    machine = loaded(LOOP.format(trips=trips, body=body), SETTINGS)
    assert machine.run().status == "halted"
    # Each miss leaves an interval, and the memo rests only after more misses than this.
    assert len(machine.pipeline._memo.intervals) < trips // 4


@each_body
def test_the_cycles_and_the_banks_are_those_of_the_plain_model(body):
    source = LOOP.format(trips=12, body=f"csrw DMA_CTRL, START; {body}")
    verified, unwatched, stopped = (loaded(source, SETTINGS) for _ in range(3))
    verified.pipeline.verify_memo()
    expected = verified.run()
    assert expected.status == "halted" and unwatched.run() == expected
    while not stopped.finished:
        stopped.run(until_cycle=stopped.cycles + 37)
        stopped.restore(stopped.snapshot())
    assert stopped.cycles == expected.cycles
    assert unwatched.describe_engines() == stopped.describe_engines() == verified.describe_engines()
