"""Notes each ref's value before and after the program changes it, and keeps copies of the index.

It also sees a linked worktree's git folder, which is outside the project and of which no file is kept.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial

from warden import git
from warden.base.folders import within
from warden.changes.recording.live_log import Log, Moved
from warden.changes.recording.tracker import Tracker
from warden.changes.ref_moves import BRANCH, INDEX, STASH, RefMove
from warden.changes.tree import Stamp, copy_range, stamp_of
from warden.git import GitError, objects, refs
from warden.git.paths import git_folder_of

INDEXES = "indexes"  # In the session's folder.
_WATCHED = re.compile(r"/(?=(?:logs/)?(?:(?i:HEAD)$|refs/)|packed-refs$|index$)")


class RefWatch:
    """Its methods are called under the recorder's lock."""

    def __init__(self, root: str, session: str, log: Log, tracker: Tracker) -> None:
        self._tracker = tracker
        self._root, self._session, self._log = root, session, log
        self._under_way: dict[str, Callable[[], Iterator[RefMove]]] = {}
        self._indexes: dict[str, tuple[RefMove, Stamp | None]] = {}  # By git folder: as the program left it.
        self._copies = 0

    def before(self, *paths: str) -> None:
        for path in paths:
            if _WATCHED.search(path) and not path.endswith(".lock") and (folder := self._folder_of(path)):
                self._before(folder, path)

    def _before(self, folder: str, path: str) -> None:
        name = re.sub(r"(?i)^((?:logs/)?)head$", r"\1HEAD", path[len(folder) + 1 :])  # As it may be stored.
        if name == INDEX:
            self._before_index(folder)
        elif name == "packed-refs":
            self._under_way[path] = partial(_repacked, folder, refs.packed_text(folder))
        elif name == "logs/refs/stash":
            self._under_way[path] = partial(_stashed, folder, refs.stashes(folder))
        elif name.startswith("logs/"):
            self._under_way[path] = partial(_logged, folder, name)
        elif name == "HEAD":
            old = refs.value_of(folder, name), refs.tip_of(folder)
            self._under_way[path] = partial(self._head_moved, folder, *old)
        elif _is_followed(name) and folder == refs.common_of(folder):
            self._under_way[path] = partial(_moved, folder, name, refs.value_of(folder, name))

    def after(self, path: str) -> None:
        if ending := self._under_way.pop(path, None):
            for move in ending():
                move.folder = move.folder.removeprefix(f"{self._root}/")
                move.id, move.checkpoint = -1 - len(self._log.moves), len(self._log.checkpoints)
                move.last_span = self._tracker.last_id
                self._log.note(Moved(move))

    def _head_moved(self, folder: str, old: str, old_tip: str) -> Iterator[RefMove]:
        """Git writes a branch's files before it moves HEAD. Later changes to them get spans of their own."""
        for move in _moved(folder, "HEAD", old):
            if "/" in move.old + move.new and move.tip != old_tip:
                move.old_tip = old_tip
                self._tracker.end_spans()
            yield move

    @cached_property
    def _outside(self) -> str:
        repository = git.at(self._root)
        return repository.common if repository else self._root

    def _folder_of(self, path: str) -> str:
        if git_folder_of(path) is None if within(path, self._root) else not within(path, self._outside):
            return ""
        for folder in (path[: found.start()] for found in _WATCHED.finditer(path)):
            if os.path.isdir(f"{folder}/objects") or os.path.isfile(f"{folder}/commondir"):
                return "" if os.path.isdir(f"{refs.common_of(folder)}/reftable") else folder
        return ""

    def _before_index(self, folder: str) -> None:
        """Changes in a row at one commit and checkpoint are one move, so that few copies are kept."""
        stamp, tip = _stamp(f"{folder}/{INDEX}"), refs.tip_of(folder)
        last, left = self._indexes.get(folder, (None, None))
        now = len(self._log.checkpoints), tip
        if last and left == stamp and (not last.id or (last.checkpoint, last.tip) == now):
            move = last
        else:
            old = last.new if last and last.id and left == stamp else self._copy(folder, self._new_name())
            move = RefMove(folder, INDEX, old, self._new_name())
            self._indexes[folder] = move, stamp
        move.tip = tip
        self._under_way[f"{folder}/{INDEX}"] = partial(self._after_index, folder, move, stamp)

    def _after_index(self, folder: str, move: RefMove, before: Stamp | None) -> Iterator[RefMove]:
        stamp = _stamp(f"{folder}/{INDEX}")
        if stamp != before:  # Its inode alone will not do: written twice, it may have the old number again.
            self._copy(folder, move.new)
            self._indexes[folder] = move, stamp
            if not move.id:
                yield move

    def _new_name(self) -> str:
        self._copies += 1
        return f"{INDEXES}/{self._copies}"

    def _copy(self, folder: str, name: str) -> str:
        """An empty copy stands for no index. With no copy, undo leaves what is staged."""
        path = f"{self._session}/{name}"
        with contextlib.suppress(OSError, GitError):
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
            with open(f"{path}.new", "wb", 0) as copy:
                if os.path.lexists(f"{folder}/{INDEX}"):
                    with objects.open_regular(f"{folder}/{INDEX}") as file:
                        size = os.fstat(file.fileno()).st_size
                        copy.truncate(size)
                        copy_range(file.fileno(), copy.fileno(), 0, size)
            os.rename(f"{path}.new", path)
        return name


def _stamp(path: str) -> Stamp | None:
    try:
        return stamp_of(os.lstat(path))
    except OSError:
        return None


def _is_followed(name: str) -> bool:
    return name != "refs/stash" and refs.is_name(name)


def _moved(folder: str, name: str, old: str) -> Iterator[RefMove]:
    if (new := refs.value_of(folder, name)) != old:
        yield _described(folder, name, old, new)


def _described(folder: str, name: str, old: str, new: str) -> RefMove:
    move = RefMove(folder, name, old, new, mark=refs.last_mark(folder, name))
    if name == "HEAD":
        move.tip = refs.tip_of(folder)
    elif name.startswith(BRANCH):
        move.is_checked_out = any(refs.value_of(each, "HEAD") == name for each in refs.checkouts(folder))
    return move


def _repacked(folder: str, before: bytes) -> Iterator[RefMove]:
    differing = set(before.split(b"\n")) ^ set((after := refs.packed_text(folder)).split(b"\n"))
    names = [name for name in refs.packed(b"\n".join(differing)) if _is_followed(name)]
    if names := [name for name in names if not refs.loose(folder, name)]:
        old, new = refs.packed(before), refs.packed(after)
        for name in sorted(names):
            yield _described(folder, name, old.get(name, ""), new.get(name, ""))


def _stashed(folder: str, before: list[str]) -> Iterator[RefMove]:
    after = refs.stashes(folder)
    for place, line in reversed(list(enumerate(before))):
        if line not in after:
            yield RefMove(folder, STASH + line, line.split()[0], "", place=place)
    for place, line in enumerate(after):
        if line not in before:
            yield RefMove(folder, STASH + line, "", line.split()[0], place=place)


def _logged(folder: str, name: str) -> Iterator[RefMove]:
    """The program's lines are marked, so that any other line shows that someone else has moved the ref."""
    if mark := refs.last_mark(folder, name.removeprefix("logs/")):
        yield RefMove(folder, name, "", "", mark=mark)
