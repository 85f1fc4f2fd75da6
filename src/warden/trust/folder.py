"""A folder's trust for one session: what is off, and how the view shows a file without it.

Trust is read once, at the start. Only a change that the person approves adds to it later.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from warden import git, profiles
from warden.base.folders import within
from warden.base.spelling import fold
from warden.base.stored_names import real_path
from warden.config import documents
from warden.policy import projectfiles, protected
from warden.policy.projectfiles import Kind
from warden.trust import store, survey

if TYPE_CHECKING:
    from warden.policy.settings import Entry

MOST_LINKS = 500  # Any more stay absent until they are trusted.


class Off(Struct, frozen=True):
    """Something that stays off until it is trusted."""

    path: str
    label: str
    value: str
    digests: frozenset[str]  # Empty for what no trust turns on.
    scripts: tuple[str, ...] = ()


class Trust:
    """`is_users_setting` names more files that are the user's own, and so need no trust."""

    def __init__(
        self,
        project: str,
        home: str,
        cwd: str = "",
        profile: str = "",
        is_users_setting: Callable[[str], bool] = lambda path: False,
    ) -> None:
        self.project, self.home = project, home
        self.checkout, self.folder = store.places(project)
        record = store.read(self.folder)
        self.digests = frozenset(record.trusted)
        self.declined = frozenset(record.declined)
        self.links: protected.Links = ()
        self._is_users_setting = is_users_setting
        self._lock = threading.Lock()  # For each change of `digests` or `links`.
        self._followed: set[str] = set()  # Links whose targets are in `links`.
        self._consented: set[str] = set()  # Links that the person let the program make.
        self._planted: dict[str, Off] = {}
        start = cwd if cwd and within(cwd, project) else project
        # An agent that is started inside an installed package does obey that package's settings.
        ends = (
            at + len(name) - 1
            for name in protected.INSTALLED
            if (at := f"{start}/".rfind(name)) >= len(project)
        )
        self._package = start[: max(ends, default=0)]
        self._companions = self._find_companions(profile, start)
        self._found = dict.fromkeys(self._follow(survey.around(project, start, home)))

    def claims(self, path: str) -> bool:
        kind = self._kind(path)
        return (kind is not None and kind.filtered) or (bool(self._planted) and bool(self._plant(path)))

    def filter(self, path: str, data: bytes) -> tuple[bytes, list[Off]]:
        """The file without what is off, and what that is."""
        from warden.policy import settings

        if plant := self._plant(path):
            return b"", [plant]
        kind = self._kind(path)
        off = list(self._off(path, kind, data)) if kind and kind.filtered else []
        if not kind or not off:
            return data, []
        reduced = settings.reduced(kind, self._name(path), data, [entry for _, entry in off])
        return reduced, [item for item, _ in off]

    def hidden_link(self, path: str) -> Off | None:
        """What keeps this path absent, if it is a link that could lead an agent to an unfiltered file."""
        if not self.links and projectfiles.filtered_names().isdisjoint(fold(path).split("/")):
            return None
        return self._link(path)

    def withheld(self, everywhere: bool = False) -> list[Off]:
        """What is off around the starting folder, or in the whole project."""
        paths = [*filter(None, [documents.project_file(self.project)]), *self._found]
        if everywhere:
            paths += self._follow(survey.throughout(self.project))
        found = [plant for plant in self._planted.values() if not plant.digests <= self.digests]
        for path in dict.fromkeys(paths):
            found += [link] if (link := self._link(path)) else self._in_file(path)
        return found

    def filtered(self) -> list[str]:
        """The files around the starting folder that the view alters or hides."""
        paths = dict.fromkeys(off.path for off in self.withheld())
        return [path for path in paths if os.path.basename(path) not in documents.PROJECT_NAMES]

    def contents(self) -> set[str]:
        """Digests of the protected files as they are, so that git may put them back unasked."""
        from warden.policy.settings import content_digest

        paths = (*self._found, *self._follow(survey.throughout(self.project)))
        found = set()
        repository = git.at(self.project)
        for tree in git.steering_paths(repository) if repository else ():
            hooks = (
                (survey.below(tree) if os.path.isdir(tree) else [tree]) if within(tree, self.project) else ()
            )
            found |= {content_digest(self._name(path), survey.read(path)) for path in hooks}
        for path in paths:
            if (kind := self._kind(path)) and not os.path.islink(path):
                data = survey.read(path)
                off = [item for item, _ in self._off(path, kind, data) if item.digests]
                if not off or not (kind.filtered or kind.format == "policy"):
                    found.add(content_digest(self._name(path), data))
        return found

    def grant(self, shown: list[Off]) -> None:
        """Trust what the person was shown, and nothing that has come since."""
        wanted = {digest for off in shown for digest in off.digests}
        wanted |= {f"shown {digest}" for digest in wanted}
        self._add(wanted)  # First, since `contents` counts only files in which nothing is off.
        self._add(self.contents() | {store.GRANTED})

    def was_shown(self, path: str, data: bytes, key: tuple[str, ...], scripts: Mapping[str, bytes]) -> bool:
        """Whether the person trusted this entry, and these scripts, with its values before their eyes."""
        from warden.policy import settings

        kind = self._kind(path)
        found = settings.entries(kind, self._name(path), data) if kind else []
        own = [entry.digest for entry in found if entry.key == key]
        named = [settings.content_digest(*script) for script in scripts.items()]
        return bool(own) and all(f"shown {digest}" in self.digests for digest in (*own, *named))

    def approve(self, path: str, before: bytes | None, after: bytes | None) -> None:
        """The person has agreed to this change, so what it adds is trusted."""
        from warden.policy import settings

        kind, name = self._kind(path), self._name(path)
        if after is None:
            if before is None and not os.path.lexists(path):  # It is about to be made a link.
                self._consented.add(path)
        elif kind is not None:
            old = {entry.digest for entry in settings.entries(kind, name, before)}
            off = list(self._off(path, kind, after))
            new = {digest for item, entry in off if entry.digest not in old for digest in item.digests}
            whole = not any(entry.digest in old for _, entry in off)
            self._add(new | ({settings.content_digest(name, after)} if whole else set()))
        elif within(path, self.checkout) and self.digests:
            self._add({settings.content_digest(name, after)})

    def _add(self, digests: set[str]) -> None:
        with self._lock:
            self.digests |= digests
        store.add(self.folder, digests)

    def _top(self, path: str) -> str:
        return self._package if self._package and within(path, self._package) else self.project

    def _identify(self, path: str) -> tuple[str, Kind | None]:
        return protected.identify(path, self._top(path), self.links)

    def _name(self, path: str) -> str:
        name = self._identify(path)[0]
        return protected.name_in_record(name, self._checkout_of(name))

    def _checkout_of(self, path: str) -> str:
        """A worktree that is met in the session goes by the repository's record too."""
        checkout, folder = store.places(os.path.dirname(path))
        return checkout if folder == self.folder and within(path, checkout) else self.checkout

    def _kind(self, path: str) -> Kind | None:
        name, kind = self._identify(path)
        return None if kind is None or self._users_own(name) else kind

    def _users_own(self, path: str) -> bool:
        return not within(path, self.project) and (
            path.startswith(f"{self.home}/.") or self._is_users_setting(path)
        )

    def _off(self, path: str, kind: Kind, data: bytes) -> Iterator[tuple[Off, "Entry"]]:
        from warden.config import parse_cache
        from warden.policy import settings
        from warden.trust import scripts

        name = self._name(path)
        for entry in settings.entries(kind, name, data, parse_cache.parse):
            if not entry.needs_trust or self._harmless(kind, entry):
                continue
            named: dict[str, bytes] = {}
            if entry.effect in ("loosens", "guards") and kind.format != "policy":
                words = scripts.words(entry.value) if entry.key else scripts.imports(entry.value)
                named = scripts.named(words, self._bases(path), self._checkout_of(path))
            digests = {entry.digest, *(settings.content_digest(*script) for script in named.items())}
            if entry.effect == "never" or not digests <= self.digests:
                value = _json(entry.value, ensure_ascii=False) if entry.key else kind.why
                wanted = frozenset(() if entry.effect == "never" else digests)
                label = entry.label
                if not entry.key and kind.format != "code":
                    label += f" (it is not valid {kind.format.upper()}, or is over 1 MiB)"
                yield Off(path, label, value, wanted, tuple(named)), entry

    def _harmless(self, kind: Kind, entry: "Entry") -> bool:
        if entry.effect == "asks":  # In these files a later `ask` outranks the user's `deny`.
            from glob import glob

            own = (path for pattern in kind.user_files for path in glob(pattern, root_dir=self.home))
            return not any(b"deny" in survey.read(os.path.join(self.home, path)) for path in own)
        if len(entry.key) == 2 and (entry.key[1], entry.value) in self._companions:
            from warden.trust import memory_servers

            return entry.key[0].startswith("mcp") and not any(
                memory_servers.data_in_project(entry.value, self.project)
            )
        return False

    def _bases(self, path: str) -> tuple[str, ...]:
        """The folders against which a path in this file might be meant."""
        folder = os.path.dirname(self._identify(path)[0])
        owner, checkout = folder, self._checkout_of(path)
        while owner.startswith(checkout + "/") and projectfiles.names() & set(
            owner[len(checkout) :].split("/")
        ):
            owner = os.path.dirname(owner)
        return tuple(dict.fromkeys((owner, folder, self.project)))

    def _follow(self, paths: Iterable[str]) -> list[str]:
        """The paths, and the files behind each link among them, which count by the link's name."""
        found = list(paths)
        for path in found:
            if len(self.links) >= MOST_LINKS or not (names := self._link_names(path)):
                continue
            target = real_path(path)
            if path not in self._followed and within(target, self.project) and not within(path, target):
                with self._lock:
                    self.links += tuple((target, name) for name in names)
                    self._followed.add(path)
                found += survey.below(target) if os.path.isdir(target) else [target]
        return found

    def _link_names(self, path: str) -> list[str]:
        """The protected names that a link goes by. None, if it is no link."""
        names = []
        for name in protected.names_of(path, self.links):
            below = protected.below_project(name, self._top(name))
            guarded = projectfiles.kind_below(below) or projectfiles.kind_of(below)
            if guarded and not self._users_own(name):
                names.append(name)
        return names if names and os.path.islink(path) else []

    def _is_plain(self, link: str) -> bool:
        """Whether the link leads straight to what is judged by its name, and will go on doing so."""
        text, target = os.readlink(link), real_path(link)
        straight = os.path.normpath(os.path.join(os.path.dirname(link), text)) == target
        nested = any(within(link, other) for other, _ in self.links)
        detour = ".." in text.lstrip("./").split("/")
        return link in self._followed and straight and not (nested or detour) and os.path.exists(target)

    def _may_lead_to_filtered(self, name: str) -> bool:
        below = protected.below_project(name, self._top(name))
        kinds = (projectfiles.kind_of(below), projectfiles.kind_below(below))
        return any(kind and kind.filtered for kind in kinds)

    def _link(self, path: str) -> Off | None:
        """What keeps a link absent."""
        names = self._link_names(path)
        if path in self._consented or not any(map(self._may_lead_to_filtered, names)):
            return None
        from warden.policy.settings import content_digest

        digests = set()
        if path not in self._found:  # Met late: the kernel may hold what is behind it, unfiltered.
            target = real_path(path)
            self._follow([path])
            behind = survey.below(target) if os.path.isdir(target) else [target]
            if path in self._followed:
                digests = {digest for file in behind for off in self._in_file(file) for digest in off.digests}
        if not self._is_plain(path):
            name = protected.name_in_record(path, self.checkout)
            digests.add(content_digest(name, os.fsencode(f"-> {os.readlink(path)}")))
        return (
            None if digests <= self.digests else Off(path, "a link to", os.readlink(path), frozenset(digests))
        )

    def _in_file(self, path: str) -> list[Off]:
        kind = self._kind(path)
        if kind and (kind.format == "policy" or (kind.filtered and not os.path.islink(path))):
            return [item for item, _ in self._off(path, kind, survey.read(path))]
        return []

    def _find_companions(self, profile: str, start: str) -> list[tuple[str, object]]:
        """The user's memory servers, by name and entry. Their data in the project is noted as planted."""
        if not any(agent.mcp.files and profile in ("*", agent.name) for agent in profiles.agents()):
            return []
        from warden.trust import memory_servers

        found = memory_servers.configured(profile, self.home, os.environ, (self.project, start))
        for server in found:
            from warden.policy.settings import content_digest

            for path in filter(os.path.lexists, memory_servers.data_in_project(server.entry, self.project)):
                digest = content_digest(self._name(path), _json(server.entry, sort_keys=True).encode())
                value = f"data for your MCP server {server.name}"
                # Two servers may share a file, and trust that was given for either will do.
                other = self._planted.get(real := real_path(path))
                digests = frozenset({digest, *(other.digests if other else ())})
                self._planted[real] = Off(path, "the whole file", value, digests & self.digests or digests)
        return [(server.name, server.entry) for server in found]

    def _plant(self, path: str) -> Off | None:
        found = (off for place, off in self._planted.items() if within(path, place))
        return next((off for off in found if not off.digests <= self.digests), None)


def _json(value: object, **options: Any) -> str:
    import json  # Most starts have no use for it.

    return json.dumps(value, default=str, **options)
