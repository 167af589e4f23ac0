from tests.hardware.fixtures import *  # noqa: F403
