"""Helpers that tests share: `from tests.support import ...`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from coralsim.cli import main

ROOT = Path(__file__).absolute().parent.parent
CORPUS = ROOT / "tests" / "corpus"


def unavailable(reason):
    """Skip the test. CI has everything, so there it fails."""
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def shared_path(name):
    """A file or folder of the reference material beside the checkout."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        unavailable(f"../shared/{name} is not there")
    return path


def outside_program(name):
    """The path of a program on PATH. A versioned name such as clang-19 wins, as the plain one may be too old."""
    for candidate in (*(f"{name}-{version}" for version in range(30, 16, -1)), name):
        if path := shutil.which(candidate):
            return path
    unavailable(f"{name} is not on PATH")


def run_cli(*arguments, stdin=None):
    """Run the command line in this process. The result has `exit_code`, `stdout` and `stderr`."""
    return CliRunner().invoke(main, [str(argument) for argument in arguments], input=stdin, catch_exceptions=False)


def cli_command(*arguments):
    """The command that runs the command line in a process of its own."""
    return [sys.executable, "-m", "coralsim", *map(str, arguments)]


def run_cli_process(*arguments, **options):
    """Run the command line in a process of its own, where `run_cli` will not do."""
    return subprocess.run(cli_command(*arguments), **{"capture_output": True, "text": True, "timeout": 120, **options})
