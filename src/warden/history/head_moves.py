"""Each move of a checkout's HEAD that a program made, by whatever means. Such a move commits nothing.

Before a change to a file that decides what HEAD is, a note is stored of what it was. So a kill loses
nothing, and the user's own commits, made in between, are still told apart.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterator

from msgspec import Struct

from warden import git
from warden.base import folders, locks, state
from warden.base.small_files import read_or_empty
from warden.git import GitError, Repository
from warden.git.repository import settings
from warden.secrets import ledger

_GIT_NAMED = r"(?i)\.(?:git|bare)(?:/|$)"
_REFS = r"(?i)/(?:refs(?=/heads(?:/|$)|$)|reftable(?=/|$))"
_ID = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"


class Move(Struct, frozen=True):
    top: str
    old: str  # Empty where there was no commit.
    new: str


class _Change(Struct, frozen=True):
    """A change to a git folder that is under way."""

    process: int
    path: str
    folder: str
    heads: dict[str, str]  # By checkout, before the change.

    def moves(self) -> list[Move]:
        now = _heads(self.folder)
        return [
            Move(top, self.heads.get(top, ""), id) for top, id in now.items() if id != self.heads.get(top)
        ]


class _Record(Struct):
    version: int = 1
    under_way: list[_Change] = []
    moves: list[Move] = []  # Whose files have yet to be looked at.


def git_folders_decided_by(path: str) -> list[str]:
    """The git folders, if they are any, whose HEAD can change with this entry. Runs before every change."""
    if not re.search(_GIT_NAMED, path) or path.endswith(".lock"):
        return []
    found = [path[: refs.start()] for refs in re.finditer(_REFS, path)]
    if path.lower().endswith(("/head", "/packed-refs", "/config", "/gitdir", "/commondir")):
        found.append(os.path.dirname(path))
    if path.lower().endswith("/.git"):
        found.append(path)
    return [folder for folder in found if not _is_reflogs(folder)]


def _is_reflogs(folder: str) -> bool:
    return folder.endswith("/logs") or "/logs/refs/" in folder


def head_of(repository: Repository) -> str:
    """The commit that is checked out. Nothing, if it could change with no file of the above changing."""
    watched = all(re.search(_GIT_NAMED, each) and not _is_reflogs(each) for each in repository.folders)
    if not (watched and _is_reached_directly(repository)):
        return ""
    head = _text(f"{repository.folder}/HEAD")
    if os.path.isdir(f"{repository.common}/reftable"):
        with contextlib.suppress(GitError):
            head = git.run(repository, "rev-parse", "-q", "--verify", "HEAD", ok=(0, 1)).decode().strip()
    elif head.startswith("ref: refs/heads/") and not head.endswith(".lock"):
        name = head.removeprefix("ref: ")
        if not _is_direct(repository.common, name) or ".." in name:
            return ""
        head = _text(f"{repository.common}/{name}") or _packed(repository, name)
    return head if re.fullmatch(_ID, head) else ""


def _text(path: str) -> str:
    return os.fsdecode(read_or_empty(path, 8192)).strip().replace("\0", "")


def _packed(repository: Repository, name: str) -> str:
    refs = read_or_empty(f"{repository.common}/packed-refs", 1 << 30)
    end = refs.find(b" %b\n" % os.fsencode(name))
    return os.fsdecode(refs[refs.rfind(b"\n", 0, end) + 1 : end]) if end > 0 else ""


def _is_direct(folder: str, pointer: str) -> bool:
    path = os.path.join(folder, pointer)
    return os.path.realpath(path) == os.path.normpath(path)


def _is_reached_directly(repository: Repository) -> bool:
    """A symbolic link on the way could be turned to another repository unnoticed."""
    top, folder = repository.top, repository.folder
    if folder == f"{top}/.git":
        return True
    back = _text(f"{folder}/gitdir") or dict(settings(f"{folder}/config")).get("core.worktree", "")
    return (
        bool(back)
        and _is_direct(top, ".git")
        and _is_direct(top, _text(f"{top}/.git").removeprefix("gitdir: "))
        and _is_direct(folder, back)
        and _is_direct(folder, _text(f"{folder}/commondir"))
    )


def _heads(folder: str) -> dict[str, str]:
    """The commit of each checkout that depends on a git folder, or on a `.git` file."""
    repository = git.repository_of(folder)
    tops = {os.path.dirname(folder), repository.top, *git.worktrees(repository).values()}
    found = (git.at(os.path.realpath(top)) for top in tops if top)
    return {each.top: id for each in found if each and (id := head_of(each))}


def _path() -> str:
    return f"{ledger.folder()}/moves.json"


def _load() -> _Record:
    return state.read(_path(), _Record, if_damaged=ledger.IF_DAMAGED)


@contextlib.contextmanager
def _changing() -> Iterator[_Record]:
    with locks.on_folder(folders.private(ledger.folder())):
        record = _load()
        yield record
        state.write(_path(), record)


def begin(path: str) -> None:
    """The program is about to change `path`, which decides a HEAD."""
    with _changing() as record:
        for folder in git_folders_decided_by(path):
            record.under_way.append(_Change(os.getpid(), path, folder, _heads(folder)))


def end(paths: set[str]) -> set[str]:
    """These changes are over. Gives the checkouts that have moved."""
    with _changing() as record:
        over = [each for each in record.under_way if each.process == os.getpid() and each.path in paths]
        return _conclude(record, over)


def _conclude(record: _Record, over: list[_Change]) -> set[str]:
    moves = [move for change in over for move in change.moves()]
    record.moves = list(dict.fromkeys([*record.moves, *moves]))
    record.under_way = [each for each in record.under_way if each not in over]
    return {move.top for move in moves}


@contextlib.contextmanager
def landing(repository_folders: list[str]) -> Iterator[None]:
    """Warden is about to move these HEADs on a program's behalf."""
    paths = {f"{folder}/HEAD" for folder in repository_folders}
    for path in paths:
        begin(path)
    try:
        yield
    finally:
        end(paths)


def waiting(top: str) -> list[Move]:
    """The moves of a checkout that have not been dealt with, oldest first. Some may still be under way."""
    record = _load()
    if any(map(_is_abandoned, record.under_way)):
        with _changing() as record:
            _conclude(record, list(filter(_is_abandoned, record.under_way)))
    moves = [*record.moves, *(move for change in record.under_way for move in change.moves())]
    return [move for move in moves if move.top == top]


def forget(moves: list[Move]) -> None:
    with _changing() as record:
        left = (move for move in record.moves if move not in moves)
        record.moves = [move for move in left if os.path.lexists(move.top) or _may_turn_up(move.top)]


def _is_abandoned(change: _Change) -> bool:
    return not _is_alive(change.process) and not _may_turn_up(change.folder)


def _may_turn_up(path: str) -> bool:
    """Whether it is missing along with its project, which may only have been renamed."""
    return not all(map(os.path.isdir, folders.guarded_around(path)))


def note_rename(renamed: Callable[[str], str]) -> None:
    """A folder has a new path, under which the moves of its checkouts count too."""
    if not os.path.exists(_path()):
        return
    with _changing() as record:
        moves = (Move(renamed(move.top), move.old, move.new) for move in record.moves)
        record.moves = list(dict.fromkeys([*record.moves, *moves]))
        for change in list(record.under_way):
            heads = {renamed(top): id for top, id in change.heads.items()}
            twin = _Change(change.process, change.path, renamed(change.folder), heads)
            if twin not in record.under_way:
                record.under_way.append(twin)


def _is_alive(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError:
        return False
    return True
