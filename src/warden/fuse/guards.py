"""What the view asks before it acts: of `writes.check`, the gate and its hooks. It has no rule of its own."""

import errno
import os
from collections.abc import Callable, Sequence
from functools import partial

from warden.base import files, folders
from warden.base.errors import WardenError
from warden.fuse.hooks import Guard, Keeper, Use, Verb
from warden.fuse.nodes import Folder, Tree
from warden.fuse.server import Server, Wait
from warden.policy.action import Action, Decision, Gate
from warden.redact.model import MAX_PARSED
from warden.secrets.vault import Vault, too_large
from warden.writes import links
from warden.writes.check import check, is_free
from warden.writes.model import Entry, FileChange, Judges, Look, Place, Verdict, entry_at

UNWRITTEN = Entry(kind="file")  # A file that is being opened, so that its content is yet to come.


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
        keeper: Keeper | None,
        git_folders: tuple[str, ...],
        frozen: tuple[str, ...],
    ) -> None:
        self.gate = gate
        self.vault = vault
        self._server = server
        self._tree = tree
        self.others = others
        self.observers = observers
        self.keeper = keeper
        self._judges = Judges(gate=gate, vault=vault, git_folders=git_folders)
        self.frozen = frozen

    def permit(self, action: Action, decision: Decision | None = None) -> None:
        """Return only if the action is allowed, by the policy or by the person."""
        decision = decision or self.gate.decide(action)
        if decision.verdict == "allow":
            return
        settled = self._server.results.get(action)
        if settled is None:
            if decision.verdict == "ask":
                raise Wait(action, partial(self.gate.settle, action))
            settled = self.gate.settle(action)
        if settled.verdict != "allow":
            raise OSError(errno.EACCES, settled.reason)

    def check(self, change: FileChange, landed: Look = links.on_disk) -> Verdict:
        """The verdict on a change, with its objections still open."""
        for tree in self.frozen:
            if folders.within(change.path, tree) or (
                change.source and folders.within(change.source.path, tree)
            ):
                raise OSError(errno.EROFS, "staged")
        return check(change, self._judges, landed)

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

    def entry(self, folder: int, name: str, path: str, status: os.stat_result) -> Entry:
        """The real entry under a name, for `check`."""
        return entry_at(folder, name, status, partial(_read, folder, name, path))

    def read_whole(self, folder: int, name: str, path: str) -> bytes | None:
        """The real bytes of a file that is judged or masked as a whole. None if there is no such file."""
        try:
            return _read(folder, name, path)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.EINVAL, errno.ELOOP, errno.ENXIO):
                return None
            raise

    def keeper_for(self, parent: Folder | None, name: str) -> Keeper | None:
        """The keeper, unless the entry is served from somewhere else than its path."""
        if self.keeper is None or parent is None:
            return None
        return self.keeper if self._tree.real_path(parent, name) == parent.prefix + name else None

    def done(self, parent: Folder | None, name: str) -> None:
        if parent is not None:
            self._server.afterwards.append(
                partial(self._tell, self.keeper_for(parent, name), parent.prefix + name)
            )

    def _tell(self, keeper: Keeper | None, path: str) -> None:
        if keeper is not None:
            keeper.after(path)
        for observer in self.observers:
            observer(path)


def _read(folder: int, name: str, path: str) -> bytes:
    try:
        return files.read_at(folder, name, MAX_PARSED)
    except OSError as error:
        if error.errno == errno.EFBIG:
            raise too_large(path) from None
        raise


def _objection(guard: Guard, use: Use) -> WardenError | None:
    try:
        guard.admit(use)
    except WardenError as error:
        return error
    return None
