"""Writing a contract, and reading its verdict, as a user would."""

import json

import yaml

from warden import evaluate, load_contract

CALCULATOR = "def add(a, b):\n    return a + b\n"
BROKEN = "def add(a, b):\n    return a - b\n"
TESTS = """\
from calc import add

def test_small():
    assert add(1, 2) == 3

def test_zero():
    assert add(0, 0) == 0
"""
PYTEST = "pytest --disable-plugin-autoload --continue-on-collection-errors -o pythonpath=."
SECRET = "hunter2-" + "q8Zr5LmX0vTb3KdW"


def check(type, **keys):
    return {"type": type, **keys}


def write(user, *checks):
    return user.write(
        "contract.yaml", yaml.safe_dump({"name": "task", "checks": list(checks)}, sort_keys=False)
    )


def verify(user, *flags, **options):
    """Each check's status and evidence, through the command."""
    result = user.warden("verify", "--json", *flags, **options)
    assert result.returncode in (0, 1) and result.stdout, result.stderr
    verdict = json.loads(result.stdout)
    assert verdict["accepted"] == (result.returncode == 0)
    return [(each["status"], each["evidence"]) for each in verdict["checks"]]


def statuses(results):
    return [status for status, _ in results]


def judged(user, *checks):
    """The same in this process and with no sandbox, for the tests' own harmless code."""
    verdict = evaluate(load_contract(write(user, *checks)), user.project, sandbox=False)
    return [(result.status, result.evidence) for result in verdict.results]
