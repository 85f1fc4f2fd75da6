"""With no FUSE: sanitized copies, in the view's place, of what the program is offered beside the project."""

import contextlib
import os

from warden.base import folders
from warden.base.errors import WardenError
from warden.base.folders import within
from warden.base.patterns import matches
from warden.changes.change import Change, is_a
from warden.changes.copy import Copy
from warden.changes.scan import Scan
from warden.changes.tree import Tree
from warden.changes.write_back import save
from warden.fuse.routes import Route
from warden.sandbox.description import Mount
from warden.workspace.project import GuardedProject
from warden.writes.model import Judges, Place

_TOO_LARGE = ("/opt",)  # The program's own installation is bound wherever it is.


class HomeCopy:
    """The copies are made below `root`. Each of `mount_points` gets a folder there."""

    def __init__(self, project: GuardedProject, root: str, mount_points: list[str]) -> None:
        plan = project.plan
        self._project, self._plan, self.root = project, plan, root
        self._routes = [route for route in plan.layout.routes if route.folder != plan.project]
        self._copies: list[tuple[Route, Copy]] = []
        self.withheld: list[str] = []
        mounts = plan.layout.mounts(self.root)
        self._apart = [plan.project, *(m.target for m in mounts if not within(m.source, self.root))]
        granted = plan.policies.merged.filesystem
        self._grants = [path for path in (*granted.read, *granted.write) if not within(path, plan.project)]
        folders.private(self.root + plan.home)
        for route in self._routes:
            self._copy_route(route)
        context = plan.context
        for path in dict.fromkeys((*context.readable, *context.listed, *context.settings, *self._grants)):
            self._copy_offered(path)
        for path in (*plan.layout.pinned, *mount_points, *self._apart):
            parent = os.path.dirname(self.root + path)
            if os.path.realpath(parent) == parent and (path in plan.layout.pinned or os.path.isdir(path)):
                with contextlib.suppress(OSError):
                    os.makedirs(self.root + path, 0o700)

    def _route_of(self, path: str) -> Route | None:
        for route in self._routes:
            name = path[len(route.folder) + 1 :].partition("/")[0]
            if within(path, route.folder) and name and matches(name, route.pattern):
                return route
        return None

    def _copy(self, source: str, seen_as: str, names: list[str], route: Route | None) -> Copy:
        project, target = self._project, self.root + seen_as.rstrip("/")
        copy = Copy(
            source,
            seen_as,
            target,
            project.gate,
            project.vault.redactor,
            project.vault.show,
            project.binaries,
        )

        def wanted(path: str) -> bool:
            ours = path not in self._apart and self._route_of(path) is route
            return ours and not project.holds_secret_history(path)

        if os.path.realpath(target) == target:  # Never through a link that was copied earlier.
            folders.private(target)
            copy.fill(names, wanted)
            self.withheld += copy.withheld
        return copy

    def _copy_route(self, route: Route) -> None:
        names = [name for name in os.listdir(route.source) if matches(name, route.pattern)]
        self._copies.append((route, self._copy(route.source, route.folder, names, route)))

    def _copy_offered(self, path: str) -> None:
        folder, name = os.path.split(path)
        if path in _TOO_LARGE and path not in self._grants:
            folders.private(self.root + path)
        elif os.path.lexists(path) and not any(within(path, tree) for tree in self._apart):
            self._copy(folder, folder, [name], None)

    def adjusted(self, mounts: list[Mount]) -> list[Mount]:
        """A write to a copy would be lost without a word, so the copies of grants are read-only."""
        kept = [m for m in mounts if not within(m.source, self.root) or os.path.exists(m.source)]
        grants = [path for path in self._grants if os.path.exists(self.root + path)]
        return [*kept, *(Mount("read", self.root + path, path) for path in grants)]

    def write_back(self) -> None:
        """Save the program's own state and login, as the view would have done at once."""
        root = self.root + "-ended"
        os.rename(self.root, root)  # Out of the reach of a process that Seatbelt has left running.
        for route, copy in self._copies:
            staged = root + route.folder
            if os.path.realpath(staged) != staged or not os.path.isdir(staged):
                continue
            scan = Scan(
                root=route.source,
                staged=staged,
                served=copy.served.get,
                copied=copy.copied,
                only=route.pattern,
            )
            with Tree(staged) as tree:
                for change in scan.changes():
                    if self._route_of(f"{route.folder}/{change.path}") is route:
                        self._save(route, tree, change)

    def _save(self, route: Route, staged: Tree, change: Change) -> None:
        project, path = self._project, f"{route.folder}/{change.path}"
        if change.folder or is_a(change.after, "link") or is_a(change.after, "special"):
            return
        judges = Judges(gate=project.gate, vault=project.vault, git_folders=self._plan.context.git_folders)
        login = project.vault.redactor.exempt(path) and not within(route.source, folders.state())
        try:
            place: Place = "login" if login else "home"
            save(route.source, staged, change, seen_as=path, place=place, judges=judges)
        except (OSError, WardenError) as error:
            project.gate.note("unsaved", path=path, message=f"did not save {folders.tilde(path)}: {error}")
