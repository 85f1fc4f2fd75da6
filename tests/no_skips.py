"""In CI a skip is a failure, since a tool that failed to install would else take its tests away unseen."""

import re

import pytest

# What no set-up can provide: another platform, and the test data that is kept outside the checkout.
UNAVOIDABLE = re.compile(r"needs Linux|this kernel|x86-64|the outside (test )?data is absent")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


def _fail_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        if not UNAVOIDABLE.search(reason):
            report.outcome, report.longrepr = "failed", f"{reason}\nIn CI, tests/setup must provide this."
    return report
