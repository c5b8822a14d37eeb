import pytest

from tests.tuning.grids import LOOP


@pytest.fixture
def loop(tmp_path):
    path = tmp_path / "loop.s"
    path.write_text(LOOP)
    return path
