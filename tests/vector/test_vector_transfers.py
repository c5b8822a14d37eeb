import numpy as np
import pytest

from coralsim.events import Observer
from tests.vector.programs import DTCM, DTCM_END, elements, mask, prepare, run

LOAD_FAULT, STORE_FAULT = 5, 7
DATA = np.arange(1, 65, dtype=np.uint8)


class Accesses(Observer):
    def __init__(self):
        super().__init__()
        self.seen = []

    def on_access(self, cycle, agent, pc, address, size, is_write):
        self.seen.append((address - DTCM, size, is_write))


@pytest.mark.parametrize(
    ("instruction", "runs"),
    [
        ("e8.v v4, (a0)", [(0, 7)]),
        ("e32.v v4, (a0)", [(0, 28)]),
        ("e16.v v4, (a0), v0.t", [(0, 6), (8, 2), (12, 2)]),
        ("seg3e8.v v4, (a0)", [(0, 21)]),
        ("seg2e8.v v4, (a0), v0.t", [(0, 6), (8, 2), (12, 2)]),
        ("se8.v v4, (a0), a1, v0.t", [(0, 1), (4, 1), (8, 1), (16, 1), (24, 1)]),
        ("se32.v v4, (a0), a1", [(0, 28)]),
        ("sseg3e8.v v4, (a0), a1, v0.t", [(0, 3), (4, 3), (8, 3), (16, 3), (24, 3)]),
        ("oxei8.v v4, (a0), v2", [(9, 3), (3, 1), (3, 1), (40, 1), (0, 1)]),
        ("m.v v4, (a0)", [(0, 1)]),
        ("2r.v v4, (a0)", [(0, 32)]),
    ],
)
@pytest.mark.parametrize("prefix", ["vl", "vs"])
def test_an_observer_sees_each_contiguous_run_once(prefix, instruction, runs):
    machine = prepare(
        f"vsetivli x0, 7, e8, m1, ta, ma; {prefix}{instruction}",
        a0=DTCM,
        a1=4,
        v0=mask(1, 1, 1, 0, 1, 0, 1, 1),
        v2=np.array([9, 10, 11, 3, 3, 40, 0], np.uint8),
    )
    accesses = Accesses()
    machine.attach(accesses)
    assert machine.run().ok
    assert accesses.seen == [(offset, size, prefix == "vs") for offset, size in runs]


def test_an_observer_may_read_the_registers_being_loaded():
    class Reader(Observer):
        def on_access(self, *_):
            machine.registers["v4"]

    machine = prepare("vsetivli x0, 3, e8, m1, ta, ma; vlse8.v v4, (a0), a1", a0=DTCM, a1=2)
    machine.write(DTCM, DATA)
    machine.attach(Reader())
    machine.run()
    assert elements(machine, 4, np.uint8)[:4] == [1, 3, 5, 0]


