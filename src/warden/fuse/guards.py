"""The questions that the view puts to the gate and to its hooks before it acts."""

import errno
import os
import stat
from collections.abc import Callable, Sequence
from functools import partial

from warden.base import files, folders
from warden.base.errors import WardenError
from warden.fuse.hooks import Guard, Keeper, Use, Verb
from warden.fuse.nodes import Folder, Tree
from warden.fuse.server import Server, Wait
from warden.policy.action import Action, Decision, Effect, Gate
from warden.policy.gitfiles import refuses_link
from warden.secrets.vault import MAX_PROTECTED, Vault, too_large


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
        self.git_folders = git_folders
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

    def permit_change(
        self,
        effect: Effect,
        path: str,
        *,
        folder: bool = False,
        content: bool = False,
        attributes: bool = False,
    ) -> bool:
        """Permit a change. With `content`, True says that the verdict waits for `permit_content`."""
        if self.frozen and any(folders.within(path, tree) for tree in self.frozen):
            raise OSError(errno.EROFS, "staged")
        action = Action("view", effect, (path,), folder, attributes=attributes)
        decision = self.gate.decide(action)
        if content and decision.by_content:
            return True
        self.permit(action, decision)
        return False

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
        """Whether the program may write whatever it likes there, with nobody looking."""
        allowed = self.gate.decide(Action("view", "write", (path,))).verdict == "allow"
        return allowed and not self.vault.is_special(path)

    def is_readable(self, path: str) -> bool:
        return self.gate.decide(Action("view", "read", (path,))).verdict == "allow"

    def require_readable(self, old: str, new: str) -> None:
        """Moving a file to where it can be read is reading it."""
        if not self.is_readable(old) and self.is_readable(new):
            self.permit(Action("view", "read", (old,)))

    def require_linkable(self, path: str) -> None:
        """A program that runs unguarded, later, would follow a link left in its own folder."""
        self.require_not_shared(path)
        self.require_not_gits(path)

    def require_not_shared(self, path: str) -> None:
        real = self._tree.routed(path)
        if real and not any(folders.within(real, own) for own in (folders.state(), self._tree.scratch)):
            raise OSError(errno.EPERM, "shared with the real home")

    def require_not_gits(self, path: str) -> None:
        if refuses_link(path, self.git_folders):
            raise WardenError(
                f"{folders.tilde(path)} is git's own: no link or other folder may take its place"
            )

    def permit_content(self, path: str, before: bytes | None, after: bytes | None) -> None:
        effect: Effect = "delete" if after is None else "write"
        if self.gate.decide(Action("view", effect, (path,))).by_content:
            self.permit(Action("view", effect, (path,), before=before, after=after))

    def require_unfiltered(self, path: str, real: bytes) -> None:
        if self.vault.filtered(path, real) is not None:
            raise WardenError(
                f"{folders.tilde(path)} is shown filtered, and so is read-only",
                "`warden trust` shows what is switched off in this folder",
            )

    def read_whole(self, folder: int, name: str, path: str) -> bytes | None:
        """The real bytes of a file that is judged or masked as a whole. None if there is no such file."""
        try:
            return files.read_at(folder, name, MAX_PROTECTED)
        except OSError as error:
            if error.errno == errno.EFBIG:
                raise too_large(path) from None
            if error.errno in (errno.ENOENT, errno.EINVAL, errno.ELOOP, errno.ENXIO):
                return None
            raise

    def read_if_secret(self, folder: int, name: str, path: str, status: os.stat_result) -> bytes | None:
        """The real bytes of a regular file that is shown with others. None for any other."""
        if not stat.S_ISREG(status.st_mode):
            return None
        if self.vault.is_special(path):
            return self.read_whole(folder, name, path)
        if not 0 < status.st_size <= MAX_PROTECTED:
            return None
        try:
            real = files.read_at(folder, name, MAX_PROTECTED)
        except PermissionError:  # It is masked by its content wherever it goes, once it can be read.
            return None
        return real if self.vault.scan(path, real) else None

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


def _objection(guard: Guard, use: Use) -> WardenError | None:
    try:
        guard.admit(use)
    except WardenError as error:
        return error
    return None
