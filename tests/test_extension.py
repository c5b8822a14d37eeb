"""An extension that is missing or older than its source is noticed, and never imported."""

import os
import runpy
import shutil
import subprocess
import sys
from importlib.machinery import EXTENSION_SUFFIXES

import pytest

from coralsim._extension import PACKAGE, STAMP, source_digest


@pytest.mark.parametrize(
    ("stamp", "has_extension", "reason"),
    [(None, False, "was not built"), (source_digest(), False, "was not built"), ("older", True, "source changed")],
)
def test_the_source_runs_and_says_why(tmp_path, stamp, has_extension, reason):
    package = shutil.copytree(PACKAGE, tmp_path / "coralsim", ignore=shutil.ignore_patterns("*.so", "*.pyd", STAMP))
    if stamp:
        (package / STAMP).write_text(stamp)
    if has_extension:
        (package / f"events{EXTENSION_SUFFIXES[0]}").write_text("importing this would fail")
    (tmp_path / "halt.s").write_text("mpause")
    environment = {key: value for key, value in os.environ.items() if key != "CORALSIM_UNCOMPILED"}
    command = [sys.executable, "-m", "coralsim", "run", "halt.s"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "running uncompiled" in result.stderr and reason in result.stderr


@pytest.mark.parametrize("name", ["isa/row.py", "isa/operands.py", "core/hart.py", "core/__init__.py"])
def test_the_digest_covers_what_mypyc_bakes_in(tmp_path, name):
    package = shutil.copytree(PACKAGE, tmp_path / "coralsim", ignore=shutil.ignore_patterns("*.so", "*.pyc"))
    digest = runpy.run_path(package / "_extension.py")["source_digest"]
    before = digest()
    (package / name).write_bytes((package / name).read_bytes() + b"\n")
    assert before == source_digest() != digest()
