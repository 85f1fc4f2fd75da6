"""The quick part of tests/projects/run, and proof that its comparison can fail."""

from dataclasses import replace

import pytest

from tests.projects.compare import compare
from tests.projects.table import BY_NAME, QUICK, steps


@pytest.mark.parametrize("name", QUICK)
def test_a_real_project_has_the_same_results_inside(name, tmp_path):
    comparison = compare(BY_NAME[name], tmp_path)
    faults = "\n".join(comparison.faults())
    assert not faults, f"{faults}\n{comparison.inside.output[-3000:]}"


def test_the_comparison_notices_each_kind_of_fault(tmp_path):
    command = steps(same="true", differs="grep -q 'REDIS_URL=.*REDACTED' .env && echo >>index.js")
    project = replace(BY_NAME["public-encrypt"], command=command, passes=2, masked=("package.json",))
    comparison = compare(project, tmp_path)
    assert list(comparison.faults()) == [
        "outside, only 1 of 2 tests passed",
        "git's status is '' outside and ' M index.js\\n' inside",
        "1 tests with another result:\n    differs",
        "1 files that were harmed:\n    index.js",
        "1 committed secrets that are readable inside:\n    package.json",
    ]
    unguarded = replace(comparison, inside=comparison.outside)
    assert any(fault.startswith("7 secrets that are readable inside") for fault in unguarded.faults())
