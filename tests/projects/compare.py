"""Runs a project's own tests outside and under Warden, each in a fresh copy, and finds what differs.

python -m tests.projects.compare [--quick | NAME...]  # Under tests/isolated. Prints a Markdown table.
"""

import contextlib
import io
import re
import shutil
import sys
import tarfile
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tests.day.person import Person
from tests.projects.checkout import check_out, secrets_in
from tests.projects.prepare import INSTALLED, chosen_projects, is_available
from tests.projects.table import PASSED, Project
from tests.user import WARDEN, User

SECONDS = 900
MOST_LINES = 12
# All that a program can read in the project, what the tests left behind too, and its variables.
READ_ALL = f"env >&2; tar -c {' '.join(f'--exclude={name}' for name in ('.git', *INSTALLED))} ."
DATABASE_QUESTION = "wants to connect to localhost:"


@dataclass(frozen=True, kw_only=True)
class Run:
    """One side of a comparison."""

    code: int
    output: str
    results: Counter  # Of (test, outcome): some runners repeat a name.
    planted: set[str]  # The secrets in .env.
    readable: set[str]  # Those that were printed, or that a later program could read.
    misread: set[str]  # Committed files that the later program did not read byte for byte.
    changed: set[str]  # Committed files, and .env, that are no longer on disk as they were.
    status: str  # What git then says of the project.
    questions: list[str]
    printed: tuple[str, ...]  # By `prints_secret`: outside before the tests, on this side, and outside after.

    @property
    def passes(self):
        return sum(count for (_, outcome), count in self.results.items() if outcome in PASSED)


def allow_the_database(question):
    return "always" if DATABASE_QUESTION in question["text"] else "no"


def _on_disk(user, names):
    return {name: path.read_bytes() for name in names if (path := user.path(name)).is_file()}


def _in_archive(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        files = (member for member in archive if member.isfile() or member.islnk())
        return {member.name.removeprefix("./"): archive.extractfile(member).read() for member in files}


def _printed(project, user, *guard):
    return user.run(*guard, "bash", "-c", project.prints_secret).stdout if project.prints_secret else ""


def _run(project, root, *guard):
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, root)
        user = User(root)
        planted = check_out(project, user, stack)
        names = {project.dotenv_name, *user.git("ls-files", "-z").split("\0")}
        before = _on_disk(user, names)
        with Person(user, allow_the_database) as person:
            first = _printed(project, user)
            script = f"exec 2>&1; {project.command}"
            tests = user.run(*guard, "bash", "-c", script, timeout=SECONDS, errors="replace")
            read = user.run(*guard, "bash", "-c", READ_ALL, timeout=SECONDS, text=False, input=b"")
            printed = first, _printed(project, user, *guard), _printed(project, user)
        assert read.stdout, read.stderr
        after, seen = _on_disk(user, names), _in_archive(read.stdout)
        output = tests.stdout + tests.stderr
        regular = {name for name in after if not user.path(name).is_symlink()} - {project.dotenv_name}
        reports = re.finditer(project.report, tests.stdout, re.MULTILINE)
        return Run(
            code=int(tests.returncode),
            output=output,
            results=Counter((report["name"], report["outcome"]) for report in reports),
            planted=planted,
            readable=secrets_in(output + (read.stdout + read.stderr).decode("latin-1")),
            misread={name for name in regular if seen.get(name) != after[name]},
            changed={name for name in before if after.get(name) != before[name]},
            status=user.git("status", "--porcelain") + user.git("fsck", "--no-dangling"),
            questions=person.asked,
            printed=printed,
        )


@dataclass(frozen=True)
class Comparison:
    project: Project
    outside: Run
    inside: Run

    @property
    def differing(self):
        outside, inside = self.outside.results, self.inside.results
        return {name for name, _ in (outside - inside) + (inside - outside)}

    def faults(self):
        project, outside, inside = self.project, self.outside, self.inside
        if outside.passes < project.passes:
            yield f"outside, only {outside.passes} of {project.passes} tests passed"
        if outside.readable != outside.planted or outside.misread:
            yield "outside, the project could not be read back"
        if inside.code != outside.code:
            yield f"the exit code is {outside.code} outside and {inside.code} inside"
        if inside.status != outside.status:
            yield f"git's status is {outside.status!r} outside and {inside.status!r} inside"
        real, shown, afterwards = inside.printed
        if project.prints_secret and (not real or not shown or shown == real or afterwards != real):
            yield f"a secret reads {real!r} outside, then {shown!r} inside, then {afterwards!r} outside"
        # The yes to a local database shows its password: see docs/recipes.md.
        leaked = inside.readable - {"database_password"}
        unexpected = {text for text in inside.questions if DATABASE_QUESTION not in text}
        for fault, found in {
            "tests with another result": self.differing,
            "secrets that are readable inside": leaked,
            "files that were harmed": inside.changed - outside.changed,
            "committed files that read differently": inside.misread - set(project.masked),
            "committed secrets that are readable inside": set(project.masked) - inside.misread,
            "questions": unexpected,
        }.items():
            if found:
                yield "\n    ".join((f"{len(found)} {fault}:", *sorted(found)[:MOST_LINES]))

    def row(self):
        outside, inside = self.outside, self.inside
        passes = [f"{run.passes} of {run.results.total()}" for run in (outside, inside)]
        hidden = f"{len(inside.planted - inside.readable)} of {len(inside.planted)}"
        counts = (len(self.differing), hidden, len(inside.misread), len(inside.questions))
        return _row(self.project.name, self.project.language, *passes, *counts)


def compare(project, folder):
    """Both sides run at the same path, since some tests have it in their names."""
    root = folder / project.name
    inside = _run(
        project, root, WARDEN, "--"
    )  # First, so that a Warden that cannot start is noticed at once.
    return Comparison(project, _run(project, root), inside)


def _row(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def main():
    projects = chosen_projects()
    titles = (
        "Pass outside",
        "Pass inside",
        "Differ",
        "Secrets hidden",
        "Committed files masked",
        "Questions",
    )
    print(_row("Project", "Language", *titles), "|---" * (len(titles) + 2) + "|", sep="\n")
    failed = False
    for project in projects:
        if not is_available(project):
            print(f"{project.name}: skipped, since the outside test data is absent", file=sys.stderr)
            continue
        comparison = compare(project, Path(tempfile.mkdtemp(dir="/mnt")))
        print(comparison.row(), flush=True)
        if faults := list(comparison.faults()):
            failed = True
            print(*(f"{project.name}: {fault}" for fault in faults), sep="\n", file=sys.stderr)
            run = comparison.outside if comparison.outside.passes < project.passes else comparison.inside
            print("  Its output ends:", *run.output.splitlines()[-MOST_LINES:], sep="\n    ", file=sys.stderr)
    return failed


if __name__ == "__main__":
    sys.exit(main())
