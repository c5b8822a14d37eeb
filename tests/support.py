"""Helpers that tests share: `from tests.support import ...`."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from click.testing import CliRunner

from coralsim.cli import main

ROOT = Path(__file__).absolute().parent.parent
CORPUS = ROOT / "tests" / "corpus"
OLDEST_LLVM = 19


def unavailable(reason):
    """Skip the test. CI has everything, so there it fails."""
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def shared_path(name):
    """A file or folder of the reference material beside the checkout."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is not there")
    return path


def outside_program(name):
    """The path of a program on PATH. One of LLVM's may have its version in its name, and must know BF16."""
    if not name.startswith(("clang", "llvm-", "ld.lld")):
        return shutil.which(name) or unavailable(f"{name} is not on PATH")
    for candidate in (*(f"{name}-{version}" for version in range(OLDEST_LLVM, 40)), name):
        if (path := shutil.which(candidate)) and _major_version(path) >= OLDEST_LLVM:
            return path
    unavailable(f"{name} {OLDEST_LLVM} or newer is not on PATH")


@cache
def _major_version(path):
    shown = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
    return int(re.search(r"(\d+)\.\d+\.\d+", shown)[1])


def run_cli(*arguments, stdin=None):
    """Run the command line in this process. The result has `exit_code`, `stdout` and `stderr`."""
    return CliRunner().invoke(main, [str(argument) for argument in arguments], input=stdin, catch_exceptions=False)


def cli_command(*arguments):
    """The command that runs the command line in a process of its own."""
    return [sys.executable, "-m", "coralsim", *map(str, arguments)]


def run_cli_process(*arguments, **options):
    """Run the command line in a process of its own, where `run_cli` will not do."""
    return subprocess.run(cli_command(*arguments), **{"capture_output": True, "text": True, "timeout": 120, **options})
