"""What the program finds beside the project: toolchains, the user's settings, its own state and caches.

Nothing is created in the real home. No mount point lies in a folder that a sandboxed program has written,
since bubblewrap would follow a link planted there.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from warden import folders, git, profiles
from warden.errors import WardenError
from warden.files import folder_beneath
from warden.folders import within
from warden.profiles import Profile
from warden.sandbox import installation
from warden.sandbox.description import RUN, Mount
from warden.sandbox.environment import DEFAULT_PATH
from warden.sandbox.system import is_system
from warden.view.routes import Route

GIT_FILE_SETTINGS = re.compile(r"include(if\..*)?\.path|core\.(excludes|attributes)file|commit\.template")


class Home:
    """`writable` holds the trees, beside the project, that the program may change."""

    def __init__(
        self,
        profile: Profile,
        project: str,
        cwd: str,
        command: Sequence[str],
        environ: Mapping[str, str],
        writable: Iterable[str] = (),
        granted: bool = False,
    ) -> None:
        table = profiles.home_table()
        self.routes: list[Route] = []
        self.pinned: list[str] = []
        self.aliases: list[tuple[str, str]] = []  # A link's target, and the name that it is masked by.
        self._profile, self._project, self._cwd, self._environ = profile, project, cwd, environ
        self._home = folders.home()
        self._writable = (project, *writable)
        self._moved = self._moves({**profile.moved, **table.moved})
        self._private = folders.project_state(project)
        self._native: list[str] = []
        self._viewed: list[str] = []
        self._mounts: list[Mount] = []
        self._state: list[str] = []

        self.environ = self._environ = {**self._stored_variables(), **environ}
        search = environ.get("PATH", DEFAULT_PATH)
        tools = [t for t in table.tools if not t.commands or _any_installed(t.commands, search)]
        variables = (*(tool.env for tool in tools), profile.env)
        self.env = {name: self._expand(value) for part in variables for name, value in part.items()}
        self.own_code = tuple(installation.own_code())
        self.login = tuple(map(self._expand, profile.login))
        self._add_programs([*table.programs, *profile.programs], table.prefixes, command, search)
        for path in self._existing(table.readable):
            self._offer(path)
        self.frozen = self._add_settings(profile.frozen)
        self.settings = self._add_settings(profile.settings) + self.frozen
        self._add_shared()
        self._add_state([*profile.state, *(path for tool in tools for path in tool.state)])
        self._add_caches([*profile.caches, *(path for tool in tools for path in tool.caches)])
        self.pinned += [path for path in self._native if self._is_viewed(path) and os.path.isdir(path)]
        self.readable = tuple(dict.fromkeys([*self._viewed, *self._native]))
        for path in self._existing([] if granted else [*table.listed, *self._named_by_git()]):
            self._offer(path)
        self.listed = tuple(path for path in dict.fromkeys(self._viewed) if path not in self.readable)
        self.state = tuple(self._state)

    def mounts(self, mountpoint: str) -> list[Mount]:
        """All but the project and the grants, given the view at `mountpoint`."""
        mounts = [Mount("write", mountpoint + self._home, self._home), installation.own_command()]
        for path in _outermost([*self._viewed, *(path for path in self._state if "*" not in path)]):
            if not (within(path, self._home) or is_system(path) or self._is_native(path)):
                mounts.append(Mount("write", mountpoint + path, path))
        return [*mounts, *(Mount("read", path, path) for path in self._native), *self._mounts]

    def seed(self, inner: Mapping[str, str]) -> None:
        """Bring the private state up to date with the real home. `inner` is the program's environment."""
        for seed in self._profile.seeds:
            from warden.session.seeds import plant

            real = self._expand(seed.file)
            if (private := self._private_place(real)) and not self._shaped(real):
                keys = [(self._environ.get(k.env, ""), inner.get(k.env, "")) for k in self._profile.keys]
                plant(seed, real, private, (self._project, self._cwd), keys)

    def _stored_variables(self) -> dict[str, str]:
        """Keys in the user's settings are masked inside, so the proxy has to know them."""
        found: dict[str, str] = {}
        names = [name for key in self._profile.keys for name in (key.env, *key.base_url_env)]
        for stored in self._profile.stored:
            if way := installation.trail(self._expand(stored.file), self._shaped):
                from warden.session.seeds import variables

                found = variables(stored, way[1], names) | found
        return found

    def _moves(self, moved: Mapping[str, str]) -> dict[str, str]:
        found = {}
        for path, place in moved.items():
            variable, slash, rest = place.partition("/")
            value = self._environ.get(variable, "")
            if os.path.isabs(value) and ":" not in value:
                found[path] = os.path.normpath(value) + slash + rest
        return found

    def _expand(self, path: str) -> str:
        for usual, moved in self._moved.items():
            if within(path.rstrip("*"), usual):
                return moved + path[len(usual) :]
        return self._home + path[1:] if path.startswith("~/") else path

    def _existing(self, patterns: Iterable[str]) -> Iterator[str]:
        for pattern in patterns:
            path = self._expand(pattern)
            folder, name = os.path.split(path)
            if "*" not in name:
                if os.access(path, os.F_OK):
                    yield path
            elif os.access(folder, os.R_OK) and os.path.isdir(folder):
                yield from (f"{folder}/{each}" for each in os.listdir(folder) if fnmatchcase(each, name))

    def _named_by_git(self) -> Iterator[str]:
        """The files that the user's git settings point to."""
        for path in self._existing(("~/.gitconfig", "~/.config/git/config")):
            if installation.trail(path, self._shaped):
                for name, value in git.settings(path):
                    if value and GIT_FILE_SETTINGS.fullmatch(name):
                        named = os.path.join(os.path.dirname(path), self._expand(value))
                        yield from [os.path.normpath(named)] if os.path.isfile(named) else []

    def _shaped(self, path: str) -> bool:
        return any(within(path, tree) for tree in self._writable)

    def _is_native(self, path: str) -> bool:
        return any(within(path, tree) for tree in self._native)

    def _is_viewed(self, path: str) -> bool:
        return any(within(path, tree) for tree in (self._home, *self._viewed))

    def _follow(self, path: str) -> str | None:
        """Where `path` really is, with the links on the way made visible."""
        found = installation.trail(path, self._shaped)
        if not found:
            return None
        links, real = found
        for link in links:
            if within(link, self._home):
                self._viewed.append(link)
            elif not is_system(link):
                self._mounts.append(Mount("link", os.readlink(link), link))
        return real

    def _add_programs(
        self, listed: list[str], prefixes: Sequence[str], command: Sequence[str], search: str
    ) -> None:
        self._follow(self._environ.get("HOME", self._home))  # /home may be a link.
        wanted = [*self.own_code, *self._existing(listed)]
        for entry in dict.fromkeys(search.split(":")):
            real = os.path.isabs(entry) and not is_system(entry) and self._follow(entry)
            if not real or is_system(real):
                continue
            if not within(real, self._home) or any(within(real, self._expand(root)) for root in prefixes):
                wanted += installation.installation(real)
        needed = list(installation.needs(command[0], search, self._cwd, self._shaped)) if command else []
        own_data = (folders.config(), folders.state())
        for path in dict.fromkeys([*wanted, *needed]):
            real = self._follow(path)
            if not real or is_system(real) or any(within(each, real) for each in (self._home, *own_data)):
                continue
            # The user's own scripts and projects may hold tokens, so they are masked like any other file.
            loose = real in (f"{self._home}/bin", f"{self._home}/.local/bin")
            loose = loose or (path not in wanted and not installation.holds_packages(real))
            if within(real, self._home) and (loose or not os.path.isdir(real)):
                self._viewed.append(real)
            else:
                self._native.append(real)
        self._native = _outermost(self._native)

    def _offer(self, path: str) -> str | None:
        """Let `path` be read through the view, and also its target if the user made it a link."""
        if within(path, self._home):
            self._viewed.append(path)
        real = self._follow(path)
        if not real or within(self._home, real):
            return None
        self._viewed.append(real)
        if real != path:
            self.aliases.append((real, path))
        return real

    def _add_settings(self, patterns: Iterable[str]) -> tuple[str, ...]:
        """Only what the user has. A setting that the program makes for itself is private state."""
        found = []
        for path in self._existing(patterns):
            folder, name = os.path.split(path)
            found += [path, self._offer(path) or path]
            if self._private_place(path):
                literal = re.sub(r"([*?[])", r"[\1]", name)
                self._route(folder, literal, os.path.realpath(folder))
        return tuple(dict.fromkeys(found))

    def _add_shared(self) -> None:
        for path in map(self._expand, (*self._profile.login, *self._profile.locks)):
            folder, name = os.path.split(path)
            # One login serves every project, also for an agent that has never run outside.
            ours = f"{folders.state()}/logins/{self._profile.name}"
            self._route(folder, name, os.path.realpath(folder) if os.path.isdir(folder) else ours)
        for pattern in self._profile.history:
            dashed = re.sub("[^a-zA-Z0-9]", "-", self._cwd)
            folder, name = os.path.split(self._expand(pattern.format(dashed_cwd=dashed)))
            if os.path.isdir(folder):
                self._route(folder, name, os.path.realpath(folder))

    def _route(self, folder: str, pattern: str, source: str) -> None:
        if self._shaped(folder) or self._shaped(source):
            return
        self.routes.append(Route(folder, pattern, folders.private(source)))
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
        for pattern in map(self._expand, self._profile.state):
            folder, name = os.path.split(pattern)
            relative = path[len(folder) + 1 :]
            if within(path, folder) and fnmatchcase(relative.partition("/")[0], name):
                return self._private_folder(f"state/{self._profile.name}", folder), relative
        return None

    def _add_state(self, patterns: list[str]) -> None:
        paths = list(map(self._expand, patterns))
        for path in _outermost(paths):
            folder, name = os.path.split(path)
            if not self._shaped(path) and not any(within(tree, path) for tree in self._writable):
                source = self._private_folder(f"state/{self._profile.name}", folder)
                self.routes.append(Route(folder, name, source))
                self._state.append(path)

    def _add_caches(self, patterns: list[str]) -> None:
        for pattern in dict.fromkeys(patterns):
            path = self._expand(pattern)
            if self._shaped(path) or self._is_native(path) or within(self._home, path):
                continue
            source = self._private_folder("caches", path)
            if self._is_viewed(path):
                self.pinned.append(path)
            if not any(within(other, path) for other in (*self._native, *self._writable)):
                self._mounts.append(Mount("write", source, path))
                continue
            # Something is mounted below it (uvx runs Warden from ~/.cache), so it must start out empty.
            self._mounts.append(Mount("tmpfs", "", path))
            if pattern == "~/.cache":
                self._mounts.append(Mount("write", source, f"{RUN}/cache"))
                self.env["XDG_CACHE_HOME"] = f"{RUN}/cache"


def _any_installed(commands: Iterable[str], search: str) -> bool:
    return any(installation.which(command, search, "/") for command in commands)


def _outermost(paths: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not kept or not within(path, kept[-1]):
            kept.append(path)
    return kept
