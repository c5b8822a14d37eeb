"""For `make sanitize`. It keeps the sanitizer from the programs that tests start, since QEMU cannot run under it."""

import os

import pytest

import coralsim


def pytest_configure():
    if coralsim._UNCOMPILED_BECAUSE:
        pytest.exit(f"nothing would be sanitized, because {coralsim._UNCOMPILED_BECAUSE}")
    del os.environ["LD_PRELOAD"]
    # Without the sanitizer, a Python that a test starts could not load this extension.
    os.environ["CORALSIM_UNCOMPILED"] = "1"
    # Capstone asks for this, and AddressSanitizer refuses it.
    os.RTLD_DEEPBIND = 0
