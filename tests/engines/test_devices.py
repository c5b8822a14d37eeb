"""The CLINT, the PLIC, the UARTs and the clock table, as programs and a test bench use them."""

import pytest

from coralsim import CoralsimError, Machine
from coralsim.check import check
from tests.engines.guests import machine_with

MSIP, MTIMECMP, MTIME = 0x02000000, 0x02004000, 0x0200BFF8
PLIC, CLAIM, UART = 0x0C000000, 0x0C200004, 0x40010000
everywhere = pytest.mark.parametrize(
    "options", [{"preset": "chip"}, {"preset": "coralnpu"}, {"preset": "chip", "functional": True}], ids=str
)


def put(address, value):
    return f"li t0, {address}; li t1, {value}; sw t1, 0(t0)\n"


def listening(mie):
    return f"la t0, handler; csrw mtvec, t0; li t0, {mie}; csrw mie, t0; csrsi mstatus, 8\n"


def ticking(wait):
    """Prints a dot at each of three ticks, 300 cycles apart."""
    return f"""
        {put(MTIMECMP, 300)} {put(MTIMECMP + 4, 0)} {listening(0x80)}
    1:  {wait}; slti t2, s1, 3; bnez t2, 1b
        mpause
    handler:
        csrr a0, mcause; csrr a1, mip; addi s1, s1, 1
        li t0, {MTIME}; lw a2, 0(t0)
        li t0, {MTIMECMP}; lw t1, 0(t0); addi t1, t1, 300; sw t1, 0(t0)
        {put(UART + 0x1C, ord("."))}
        mret
    """


# Line 1 is level-triggered, and line 2 edge-triggered and more urgent. The handler prints what it claims.
ON_LINES = f"""
    {put(PLIC + 4, 1)} {put(PLIC + 8, 2)} {put(PLIC + 0x1080, 4)} {put(PLIC + 0x2000, 6)} {listening(0x800)}
1:  wfi; j 1b
handler:
    li s0, {CLAIM}; lw a0, 0(s0)
    addi t1, a0, '0'; li t0, {UART + 0x1C}; sw t1, 0(t0)
served:
    sw a0, 0(s0)
    mret
"""


@everywhere
@pytest.mark.parametrize("wait", ["wfi", "nop"])
def test_the_timer_interrupts_on_time(options, wait):
    machine = machine_with(ticking(wait), **options)
    check(machine)
    machine.write(MTIME, (0).to_bytes(8, "little"))
    result = machine.run()
    assert (result.ok, result.output, result.diagnostics) == (True, "...", ())
    assert (machine.registers["a0"], machine.registers["a1"]) == (0x80000007, 0x80)
    assert 900 <= machine.registers["a2"] < 940


def test_a_long_wait_for_the_timer_is_no_deadlock():
    source = f"{put(MTIMECMP, 9000)} {put(MTIMECMP + 4, 0)} 1: csrr a0, mip; beqz a0, 1b; mpause"
    machine = machine_with(source, preset="chip", functional=True)
    check(machine)
    assert machine.run().ok


def test_mtime_carries_into_its_high_word():
    machine = machine_with(f"{put(MTIME, -2)} nop; fence; csrr t1, mcycle; lw a0, 4(t0); mpause", preset="chip")
    machine.run()
    assert machine.registers["a0"] == 1


@everywhere
def test_the_software_interrupt_comes_before_the_timer(options):
    source = f"{put(MTIMECMP, 0)} {put(MTIMECMP + 4, 0)} {put(MSIP, 1)} {listening(0x888)} ebreak\nhandler: mpause"
    machine = machine_with(source, **options)
    assert machine.run().ok
    assert (machine.registers["mcause"], machine.registers["mip"]) == (0x80000003, 0x88)


@everywhere
def test_the_host_writes_msip(options):
    machine = machine_with(f"{listening(8)} wfi; ebreak\nhandler: mpause", **options)
    assert machine.run(until_cycle=500).status == "stopped"
    machine.write(MSIP, b"\1\0\0\0")
    assert machine.run().ok and machine.read_bytes(MSIP, 4) == b"\1\0\0\0"
    assert machine.cycles is None or machine.cycles > 500


@everywhere
def test_the_host_raises_lines_of_the_plic(options):
    machine = machine_with(ON_LINES, **options)
    assert "set_interrupt_line" in machine.run().reason
    for line in (1, 2, 3):
        machine.set_interrupt_line(line)
    assert machine.read(CLAIM, "uint32", 1)[0] == 2
    machine.add_breakpoint("served")
    assert [machine.run().output for _ in range(3)] == ["2", "21", "211"]
    machine.set_interrupt_line(1, False)
    machine.breakpoints.clear()
    assert machine.run(until_cycle=5000).status == "stopped"
    machine.set_interrupt_line(2, False)
    machine.set_interrupt_line(2)
    machine.set_interrupt_line(2, False)
    assert machine.run(until_cycle=6000).output == "2112"
    with pytest.raises(CoralsimError, match="lines 1 to 31"):
        machine.set_interrupt_line(0)


def test_a_line_at_the_threshold_does_not_interrupt():
    machine = machine_with(put(PLIC + 0x200000, 1) + ON_LINES, preset="chip")
    machine.set_interrupt_line(1)
    assert "threshold" in machine.run().reason


@pytest.mark.parametrize("cycle", [100, 320, 700])
def test_a_saved_snapshot_has_the_devices(tmp_path, cycle):
    machine = machine_with(put(UART + 0x10, 3) + put(PLIC + 12, 5) + ticking("wfi"), preset="chip")
    machine.set_interrupt_line(3)
    machine.run(until_cycle=cycle)
    machine.snapshot().save(tmp_path / "s.zip")
    resumed = Machine.from_snapshot(tmp_path / "s.zip")
    assert resumed.run() == machine.run() and resumed.config.preset == "chip"
    assert [resumed.read(at, "uint32", 1)[0] for at in (UART + 0x10, PLIC + 12, PLIC + 0x1000)] == [3, 5, 8]


def test_a_uart_is_always_ready_and_the_clock_table_is_there():
    source = """
        li t0, 0x40000000; lw a0, 0x14(t0); li t1, 'x'; sb t1, 0x1C(t0)
        li t0, 0x40001000; lw a1, 0(t0); lw a2, 4(t0); lbu a3, 1(t0)
    """
    machine = machine_with(source)
    check(machine)
    result = machine.run()
    assert (result.output, result.diagnostics, result.assumptions) == ("x", (), ("devices",))
    assert [machine.registers[name] for name in ("a0", "a1", "a2", "a3")] == [0x3C, 0x434C4B54, 50, 0x4B]


@pytest.mark.parametrize(
    ("address", "name"),
    [(0x10000000, "ROM"), (0x40020000, "SPI"), (0x40030004, "GPIO"), (0x40040000, "I2C"), (0x50000000, "ISP")],
)
@pytest.mark.parametrize("access", ["lw a0, 0(t0)", "sw a0, 0(t0)", "vsetivli t1, 4, e8, m1; vle8.v v1, (t0)"])
def test_a_device_that_is_left_out_is_named(address, name, access):
    result = machine_with(f"li t0, {address}; {access}", preset="chip").run()
    assert result.status == "fault" and name in result.reason and "not simulated" in result.reason
