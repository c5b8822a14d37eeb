"""Follow docs/hardware.md in an empty folder: write its files, run its commands, and compare what they print."""

import re
from pathlib import Path

import pytest

from tests.firmware.test_tutorial import BLOCK, COMMAND
from tests.support import ROOT, run_cli


def shows(printed, shown):
    """Each line is there, in order. `...` is any text, and a measurement or a bound may differ."""
    lines = iter(" ".join(line.split()) for line in printed.splitlines())
    for line in filter("...".__ne__, shown.splitlines()):
        text = re.escape(" ".join(line.split())).replace(re.escape("..."), ".*")
        is_row = line.startswith("  ")
        pattern = re.sub(r"(?<= )(?:[\d,]|\\\.)+|loads|multipliers", r"\\S+", text) if is_row else text
        assert any(re.fullmatch(pattern, each) for each in lines), f"{line}\n{printed}"


@pytest.mark.slow
def test_the_page(compiler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    transcript = ""
    for language, text in BLOCK.findall((ROOT / "docs" / "hardware.md").read_text()):
        if language != "console":
            Path(text.split()[1]).write_text(text)
        for command, shown in COMMAND.findall(text):
            done = run_cli(*command.split()[1:])
            assert done.exit_code == 0, done.output
            shows(done.stdout, shown)
            transcript += done.stdout
    totals = re.findall(r"in all +([\d,]+) +[\d.]+ +([\d,]+) +[\d.]+ +(\d+\.\d\d)$", transcript, re.MULTILINE)
    (quick, plain, gain), (again, smaller, _) = totals
    assert float(gain) > 1 and (again, smaller) == (quick, plain)
