"""What can be read beside the project: toolchains, the program itself and listed settings."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from warden import git
from warden.base import folders
from warden.base.folders import outermost, under, within
from warden.base.patterns import matches
from warden.profiles.places import Places
from warden.sandbox import installation
from warden.sandbox.environment import DEFAULT_PATH
from warden.sandbox.system import is_system

GIT_FILE_SETTINGS = re.compile(r"include(if\..*)?\.path|core\.(excludes|attributes)file|commit\.template")


class Reach:
    """No link is followed out of a `writable` tree, where a program may have planted it."""

    def __init__(self, environ: Mapping[str, str], moved: Mapping[str, str], writable: Sequence[str]) -> None:
        self.home = folders.home()
        self.search = environ.get("PATH", DEFAULT_PATH)
        self.writable = writable
        self.native: list[str] = []  # Bound read-only: fast, but not masked.
        self.viewed: list[str] = []
        self.aliases: list[tuple[str, str]] = []  # A link's target, and the name that it is masked by.
        self.expand = Places(self.home, environ, moved).expand
        self.links: list[str] = []
        self.follow(environ.get("HOME", self.home))  # /home may be a link.

    def existing(self, patterns: Iterable[str]) -> Iterator[str]:
        for pattern in patterns:
            path = self.expand(pattern)
            folder, name = os.path.split(path)
            if "*" not in name:
                if os.access(path, os.F_OK):
                    yield path
            elif os.access(folder, os.R_OK) and os.path.isdir(folder):
                yield from (f"{folder}/{each}" for each in os.listdir(folder) if matches(each, name))

    def shaped(self, path: str) -> bool:
        return under(path, self.writable)

    def follow(self, path: str) -> str | None:
        """Where `path` really is, with the links on the way made visible."""
        found = installation.trail(path, self.shaped)
        if not found:
            return None
        self.links += [link for link in found[0] if not is_system(link)]
        return found[1]

    def offer(self, path: str) -> str | None:
        """Let `path` be read through the view, and also its target if the user made it a link."""
        if within(path, self.home):
            self.viewed.append(path)
        real = self.follow(path)
        if not real or within(self.home, real):
            return None
        self.viewed.append(real)
        if real != path:
            self.aliases.append((real, path))
        return real

    def add_programs(self, trusted: Iterable[str], prefixes: Iterable[str], program: str, cwd: str) -> None:
        """`trusted` folders hold only programs, as do those of an installation on PATH below `prefixes`."""
        wanted = list(trusted)
        roots = list(map(self.expand, prefixes))
        for entry in dict.fromkeys(self.search.split(":")):
            real = os.path.isabs(entry) and not is_system(entry) and self.follow(entry)
            if real and not is_system(real) and (not within(real, self.home) or under(real, roots)):
                wanted += installation.installation(real)
        needed = installation.needs(program, self.search, cwd, self.shaped) if program else ()
        private = (self.home, folders.config(), folders.state())
        for path in dict.fromkeys([*wanted, *needed]):
            real = self.follow(path)
            if not real or is_system(real) or any(within(each, real) for each in private):
                continue
            # The user's own scripts and projects may hold tokens, so they are masked like any other file.
            loose = real in (f"{self.home}/bin", f"{self.home}/.local/bin") or not os.path.isdir(real)
            loose = loose or (path not in wanted and not installation.holds_packages(real))
            (self.viewed if loose and within(real, self.home) else self.native).append(real)
        self.native = outermost(self.native)

    def named_by_git(self) -> Iterator[str]:
        """The files that the user's git settings point to."""
        for path in self.existing(("~/.gitconfig", "~/.config/git/config")):
            for name, value in git.settings(path) if installation.trail(path, self.shaped) else ():
                if value and GIT_FILE_SETTINGS.fullmatch(name):
                    named = os.path.normpath(os.path.join(os.path.dirname(path), self.expand(value)))
                    if os.path.isfile(named):
                        yield named
