"""Follow docs/tutorial.md in an empty folder: write its files, run its commands, and compare what they print."""

import os
import re
import subprocess
import sys

import pytest

from coralsim import Machine
from tests.support import ROOT

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
PROGRAMS = f'python() {{ "{sys.executable}" "$@"; }}; coralsim() {{ python -m coralsim "$@"; }}'
# The reader's Hypothesis draws a hundred examples at random. This one is seeded, and quicker.
CONFTEST = """
from hypothesis import settings
settings.register_profile("seeded", derandomize=True, database=None, max_examples=12)
settings.load_profile("seeded")
"""


def pattern_of(shown):
    """`...` is any text. Figures with a comma or a point are measurements, which may differ."""
    text = re.escape(shown).replace(re.escape("...\n"), "(?:.*\n)*?").replace(re.escape("..."), ".*")
    return re.sub(r"\d+(?:,|\\\.)\d+|\d+(?=%)", lambda _: r"[\d,.]+", text)


@pytest.mark.slow
def test_the_tutorial(compiler, tmp_path):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    # Loading plugins would take longer than all the rest.
    options = {"PYTEST_ADDOPTS": f"--confcutdir={tmp_path}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    environment = os.environ | options | {"PYTHONPATH": str(ROOT)}
    folder, transcript = tmp_path, ""
    for language, text in BLOCK.findall((ROOT / "docs" / "tutorial.md").read_text()):
        if language == "c":
            (folder / text.split()[1]).write_text(text)
        for command, shown in COMMAND.findall(text) if language == "console" else ():
            if command.startswith("cd "):
                folder /= command.removeprefix("cd ")
                continue
            script = ["bash", "-c", f"{PROGRAMS}; {command} 2>&1"]
            done = subprocess.run(script, cwd=folder, env=environment, capture_output=True, text=True)
            assert re.fullmatch(pattern_of(shown), done.stdout), f"$ {command}\n{done.stdout}"
            assert (done.returncode != 0) == (" failed" in shown)
            transcript += done.stdout
    serial, overlapped = (int(count.replace(",", "")) for count in re.findall(r"^cycles +(\S+)", transcript, re.M))
    assert overlapped < 0.75 * serial


@pytest.mark.slow
def test_the_examples_in_the_manual(compiler, monkeypatch):
    monkeypatch.chdir(ROOT)
    machine, module = Machine(), {}
    machine.load(BLOCK.search((ROOT / "docs" / "firmware.md").read_text())[2])
    assert machine.run().output == "21\n"
    with_zvt = Machine("chip-vme")
    with_zvt.load(BLOCK.search((ROOT / "docs" / "zvt.md").read_text())[2])
    assert with_zvt.run().exit_code == 0
    exec(BLOCK.search((ROOT / "docs" / "testing.md").read_text())[2], module)
    module["test_gemm"]()
