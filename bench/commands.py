"""Warden's own commands: three short ones beside a bare interpreter, and a review in a large project."""

import os
from functools import partial

from bench import measure, trees
from tests.user import User
from warden.audit import chain

CONTRACT = """\
name: release
checks:
  - {type: file_exists, path: [README.rst, "docs/releases/5.*.txt"]}
  - {type: file_absent, path: "django/*.orig"}
  - {type: regex_present, path: django/__init__.py, pattern: '^VERSION = '}
  - {type: regex_absent, path: "django/http/*.py", pattern: 'breakpoint\\('}
"""
LOG_LINES, EDITED = 1_000_000, 10


def write_log(user: User) -> None:
    previous = chain.NO_HASH
    with user.write(f"~/.local/state/warden/audit/{chain.CURRENT}", "").open("wb") as log:
        for number in range(1, LOG_LINES + 1):
            entry = {"v": chain.VERSION, "seq": number, "time": "2025-01-01T00:00:00.000Z", "session": "old"}
            entry |= {"event": "decision", "verdict": "allow", "paths": [f"file{number}"], "prev": previous}
            line, previous = chain.seal(entry)
            log.write(line)


def short_commands() -> None:
    user = trees.user_with("django")
    write_log(user)
    user.write("contract.yaml", CONTRACT)

    def warden(expect: str, *arguments: str) -> measure.Job:
        return partial(trees.timed, user, [trees.WARDEN, *arguments], expect)

    jobs = {
        "python": partial(trees.timed, user, [trees.PYTHON, "-c", "pass"]),
        "log": warden(f"file{LOG_LINES}", "log"),
        "verify": warden("regex_absent", "verify"),
        "explain a command": warden("ask", "policy", "explain", "--", "git status && rm -rf build"),
        "explain a path": warden("ask", "policy", "explain", "--effect", "write", "--path", ".git/hooks/x"),
    }
    title = (
        f"`log` of {LOG_LINES:,} lines, `verify` and `policy explain` (target: under 10 bare interpreters)"
    )
    measure.report(title, measure.interleave(jobs, 15), ours="python")


def review_and_apply(user: User) -> float:
    """The edits are staged first, off the clock."""
    mark = os.urandom(4).hex()
    edit = f"for file in libcpp/*.cc; do echo {mark} >>$file; ((++n == {EDITED})) && break; done"
    trees.timed(user, [trees.WARDEN, "agent", "--", "bash", "-c", edit])
    elapsed = trees.timed(user, [trees.WARDEN, "diff"], mark)
    elapsed += trees.timed(user, [trees.WARDEN, "apply", "--yes"])
    assert len(user.outside(f"grep -l {mark} libcpp/*.cc").stdout.split()) == EDITED
    return elapsed


def main() -> None:
    short_commands()
    large, small = trees.user_with("gcc"), trees.user_with(None)
    small.outside(f"cp -a {large.project}/libcpp .")
    small.commit()
    sizes = {f"{len(user.git('ls-files').splitlines()):,} files": user for user in (small, large)}
    samples = measure.interleave({size: partial(review_and_apply, user) for size, user in sizes.items()}, 9)
    title = f"Review and apply of {EDITED} files (target: no slower in the large project)"
    measure.report(title, samples, ours=next(iter(sizes)))


if __name__ == "__main__":
    main()
