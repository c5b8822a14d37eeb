import json

import pytest

from coralsim.machine import Machine
from tests.support import CORPUS

NAMES = [program["name"] for program in json.loads((CORPUS / "index.json").read_text())]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_each_program_gives_its_recorded_output(name):
    machine = Machine(functional=True)
    machine.load(CORPUS / f"{name}.elf")
    assert machine.run().ok
    assert machine.read_bytes("out", 2048) == (CORPUS / f"{name}.out").read_bytes()
