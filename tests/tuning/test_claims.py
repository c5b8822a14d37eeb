import re
import subprocess
import sys

import pytest

from tests.support import ROOT, outside_program

NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")


def figures(page):
    return [float(each.replace(",", "")) for each in NUMBER.findall(page)]


@pytest.mark.slow
def test_the_page_shows_what_the_script_finds(tmp_path):
    outside_program("clang")
    subprocess.run([sys.executable, ROOT / "benchmarks" / "claims", "--output", tmp_path / "claims.md"], check=True)
    found, shown = (
        page.read_text(encoding="utf-8") for page in (tmp_path / "claims.md", ROOT / "benchmarks/claims/README.md")
    )
    assert NUMBER.sub("N", found) == NUMBER.sub("N", shown), "run `make claims`, and see that the text still fits"
    # Some figures come from C, and so depend on the compiler's version.
    assert figures(found) == pytest.approx(figures(shown), rel=0.05, abs=2), "run `make claims`"
