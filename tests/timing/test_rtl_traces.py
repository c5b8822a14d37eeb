"""Every corpus program dispatches each instruction in the cycle in which the RTL does."""

import gzip
import json

import pytest

from tests.support import CORPUS
from tests.timing.programs import dispatch_trace, loaded

INDEX = json.loads((CORPUS / "index.json").read_text())
# A sample is enough to show that the uncompiled model agrees.
PROGRAMS = [
    pytest.param(row, id=row["name"], marks=[pytest.mark.slow] if number % 8 else [])
    for number, row in enumerate(INDEX)
]


@pytest.mark.parametrize("memo", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["memo", "plain"])
@pytest.mark.parametrize("row", PROGRAMS)
def test_trace_equals_the_rtl(row, memo):
    machine = loaded(CORPUS / f"{row['name']}.elf", {"dram.latency": row["dram_latency"]}, memo)
    expected = gzip.decompress((CORPUS / f"{row['name']}.dispatch.gz").read_bytes()).decode().splitlines()
    assert dispatch_trace(machine) == expected
    assert machine.cycles == row["cycles"]
