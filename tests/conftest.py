import signal

import pytest
from hypothesis import HealthCheck, settings

from coralsim import CoralsimError
from coralsim.toolchain import find_compiler
from tests.support import unavailable

# A shell ignores Ctrl-C in its background jobs, and the tests that send it would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def compiler():
    try:
        return find_compiler()
    except CoralsimError as error:
        unavailable(str(error))
