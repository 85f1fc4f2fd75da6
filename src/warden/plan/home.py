"""The home folder as the program finds it: the user's settings, a shared login, its own state and caches.

Nothing is created in the real home. No mount point lies in a folder that a sandboxed program has written,
since bubblewrap would follow a link planted there.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from warden import profiles
from warden.base import folders
from warden.base.errors import WardenError
from warden.base.files import folder_beneath
from warden.base.folders import outermost, under, within
from warden.base.patterns import matches
from warden.fuse.routes import Route
from warden.plan.reach import Reach
from warden.profiles import Profile
from warden.sandbox import installation
from warden.sandbox.description import RUN, Mount
from warden.sandbox.system import is_system, runtime_folder


class Home:
    """`writable` and `read` hold the trees granted beside the project. With `granted`, they are all."""

    def __init__(
        self,
        profile: Profile,
        project: str,
        cwd: str,
        command: Sequence[str],
        environ: Mapping[str, str],
        writable: Iterable[str] = (),
        granted: bool = False,
        read: Iterable[str] = (),
    ) -> None:
        table = profiles.home_table()
        reach = self._reach = Reach(environ, {**profile.moved, **table.moved}, (project, *writable))
        self._profile, self._project, self._cwd = profile, project, cwd
        self._private = folders.project_state(project)
        self._grants = (*reach.writable, *read)
        self._mounts: list[Mount] = []
        self._emptied: list[str] = []
        self.routes: list[Route] = []
        self.aliases, self.expand = reach.aliases, reach.expand
        self.environ = {**self._stored_variables(), **environ}
        self.login = tuple(map(reach.expand, profile.login))
        self.own_code = tuple(installation.own_code())

        programs = (*self.own_code, *reach.existing((*table.programs, *profile.programs)))
        reach.add_programs(programs, table.prefixes, command[0] if command else "", cwd)
        for path in reach.existing(table.readable):
            reach.offer(path)
        self.frozen = self._add_settings(profile.frozen)
        self.settings = self._add_settings(profile.settings) + self.frozen
        self.readable = tuple(dict.fromkeys((*reach.viewed, *reach.native, *reach.links)))
        for path in () if granted else reach.existing((*table.listed, *reach.named_by_git())):
            reach.offer(path)
        self.listed = tuple(p for p in dict.fromkeys((*reach.viewed, *reach.links)) if p not in self.readable)

        tools = [tool for tool in table.tools if not tool.commands or self._installed(tool.commands)]
        variables = (*(tool.env for tool in tools), profile.env)
        self.env = {name: reach.expand(value) for part in variables for name, value in part.items()}
        self.telemetry = (*profile.telemetry, *(host for tool in tools for host in tool.telemetry))
        self._lend({name: path for tool in tools for name, path in tool.lent.items() if name not in environ})
        self._add_shared()
        self.state = self._add_state([*profile.state, *(path for tool in tools for path in tool.state)])
        caches = self._add_caches([*profile.caches, *(path for tool in tools for path in tool.caches)])
        self.surroundings = _surroundings(project, reach.home)
        in_view = (reach.home, *reach.viewed, *self._grants, *self.surroundings)
        self.pinned = [
            path for path in (*filter(os.path.isdir, reach.native), *caches) if under(path, in_view)
        ]
        # Bubblewrap would follow a link in the place of a state folder that is mounted by itself.
        self._lone_state = [path for path in self.state if "*" not in path and self._apart(path)]
        for path in self._lone_state:
            self._make_private(path)
            self.pinned.append(path)
        self._narrow_links()
        for path, text in profile.defaults.items():
            if not under(path, in_view):
                self._mounts.append(Mount("file", "", path, data=text.encode()))

    def mounts(self, mountpoint: str) -> list[Mount]:
        """All but the project and the grants, given the view at `mountpoint`."""
        reach, apart = self._reach, self._apart
        covered = (path for path in self._grants if under(path, self._emptied) and os.path.exists(path))
        wanted = (*reach.viewed, *covered, *self._lone_state)
        through_view = outermost(path for path in wanted if apart(path) and not under(path, reach.links))
        return [
            installation.own_command(),
            *(Mount("link", os.readlink(link), link) for link in reach.links if apart(link)),
            *(Mount("write", mountpoint + path, path) for path in (reach.home, *through_view)),
            *(Mount("read", path, path) for path in reach.native),
            *self._mounts,
        ]

    def seed(
        self,
        inner: Mapping[str, str],
        adapt: Callable[[str, dict[str, Any]], dict[str, Any]] = lambda path, document: document,
    ) -> None:
        """Bring the private state up to date with the real home. `inner` is the program's environment."""
        for seed in self._profile.seeds:
            from warden.plan.seeds import plant

            real = self._reach.expand(seed.file)
            if (private := self._private_place(real)) and not self._reach.shaped(real):
                keys = [(self.environ.get(k.env, ""), inner.get(k.env, "")) for k in self._profile.keys]
                plant(seed, real, private, (self._project, self._cwd), keys, adapt)

    def _apart(self, path: str) -> bool:
        """Whether `path` needs a mount of its own, not being shown with the home or the system."""
        return under(path, self._emptied) or not (within(path, self._reach.home) or is_system(path))

    def _narrow_links(self) -> None:
        """A link on the way to a mount point shows as a folder: offering it would offer all that it holds."""
        pins = (*self.pinned, *(route.folder for route in self.routes))
        links = {link for link in self._reach.links if any(within(pin, link) for pin in pins)}

        def narrowed(paths: tuple[str, ...]) -> tuple[str, ...]:
            kept = [path for path in paths if path not in links]
            for link in links:
                real = os.path.realpath(link)
                kept += [link + path[len(real) :] for path in kept if within(path, real)]
            return tuple(dict.fromkeys(kept))

        self.readable, self.listed = narrowed(self.readable), narrowed(self.listed)

    def _installed(self, commands: Iterable[str]) -> bool:
        return any(installation.which(command, self._reach.search, "/") for command in commands)

    def _lend(self, places: Mapping[str, str]) -> None:
        """Not at their own paths: a cache with a mount point in it could not be kept between runs."""
        for name, path in places.items():
            if way := installation.trail(self._reach.expand(path), self._reach.shaped):
                self.env[name] = f"{RUN}/lent/{os.path.basename(path)}"
                self._mounts.append(Mount("read", way[1], self.env[name]))

    def _stored_variables(self) -> dict[str, str]:
        """Keys in the user's settings are masked inside, so the proxy has to know them."""
        found: dict[str, str] = {}
        names = [name for key in self._profile.keys for name in (key.env, *key.base_url_env)]
        for stored in self._profile.stored:
            if way := installation.trail(self._reach.expand(stored.file), self._reach.shaped):
                from warden.plan.seeds import variables

                found = variables(stored, way[1], names) | found
        return found

    def _add_settings(self, patterns: Iterable[str]) -> tuple[str, ...]:
        """Only what the user has. A setting that the program makes for itself is private state."""
        found = []
        for path in self._reach.existing(patterns):
            folder, name = os.path.split(path)
            found += [path, self._reach.offer(path) or path]
            if self._private_place(path):
                literal = re.sub(r"([*?[])", r"[\1]", name)
                self._route(folder, literal, os.path.realpath(folder))
        return tuple(dict.fromkeys(found))

    def _add_shared(self) -> None:
        # With a key and no login yet, the agent may save the key's placeholder as one.
        has_key = any(self.environ.get(key.env) for key in self._profile.keys)
        shared = not has_key or any(self._reach.existing(self._profile.login))
        for path in map(self._reach.expand, (*self._profile.login, *self._profile.locks)):
            folder, name = os.path.split(path)
            # One login serves every project, also for an agent that has never run outside.
            ours = f"{folders.state()}/logins/{self._profile.name}"
            self._route(folder, name, os.path.realpath(folder) if shared and os.path.isdir(folder) else ours)
        for pattern in self._profile.history:
            dashed = re.sub("[^a-zA-Z0-9]", "-", self._cwd)
            folder, name = os.path.split(self._reach.expand(pattern.format(dashed_cwd=dashed)))
            if os.path.isdir(folder):
                self._route(folder, name, os.path.realpath(folder))

    def _route(self, folder: str, pattern: str, source: str) -> None:
        if self._reach.shaped(folder) or self._reach.shaped(source):
            return
        self.routes.append(Route(folder, pattern, folders.private(source)))
        self._make_private(folder)

    def _make_private(self, folder: str) -> None:
        if place := self._private_place(folder):
            try:
                with folder_beneath(*place, create=True):
                    pass
            except OSError as error:
                hint = f"remove it: {os.path.join(*place)}"
                raise WardenError(f"the private copy of {folders.tilde(folder)} is damaged", hint) from error

    def _private_folder(self, kind: str, path: str) -> str:
        """Side by side, never nested, so that the program cannot replace one."""
        name = folders.tilde(path).replace("%", "%25").replace("/", "%2F")
        return folders.private(f"{self._private}/{kind}/{name}")

    def _private_place(self, path: str) -> tuple[str, str] | None:
        """The trusted folder and the path below it where the profile's state keeps `path`."""
        for pattern in map(self._reach.expand, self._profile.state):
            folder, name = os.path.split(pattern)
            relative = path[len(folder) + 1 :]
            if within(path, folder) and matches(relative.partition("/")[0], name):
                return self._private_folder(f"state/{self._profile.name}", folder), relative
        return None

    def _add_state(self, patterns: list[str]) -> tuple[str, ...]:
        state = []
        for path in outermost(map(self._reach.expand, patterns)):
            folder, name = os.path.split(path)
            if not self._reach.shaped(path) and not within(self._project, path):
                source = self._private_folder(f"state/{self._profile.name}", folder)
                self.routes.append(Route(folder, name, source))
                state.append(path)
        return tuple(state)

    def _add_caches(self, patterns: list[str]) -> list[str]:
        reach = self._reach
        paths = [path for path in dict.fromkeys(map(reach.expand, patterns)) if not within(reach.home, path)]
        paths = [path for path in paths if not under(path, (*reach.writable, *reach.native))]
        others = (*reach.native, *reach.viewed, *self._grants, *self.state)
        for path in paths:
            source = self._private_folder("caches", path)
            if not any(within(other, path) for other in (*others, *(p for p in paths if p != path))):
                self._mounts.append(Mount("write", source, path))
                continue
            # Something is mounted below it (uvx runs Warden from ~/.cache), so it must start out empty.
            self._emptied.append(path)
            if path not in self._grants:
                self._mounts.append(Mount("tmpfs", "", path))
            if path == reach.expand("~/.cache"):
                self._mounts.append(Mount("write", source, f"{RUN}/cache"))
                self.env["XDG_CACHE_HOME"] = f"{RUN}/cache"
        return paths


def _surroundings(project: str, home: str) -> tuple[str, ...]:
    """The folder around a project that is not in the home. Through the view, it can take a worktree."""
    above = os.path.dirname(project)
    if within(above, home) or within(home, above) or is_system(above):
        return ()
    private = above in ("/tmp", "/var/tmp", runtime_folder())
    return (above,) if os.getuid() and not private and os.access(above, os.W_OK) else ()
