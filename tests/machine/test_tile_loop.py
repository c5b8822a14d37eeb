import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

from coralsim import Machine
from tests.engines.guests import timings
from tests.support import ROOT, run_cli, shared_path


@cache
def program(*defines):
    return Machine().load(ROOT / "asm" / "tile_loop.s", defines=dict.fromkeys(defines, 1))


def run_and_compare(machine):
    result = machine.run()
    assert result.ok
    a = machine.read("a", np.int8, (8, 16, 32)).astype(np.int32)
    b = machine.read("b", np.int8, (8, 32, 16)).astype(np.int32)
    expected = np.clip((a @ b + machine.read("bias", np.int32) + 256) >> 9, 0, 127)
    assert len(np.unique(expected)) > 100
    np.testing.assert_array_equal(machine.read("out", np.int8, (8, 16, 16)), expected)
    return result


def test_the_second_buffer_hides_the_transfers():
    results = []
    for defines in ((), ("SERIAL",)):
        machine = Machine()
        machine.load(program(*defines))
        results.append(run_and_compare(machine))
    overlapped, serial = results
    assert serial.cycles - overlapped.cycles > 0.75 * serial.dma_busy_cycles


@pytest.mark.slow
@settings(max_examples=20)
@given(timings)
def test_the_result_is_the_same_under_any_timing(timing):
    machine = Machine({**timing, "dram.latency": timing["dram.latency"] ** 2})
    machine.load(program())
    run_and_compare(machine)


@pytest.mark.slow
def test_the_articles_listing_passes_its_check(tmp_path):
    launcher = tmp_path / "coralsim"
    launcher.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m coralsim "$@"\n')
    launcher.chmod(0o755)
    environment = {**os.environ, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    check = subprocess.run([sys.executable, shared_path("tile-loop/check.py")], env=environment, capture_output=True)
    assert check.returncode == 0, check.stderr


@pytest.mark.slow
def test_every_pitfall_program_passes():
    programs = sorted(Path(shared_path("pitfalls")).glob("*.s"))
    statuses = {path.name: json.loads(run_cli("run", path, "--json").stdout)["status"] for path in programs}
    assert set(statuses.values()) == {"halted"}, statuses
