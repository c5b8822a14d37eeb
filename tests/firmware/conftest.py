import pytest

from coralsim import CoralsimError
from coralsim.toolchain import find_compiler
from tests.support import unavailable


@pytest.fixture(scope="session")
def compiler():
    try:
        return find_compiler()
    except CoralsimError as error:
        unavailable(str(error))
