"""A first contract that fits the project. Nothing of the project is run to write it."""

import json
import os
import re
import shlex

from warden.base.errors import WardenError
from warden.contract.python import notation
from warden.contract.python.source import parse
from warden.contract.tree import Folders, Tree

_PYTHON_TESTS = ["**/test_*.py", "**/*_test.py"]
_PYTEST_SETTINGS = [
    *("**/conftest.py", "**/pytest.ini", "**/.pytest.ini", "**/pytest.toml", "**/.pytest.toml"),
    *("pyproject.toml", "setup.cfg", "tox.ini", "pytest.py", "sitecustomize.py", "usercustomize.py"),
]
_NODE_TESTS = ["**/*.test.*", "**/*.spec.*", "**/__tests__"]
_NODE_SETTINGS = ["package.json", "jest.config.*", "vitest.config.*", ".mocharc.*"]
_NODE_REPORTERS = {
    r"\bvitest\b": "{test} --run --reporter=junit --outputFile={report}",
    r"\bmocha\b": "{test} --reporter xunit --reporter-option output={report}",
    r"\bnode\b.* --test\b": (
        'NODE_OPTIONS="--test-reporter=junit --test-reporter-destination={report}" {test}'
    ),
}
_LOCKS = {"pnpm-lock.yaml": "pnpm test", "yarn.lock": "yarn test", "bun.lock": "bun run test"}
# A file that marks the kind of project; its command, its JUnit reports, and what its tests are made of.
_OTHERS: list[tuple[str, str, str, list[str]]] = [
    ("Cargo.toml", "cargo test", "", ["tests"]),
    ("go.mod", "go test ./...", "", ["**/*_test.go"]),
    ("pom.xml", "mvn -q test", "**/surefire-reports/TEST-*.xml", ["**/src/test", "**/pom.xml"]),
    (
        "gradlew",
        "./gradlew cleanTest test",
        "**/test-results/test/*.xml",
        ["**/src/test", "**/build.gradle*"],
    ),
]


def _entry(name: str, kind: str, comment: str = "", **keys: str | list[str]) -> str:
    lines = [f"  - name: {name}", f"    type: {kind}"]
    for key, value in keys.items():
        lines += (
            [f"    {key}:", *(f"      - {_quoted(item)}" for item in value)]
            if isinstance(value, list)
            else []
        )
        lines += [f"    {key}: {_quoted(value)}"] if isinstance(value, str) and value else []
    return "\n".join(lines + ([f"    # {comment}"] if comment else []))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _text(tree: Tree, path: str) -> str:
    try:
        return tree.text(path)
    except WardenError:
        return ""


def write(workdir: str) -> str:
    tree = Folders([workdir])
    checks, protected = [], []
    for found in (_python(tree), _node(tree), *(_other(tree, *row) for row in _OTHERS)):
        if found:
            checks.append(found[0])
            protected += found[1]
    if not checks and re.search(r"^test:", _text(tree, "Makefile"), re.MULTILINE):
        checks, protected = [_entry("make test", "command", run="make test")], ["Makefile"]
    if checks:
        protected = [*(name for name in ("tests", "test") if tree.kind(name)), *protected]
        hint = "To let the agent add tests, list them in a check of their own, with allow_new: true."
        checks.insert(
            0, _entry("tests are untouched", "unchanged", hint, path=list(dict.fromkeys(protected)))
        )
    if modules := _with_examples(tree):
        checks.append(_entry("examples hold", "python_examples", path=modules))
    if not checks:
        hint = "No tests were found. Replace this with what the task must produce."
        checks = [_entry("readme exists", "file_exists", hint, path="README*")]
    head = "# What acceptable work means. See `warden verify --help` and `warden types`."
    return f"{head}\nname: {_quoted(os.path.basename(workdir))}\nchecks:\n" + "\n\n".join(checks) + "\n"


def _python(tree: Tree) -> tuple[str, list[str]] | None:
    if not tree.files(_PYTHON_TESTS):
        return None
    # Not `python -m pytest`, which would import a pytest.py of the project's.
    own = (f"{folder}/bin/pytest" for folder in (".venv", "venv") if tree.kind(folder) == "folder")
    run = [next((path for path in own if tree.glob(path)), "pytest"), "--continue-on-collection-errors"]
    if not any(
        "pythonpath" in _text(tree, name) for name in ("pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini")
    ):
        run += ["-o", "pythonpath=. src" if tree.kind("src") else "pythonpath=."]
    return _entry("Python tests pass", "tests", run=shlex.join(run)), _PYTHON_TESTS + _PYTEST_SETTINGS


def _node(tree: Tree) -> tuple[str, list[str]] | None:
    try:
        script = str(json.loads(_text(tree, "package.json"))["scripts"]["test"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    if "no test specified" in script:
        return None
    test = next((command for lock, command in _LOCKS.items() if tree.kind(lock)), "npm test --")
    run = next((line for pattern, line in _NODE_REPORTERS.items() if re.search(pattern, script)), "")
    hint = "" if run else "With a JUnit reporter, `type: tests` also catches skipped and vanished tests."
    run = (run or "{test}").replace("{test}", test).removesuffix(" --")
    return _entry(
        "Node tests pass", "command" if hint else "tests", hint, run=run
    ), _NODE_TESTS + _NODE_SETTINGS


def _other(tree: Tree, marker: str, run: str, report: str, tests: list[str]) -> tuple[str, list[str]] | None:
    if not tree.kind(marker):
        return None
    return _entry(run, "tests" if report else "command", run=run, report=report), tests


def _with_examples(tree: Tree) -> list[str]:
    tests, modules = set(tree.files(_PYTHON_TESTS)), []
    for path in tree.files(
        ["*.py", "src/**/*.py", *(f"{os.path.dirname(init)}/**/*.py" for init in tree.glob("*/__init__.py"))]
    ):
        try:
            scripts = [] if path in tests else notation.in_module(parse(tree.read(path), path))
        except WardenError:
            continue
        if any(example.expects != "runs" for script in scripts for example in script):
            modules.append(path)
    return modules
