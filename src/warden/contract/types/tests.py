"""A test suite, judged test by test. An exit code alone is too easy to get by running nothing."""

import os
import shlex
from collections import Counter
from fnmatch import fnmatchcase

from msgspec import field

from warden.contract import junit
from warden.contract.context import Context
from warden.contract.engine import SAME
from warden.contract.model import Check, Seconds, Text, Texts, clip, count, listed, require_inside, some
from warden.contract.process import Ran, ending
from warden.contract.registry import register
from warden.contract.tree import Folders


class Tests(Check, kw_only=True):
    run: Text = "pytest --continue-on-collection-errors"
    report: Texts = field(default_factory=list)
    expect: Texts = field(default_factory=list)
    allow_skipped: Texts = field(default_factory=list)
    allow_missing: Texts = field(default_factory=list)
    timeout: Seconds = 1800

    def validate(self) -> None:
        require_inside("report", self.report)


def _run(check: Tests, context: Context) -> tuple[Ran, list[junit.Case] | None]:
    """The run, and its cases. None if it wrote no report: one that was there before does not count."""
    workshop = context.workshop()
    name = f"{os.urandom(8).hex()}.xml"
    path = os.path.join(workshop.scratch_inside, name)
    quoted = f'"{path}"' if os.name == "nt" else shlex.quote(path)
    told = check.report or "{report}" in check.run
    options = f"{os.environ.get('PYTEST_ADDOPTS', '')} --junitxml={shlex.quote(path)}"
    stale = _stamps(workshop.tree(), check.report)
    env = {} if told else {"PYTEST_ADDOPTS": options}
    ran = context.run(check.run.replace("{report}", quoted), timeout=check.timeout, env=env)
    tree = workshop.tree() if check.report else Folders([workshop.scratch])
    fresh = [path for path, stamp in _stamps(tree, check.report or name).items() if stale.get(path) != stamp]
    reports = {path: data for path in fresh if (data := tree.read(path)).strip()}
    cases = [case for path, data in reports.items() for case in junit.read(data)]
    return ran, cases if reports else None


def _stamps(tree: Folders, patterns: str | list[str]) -> dict[str, int]:
    return {path: tree.status(path).st_mtime_ns for path in tree.files(patterns)}


def _remember(check: Tests, context: Context) -> list[junit.Case]:
    return _run(check, context)[1] or []


@register("tests", keys=Tests, runs_code=True, remember=_remember)
def tests(check: Tests, context: Context) -> tuple[bool, str]:
    """Every test in a JUnit report passes, and none has vanished or is newly skipped."""
    ran, cases = _run(check, context)
    end = ending(ran, check.timeout)
    if cases is None:
        hint = "have `run` write JUnit XML to {report}, or name its files in `report`"
        return False, f"the tests wrote no report ({end})\n{ran.output or hint}"
    before = cases if context.start == SAME else context.start or []
    problems = _problems(check, cases, before, context.since)
    passed = sum(case.status == "passed" for case in cases)
    if problems:
        return False, f"{passed} of {count(len(cases), 'test')} passed\n{some(problems)}"
    if ran.exit_code != 0 or not passed:
        return False, f"{count(passed, 'test')} passed, {end}\n{ran.output}".strip()
    skipped = f", {len(cases) - passed} skipped" if passed < len(cases) else ""
    alone = "" if before else "; there is no earlier run to compare with"
    return True, f"{count(passed, 'test')} passed{skipped}{alone}"


def _matches(test: str, patterns: str | list[str]) -> bool:
    return any(test == pattern or fnmatchcase(test, pattern) for pattern in listed(patterns))


def _problems(check: Tests, cases: list[junit.Case], before: list[junit.Case], since: str) -> list[str]:
    problems = [f"{case.id} failed: {clip(case.detail, 700)}" for case in cases if case.status == "failed"]
    skipped = Counter(case.id for case in cases if case.status == "skipped")
    skipped -= Counter(case.id for case in before if case.status == "skipped")
    how = "is newly skipped" if before else "is skipped, and is not in allow_skipped"
    problems += [f"{test} {how}" for test in skipped if not _matches(test, check.allow_skipped)]
    gone = Counter(case.id for case in before if not case.whole_file) - Counter(case.id for case in cases)
    problems += [
        f"{test} has vanished since {since}" for test in gone if not _matches(test, check.allow_missing)
    ]
    passed = [case.id for case in cases if case.status == "passed"]
    unmet = [
        pattern for pattern in listed(check.expect) if not any(_matches(test, pattern) for test in passed)
    ]
    return problems + [f"no test that matches {pattern} passed" for pattern in unmet]
