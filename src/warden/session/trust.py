"""A folder's trust for one session: what is off, and how the view shows a file without it.

Trust is read once, at the start. Only a change that the person approves adds to it later.
"""

import json
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from warden import files
from warden.folders import within
from warden.policy import documents, projectfiles, survey
from warden.policy import trust as store
from warden.policy.projectfiles import Kind

if TYPE_CHECKING:
    from warden.policy.settings import Entry

LARGEST = 16 << 20


class Off(Struct, frozen=True):
    """Something that stays off until it is trusted."""

    path: str
    label: str
    value: str
    digests: frozenset[str]  # Empty for what no trust turns on.
    scripts: tuple[str, ...] = ()


class Trust:
    def __init__(self, project: str, home: str, cwd: str = "", profile: str = "") -> None:
        self.project, self.home = project, home
        self.checkout, self.folder = store.places(project)
        record = store.read(self.folder)
        self.digests = frozenset(record.trusted)
        self.declined = frozenset(record.declined)
        self.links: dict[str, str] = {}  # A real path, and the protected name that links to it.
        self.exempt: Callable[[str], bool] = lambda path: False  # The user's own settings.
        self.on_filter: Callable[[str, list[Off]], None] = lambda path, off: None
        self._fair_links: set[str] = set()
        self._planted: dict[str, Off] = {}
        self._companions = self._find_companions(profile)
        self._found = list(
            self._follow(survey.around(project, cwd if cwd and within(cwd, project) else project, home))
        )

    def claims(self, path: str) -> bool:
        kind = self._kind(path)
        return (kind is not None and kind.filtered) or (bool(self._planted) and bool(self._plant(path)))

    def show(self, path: str, data: bytes) -> bytes | None:
        """The file without what is off. None if nothing is."""
        from warden.policy import settings

        if plant := self._plant(path):
            self.on_filter(path, [plant])
            return b""
        kind = self._kind(path)
        off = list(self._off(path, kind, data)) if kind and kind.filtered else []
        if not kind or not off:
            return None
        self.on_filter(path, [item for item, _ in off])
        return settings.reduced(kind, self._name(path), data, [entry for _, entry in off])

    def hides(self, path: str) -> bool:
        """Whether this is a link by a filtered name that could lead an agent to an unfiltered file."""
        off = self._link(path)
        if off:
            self.on_filter(path, [off])
        return off is not None

    def withheld(self, everywhere: bool = False) -> list[Off]:
        """What is off around the starting folder, or in the whole project."""
        paths = [*filter(None, [documents.project_file(self.project)]), *self._found]
        if everywhere:
            paths += self._follow(survey.throughout(self.project))
        found = [plant for plant in self._planted.values() if not plant.digests <= self.digests]
        for path in dict.fromkeys(paths):
            kind = self._kind(path)
            if link := self._link(path):
                found.append(link)
            elif kind and (kind.format == "policy" or (kind.filtered and not os.path.islink(path))):
                found += (item for item, _ in self._off(path, kind, _read(path)))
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
        for path in paths:
            if (kind := self._kind(path)) and not os.path.islink(path):
                data = _read(path)
                off = [item for item, _ in self._off(path, kind, data) if item.digests]
                if not off or not (kind.filtered or kind.format == "policy"):
                    found.add(content_digest(self._name(path), data))
        return found

    def grant(self, shown: list[Off]) -> None:
        """Trust what the person was shown, and nothing that has come since."""
        wanted = {digest for off in shown for digest in off.digests}
        self.digests |= wanted
        self._add(wanted | self.contents() | {"folder"})

    def approve(self, path: str, before: bytes | None, after: bytes | None) -> None:
        """The person has agreed to this change, so what it adds is trusted."""
        from warden.policy import settings

        kind, name = self._kind(path), self._name(path)
        if after is None:
            if before is None and not os.path.lexists(path):  # It is about to be made a link.
                self._fair_links.add(path)
        elif kind is not None:
            old = {entry.digest for entry in settings.entries(kind, name, before)}
            off = list(self._off(path, kind, after))
            new = {digest for item, entry in off if entry.digest not in old for digest in item.digests}
            whole = not any(entry.digest in old for _, entry in off)
            self._add(new | ({settings.content_digest(name, after)} if whole else set()))
        elif within(path, self.checkout) and self.digests:
            self._add({settings.content_digest(name, after)})

    def _add(self, digests: set[str]) -> None:
        self.digests |= digests
        store.add(self.folder, digests)

    def _known_as(self, path: str) -> str:
        for target, link in list(self.links.items()):
            if within(path, target):
                name = link + path[len(target) :]
                if projectfiles.kind_of(name) or projectfiles.kind_below(name):
                    return name
        return path

    def _name(self, path: str) -> str:
        path = self._known_as(path)
        return path[len(self.checkout) + 1 :] if within(path, self.checkout) else path

    def _kind(self, path: str) -> Kind | None:
        name = self._known_as(path) if self.links else path
        if name.startswith(self.project + "/"):
            return projectfiles.kind_of(name[len(self.project) :])
        kind = projectfiles.kind_of(name)
        return None if kind is None or self._users_own(name) else kind

    def _users_own(self, path: str) -> bool:
        return not within(path, self.project) and (path.startswith(f"{self.home}/.") or self.exempt(path))

    def _off(self, path: str, kind: Kind, data: bytes) -> Iterator[tuple[Off, "Entry"]]:
        from warden.policy import scripts, settings

        name = self._name(path)
        for entry in settings.entries(kind, name, data):
            if not entry.needs_trust or self._harmless(kind, entry):
                continue
            named: dict[str, bytes] = {}
            if entry.effect in ("loosens", "guards") and kind.format != "policy":
                words = scripts.words(entry.value) if entry.key else scripts.imports(entry.value)
                named = scripts.named(words, self._bases(path), self.checkout)
            digests = {entry.digest, *(settings.content_digest(*script) for script in named.items())}
            if entry.effect == "never" or not digests <= self.digests:
                value = json.dumps(entry.value, ensure_ascii=False, default=str) if entry.key else kind.why
                wanted = frozenset(() if entry.effect == "never" else digests)
                yield Off(path, entry.label, value, wanted, tuple(named)), entry

    def _harmless(self, kind: Kind, entry: "Entry") -> bool:
        if entry.effect == "asks":  # In these files a later `ask` outranks the user's `deny`.
            from glob import glob

            own = (path for pattern in kind.user_files for path in glob(pattern, root_dir=self.home))
            return not any(b"deny" in _read(os.path.join(self.home, path)) for path in own)
        if self._companions and len(entry.key) == 2 and self._companions.get(entry.key[1]) == entry.value:
            from warden.policy import companions

            return entry.key[0].startswith("mcp") and not any(
                companions.data_in_project(entry.value, self.project)
            )
        return False

    def _bases(self, path: str) -> tuple[str, ...]:
        """The folders against which a path in this file might be meant."""
        folder = os.path.dirname(self._known_as(path))
        owner = folder
        while within(owner, self.checkout) and not projectfiles.names().isdisjoint(
            self._name(owner).split("/")
        ):
            owner = os.path.dirname(owner)
        return tuple(dict.fromkeys((owner, folder, self.project)))

    def _follow(self, paths: Iterator[str]) -> Iterator[str]:
        """The paths, and the files behind each plain link among them, which count by the link's name."""
        for path in paths:
            yield path
            if not self._is_link(path) or path in self._fair_links:
                continue
            target = os.path.realpath(path)
            # With another link on the way, the program could change where this one leads.
            direct = os.path.join(os.path.dirname(path), os.readlink(path))
            plain = os.path.normpath(direct) == target and ".." not in os.readlink(path).lstrip("./").split(
                "/"
            )
            if plain and within(target, self.project) and os.path.exists(target) and self._lend(target, path):
                self._fair_links.add(path)
                yield from self._follow(survey.below(target)) if os.path.isdir(target) else [target]

    def _lend(self, target: str, link: str) -> bool:
        """Judge the target by the link's name. It can have but one such name."""
        if within(link, target) or any(within(target, t) or within(t, target) for t in self.links):
            return self.links.get(target) == self._known_as(link)
        self.links[target] = self._known_as(link)
        return True

    def _is_link(self, path: str) -> bool:
        name = self._known_as(path) if self.links else path
        if projectfiles.filtered_names().isdisjoint(name.lower().split("/")) or self._users_own(name):
            return False
        below = name[len(self.project) :] if within(name, self.project) else name
        kind = projectfiles.kind_of(below)
        inside = kind.filtered if kind else projectfiles.kind_below(below) is not None
        return inside and "/node_modules/" not in below and os.path.islink(path)

    def _link(self, path: str) -> Off | None:
        if path in self._fair_links or not self._is_link(path):
            return None
        from warden.policy.settings import content_digest

        target, text = os.path.realpath(path), os.readlink(path)
        digests = {content_digest(self._name(path), os.fsencode(f"-> {text}"))}
        if within(target, self.checkout):  # What lies behind it is shown unfiltered, so it is trusted whole.
            behind = survey.below(target) if os.path.isdir(target) else [target]
            digests |= {content_digest(file[len(self.checkout) + 1 :], _read(file)) for file in behind}
        return None if digests <= self.digests else Off(path, "a link to", text, frozenset(digests))

    def _find_companions(self, profile: str) -> dict[str, object]:
        if not profile or profile == "agent":
            return {}
        from warden.policy import companions

        found = companions.configured(profile, self.home)
        for name, server in found.items():
            from warden.policy.settings import content_digest

            for path in filter(os.path.lexists, companions.data_in_project(server, self.project)):
                digest = content_digest(
                    self._name(path), json.dumps(server, sort_keys=True, default=str).encode()
                )
                value = f"data for your MCP server {name}"
                self._planted[os.path.realpath(path)] = Off(
                    path, "the whole file", value, frozenset({digest})
                )
        return found

    def _plant(self, path: str) -> Off | None:
        found = (off for place, off in self._planted.items() if within(path, place))
        return next((off for off in found if not off.digests <= self.digests), None)


def _read(path: str) -> bytes:
    try:
        return files.read_beneath(*os.path.split(os.path.realpath(path)), LARGEST)
    except OSError:
        return b""
