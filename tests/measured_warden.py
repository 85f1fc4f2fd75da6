"""`tests/run --coverage`: the lines and branches of src/warden that no test runs, in any process.

Warden's helper processes ignore PYTHONPATH and are not measured, nor is a Warden inside a sandbox.
"""

import coverage

from tests import hook
from tests.user import CHECKOUT

OPTIONS = {"data_file": "/mnt/coverage/data", "data_suffix": True, "branch": True, "config_file": False}
OPTIONS["source_dirs"] = [str(CHECKOUT / "src/warden")]
MEASURE = f"""
import _thread, sys, threading, coverage

# Coverage follows only the threads that `threading` starts, and the view's is started without it.
def start_measured(function, arguments, start=_thread.start_new_thread):
    def run():
        sys.settrace(threading.gettrace())
        function(*arguments)
    return start(run, ())

_thread.start_new_thread = start_measured
measurement = coverage.Coverage(auto_data=True, **{OPTIONS!r})
measurement.set_option("run:disable_warnings", ["no-data-collected", "already-imported"])
measurement.set_option("run:patch", ["_exit"])
measurement.start()
"""

_own = coverage.Coverage(**OPTIONS)


def pytest_configure():
    hook.before_import("warden", MEASURE)
    _own.start()


def pytest_collection_modifyitems(items):
    """Measuring makes a start heavy, and a Warden that a test installs has no `coverage` to import."""
    items[:] = [item for item in items if item.path.name not in ("test_start.py", "test_installers.py")]


def pytest_sessionfinish():
    _own.stop()
    _own.save()


def pytest_terminal_summary(terminalreporter, config):
    if hasattr(config, "workerinput"):  # One of several workers: the process that started them reports.
        return
    whole = coverage.Coverage(**{**OPTIONS, "data_suffix": None})
    whole.combine()
    whole.report(file=terminalreporter, show_missing=True, skip_covered=True)
