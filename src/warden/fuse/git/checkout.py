"""One work tree in a live session. Git must not take a masked file for an edit, nor commit a placeholder."""

import contextlib
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from warden import git
from warden.base import atomic, files, folders
from warden.base.messages import printable
from warden.base.small_files import read_or_empty
from warden.fuse.git import commands, twins
from warden.fuse.git.store import ObjectStore
from warden.git import Repository, index, objects
from warden.git.trees import TreeEntry
from warden.history import switching
from warden.history.admission import NotCommittable
from warden.history.masked_files import MaskedFiles, Standing
from warden.history.unmasking import Unmasker
from warden.history.visibility import Sight
from warden.redact.model import MAX_PARSED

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
_COMMIT_AND_MOVE = (*switching.SERIES, "commit", "merge")


class Checkout:
    """Gives git a private index, and carries its changes to the real one.

    In it a masked file with no edit is marked assume-unchanged. One with an edit is left for git to find,
    and when git stages its masked text, the real blob's id is put in that text's place.
    """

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
        self.twins: dict[
            int, tuple[str, str]
        ] = {}  # By process: its last commit of masked text, and the twin.
        self._named = False
        self._survey = MaskedFiles(repository, sight)
        self._sight = sight
        self._view = view
        self._folder = folder
        self._notice_name = notice_name  # A settings file in the git folder, which git includes.
        self._tell = tell
        self._base: index.Entries | None = None  # The real index, as the private one last agreed with it.
        self._standing = Standing(set(), {}, {})  # As the private index has it.
        self._committer = 0  # The `git commit -a` for which edits are staged in advance.
        self._real: object = None  # The real index's signature when it was copied.
        self._writers: set[int] = set()
        self._switch: tuple[int, int] | None = None  # A command that may check files out, and when it began.
        self._notice: bytes | None = None
        self._told: dict[str, int] = {}  # Each file that git leaves out, with the process that says so.
        self.restoring: dict[int, str] = {}  # By process: the source of its `git restore`.

    @property
    def has_masked(self) -> bool:
        return bool(self._standing.clean or self._standing.edited)

    @property
    def _unmasker(self) -> Unmasker:
        return Unmasker(self.repository, self.store.history, self._sight)

    def follow(self, repository: Repository) -> None:
        """A worktree may have been moved, or removed and another given its name."""
        if repository != self.repository:
            self.repository = repository
            self._start_over()

    def end(self) -> None:
        """Git has emptied a worktree's record, but where it met the private index, the real one is left."""
        real = f"{self.repository.folder}/index"
        if self._base is not None and os.path.lexists(real):
            with self._replacing(real), files.folder_beneath("/", self.repository.folder) as folder:
                os.unlink("index", dir_fd=folder)
        self._start_over()

    @contextlib.contextmanager
    def _replacing(self, path: str) -> Iterator[None]:
        """Around what may replace or remove a real file for the program, so that undo can take it back."""
        is_real = any(folders.within(path, top) for top in (self.repository.top, self.repository.common))
        if recorder := self._view.recorder if is_real else None:
            recorder.before_remove(path)
        try:
            yield
        finally:
            if recorder:
                recorder.after(path)

    def _start_over(self) -> None:
        self._survey = MaskedFiles(self.repository, self._sight)
        self._named = self.surveyed = False
        self._real = object()
        self._notice = self._notice and b""

    def wants_survey(self, pid: int) -> bool:
        """Many programs read HEAD, to name the branch. One that also reads the index may commit."""
        return not self.surveyed and not commands.subcommand(pid)

    def suspect(self, path: str) -> None:
        if len(self.suspects) <= _MOST_SUSPECTS:
            self.suspects.add(path)

    def prepare(self, pid: int, at_index: bool = False) -> None:
        """A git command is starting, or another program is looking into the git folder."""
        survey, command = self._survey, commands.subcommand(pid)
        # Files that were made outside are not announced, so look again before git takes any.
        self.surveyed &= command not in _TAKE_FILES
        self._catch_up(thorough=at_index or command not in ("", *_ONLY_LOOK, *_TAKE_NO_FILES))
        standing, untracked = survey.standing(), survey.untracked()
        self._writers = {other for other in self._writers if commands.is_running(other)}
        self.twins = {other: pair for other, pair in self.twins.items() if other in self._writers}
        if command not in ("", *_ONLY_LOOK, *_TAKE_NO_FILES):
            self._writers.add(pid)
            if standing.edited:
                self.store.require_private()
        if command in _TAKE_FILES:
            renamed, blocked = self._judge(standing.edited, untracked & survey.takeable)
            untracked -= renamed  # Left out, a rename would be committed as a deletion.
            self._announce(untracked & survey.takeable, blocked, pid)
        else:
            self._announce(set(), {}, pid)
        if command in (*_ONLY_LOOK, "clean") and self._writers <= {pid}:  # It commits nothing.
            untracked = set()
        self.store.excluded[self.repository.top] = untracked
        self.store.exclude()
        switches = command in switching.COMMANDS
        if switches and not (self._switch and self._switch[0] in self._writers):
            self._switch = pid, switching.now()
        self.restoring = {other: each for other, each in self.restoring.items() if other in self._writers}
        if command == "restore" and (source := commands.restores_from(pid)):
            self.restoring[pid] = source
        if standing.edited and commands.commits_all(pid):
            self._committer, self._real = pid, None
        elif self._committer and self._committer not in self._writers:
            self._committer, self._real = 0, None
        if any(standing) or self._base is not None or self.store.private:
            self._derive(standing, switches)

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

    def _derive(self, standing: Standing, switches: bool) -> None:
        repository, file = self.repository, f"{self._folder}/next"
        signature = objects.signature(f"{repository.folder}/index")
        replaceable = switches and bool(standing.clean)
        current = self._base is not None and (signature or (), standing) == (self._real, self._standing)
        if current and not replaceable:
            return
        if os.path.exists(f"{self.index}.lock"):  # This is a git that a git started.
            return
        first = self._base is None
        folders.private(self._folder)
        self._base = index.derive(repository, file, standing.withheld)
        if replaceable:
            self._show_as_unchanged(file, standing.clean)
        else:
            index.assume_unchanged(repository, file, standing.clean)
        if self._committer:
            self._stage_edits(file, standing)
        os.replace(file, self.index)
        # An index with no file has no signature, and must not look like one that is out of date.
        self._real, self._standing = signature or (), standing
        if first:
            for name in ("index", "index.lock"):
                self.store.route(self.repository.folder, name, self._folder)
        self._view.doubt(f"{self.repository.folder}/index")

    def _show_as_unchanged(self, file: str, clean: dict[str, str]) -> None:
        for name in clean:  # A change from outside may not have reached the kernel yet.
            self._view.doubt(f"{self.repository.top}/{name}")
        switching.show_as_unchanged(self.repository, file, clean, self._sight, assume=True)

    def _judge(self, edited: Iterable[str], untracked: set[str]) -> tuple[set[str], dict[str, set[str]]]:
        """The untracked files that are tracked ones renamed, and by reason all that git may not take."""
        unmasker, read = self._unmasker, self._survey.read
        masked = untracked & self._survey.altered
        renamed = {name for name in masked if unmasker.is_renamed(name, read(name) or b"")}
        blocked: dict[str, set[str]] = {}
        for name in (*edited, *renamed):
            real = read(name)
            if reason := "it cannot be read" if real is None else unmasker.objection(name, real):
                blocked.setdefault(reason, set()).add(name)
        return renamed, blocked

    def _committable(self, name: str) -> bytes | None:
        """An edited file's real bytes, if they may be committed."""
        real = self._survey.read(name)
        return real if real is not None and self._unmasker.has_only_committed(name, real) else None

    def _stage_edits(self, file: str, standing: Standing) -> None:
        """`git commit -a` makes its tree from memory, so the index that it reads must have the real blobs."""
        assert self._base is not None
        rows = {}
        for name, row in standing.edited.items():
            if index.path_of(row) in self._base.skipped | self._base.assumed:  # By the user.
                continue
            if (real := self._committable(name)) is not None:
                stored = self._survey.as_git_stores(name, real, index.id_of(row))
                rows[name] = index.with_id(row, self._unmasker.store(name, stored, index.id_of(row)))
        self.store.catch_up()
        index.put(self.repository, file, rows.values())
        index.assume_unchanged(self.repository, file, rows)

    def can_unmask(self, id: str, text: bytes, pid: int) -> bool:
        """Whether a masked blob, whose path git does not tell, stands for a version of a tracked file."""
        names = self._survey.altered | self.store.history.paths()
        shown = [name for name in sorted(names) if self._survey.source_of(name, id) is not None]
        refusal = None
        for name in shown or self._unmasker.paths_of(text):
            try:
                self._unmasked(name, id, text, pid)
                return True
            except NotCommittable as error:
                refusal = error
        if refusal:
            raise refusal
        return False

    def _unmasked(self, name: str, id: str, text: bytes, pid: int) -> bytes:
        real = self._survey.source_of(name, id)
        # A merge can give the file's own text though the other side has changed a value.
        if real is None or commands.subcommand(pid) in switching.MERGES:
            return self._unmasker.merged(name, text)
        if reason := self._unmasker.objection(name, real):
            raise NotCommittable(f"{name}: {reason}")
        return real

    def _real_blob(self, name: str, id: str, pid: int) -> str:
        real = self._unmasker.store(name, self._unmasked(name, id, self.store.masks[id], pid), id)
        self.store.catch_up()
        return real

    def make_twin(self, id: str, commit: bytes, pid: int) -> bool:
        """Store a commit of masked text with its real blobs, if the process is to move a ref here itself."""
        if pid not in self._writers or commands.subcommand(pid) not in _COMMIT_AND_MOVE:
            return False
        # The next pick would find an index in memory that is not HEAD's. A rebase then stops and can go
        # on, but `cherry-pick --continue` would skip that pick.
        if read_or_empty(f"{self.repository.folder}/sequencer/todo").count(b"\n") > 1:
            return False
        self.twins[pid] = id, twins.make(self.store, id, commit, partial(self._real_blob, pid=pid))
        return True

    def point_at_twin(self, ref: str, source: str, pid: int) -> None:
        """Git is about to give the file `source` the name `ref`, and has written the reflogs."""
        id, twin = self.twins.get(pid, ("", ""))
        if not id:
            return
        with self._replacing(source):
            if not twins.put_in_place(source, id, twin):
                return
        common = self.repository.common
        for log in (f"{self.repository.folder}/logs/HEAD", f"{common}/logs{ref.removeprefix(common)}"):
            with self._replacing(log):
                if twins.put_in_place(log, id, twin):
                    self._view.doubt(log)
        self._view.doubt(ref)

    def _with_real_blobs(self, file: str, entries: index.Entries, pid: int) -> index.Entries:
        """Put the real blob in the place of each masked one in the index `file`."""
        masks = self.store.masks
        masked = {row for row in entries.rows if row.startswith(b"100") and index.id_of(row) in masks}
        known = {header.id for header in objects.headers(self.repository, map(index.id_of, masked))}
        rows = {}
        for row in masked:
            id, name = index.id_of(row), os.fsdecode(index.path_of(row))
            if id not in known:
                rows[row] = index.with_id(row, self._real_blob(name, id, pid))
        if not rows:
            return entries
        index.put(self.repository, file, rows.values())
        index.assume_unchanged(self.repository, file, self._unedited(rows.values()))
        return entries._replace(rows=entries.rows - rows.keys() | set(rows.values()))

    def _unedited(self, rows: Iterable[bytes]) -> dict[str, str]:
        """The name and blob of each of these rows whose file is that blob."""
        blobs = {os.fsdecode(index.path_of(row)): index.id_of(row) for row in rows if b" 0\t" in row}
        return {name: id for name, id in blobs.items() if self._survey.holds(name, id)}

    def mend(self, source: str, pid: int) -> None:
        """Git is about to read back an index of its own making, and may write a tree from it."""
        file = f"{self._folder}/arriving"
        objects.copy(source, file)
        before = objects.signature(file)
        entries = self._with_real_blobs(file, index.read(self.repository, file), pid)
        if source == f"{self.index}.lock":  # A hook may have edited a file, and be about to add it.
            self._release_edited(file, entries)
        if objects.signature(file) != before:
            with self._replacing(source):
                _hand_back(file, source)

    def _release_edited(self, file: str, entries: index.Entries) -> None:
        assert self._base is not None
        ours = entries.assumed - self._base.assumed
        rows = [row for row in entries.rows if index.path_of(row) in ours]
        edited = {os.fsdecode(index.path_of(row)) for row in rows} - self._unedited(rows).keys()
        index.assume_unchanged(self.repository, file, edited, on=False)

    def receive(self, source: str, pid: int) -> None:
        """Git is about to replace the private index: make the same change in the real one."""
        assert self._base is not None
        repository, file, standing = self.repository, f"{self._folder}/arriving", self._standing
        objects.copy(source, file)
        before = objects.signature(file)
        entries = self._with_real_blobs(file, index.read(repository, file), pid)
        removed, added = index.difference(self._base.rows, entries.rows)
        marks = set(map(os.fsencode, standing.withheld))
        if not (marks <= entries.skipped and set(map(os.fsencode, standing.clean)) <= entries.assumed):
            self._real = None
        arriving = index.blobs(added)
        self.store.object_check.check_entries(repository, arriving)
        self._require_none_as_shown(arriving)
        self.store.history.mask()  # A blob may have got another name.
        self._complete_switch(entries.rows)
        self._excuse_replaced(removed)
        if commands.subcommand(pid) in switching.SERIES:  # Its next step may overwrite the file again.
            written = self._unedited(row for row in added if index.id_of(row) in self.store.history.hidden)
            self._show_as_unchanged(file, written)
        if objects.signature(file) != before:
            _hand_back(file, source)
        if not removed and not added:
            return
        intentions = index.intended(repository, file, added)
        real = f"{repository.folder}/index"
        sparse = entries.skipped - (marks - self._base.skipped)
        with self._replacing(real):
            index.change(repository, removed, added, sparse & set(map(index.path_of, added)), intentions)
        self._base = index.Entries(entries.rows, sparse, self._base.assumed)

    def _complete_switch(self, rows: set[bytes]) -> None:
        history = self.store.history
        if not (history.hidden and self._switch and commands.is_running(self._switch[0])):
            return
        for row in rows:
            if index.id_of(row) in history.hidden and b" 0\t" in row:
                id, name = index.id_of(row), os.fsdecode(index.path_of(row))
                since = self._switch[1]
                if switching.complete(
                    self.repository, name, id, since, history, self._sight, self._replacing
                ):
                    self._view.origins.saved(f"{self.repository.top}/{name}", as_judged=False)
                    self._view.doubt(f"{self.repository.top}/{name}")

    def complete_restore(self, pid: int) -> None:
        """`git restore --source` has written its files, and is about to leave the index as it was."""
        source = self.restoring.pop(pid, "")
        listing = git.run(self.repository, "ls-tree", "-rz", "--full-tree", "--", source, ok=(0, 128))
        entries = re.findall(rb"(100\d+) blob (\w+)\t([^\0]*)\0", listing)
        self._complete_switch({b"%b %b 0\t%b" % entry for entry in entries})
        self._excuse_replaced(self._base.rows if self._base else ())

    def _excuse_replaced(self, rows: Iterable[bytes]) -> None:
        """A file that git has replaced, and still has in a commit, has lost no secret."""
        saved = self._sight.vault.saved
        if not (self._switch and commands.is_running(self._switch[0]) and any(saved)):
            return
        blobs = {os.fsdecode(index.path_of(row)): index.id_of(row) for row in rows}
        for path, copy in saved:
            name = os.path.relpath(path, self.repository.top)
            if id := blobs.get(name):
                data = read_or_empty(copy, MAX_PARSED)
                if objects.id_of("blob", data, id) == id and self._unmasker.has_only_committed(name, data):
                    saved.unlist(path, copy)

    def versions(self, path: str, text: bytes) -> list[bytes]:
        return switching.versions(self.store.history, os.path.relpath(path, self.repository.top), text)

    def versions_elsewhere(self, path: str, text: bytes) -> list[tuple[str, bytes]]:
        """A blob has one masked text, with the placeholders of the main checkout and of one of its names."""
        history = self.store.history
        names = {name for each in history.hidden.values() if each.text == text for name, _ in each.places}
        others = sorted({f"{history.repository.top}/{name}" for name in names if name} - {path})
        return [
            (other, version)
            for other in others
            for version in self.versions(path, text)
            if self._sight.version(other, version)[0] == text
        ]

    def _require_none_as_shown(self, arriving: list[TreeEntry]) -> None:
        """A file that trust filters has no placeholder to be known by."""
        for entry in arriving:
            name = os.fsdecode(entry.path)
            if name in self._survey.altered and self._survey.source_of(name, entry.id) is not None:
                raise NotCommittable(f"{name} as it is shown inside")

    def _announce(self, left_out: set[str], blocked: dict[str, set[str]], pid: int) -> None:
        """Git has no setting that prints a line, but it shows what its file monitor writes to stderr."""
        text, messages = b"", []
        if left_out := {name for name in left_out if self._told.setdefault(name, pid) == pid}:
            messages.append(
                f"git leaves out {_listed(left_out)}: hidden values cannot be committed from inside"
            )
            self._tell(messages[0])
        messages += [f"git cannot take {_listed(names)}: {reason}" for reason, names in blocked.items()]
        if messages:
            lines = shlex.join(f"warden: {message}" for message in messages)
            script = f"printf '%s\\n' {lines} >&2; false"
            quoted = script.replace("\\", "\\\\").replace('"', '\\"')
            text = f'[core]\nfsmonitorHookVersion = 2\nfsmonitor = "{quoted}"\n'.encode()
        if text != (self._notice or b""):
            atomic.write(f"{self._folder}/{self._notice_name}", text)
            if self._notice is None:
                self.store.route(self.repository.folder, self._notice_name, self._folder)
            self._view.doubt(f"{self.repository.folder}/{self._notice_name}")
            self._notice = text


def _listed(names: set[str]) -> str:
    return printable(", ".join(sorted(names)[:10]) + ", ..." * (len(names) > 10))


def _hand_back(file: str, target: str) -> None:
    """Replace an index in a folder that the program can write. The time is kept, as in `objects.copy`."""
    written, name = os.stat(file).st_mtime_ns, os.path.basename(target)
    with files.folder_beneath("/", os.path.dirname(target)) as folder:
        files.replace_at(folder, name, read_or_empty(file, 1 << 31), 0o644)
        os.utime(name, ns=(written, written), dir_fd=folder, follow_symlinks=False)
