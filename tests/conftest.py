import os
import sys

import pytest
from hypothesis import settings

from tests.user import User

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_sessionstart():
    if os.environ.get("HOME") != "/mnt/home" and not (sys.platform == "darwin" and os.environ.get("CI")):
        pytest.exit("run the tests with tests/run, which gives them a scratch home and network", 2)


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)
