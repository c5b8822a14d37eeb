"""The tools ask `Machine` and its `inspect`. Only what puts an observer inside the core may hold the core's parts."""

import re

from coralsim._extension import PACKAGE

PARTS = re.compile(r"(?<!coralsim\.)machine\.(execution|hart|memory|engines|pipeline|decoder)\b")
INSIDERS = {
    "check/checker.py",
    "debug/control/points.py",
    "debug/replay/outlook.py",
    "debug/replay/timeline.py",
    "profile/session.py",
}


def test_few_modules_hold_the_parts_of_a_machine():
    modules = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    holders = {name for name, path in modules.items() if PARTS.search(path.read_text(encoding="utf-8"))}
    assert {name for name in holders if not name.startswith("machine/")} == INSIDERS
