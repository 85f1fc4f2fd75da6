"""The staged workspace: the project inside is an overlay on the view, or a sanitized copy, and edits wait."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from warden.base import files, folders
from warden.base.messages import say
from warden.changes import commits, githooks, store
from warden.changes.copy import Copy
from warden.changes.record import new_record
from warden.changes.retention import prune
from warden.changes.tree import remove_tree
from warden.changes.workspace import Manifest, Seen
from warden.changes.workspace import Workspace as StagedFiles
from warden.consent.gate import WaivingGate
from warden.sandbox.description import STAGED, Mount
from warden.workspace.home_copy import HomeCopy
from warden.workspace.staged_git import StagedGit
from warden.workspace.workspace import ChangedPaths, ContractVerdict, Mode, Site, Workspace, serve_view

if TYPE_CHECKING:
    from warden.fuse.view import View


class Staged(Workspace):
    """Closing it without `conclude` throws the work away, unless an exception cut the session short."""

    def __init__(self, site: Site, mode: Mode, cleanup: contextlib.ExitStack) -> None:
        project, plan, options = site.project, site.project.plan, site.project.plan.options
        self._site, self._mode = site, mode
        self._keeps = not (options.transient or options.throwaway)
        self._record = record = new_record(
            site.session_id,
            plan.project,
            mode.backend,
            options.command,
            options.policy or "",
            options.profile or plan.profile.name,
        )
        record.transient = not self._keeps
        self._own_names = commits.own_names(plan.project)
        self._files = StagedFiles(record, self._own_names, project.vault)
        self.copy = self._files.staged if mode.backend == "copy" else None
        self.layers = [] if self.copy else [self._files.staged]
        self._sealed = False
        self._home_copy: HomeCopy | None = None
        self._home_saved = False
        cleanup.callback(os.close, store.begin(record))
        try:
            os.mkdir(self._files.staged, 0o700)
            self._git = StagedGit(site, commits.folder(record), lazily=not self.copy)
            changed = ChangedPaths()
            view = self._serve(changed, cleanup) if site.mounting else None
            mirror = site.mounting.mountpoint if site.mounting else f"{site.folder}/mirror"
            super().__init__(site, view, mirror, changed)
            self._fill()
        except BaseException:
            store.remove(record)
            raise
        cleanup.push(self._close)

    def mounts(self) -> list[Mount]:
        project, staged = self._plan.project, self._files.staged
        if self._plan.policies.read_only:
            return self._with(Mount("read", self.copy or self.mirror + project, project), git_writable=False)
        if self.copy:
            return self._with(Mount("write", staged, project), git_writable=True)
        overlay = Mount("overlay", self.mirror + project, project, staged, f"{self._files.folder}/work")
        return self._with(overlay, git_writable=True)

    @contextlib.contextmanager
    def throwaway(self) -> Iterator[tuple[list[Mount], str]]:
        """Mounts that show the edits so far, and the upper folder or copy that takes their own writes."""
        project, folder = self._plan.project, f"{self._files.folder}/throwaway-{os.urandom(4).hex()}"
        own, work = f"{folder}/own", folders.private(f"{folder}/work")
        try:
            if self.copy:
                shutil.copytree(self.copy, own, symlinks=True, copy_function=_copy_if_regular)
                mount = Mount("write", own, project)
            else:
                os.mkdir(own)
                mount = Mount("overlay", self.mirror + project, project, own, work, layers=tuple(self.layers))
            yield self._with(mount, git_writable=False), own
        finally:
            remove_tree(folder)

    def wind_up(self) -> None:
        if self._home_copy and not self._home_saved:
            self._home_saved = True
            self._home_copy.write_back()

    def conclude(self, exit_code: int | None, verdict: ContractVerdict | None) -> int:
        """Review the work, and apply it if the user says so. An install lands unreviewed, as if live."""
        rejected = verdict is not None and not verdict.passed
        if not self._keeps:
            return exit_code or 0
        if not self._seal(exit_code, verdict):
            if self._mode.reviewed:
                say("nothing was changed", *(verdict.lines if verdict else ()))
            return exit_code or int(rejected)
        from warden.workspace.review import SessionReview

        review = SessionReview(self._record, self._project)
        if not self._mode.reviewed:
            review.apply_install()
        elif exit_code:
            review.keep(
                "the contract rejected the work" if rejected else f"the program exited with {exit_code}"
            )
        elif self._plan.options.editor:
            review.keep("an editor ran the agent")
        else:
            review.offer()
        return exit_code or int(rejected)

    def _serve(self, changed: ChangedPaths, cleanup: contextlib.ExitStack) -> "View":
        site, plan = self._site, self._site.project.plan
        # Only the project is staged, so a write to another grant would escape the review.
        granted = plan.policies.merged.filesystem.write if self._mode.reviewed else ()
        closed = [path for path in granted if not folders.within(path, plan.project)]
        if closed and self._keeps:
            say(f"read-only while edits are staged: {', '.join(map(folders.tilde, closed))}")
        return serve_view(
            site,
            cleanup,
            gate=WaivingGate(site.project.gate, site.waivers),
            changed=changed,
            undo_recorder=None,
            frozen=(plan.project, *plan.context.git_folders, *closed),
            records_served=not self.copy,
            routes=self._git.routes,
            pinned=self._git.pinned,
            guards=self._git.guards,
        )

    def _fill(self) -> None:
        withheld = []
        if self.copy:
            withheld = self._copy_project()
        else:
            os.mkdir(f"{self._files.folder}/work", 0o700)
        os.chmod(self._files.staged, os.stat(self._plan.project).st_mode & 0o777 | 0o700)
        if self.view is None:
            mount_points = [mount.target for mount in self._git.mounts[:1]]
            self._home_copy = HomeCopy(self._project, self.mirror, mount_points)
            withheld += self._home_copy.withheld
        if self.copy and self._keeps:
            _say_what_a_copy_lacks(withheld, no_fuse=self.view is None)

    def _copy_project(self) -> list[str]:
        """Returns the paths that were withheld."""
        guarded, staged, project = self._project, self._files.staged, self._plan.project
        copy = Copy(
            project,
            project,
            staged,
            guarded.gate,
            guarded.vault.redactor,
            guarded.vault.show,
            guarded.binaries,
        )
        names = [name for name in os.listdir(project) if name.casefold() not in self._own_names]
        copy.fill(names, lambda path: not guarded.holds_secret_history(path))
        shutil.copytree(f"{self._site.folder}/notice/.warden", f"{staged}/.warden")
        for own in self._git.mounts[:1]:
            if own.target == f"{project}/.git":
                os.mkdir(f"{staged}/.git")
            else:  # A linked worktree. Seatbelt cannot put a folder in another's place.
                place = own.source if sys.platform == "darwin" else own.target
                files.replace(f"{staged}/.git", os.fsencode(f"gitdir: {place}\n"))
        self._files.note_copy(Manifest(served=copy.served, copied=copy.copied))
        return copy.withheld

    def _with(self, project: Mount, *, git_writable: bool) -> list[Mount]:
        offered = self._home_copy.adjusted(self._offered()) if self._home_copy else self._offered()
        git = [
            mount if git_writable else Mount("read", mount.source, mount.target) for mount in self._git.mounts
        ]
        return [*offered, Mount("file", "", STAGED), project, *git]

    def _carry_git_setup(self) -> None:
        """An install that sets up hooks, as husky does, is asked about them. An agent's are never applied."""
        altered = self._git.altered_setup()
        if altered and not self._mode.reviewed:
            with contextlib.suppress(OSError):
                self._files.beside = githooks.stage(
                    self._record.root, self._files.staged, altered, self._record.started
                )
        if lost := {f".git/{name}" for name in altered} - {change.path for change in self._files.beside}:
            say(f"changes to git's settings and hooks are not applied: {', '.join(sorted(lost))}")

    def _seal(self, exit_code: int | None, verdict: ContractVerdict | None) -> bool:
        """Store the change set. Returns whether there is anything in it."""
        self._sealed = True  # If this fails, the next command finds an interrupted session and tries again.
        record, vault = self._record, self._project.vault
        record.exit_code, record.verdict = exit_code, verdict.lines if verdict else []
        record.hidden = [path for path in vault.hidden if vault.redactor.rule(path)]
        self._carry_git_setup()
        seen = Seen(self.view.served, self.view.opened) if self.view and not self.copy else None
        waiting = self._files.conclude(seen, killed=False).waiting
        if waiting:
            prune(record.project)
        else:
            store.remove(record)
        return waiting

    def _close(self, error: object, *_: object) -> None:
        self.wind_up()
        if self._sealed:
            return
        if not (error and self._keeps):
            store.remove(self._record)
        elif self._seal(None, None):
            say(f"the work so far is kept as session {self._record.id}")


def _copy_if_regular(source: str, target: str) -> None:
    if os.path.isfile(source):
        shutil.copy2(source, target)


def _say_what_a_copy_lacks(withheld: list[str], *, no_fuse: bool) -> None:
    details = ["what Warden would ask about is absent"] if no_fuse or withheld else []
    if withheld:
        more = f" and {len(withheld) - 1} more" if withheld[1:] else ""
        details[0] += f": {folders.tilde(withheld[0])}{more}"
    if no_fuse:
        details.append("granted folders outside the project are read-only")
    if sys.platform == "darwin":
        details.append("the copy is at another path than the project")
    say("working on a sanitized copy of the project", *details)
