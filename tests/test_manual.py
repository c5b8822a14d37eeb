"""The manual's links lead somewhere, and its examples run."""

import re

import pytest

from coralsim import Machine
from coralsim.check import check
from tests.support import ROOT, run_cli

PAGES = [ROOT / "README.md", ROOT / "benchmarks" / "claims" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def blocks(page, language):
    return [text for kind, text in BLOCK.findall((ROOT / page).read_text(encoding="utf-8")) if kind == language]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_shows_what_its_first_example_prints():
    assert run_cli("model", "--example", "tiny").stdout in blocks("README.md", "")


@pytest.mark.parametrize(
    ("page", "symbol", "expected"),
    [("docs/assembler.md", "numbers", b"\2\0\0\0\4\0\0\0"), ("docs/machine.md", "tile", b"\7" * 64)],
)
def test_assembly_examples(page, symbol, expected):
    machine = Machine()
    check(machine)
    machine.load(blocks(page, "asm")[0])
    assert machine.run().ok
    assert machine.read_bytes(symbol, len(expected)) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/python.md", "docs/plugins.md", "docs/profiling.md", "docs/networks.md", "docs/language.md"],
)
def test_python_examples(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    examples = blocks(page, "python")
    assert examples
    for example in examples:
        exec(example, {})
