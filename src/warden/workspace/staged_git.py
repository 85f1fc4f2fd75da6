"""A staged session's own git folder, which takes the program's commits in place of the real one."""

from warden.base import files, folders
from warden.changes import githooks
from warden.fuse.git.guard import FirstUse
from warden.fuse.hooks import Guard
from warden.fuse.routes import Route
from warden.history import staging
from warden.sandbox.description import Mount
from warden.workspace.workspace import Site

_READY = "warden-ready"


class StagedGit:
    """The folder is made below `folder`. `routes`, `pinned` and `guards` are what it needs of the view.

    With `lazily` it is filled at git's first command, so that a start takes no longer in a large repository.
    Git then includes a settings file from the view, which holds the opening of that file until all is ready.
    """

    def __init__(self, site: Site, folder: str, *, lazily: bool) -> None:
        self._project = site.project
        self.routes: list[Route] = []
        self.pinned: list[str] = []
        self.guards: list[Guard] = []
        self.mounts: list[Mount] = []  # The git folder itself comes first.
        self._settings = b""
        repository = site.project.plan.repository
        if repository is None:
            return
        visibility = site.project.visibility()
        if lazily and site.mounting:
            ready = f"{repository.folder}/{_READY}"
            files.replace(folders.private(f"{site.folder}/git/{_READY}") + "/settings", b"")
            self.routes.append(Route(repository.folder, _READY, f"{site.folder}/git"))
            self.pinned.append(ready)
            self.guards.append(
                FirstUse(f"{ready}/settings", lambda: staging.furnish(repository, folder, visibility))
            )
            binds = staging.stage(repository, folder, visibility, ready=f"{_READY}/settings")
            binds.append((site.mounting.mountpoint + ready, ready, False))
        else:
            binds = staging.stage(repository, folder, visibility)
        self.mounts = [
            Mount("write" if writable else "read", source, target) for source, target, writable in binds
        ]
        self._settings = githooks.read(self.mounts[0].source).get("config", (b"", 0))[0]

    def altered_setup(self) -> dict[str, tuple[bytes, int]]:
        """The hooks and settings that the program has changed: each one's content and mode, by name."""
        repository = self._project.plan.repository
        if repository is None:
            return {}
        shown = self._project.visibility().shown
        return githooks.altered(repository.common, self.mounts[0].source, self._settings, shown)
