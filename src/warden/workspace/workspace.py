"""What every workspace has in common: the view, and the mounts that put it in the sandbox."""

import contextlib
import functools
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from warden import git
from warden.base import folders
from warden.fuse.git.guard import NOTICE, GitGuard
from warden.fuse.hooks import Guard, Recorder
from warden.fuse.mount import Mounting
from warden.fuse.routes import Route
from warden.history.work_trees import WorkTrees
from warden.policy.action import Gate, Waiver
from warden.sandbox.description import Mount
from warden.workspace.project import GuardedProject

if TYPE_CHECKING:
    from warden.fuse.view import View


class Site(Struct, frozen=True, kw_only=True):
    """What a session gives its workspace."""

    project: GuardedProject
    session_id: str
    folder: (
        str  # Private to the session, and removed with it. `notice/.warden` in it is shown in the project.
    )
    mounting: Mounting | None  # None without FUSE.
    work_trees: WorkTrees
    waivers: tuple[Waiver, ...]  # For the view's questions.


class Mode(Struct, frozen=True, kw_only=True):
    backend: Literal["live", "overlay", "copy"]
    reviewed: bool  # The edits wait for the user. A staged install lands without that.


class ContractVerdict(Struct, frozen=True):
    """A contract's result, for the review."""

    passed: bool
    lines: list[str]


class Workspace(ABC):
    """Where the program's edits go. Making one opens it; what it holds is released by the `cleanup` given."""

    def __init__(self, site: Site, view: "View | None", mirror: str, changed: "ChangedPaths") -> None:
        self.view = view
        self.mirror = mirror  # The real path P is found, masked, at `mirror + P`.
        self.git_settings = _git_notice(site.project.plan.project) if view else ()
        self._project, self._plan = site.project, site.project.plan
        self._changed = changed

    @abstractmethod
    def mounts(self) -> list[Mount]:
        """The project, the home folder and all else that is offered. Each sandbox sees the edits so far."""

    @abstractmethod
    def wind_up(self) -> None:
        """Finish what the summary may have to report. The program has ended."""

    @abstractmethod
    def conclude(self, exit_code: int | None, verdict: ContractVerdict | None) -> int:
        """Land the work, or keep it for later. Returns Warden's exit code."""

    def note_prompt(self) -> None:  # noqa: B027 - only a live workspace keeps checkpoints
        """The user has given the agent a prompt, and the agent has yet to act on it."""

    def refresh(self, path: str) -> None:
        """Make the program read the file anew, where that is possible."""
        if self.view:
            self.view.refresh(path)

    def wait_for_writes(self) -> None:
        """The kernel reports a program's last closes after it has ended."""
        if self.view:
            self.view.settle()

    def left_with_placeholders(self) -> list[str]:
        """The real files that the program has written placeholders to, such as a copy of `.env`."""
        if not self._changed.paths:
            return []
        from warden.secrets.leftovers import holding_placeholders

        granted = self._plan.policies.merged.filesystem.write
        trees = (self._plan.project, *self._project.gate.context.writable, *granted)
        return holding_placeholders(tuple(self._changed.paths), trees)

    def _offered(self, surroundings: Sequence[str] = ()) -> list[Mount]:
        """The view decides what may be written. A tree in the home needs no mount of its own."""
        plan = self._plan
        apart = [tree for tree in plan.trees if tree == plan.project or not folders.within(tree, plan.home)]
        trees = [Mount("write", self.mirror + tree, tree) for tree in (*surroundings, *apart)]
        return [*plan.layout.mounts(self.mirror), *trees]


class ChangedPaths:
    """The paths that were changed through the view. Temporary files are dropped from time to time."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self._most = 1000

    def add(self, path: str) -> None:
        self.paths.add(path)
        if len(self.paths) > self._most:
            self.paths = set(filter(os.path.lexists, self.paths))
            self._most = 1000 + 4 * len(self.paths)


def serve_view(
    site: Site,
    cleanup: contextlib.ExitStack,
    *,
    gate: Gate,
    changed: ChangedPaths,
    undo_recorder: Callable[[], Recorder] | None,
    frozen: tuple[str, ...],
    records_served: bool = False,
    routes: Sequence[Route] = (),
    pinned: Sequence[str] = (),
    guards: Sequence[Guard] = (),
) -> "View":
    """Start the view. `frozen` trees are read-only in it."""
    from warden.fuse.view import View  # Only Linux can import it.

    assert site.mounting
    project, plan = site.project, site.project.plan

    @functools.cache
    def tell(message: str) -> None:
        gate.note("refusal", door="view", message=message, hint="commit such files outside Warden")

    def all_guards(view: View) -> list[Guard]:
        visibility = functools.cache(project.visibility)
        git_guard = GitGuard(view, visibility, f"{site.folder}/git", plan.project, tell, site.work_trees)
        cleanup.callback(git_guard.close)
        return [git_guard, *guards]

    view = View(
        site.mounting,
        plan.context,
        gate,
        project.vault,
        routes=(*plan.layout.routes, Route(plan.project, ".warden", f"{site.folder}/notice"), *routes),
        pinned=[path for path in (*plan.layout.pinned, *pinned, *plan.trees) if not os.path.isfile(path)],
        frozen=(*plan.layout.frozen, *frozen),
        records_served=records_served,
        recorder=undo_recorder,
        origins=project.origins,
        binaries=project.binaries,
        guards=all_guards,
        observers=(changed.add, site.work_trees.suspect, project.origins.after),
    )
    view.start()
    cleanup.callback(view.close)
    return view


def _git_notice(project: str) -> tuple[tuple[str, str], ...]:
    """The setting that makes git include Warden's file of settings for this repository."""
    repository = git.find(project)
    if repository is None or "\n" in repository.folder:
        return ()
    pattern = re.sub(r"[][*?\\]", r"\\\g<0>", repository.folder)
    return ((f"includeIf.gitdir:{pattern}.path", f"{repository.folder}/{NOTICE}"),)
