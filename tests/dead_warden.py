"""`tests/run --dead-warden`: a test of the tests. Each is run with a Warden that exits 125 at once.

A test that fails has noticed, and is reported as passed. One that starts this Warden and still passes
cannot tell a guard from a crash, and is reported as failed. One that never starts Warden is skipped,
and is not even run if it is marked `control` or `in_process`.
"""

import os
import tempfile
from pathlib import Path

import pytest

from tests import hook, terminal

STARTED = Path(tempfile.gettempdir(), f"dead-warden-{os.getpid()}")
DIE = f"""
import os
open({str(STARTED)!r}, "w").close()
os.write(2, b"warden: dead on purpose\\n")
os._exit(125)
"""
# Each test here is about a guard, so one that does not start Warden must be marked.
GUARD_FOLDERS = ("boundary", "day", "fuse", "trust")


def is_marked_to_start_none(item):
    return any(map(item.get_closest_marker, ("control", "in_process")))


def pytest_configure(config):
    # Nearly every test fails. Quoting the source of each is slow, and can crash the parser of Python 3.11.
    config.option.tbstyle = "line"
    hook.before_import("warden.cli", DIE)
    terminal.PATIENCE = 2  # Whatever a test waits for will not come.


def pytest_collection_modifyitems(items):
    """Only a test that has a scratch folder can have a `User`, and so start Warden."""
    items[:] = [item for item in items if "tmp_path_factory" in item.fixturenames]
    items[:] = [item for item in items if not is_marked_to_start_none(item)]
    for item in items:
        item.add_marker(pytest.mark.timeout(10), append=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    STARTED.unlink(missing_ok=True)
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped or (report.passed and call.when != "call"):
        return report
    if report.failed and (STARTED.exists() or call.when != "call"):
        report.outcome, report.longrepr = "passed", None
        if call.when == "setup":  # Or pytest would go on to call the test, without its fixtures.
            _skip(report, item, "a fixture noticed")
    elif STARTED.exists():
        report.outcome, report.longrepr = "failed", "This test passes with a Warden that does nothing."
    elif report.passed and item.path.parent.name in GUARD_FOLDERS:
        report.outcome, report.longrepr = "failed", "This test starts no Warden, and is not marked so."
    else:
        _skip(report, item, "starts no Warden")
    return report


def _skip(report, item, reason):
    report.outcome, report.longrepr = "skipped", (str(item.path), 0, reason)
