"""`coralsim init`. The tutorial's test runs the C project that it starts."""

import runpy
import sys

import pytest

from tests.support import run_cli


@pytest.fixture
def nothing_installed(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "ziglang", None)


@pytest.mark.slow
def test_the_assembly_project_passes_with_no_compiler(nothing_installed, tmp_path):
    result = run_cli("init", tmp_path / "new" / "my project", "--assembly")
    assert result.exit_code == 0 and "clang" not in result.stdout and f"cd '{tmp_path}/new/my project'" in result.stdout
    assert run_cli("run", tmp_path / "new" / "my project" / "shell.s", "--check").exit_code == 0
    module = runpy.run_path(tmp_path / "new" / "my project" / "test_shell.py")
    tests = [test for name, test in module.items() if name.startswith("test_")]
    assert len(tests) == 4
    for test in tests:
        test()


def test_it_says_what_is_missing(nothing_installed, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    result = run_cli("init", tmp_path, "--examples")
    assert result.exit_code == 0 and "pip install pytest hypothesis" in result.stdout and "ziglang" in result.stdout
    assert {"gemm_serial.c", "gemm_kernel.h", "tile_loop.s"} <= {path.name for path in tmp_path.glob("examples/*")}


def test_it_overwrites_nothing_and_then_writes_nothing(tmp_path):
    (tmp_path / "shell.c").write_text("mine")
    result = run_cli("init", tmp_path)
    assert result.exit_code == 2 and "shell.c" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert run_cli("init", tmp_path / "shell.c").exit_code == 2
