"""Follow docs/tutorial.md in an empty folder: write its files, run its commands, and compare what they print."""

import os
import re
import subprocess
import sys

import pytest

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
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_ADDOPTS": f"--confcutdir={tmp_path}"}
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
