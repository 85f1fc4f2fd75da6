"""What the view asks before it acts: of `writes.check`, the gate and its hooks. It has no rule of its own."""

import contextlib
import errno
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import BinaryIO, Literal, TypeVar, cast

from msgspec.structs import replace

from warden.base import files, folders
from warden.base.errors import WardenError
from warden.fuse.holds import Holds
from warden.fuse.hooks import Guard, Job, Recorder, Use, Verb
from warden.fuse.nodes import Folder, Node, Tree, path_of, stale
from warden.fuse.permits import permit
from warden.fuse.server import MAX_WAITING, Server, Wait
from warden.history.origin_guard import OriginGuard
from warden.policy.action import Gate
from warden.redact.model import MAX_PARSED
from warden.secrets.vault import Vault, too_large
from warden.writes import large, links
from warden.writes.check import check, is_free, preserve
from warden.writes.model import Entry, FileChange, Judges, Look, Place, Verdict, entry_at

UNWRITTEN = Entry(kind="file")  # A file that is being opened, so that its content is yet to come.
_MOST_WAITS = 8
_T = TypeVar("_T")


class Guards:
    def __init__(
        self,
        gate: Gate,
        vault: Vault,
        server: Server,
        tree: Tree,
        *,
        others: Sequence[Guard],
        observers: Sequence[Callable[[str], None]],
        recorder: Recorder | None,
        origins: OriginGuard,
        git_folders: tuple[str, ...],
        frozen: Sequence[str],
    ) -> None:
        self.gate = gate
        self.vault = vault
        self._server = server
        self._tree = tree
        self.others = others
        self.observers = observers
        self.recorder = recorder
        self.origins = origins
        self._judges = Judges(gate=gate, vault=vault, git_folders=git_folders)
        self._frozen = frozen
        self.holds = Holds(server, tree)
        self.permit = partial(permit, gate, server)

    def check(self, change: FileChange, landed: Look = links.on_disk) -> Verdict:
        """The verdict on a change, with its objections still open."""
        for tree in self._frozen:
            if folders.within(change.path, tree) or (
                change.source and folders.within(change.source.path, tree)
            ):
                raise OSError(errno.EROFS, "staged")
        if not large.is_slow(change, self.vault):
            return check(change, self._judges, landed)
        versions = [entry.version for entry in (change.before, change.after) if entry is not None]
        key = "check", change.path, change.source and change.source.path, *versions
        return self.slowly(key, partial(check, change, self._judges, landed))

    def preserve(self, verdict: Verdict) -> list[str]:
        if versions := [loss.large.version for loss in verdict.losses if loss.large is not None]:
            return self.slowly(("preserve", *versions), partial(preserve, verdict, self.vault))
        return preserve(verdict, self.vault)

    def slowly(self, key: object, job: Callable[[], _T]) -> _T:
        """The result of a job that runs off the serving thread, unless its file never stops changing."""
        results = self._server.results
        if key not in results:
            if len(results) >= _MOST_WAITS:
                return job()
            raise Wait(key, partial(_outcome, job))
        if isinstance(results[key], Exception):
            raise results[key]
        return cast(_T, results[key])

    def sync(self, open_file: Callable[[], int]) -> None:
        """Wait for the disk in another thread, unless that would crowd out the questions."""
        results = self._server.results
        if "sync" not in results:
            descriptor = open_file()
            if len(self._server.waiting) < MAX_WAITING // 4:
                job = partial(_outcome, partial(self._flush, descriptor))
                raise Wait("sync", job, then=partial(os.close, descriptor))
            try:
                self._flush(descriptor)
            finally:
                os.close(descriptor)
        elif results["sync"]:
            raise results["sync"]

    def _flush(self, descriptor: int) -> None:
        if self.recorder:
            self.recorder.before_sync()
        os.fsync(descriptor)

    def settle(self, verdict: Verdict) -> Verdict:
        """Return only if each objection is lifted by the person."""
        for objection in verdict.objections:
            self.permit(objection.action, objection.decision)
        return verdict

    def permit_change(self, change: FileChange) -> Verdict:
        return self.settle(self.check(change))

    def permit_writing(self, path: str) -> bool:
        """Permit writing to a file that exists. True says that its content must be judged before it lands."""
        change = FileChange(path=path, before=UNWRITTEN, after=UNWRITTEN, place=self.place_of_file(path))
        return self.permit_change(change).pending

    def admit(self, verb: Verb, parent: Folder | None, name: str, source: str = "") -> None:
        if not self.others or parent is None:
            return
        use = Use(
            verb, parent.prefix + name, self._tree.real_path(parent, name), self._server.caller(), source
        )
        results = self._server.results
        for guard in self.others:
            if results and (id(guard), verb, use.path) in results:
                if objection := results[id(guard), verb, use.path]:
                    raise objection
            elif guard.claims(use):
                raise Wait((id(guard), verb, use.path), partial(_objection, guard, use))
        if verb == "create":
            self.origins.before_writing(use.path, use.real)
        elif verb != "open":
            self.origins.before_naming(use.path, use.real)

    def fix_origin(self, node: Node) -> None:
        """The file's bytes, times or rights are about to change."""
        if node.parent is not None:
            self.origins.before_writing(node.path, self._tree.real_path(node.parent, node.name))

    def is_free(self, path: str) -> bool:
        return is_free(path, self._judges)

    def place_of(self, path: str) -> Place:
        real = self._tree.routed(path)
        if real and not any(folders.within(real, own) for own in (folders.state(), self._tree.scratch)):
            return "home"
        return "ordinary"

    def place_of_file(self, path: str) -> Place:
        """`place_of` for a regular file, and quick for most: only the real login has a rule for one."""
        if path.rpartition("/")[0] not in self._tree.routes or not self.vault.redactor.exempt(path):
            return "ordinary"
        return "login" if self.place_of(path) == "home" else "ordinary"

    def entry(
        self, folder: int, name: str, path: str, status: os.stat_result, *, searched: bool = False
    ) -> Entry:
        """The real entry under a name, for `check`.

        A large file of which nothing has been shown masked counts as hiding nothing, unless it is to be
        `searched`. No stand-in can stand for it, and `Discards` searches it once it is gone.
        """
        entry = entry_at(folder, name, status, partial(_read, folder, name, path))
        if not (searched or large.is_large(entry)):
            return entry
        searched = searched or path in self.vault.hidden or self.vault.is_special(path)
        opener = partial(_open, path_of(folder), name, status)
        return replace(
            entry, open=opener, version=files.signature(status), masked=None if searched else False
        )

    def read_whole(self, folder: int, name: str, path: str) -> bytes | None:
        """The real bytes of a file that is judged or masked as a whole. None if there is no such file."""
        try:
            return _read(folder, name, path)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.EINVAL, errno.ELOOP, errno.ENXIO):
                return None
            raise

    def recorder_for(self, parent: Folder | None, name: str) -> Recorder | None:
        """The recorder, unless the entry is served from somewhere else than its path."""
        if self.recorder is None or parent is None:
            return None
        return self.recorder if self._tree.real_path(parent, name) == parent.prefix + name else None

    def record(self, ask: Callable[..., Job | None]) -> None:
        """Call one of the recorder's `before` methods. The request waits while it does slow work."""
        results = self._server.results
        if isinstance(failure := results.get(("record", len(results) - 1)), Exception):
            raise failure
        if job := ask(may_wait=len(results) < _MOST_WAITS):
            raise Wait(("record", len(results)), partial(_outcome, job))

    @contextlib.contextmanager
    def recording(self, node: Node, change: Literal["content", "time", "inode"]) -> Iterator[None]:
        """Around a change that Warden makes for the program, too late in a request to wait."""
        if recorder := self.recorder_for(node.parent, node.name):
            if change == "inode":
                recorder.before_remove(node.path)
            else:
                recorder.before_write(node.path, 0, 0 if change == "time" else sys.maxsize)
        yield
        if recorder:
            recorder.after(node.path)

    def done(self, parent: Folder | None, name: str, *, closed: bool = False) -> None:
        """A change has been made, or a file that was open for writing has been `closed`."""
        if parent is not None:
            if recorder := self.recorder_for(parent, name):
                (recorder.closed if closed else recorder.after)(parent.prefix + name)
            self._server.afterwards.append(partial(self._tell, parent.prefix + name))

    def _tell(self, path: str) -> None:
        for observer in self.observers:
            observer(path)


def _read(folder: int, name: str, path: str) -> bytes:
    try:
        return files.read_at(folder, name, MAX_PARSED)
    except OSError as error:
        if error.errno == errno.EFBIG:
            raise too_large(path) from None
        raise


def _open(folder: str, name: str, status: os.stat_result) -> BinaryIO:
    """By its path, since the serving thread may close a folder's descriptor at any time."""
    with files.folder_beneath("/", folder) as above:
        descriptor = os.open(name, os.O_RDONLY | files.NO_SURPRISES, dir_fd=above)
    if not os.path.samestat(os.fstat(descriptor), status):
        os.close(descriptor)
        raise stale()
    return open(descriptor, "rb")


def _outcome(job: Callable[[], object]) -> object:
    try:
        return job()
    except (OSError, WardenError) as error:
        return error


def _objection(guard: Guard, use: Use) -> WardenError | None:
    try:
        guard.admit(use)
    except WardenError as error:
        return error
    return None
