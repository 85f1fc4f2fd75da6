import os
import sys

import pytest
from hypothesis import settings

from tests import dead_warden, launches, measured_warden, no_skips
from tests.user import User

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--dead-warden", action="store_true", help="fail each test that passes with no Warden")
    parser.addoption("--coverage", action="store_true", help="report what no test runs in src/warden")


def pytest_configure(config):
    if config.option.dead_warden:
        config.pluginmanager.register(dead_warden)
    elif os.environ.get("CI"):
        config.pluginmanager.register(no_skips)
    if config.option.coverage:
        config.pluginmanager.register(measured_warden)


def pytest_sessionstart():
    if os.environ.get("HOME") != "/mnt/home" and not (sys.platform == "darwin" and os.environ.get("CI")):
        pytest.exit("run the tests with tests/run, which gives them a scratch home and network", 2)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    launches.pending.clear()
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    yield
    if launches.pending and dead_warden.is_marked_to_start_none(item):
        pytest.fail(
            "This test starts Warden, but its mark keeps it out of the dead-Warden run.", pytrace=False
        )
    if faults := [fault for launch in launches.pending if (fault := launch.fault())]:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)
