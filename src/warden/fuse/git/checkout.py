"""One work tree in a live session. Git must not take a masked file for an edit, nor commit it."""

import contextlib
import os
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING

from warden.base import atomic, files, folders
from warden.base.messages import printable
from warden.fuse.git.store import ObjectStore
from warden.git import Repository, index, objects
from warden.history import switching
from warden.history.admission import NotCommittable
from warden.history.masked_files import MaskedFiles
from warden.history.visibility import Sight

if TYPE_CHECKING:
    from warden.fuse.view import View

_MOST_SUSPECTS = 500  # Past this many written files, asking git which of them count is quicker.
_ONLY_LOOK = ("status", "diff")
_TAKE_NO_FILES = (
    *("blame", "branch", "cat-file", "check-ignore", "config", "describe", "for-each-ref", "grep", "log"),
    *("ls-files", "ls-tree", "merge-base", "remote", "rev-list", "rev-parse", "shortlog", "show", "show-ref"),
    "symbolic-ref",
)
_TAKE_FILES = ("add", "commit", "stash")


class Checkout:
    """Gives git a private index that skips masked files, and carries its changes to the real one."""

    def __init__(
        self,
        repository: Repository,
        *,
        store: ObjectStore,
        sight: Sight,
        view: "View",
        folder: str,
        notice_name: str,
        tell: Callable[[str], None],
    ) -> None:
        self.repository = repository
        self.store = store
        self.index = f"{folder}/index"
        self.suspects: set[str] = set()  # Paths that were written or masked since the last command.
        self.surveyed = False  # Whether the files that differ from the index have been examined.
        self._named = False
        self._survey = MaskedFiles(repository, sight)
        self._sight = sight
        self._view = view
        self._folder = folder
        self._notice_name = notice_name  # A settings file in the git folder, which git includes.
        self._tell = tell
        self._base: index.Entries | None = None  # The real index, as the private one last agreed with it.
        self._marks: set[str] = set()
        self._real: object = None  # The real index's signature when it was copied.
        self._writers: set[int] = set()
        self._switch: tuple[int, int] | None = None  # A command that may check files out, and when it began.
        self._notice: bytes | None = None

    @property
    def history_top(self) -> str:
        return self.store.history.repository.top

    def follow(self, repository: Repository) -> None:
        """A worktree may have been moved, or removed and another given its name."""
        if repository != self.repository:
            self.repository = repository
            self._start_over()

    def end(self) -> None:
        """Git has emptied a worktree's record, but where it met the private index, the real one is left."""
        real = f"{self.repository.folder}/index"
        if self._base is not None and os.path.lexists(real):
            if keeper := self._view.keeper:
                keeper.before_remove(real)
            with files.folder_beneath("/", self.repository.folder) as folder:
                os.unlink("index", dir_fd=folder)
            if keeper:
                keeper.after(real)
        self._start_over()

    def _start_over(self) -> None:
        self._survey = MaskedFiles(self.repository, self._sight)
        self._named = self.surveyed = False
        self._real = object()
        self._notice = self._notice and b""

    def wants_survey(self, pid: int) -> bool:
        """Many programs read HEAD, to name the branch. One that also reads the index may commit."""
        return not self.surveyed and not _subcommand(pid)

    def suspect(self, path: str) -> None:
        if len(self.suspects) <= _MOST_SUSPECTS:
            self.suspects.add(path)

    def prepare(self, pid: int, at_index: bool = False) -> None:
        """A git command is starting, or another program is looking into the git folder."""
        survey, command = self._survey, _subcommand(pid)
        # Files that were made outside are not announced, so look again before git takes any.
        self.surveyed &= command not in _TAKE_FILES
        self._catch_up(thorough=at_index or command not in ("", *_ONLY_LOOK, *_TAKE_NO_FILES))
        marks, untracked, edited = survey.marks(), survey.untracked(), survey.edited()
        self._writers = {other for other in self._writers if _is_running(other)}
        if command not in ("", *_ONLY_LOOK, *_TAKE_NO_FILES):
            self._writers.add(pid)
        self._announce(edited | (untracked & survey.takeable) if command in _TAKE_FILES else set())
        if command in _ONLY_LOOK and not self._writers:  # It commits nothing, so it may see what is so.
            marks, untracked = marks - edited, set()
        self.store.excluded[self.repository.top] = untracked
        self.store.exclude()
        switches = command in switching.COMMANDS
        if switches and not (self._switch and self._switch[0] in self._writers):
            self._switch = pid, switching.now()
        if marks or self._base is not None or self.store.private:
            self._derive(marks, marks - edited if switches else set())

    def _catch_up(self, thorough: bool) -> None:
        survey, store = self._survey, self.store
        suspects, self.suspects = self.suspects, set()
        if store.is_behind() or not self._named or len(suspects) > _MOST_SUSPECTS:
            survey.by_name()
            self._named, self.surveyed, suspects = True, False, set()
        if thorough and not self.surveyed:
            survey.differing()
            self.surveyed = True
        survey.examine(os.path.relpath(path, self.repository.top) for path in suspects)
        store.catch_up()  # Last, since the survey learns values.
        survey.examine(survey.tracked.among(store.history.paths() - survey.altered))

    def _derive(self, marks: set[str], replaceable: set[str]) -> None:
        signature = objects.signature(f"{self.repository.folder}/index")
        current = (
            self._base is not None and not replaceable and (signature, marks) == (self._real, self._marks)
        )
        if current or os.path.exists(f"{self.index}.lock"):  # With a lock, this is a git that a git started.
            return
        first = self._base is None
        folders.private(self._folder)
        self._base = index.derive(self.repository, f"{self._folder}/next", marks)
        clean = self._survey.tracked.among(replaceable)
        switching.show_as_unchanged(self.repository, f"{self._folder}/next", clean, self._sight)
        os.replace(f"{self._folder}/next", self.index)
        self._real, self._marks = signature, marks
        if first:
            for name in ("index", "index.lock"):
                self.store.route(self.repository.folder, name, self._folder)
        self._view.doubt(f"{self.repository.folder}/index")

    def receive(self, source: str) -> None:
        """Git is about to replace the private index: make the same change in the real one."""
        assert self._base is not None
        repository, file = self.repository, f"{self._folder}/arriving"
        objects.copy(source, file)
        entries = index.read(repository, file)
        removed, added = index.difference(self._base.rows, entries.rows)
        marks = set(map(os.fsencode, self._marks))
        if not marks <= entries.skipped:
            self._real = None
        if not removed and not added:
            return
        intentions = index.intended(repository, file, added)
        arriving = index.blobs(added)
        self.store.object_check.check_entries(repository, arriving)
        blobs = [(entry.id, entry.path) for entry in arriving]
        self._require_no_filtered(blobs, marks)
        self._complete_switch(blobs)
        real = f"{repository.folder}/index"
        if keeper := self._view.keeper:
            (keeper.before_remove if os.path.exists(real) else keeper.before_write)(real)
        sparse = entries.skipped - (marks - self._base.skipped)
        index.change(repository, removed, added, sparse & set(map(index.path_of, added)), intentions)
        if keeper:
            keeper.after(real)
        self._base = index.Entries(entries.rows, sparse)

    def _complete_switch(self, blobs: list[tuple[str, bytes]]) -> None:
        history = self.store.history
        if self._switch and _is_running(self._switch[0]):
            for id, name in ((id, os.fsdecode(path)) for id, path in blobs if id in history.hidden):
                switching.complete(self.repository, name, id, self._switch[1], history, self._sight)
                if keeper := self._view.keeper:
                    keeper.after(f"{self.repository.top}/{name}")

    def versions(self, path: str, text: bytes) -> list[bytes]:
        return switching.versions(self.store.history, os.path.relpath(path, self.repository.top), text)

    def _require_no_filtered(self, blobs: list[tuple[str, bytes]], marks: set[bytes]) -> None:
        for id, path in blobs:
            if path in marks and self._survey.is_as_shown(os.fsdecode(path), id):
                raise NotCommittable(f"{os.fsdecode(path)} as it is shown inside")

    def _announce(self, names: set[str]) -> None:
        """Git has no setting that prints a line, but it shows what its file monitor writes to stderr."""
        text = b""
        if names:
            listed = ", ".join(sorted(names)[:10]) + ", ..." * (len(names) > 10)
            message = printable(f"git leaves out {listed}: hidden values cannot be committed from inside")
            self._tell(message)
            script = f"printf '%s\\n' {shlex.quote(f'warden: {message}')} >&2; false"
            quoted = script.replace("\\", "\\\\").replace('"', '\\"')
            text = f'[core]\nfsmonitorHookVersion = 2\nfsmonitor = "{quoted}"\n'.encode()
        if text != (self._notice or b""):
            atomic.write(f"{self._folder}/{self._notice_name}", text)
            if self._notice is None:
                self.store.route(self.repository.folder, self._notice_name, self._folder)
            self._view.doubt(f"{self.repository.folder}/{self._notice_name}")
            self._notice = text


def _subcommand(pid: int) -> str:
    """Which git command a process is. It can lie, and gains nothing by it: what git stores is checked."""
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            program, *words = os.fsdecode(file.read(1 << 16)).split("\0")
    except OSError:
        return ""
    rest = iter(words if os.path.basename(program) == "git" else ())
    for word in rest:
        if word in ("-c", "-C", "--git-dir", "--work-tree"):
            next(rest, None)
        elif not word.startswith("-"):
            return word
    return ""


def _is_running(pid: int) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
        return bool(file.read(1))
    return False
