"""Names the commits that an undo takes back or leaves, and those of a checkpoint."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec import Struct

from warden import git
from warden.audit.fields import Scrub, loggable
from warden.changes.ref_moves import BRANCH, STASH, RefMove
from warden.changes.rewind import Rewind, short
from warden.git import GitError, Repository, objects, refs

Hide = Callable[[str], str]
_MOST = 200  # For one ref. A pull can bring any number.
_WIDTH = 100
_DONE = {
    "take back": "took back",
    "bring back": "brought back",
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
    """The short id and subject of each commit that only the `tips` reach, newest first."""
    wanted, unwanted = ({id for id in ids if re.fullmatch(refs.ID, id)} for ids in (tips, known))
    if not wanted - unwanted:
        return []
    request = objects.lines([*sorted(wanted), *(f"^{id}" for id in unwanted)])
    command = ("rev-list", "--ignore-missing", "--topo-order", "--format=%h %s", "--stdin")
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
    """`where` goes before each ref's name."""
    courses = [c for c in rewind.courses.values() if c.moves[0].old != c.now or c.target != c.now]
    courses = [course for course in courses if not course.name.startswith(STASH)]
    listing = git.run(repository, "for-each-ref", "--format=%(refname) %(objectname)") if courses else b""
    now = dict(line.rpartition(" ")[::2] for line in os.fsdecode(listing).split("\n")[:-1])
    now = {name: id for name, id in now.items() if name != "refs/stash"}
    after = now | {c.name: c.target for c in courses if c.name.startswith("refs/")}
    for course in courses:
        name = where + short(course.name)
        has_commits = course.name == "HEAD" or course.name.startswith(BRANCH)
        if course.target != course.now:
            if not course.target:
                yield Note("remove", name)
            else:
                yield Note("move" if course.now else "restore", f"{name} to {short(course.target)}")
        if course.target != course.now and has_commits:
            for verb, tip, base, others in (
                ("take back", course.now, course.target, after),
                ("bring back", course.target, course.now, now),
            ):
                known = [base] if base and course.name != "HEAD" else [base, *others.values()]
                yield from _notes(verb, _commits(repository, [tip], known, env), f"on {name}")
        if (
            course.staying
            and course.target != course.moves[0].old
            and (course.now or not course.moves[-1].new)
        ):
            made = made_by(repository, course.moves[: course.staying], env) if has_commits else []
            lost = _commits(repository, (m.new for m in course.moves), [course.target], env) if made else []
            left = [commit for commit in made if commit not in lost and "/" not in course.target]
            yield from _notes("leave", left, f"on {name}: {course.why}")
            if not left:
                yield Note("leave", name, "", course.why)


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
