"""A session whose edits wait: the project inside is an overlay on the view, or a sanitized copy."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from typing import Self

from msgspec import Struct

from warden.base import files, folders
from warden.base.messages import say
from warden.changes import commits, githooks, store
from warden.changes.copy import Copy
from warden.changes.recovery import recover
from warden.changes.retention import prune
from warden.changes.tree import remove_tree
from warden.changes.workspace import Manifest, Seen, Workspace
from warden.plan.options import Options
from warden.policy.action import Asker
from warden.sandbox.description import Mount, Sandbox
from warden.session.session import Session
from warden.workspace import backend, repositories
from warden.workspace.home_copy import Mirror, holds_secret_history


class Verdict(Struct, frozen=True):
    """A contract's result, for the review."""

    passed: bool
    lines: list[str]


class Staging:
    """Leaving it without `finish` throws the work away, unless that is by an exception and `keep` is set.

    `session`, if given, was made from `options` and has not been entered.
    """

    def __init__(
        self,
        options: Options,
        asker: Asker | None = None,
        *,
        keep: bool = True,
        session: Session | None = None,
    ) -> None:
        self.session = session = session or Session(options, asker)
        session.options = options = backend.staged(options)
        self._record = store.new_record(
            *(session.id, session.project, options.backend),
            *(options.command, options.policy or "", options.profile or session.profile.name),
        )
        self._own_names = commits.own_names(session.project)
        self._workspace = Workspace(self._record, self._own_names, session.vault.show)
        self._keep, self._sealed = keep, False
        self.reviewed = True  # An install clears this before it starts.
        self._mirror: Mirror | None = None
        self._git: list[Mount] = []
        self._git_settings = b""
        self._cleanup = contextlib.ExitStack()
        self.copy = self._workspace.staged if options.backend == "copy" else None
        self.layers = [] if self.copy else [self._workspace.staged]

    def __enter__(self) -> Self:
        session = self.session
        recover(self._record.project)
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(session)
            self._record.transient = not self._keep
            cleanup.callback(os.close, store.begin(self._record))
            try:
                self._prepare()
            except BaseException:
                store.remove(self._record)
                raise
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._cleanup:
            self._save_state()
            if self._sealed:
                return
            if not (error and self._keep):
                store.remove(self._record)
            elif self._seal(None, None):
                say(f"the work so far is kept as session {self._record.id}")

    def _prepare(self) -> None:
        session, staged = self.session, self._workspace.staged
        os.mkdir(staged, 0o700)
        folders.private(f"{session.folder}/notice/.warden")
        binds = repositories.stage(session, commits.folder(self._record))
        self._git = [
            Mount("write" if writable else "read", source, target) for source, target, writable in binds
        ]
        if self._git:
            self._git_settings = githooks.read(self._git[0].source).get("config", (b"", 0))[0]
        withheld = []
        if self.copy:
            withheld = self._copy_project()
        else:
            os.mkdir(f"{self._workspace.folder}/work", 0o700)
        os.chmod(staged, os.stat(session.project).st_mode & 0o777 | 0o700)
        if hasattr(session, "view"):
            self._close_grants()
        else:
            self._mirror = Mirror(session, [mount.target for mount in self._git[:1]])
            withheld += self._mirror.withheld
        if self.copy and self._keep:
            _say_what_a_copy_lacks(withheld, self._mirror is not None)

    def _close_grants(self) -> None:
        """Only the workspace is staged, so a write to another grant would escape the review."""
        session = self.session
        grants = [
            path
            for path in session.policies.merged.filesystem.write
            if not folders.within(path, session.project)
        ]
        if grants and self.reviewed:
            session.view.frozen += tuple(grants)
            if self._keep:
                say(f"read-only while edits are staged: {', '.join(map(folders.tilde, grants))}")

    def _copy_project(self) -> list[str]:
        """Returns what was withheld."""
        session, staged, project = self.session, self._workspace.staged, self.session.project
        copy = Copy(project, project, staged, session.gate, session.redactor, session.vault.show)
        names = [name for name in os.listdir(project) if name.casefold() not in self._own_names]
        copy.fill(names, lambda path: not holds_secret_history(session, path))
        shutil.copytree(f"{session.folder}/notice/.warden", f"{staged}/.warden")
        for own in self._git[:1]:
            if own.target == f"{project}/.git":
                os.mkdir(f"{staged}/.git")
            else:  # A linked worktree. Seatbelt cannot put a folder in another's place.
                place = own.source if sys.platform == "darwin" else own.target
                files.replace(f"{staged}/.git", os.fsencode(f"gitdir: {place}\n"))
        self._workspace.note_copy(Manifest(served=copy.served, copied=copy.copied))
        return copy.withheld

    def _carry_git_setup(self) -> None:
        """An install that sets up hooks, as husky does, is asked about them. An agent's are never applied."""
        if not (self._git and self.session.repository):
            return
        shown = repositories.sight(self.session).shown
        found = githooks.altered(
            self.session.repository.common, self._git[0].source, self._git_settings, shown
        )
        if found and not self.reviewed:
            with contextlib.suppress(OSError):
                self._workspace.beside = githooks.stage(
                    self._record.root, self._workspace.staged, found, self._record.started
                )
        if lost := {f".git/{name}" for name in found} - {change.path for change in self._workspace.beside}:
            say(f"changes to git's settings and hooks are not applied: {', '.join(sorted(lost))}")

    def describe(self, command: list[str]) -> Sandbox:
        """Each sandbox sees the edits of those before it. Run them one at a time."""
        session, staged = self.session, self._workspace.staged
        lower = session.mirror + session.project
        if session.policies.read_only:
            return self._with(command, Mount("read", self.copy or lower, session.project), "read")
        if self.copy:
            return self._with(command, Mount("write", staged, session.project), "write")
        work = f"{self._workspace.folder}/work"
        return self._with(command, Mount("overlay", lower, session.project, staged, work), "write")

    @contextlib.contextmanager
    def throwaway(self, command: list[str]) -> Iterator[tuple[Sandbox, str]]:
        """A sandbox that sees the edits so far, and the upper folder or copy that takes its own writes."""
        session, folder = self.session, f"{self._workspace.folder}/throwaway-{os.urandom(4).hex()}"
        own, work = f"{folder}/own", folders.private(f"{folder}/work")
        try:
            if self.copy:
                shutil.copytree(self.copy, own, symlinks=True, copy_function=_copy_if_regular)
                project = Mount("write", own, session.project)
            else:
                os.mkdir(own)
                lower = session.mirror + session.project
                project = Mount("overlay", lower, session.project, own, work, layers=tuple(self.layers))
            yield self._with(command, project, "read"), own
        finally:
            remove_tree(folder)

    def _with(self, command: list[str], project: Mount, git_access: str) -> Sandbox:
        sandbox = self.session.describe(command)
        if self._mirror:
            sandbox.mounts = self._mirror.adjusted(sandbox.mounts)
        git = [m if git_access == "write" else Mount("read", m.source, m.target) for m in self._git]
        sandbox.mounts += [project, *git]
        return sandbox

    def attend(self) -> int:
        """Run the options' command on Warden's own streams."""
        return self.session.attend(self.describe(self.session.options.command))

    def _save_state(self) -> None:
        mirror, self._mirror = self._mirror, None
        if mirror:
            mirror.write_back()

    def _seen(self) -> Seen | None:
        if self.copy:
            return None
        return Seen(self.session.view.served or {}, self.session.view.opened)

    def _seal(self, exit_code: int | None, verdict: Verdict | None) -> bool:
        """Whether there is anything to keep."""
        self._sealed = True  # If this fails, the next command finds an interrupted session and tries again.
        record = self._record
        record.exit_code, record.verdict = exit_code, verdict.lines if verdict else []
        record.hidden = [path for path in self.session.vault.hidden if self.session.redactor.rule(path)]
        self._carry_git_setup()
        waiting = self._workspace.conclude(self._seen(), killed=False).waiting
        if waiting:
            prune(record.project)
        else:
            store.remove(record)
        return waiting

    def finish(self, exit_code: int, verdict: Verdict | None = None, *, offer: bool = True) -> int:
        """Review, and apply if the person says so. Returns Warden's exit code."""
        self._save_state()
        self.session.summarise()
        failed = exit_code or int(verdict is not None and not verdict.passed)
        if not self._seal(exit_code, verdict):
            say("nothing was changed", *(verdict.lines if verdict else ()))
            return failed
        from warden.workspace.review import Desk

        desk = Desk(self._record, self.session)
        if exit_code:
            rejected = verdict is not None and not verdict.passed
            desk.keep(
                "the contract rejected the work" if rejected else f"the program exited with {exit_code}"
            )
        elif offer:
            desk.offer()
        else:
            desk.keep("an editor ran the agent")
        return failed

    def finish_install(self, exit_code: int) -> int:
        """Apply with no review, as if it had run live."""
        self._save_state()
        self.session.summarise()
        if self._seal(exit_code, None):
            from warden.workspace.review import Desk

            Desk(self._record, self.session).apply_install()
        return exit_code


def _copy_if_regular(source: str, target: str) -> None:
    if os.path.isfile(source):
        shutil.copy2(source, target)


def _say_what_a_copy_lacks(withheld: list[str], no_fuse: bool) -> None:
    details = ["what Warden would ask about is absent"] if no_fuse or withheld else []
    if withheld:
        details[0] += f": {folders.tilde(withheld[0])}" + (
            f" and {len(withheld) - 1} more" if withheld[1:] else ""
        )
    if no_fuse:
        details.append("granted folders outside the project are read-only")
    if sys.platform == "darwin":
        details.append("the copy is at another path than the project")
    say("working on a sanitized copy of the project", *details)