@pytest.mark.parametrize("offset", [0, 1, 1019])
@pytest.mark.parametrize(("bits", "length"), [(8, 5), (8, 32), (16, 3), (32, 7)])
def test_a_copy_at_any_alignment_moves_exactly_its_bytes(offset, bits, length):
    source = f"vsetvli x0, a2, e{bits}, m2, ta, ma; vle{bits}.v v4, (a0); vse{bits}.v v4, (a1)"
    machine = prepare(source, a0=DTCM + offset, a1=DTCM + 2050 + offset, a2=length)
    machine.write(DTCM + offset, DATA)
    machine.run()
    copied = DATA[: length * bits // 8].tobytes()
    assert machine.read_bytes(DTCM + 2049 + offset, 40) == (b"\0" + copied).ljust(40, b"\0")


def near_the_end(instruction, **registers):
    """Three halfwords and one more byte are left in the DTCM."""
    machine = prepare(f"vsetivli x0, 8, e16, m1, tu, mu; {instruction}", a0=DTCM_END - 7, a1=2, **registers)
    machine.write(DTCM_END - 7, np.array([11, 12, 13], np.uint16))
    return machine, machine.run()


@pytest.mark.parametrize(
    "instruction", ["vle16.v v4, (a0)", "vlse16.v v4, (a0), a1", "vluxei8.v v4, (a0), v2", "vl1re16.v v4, (a0)"]
)
def test_a_load_that_faults_part_way_sets_vstart(instruction):
    machine, result = near_the_end(instruction, v2=np.arange(0, 16, 2, dtype=np.uint8), v4=np.full(8, 7, np.uint16))
    assert [machine.registers[name] for name in ("mcause", "mtval", "vstart")] == [LOAD_FAULT, DTCM_END - 1, 3]
    assert elements(machine, 4, np.uint16) == [11, 12, 13, 7, 7, 7, 7, 7]
    assert "2-byte load from 0x17fff" in result.diagnostics[0].message


def test_a_store_that_faults_part_way_has_stored_the_earlier_elements():
    machine, _ = near_the_end("vse16.v v4, (a0)", v4=np.full(8, 0x0707, np.uint16))
    assert [machine.registers[name] for name in ("mcause", "vstart")] == [STORE_FAULT, 3]
    assert machine.read_bytes(DTCM_END - 7, 7) == b"\7" * 6 + b"\0"


def test_vstart_counts_segments():
    machine, _ = near_the_end("vlseg2e16.v v4, (a0)")
    assert [machine.registers[name] for name in ("mcause", "vstart")] == [LOAD_FAULT, 1]


def test_a_store_to_the_itcm_faults():
    machine = prepare("vsetivli x0, 3, e8, m1, ta, ma; vse8.v v1, (a0)", a0=0x100)
    assert "read-only" in machine.run().diagnostics[0].message


def test_a_handler_can_resume_a_faulted_load():
    source = """
        la t0, handler; csrw mtvec, t0
        vsetivli x0, 4, e8, m1, tu, mu
        vle8.v v4, (a0)
        mpause
    handler:
        addi a0, a0, -4
        mret
    """
    machine = prepare(source, a0=DTCM_END - 2)
    machine.write(DTCM_END - 4, DATA[:4])
    assert machine.run().ok
    assert (elements(machine, 4, np.uint8)[:5], machine.registers["vstart"]) == ([3, 4, 1, 2, 0], 0)


def test_masked_off_elements_do_not_fault():
    assert near_the_end("vle16.v v4, (a0), v0.t", v0=mask(1, 0, 1))[1].ok


@pytest.mark.parametrize(("instruction", "vl", "loaded"), [("vle16ff.v", 3, [11, 12, 13]), ("vlseg2e16ff.v", 1, [11])])
def test_fault_only_first_trims_vl(instruction, vl, loaded):
    machine, result = near_the_end(f"{instruction} v4, (a0)")
    assert (result.ok, machine.registers["vl"], machine.registers["vstart"]) == (True, vl, 0)
    assert elements(machine, 4, np.uint16)[:vl] == loaded


def test_fault_only_first_traps_on_element_zero_alone():
    source = "vsetivli x0, 8, e8, m1, ta, ma; vle8ff.v v4, (a0), v0.t"
    machine = prepare(source, a0=DTCM_END, v0=mask(1, 1))
    assert (machine.run().status, machine.registers["mcause"], machine.registers["vl"]) == ("fault", LOAD_FAULT, 8)
    assert run(source, a0=DTCM_END, v0=mask(0, 0, 1)).registers["vl"] == 2


@pytest.mark.parametrize(
    ("instruction", "offsets"),
    [("vlse8.v v2, (a0), a1, v0.t", [0, -3, -6]), ("vluxei8.v v2, (a0), v2, v0.t", [5, 200, 1])],
)
def test_timing_gets_every_address_below_vl(instruction, offsets):
    base = DTCM + 64
    registers = {"a0": base, "a1": -3, "v0": mask(1, 0, 1), "v2": np.array([5, 200, 1], np.uint8)}
    state = run(f"vsetivli x0, 3, e8, m1, ta, ma; {instruction}", **registers).hart.vector
    assert (state.base_address, list(state.addresses)[:3]) == (base, [base + offset for offset in offsets])
