import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.loopback import only_loopback  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def public_data():
    """The folder of public test data, which is not part of the project."""
    if not os.environ.get("PHOTONQRC_TEST_DATA"):
        pytest.skip("PHOTONQRC_TEST_DATA is not set")
    return Path(os.environ["PHOTONQRC_TEST_DATA"])
