"""Names the commits that an undo takes back or leaves, and those of a checkpoint."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec import Struct

from warden import git
from warden.audit.fields import Scrub, loggable
from warden.changes.ref_moves import BRANCH, STASH, RefMove, short
from warden.changes.undoing.rewind import Course, Rewind
from warden.git import GitError, Repository, objects, refs

Hide = Callable[[str], str]
_MOST = 200  # For one ref. A pull can bring any number.
_WIDTH = 100
_DONE = {
    "reverse": "took back",
    "leave": "left",
    "move": "moved",
    "remove": "removed",
    "restore": "restored",
}


class Note(Struct, frozen=True):
    """A line about history. `quote` is a message, which may hold a secret."""

    verb: str
    what: str
    quote: str = ""
    remark: str = ""

    @property
    def done(self) -> str:
        return _DONE[self.verb]

    def text(self, hide: Hide) -> str:
        quote = hide(self.quote) if self.quote else ""
        quote = quote if len(quote) <= _WIDTH else f"{quote[:_WIDTH]}…"
        return " ".join(filter(None, (self.what, quote, self.remark and f"({self.remark})")))


def hidden(scrub: Scrub, text: str) -> str:
    """Without known secrets, keys and credentials, as the audit log would have it."""
    return str(loggable(text, scrub))


def _commits(
    repository: Repository, tips: Iterable[str], known: Iterable[str], env: Mapping[str, str] | None = None
) -> list[tuple[str, str]]:
    """The short id and subject of each commit that only the `tips` reach, newest first.

    A merge stands for the commits that it brought, which may be anyone's.
    """
    wanted, unwanted = ({id for id in ids if re.fullmatch(refs.ID, id)} for ids in (tips, known))
    if not wanted - unwanted:
        return []
    request = objects.lines([*sorted(wanted), *(f"^{id}" for id in unwanted)])
    command = ("rev-list", "--ignore-missing", "--first-parent", "--format=%h %s", "--stdin")
    with contextlib.suppress(GitError):
        lines = git.run(repository, *command, input=request, env=env).decode(errors="replace").split("\n")
        return [(id, subject) for id, _, subject in (line.partition(" ") for line in lines[1::2])]
    return []


def _notes(verb: str, commits: list[tuple[str, str]], remark: str) -> Iterator[Note]:
    kind = "commit " if verb else ""
    yield from (Note(verb, kind + id, subject, remark) for id, subject in commits[:_MOST])
    if len(commits) > _MOST:
        yield Note(verb, f"{len(commits) - _MOST:,} more commits", "", remark)


def of_refs(repository: Repository, rewind: Rewind, where: str, env: Mapping[str, str]) -> Iterator[Note]:
    """`where` goes before each ref's name. A commit is named once, with the first branch that has it."""
    courses = [c for c in rewind.courses.values() if not c.name.startswith(STASH)]
    courses = [c for c in courses if c.moves[0].old != c.now or c.target != c.now]
    listing = git.run(repository, "for-each-ref", "--format=%(refname) %(objectname)") if courses else b""
    now = dict(line.rpartition(" ")[::2] for line in os.fsdecode(listing).split("\n")[:-1])
    now.pop("refs/stash", None)
    after = now | {c.name: c.target for c in courses if c.name.startswith("refs/")}
    named: set[tuple[str, str]] = set()
    for course in sorted(courses, key=lambda course: course.name == "HEAD"):
        name = where + short(course.name)
        if course.target != course.now:
            yield _of_ref(course, where)
            for verb, tip, base, others in (
                ("reverse", course.now, course.target, after),
                ("restore", course.target, course.now, now),
            ):
                known = [base] if base and course.name != "HEAD" else [base, *others.values()]
                commits = _commits(repository, [tip], known, env) if _has_commits(course) else []
                yield from _notes(verb, [commit for commit in commits if commit not in named], f"on {name}")
                named.update(commits)
            shared = (
                [c for c in made_by(repository, course.going, env) if c not in named]
                if not course.target
                else []
            )
            yield from _notes("leave", shared, f"from {name}: another ref has it")
            named.update(shared)
        is_deleted_since = course.moves[-1].new and not course.now
        if course.staying and course.target != course.moves[0].old and not is_deleted_since:
            left = _left_on(repository, course, env)
            yield from _notes(
                "leave", [commit for commit in left if commit not in named], f"on {name}: {course.why}"
            )
            if not left:
                yield Note("leave", where + _with_kind(course.name), "", course.why)


def _has_commits(course: Course) -> bool:
    return course.name == "HEAD" or course.name.startswith(BRANCH)


def _with_kind(name: str) -> str:
    return f"branch {short(name)}" if name.startswith(BRANCH) else short(name)


def _of_ref(course: Course, where: str) -> Note:
    name = where + _with_kind(course.name)
    if not course.target:
        return Note("remove", name)
    if not course.now:
        return Note("restore", f"{name} at {short(course.target)}")
    return Note("move", f"{name} to {short(course.target)}")


def _left_on(repository: Repository, course: Course, env: Mapping[str, str]) -> list[tuple[str, str]]:
    """The program's commits that the ref will still reach."""
    if "/" in course.target or not (made := made_by(repository, course.moves[: course.staying], env)):
        return []
    lost = set(_commits(repository, (move.new for move in course.moves), [course.target], env))
    return [commit for commit in made if commit not in lost]


def of_stashes(rewind: Rewind, where: str) -> Iterator[Note]:
    for course in (each for each in rewind.courses.values() if each.name.startswith(STASH)):
        what, message = f"{where}stash {course.name.removeprefix(STASH)[:7]}", course.name.partition("\t")[2]
        if course.target != course.now:
            yield Note("restore" if course.target else "remove", what, message)
        elif course.staying and course.now == course.moves[-1].new != course.moves[0].old:
            yield Note("leave", what, message, course.why)


def made_by(
    repository: Repository, moves: list[RefMove], env: Mapping[str, str] | None = None
) -> list[tuple[str, str]]:
    """The commits that these moves put on a branch or a detached HEAD, newest first."""
    runs: dict[tuple[str, str], list[list[str]]] = {}  # By ref: where each unbroken run began and ended.
    for move in moves:
        is_commit = move.name.startswith(BRANCH) and (move.old or move.is_checked_out)
        if move.new and (is_commit or (move.name == "HEAD" and "/" not in move.old + move.new)):
            own = runs.setdefault((move.folder, move.name), [])
            if own and own[-1][1] == move.old:
                own[-1][1] = move.new
            else:
                own.append([move.old, move.new])
    pairs = [run for own in runs.values() for run in reversed(own)]
    return list(dict.fromkeys(c for old, new in pairs for c in _commits(repository, [new], [old], env)))


def _made_anywhere(root: str, moves: list[RefMove]) -> list[tuple[str, str]]:
    by_common: dict[str, list[RefMove]] = {}
    for move in moves:
        by_common.setdefault(refs.common_of(os.path.join(root, move.folder)), []).append(move)
    present = {common: own for common, own in by_common.items() if os.path.isfile(f"{common}/HEAD")}
    return [commit for common, own in present.items() for commit in made_by(git.repository_of(common), own)]


def of_moves(root: str, moves: list[RefMove], verb: str = "", remark: str = "") -> list[Note]:
    """The commits that these moves made in any repository, newest first."""
    return list(_notes(verb, _made_anywhere(root, moves), remark))
