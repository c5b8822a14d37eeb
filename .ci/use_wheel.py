"""`adopt WHEEL` puts a wheel's extension into this checkout. `try WHEEL` uses the wheel as a new user would."""

import os
import pty
import subprocess
import sys
import tempfile
import tomllib
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).absolute().parent.parent
JOBS = ("model --example tiny", "gemm 40 40 40", "init project", "run project/shell.c", "profile project/shell.c -q")


def adopt(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(ROOT, [name for name in archive.namelist() if name.endswith((".so", ".digest"))])


def try_out(wheel: Path) -> None:
    """Outside the checkout, and with the lowest version of each dependency that pyproject.toml allows."""
    allowed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lowest = [each.split(",")[0].replace(">=", "==") for each in allowed]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        venv.create("venv", symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", "venv/bin/python", "--disable-pip-version-check", "--quiet"]
        subprocess.run([*pip, "install", "--no-compile", wheel, *lowest], check=True)
        is_compiled = "import coralsim; raise SystemExit(coralsim._UNCOMPILED_BECAUSE)"
        subprocess.run(["venv/bin/python", "-c", is_compiled], check=True)
        for job in JOBS:
            subprocess.run(["venv/bin/coralsim", *job.split()], check=True, stdout=subprocess.DEVNULL)
        debug_at_a_terminal()


def debug_at_a_terminal() -> None:
    terminal, inner = pty.openpty()
    command = ["venv/bin/coralsim", "debug", "project/shell.c"]
    with subprocess.Popen(command, stdin=inner, stdout=inner, env={**os.environ, "XDG_STATE_HOME": "."}) as debugger:
        os.close(inner)
        for awaited, typed in (b"coralsim)", b"print 6 * 7\r"), (b"= 42", b""), (b"coralsim)", b"quit\r"):
            shown = b""
            while awaited not in shown:
                shown += os.read(terminal, 1)
            os.write(terminal, typed)
        if debugger.wait(60):
            sys.exit("the debugger failed")


if __name__ == "__main__":
    {"adopt": adopt, "try": try_out}[sys.argv[1]](Path(sys.argv[2]).absolute())
