"""The core's way to SRAM and DRAM, on the SoC and on upstream's later cores."""

import pytest

from coralsim import Machine
from coralsim.config import Config, load_config

LOADS = """li a0, {address}; li t0, {size}; vsetvli zero, t0, e8, m8, ta, ma
.rept {count}
{access} v8, (a0)
.endr
mpause"""
FAR_CODE = "la t0, far; jr t0\n.section .extdata\nfar: mpause"


def run(source, preset="chip", settings=None):
    machine = Machine(preset, settings)
    machine.load(source)
    return machine.run()


def cycles_each(settings, address=0x80000000, size=128, access="vle8.v"):
    few, many = (
        run(LOADS.format(address=address, size=size, access=access, count=count), settings=settings) for count in (8, 9)
    )
    return many.cycles - few.cycles


def test_the_core_sees_sram_at_a_latency_of_two():
    assert cycles_each({}, address=0x20000000) == cycles_each({"dram.latency": 2})


@pytest.mark.parametrize(("reads", "round_trips", "followers"), [(2, 4, 1), (4, 2, 3), (8, 1, 7), (64, 1, 7)])
def test_the_reads_of_one_load_overlap(reads, round_trips, followers):
    round_trip = 20 + 2
    beside_the_bus = cycles_each({}) - 8 * round_trip
    overlapped = cycles_each({"lsu.outstanding_reads": reads})
    assert overlapped - beside_the_bus == round_trips * round_trip + followers


@pytest.mark.parametrize("case", [{"size": 16}, {"access": "vse8.v"}])
def test_single_reads_and_stores_gain_nothing(case):
    assert cycles_each({"lsu.outstanding_reads": 8}, **case) == cycles_each({}, **case)


def test_overlapping_is_named_as_an_assumption():
    source = LOADS.format(address=0x80000000, size=128, access="vle8.v", count=1)
    assert "outstanding reads" in run(source, settings={"lsu.outstanding_reads": 8}).assumptions
    assert "outstanding reads" not in run(source).assumptions


def test_the_production_core_has_small_tcms_and_fetches_only_from_one():
    config = Config("chip-vme-prod")
    assert config.has("Zvt") and (config.itcm.size, config.dtcm.start, config.dtcm.size) == (8192, 0x100000, 131072)
    assert run(FAR_CODE, "chip-vme").ok
    refused = run(FAR_CODE, "chip-vme-prod")
    assert refused.status == "fault" and "only in its ITCM" in refused.reason


def test_a_machine_file_keeps_the_new_settings(tmp_path):
    config = Config("chip-vme-prod", {"core.revision": "later", "core.outer_fetch": True, "zvt.version": 0.3})
    (tmp_path / "later.toml").write_text(config.to_toml())
    assert load_config(tmp_path / "later.toml") == config


def test_a_slide_by_an_offset_that_wraps_takes_the_cycles_of_the_rtl():
    source = """li s1, 0x10000; li a4, -1; vsetivli zero, 6, e32, m2, tu, mu
        vmv.v.i v8, 1; vmv.v.i v16, 2; vslideup.vx v8, v16, a4; vse32.v v8, (s1); mpause"""
    assert run(source).cycles == 25
    for width, cycles in ("e8", 20), ("e16", 20), ("e32", 24):
        source = f"vsetvli t1, zero, {width}, m4, ta, ma; li a0, -1; vslideup.vx v4, v8, a0; csrr t0, vxsat; mpause"
        assert run(source).cycles == cycles
