"""What a path's name says: which rules protect it, and what is revealed. Runs at every look-up."""

import os.path
import re
from collections.abc import Iterable
from functools import cache, lru_cache

from warden import profiles
from warden.base import patterns
from warden.base.errors import WardenError
from warden.base.folders import within
from warden.base.patterns import PathPattern
from warden.base.spelling import fold
from warden.redact import origins, table
from warden.redact.model import Declared, Rule

FORMATS = {"dotenv": "dotenv", "json": "json", "jsonc": "json", "yaml": "yaml", "toml": "toml", "ini": "ini"}

# What editors and people add to a name for a backup or a temporary file.
BACKUP = re.compile(
    r"[.-](?:(?:bak|backup|old|orig|save|new|tmp|temp|copy|lock)(?:[.-]?\d[\d.-]*)?|tmp[.-][\w.-]+|\d+)$"
)
BACKUP_ENDINGS = ("~", " copy", "___jb_tmp___", "___jb_old___")


class Index:
    """The table, arranged so that an ordinary name is dismissed with two look-ups."""

    def __init__(self) -> None:
        self._by_name: dict[str, list[tuple[str, Rule]]] = {}
        self._by_ending: dict[str, list[tuple[str, str, str, Rule]]] = {}
        self._folders: list[tuple[str, Rule]] = []
        self._prefixes: list[tuple[str, str, Rule]] = []
        for rule, paths in table.TABLE:
            for path in paths.lower().split():
                folders, _, name = path.removeprefix("~/").rpartition("/")
                head, star, tail = name.partition("*")
                if name == "**":
                    self._folders.append((f"/{folders}/", rule))
                elif not star:
                    self._by_name.setdefault(name, []).append((folders, rule))
                elif not tail:
                    self._prefixes.append((head, folders, rule))
                else:
                    entry = (head, tail, folders, rule)
                    self._by_ending.setdefault(tail.rpartition(".")[2], []).append(entry)
        self._heads = tuple(head for head, _, _ in self._prefixes)

    def find(self, folder: str, name: str) -> Rule | None:
        for folders, rule in self._by_name.get(name, ()):
            if _ends(folder, folders):
                return rule
        for head, tail, folders, rule in self._by_ending.get(name.rpartition(".")[2], ()):
            if name.startswith(head) and name.endswith(tail) and _ends(folder, folders):
                return None if name in table.NOT_SECRET else rule
        if name.startswith(self._heads):
            for head, folders, rule in self._prefixes:
                if name.startswith(head) and _ends(folder, folders):
                    return None if _is_template(name) else rule
        for piece, rule in self._folders:
            if piece in folder:
                return rule
        return None


def _ends(folder: str, folders: str) -> bool:
    return not folders or patterns.matches(folder, f"**/{folders}/")


_index = cache(Index)


def _is_template(name: str) -> bool:
    return not table.TEMPLATE_WORDS.isdisjoint(re.split("[._~-]", name))


def _dotenv(name: str) -> Rule | None:
    if not (name in table.DOTENV_NAMES or name.startswith(table.DOTENV_PREFIXES) or name.endswith(".env")):
        return Rule("dotenv value", "swap", "all") if name.endswith((".env.swp", ".env.swo")) else None
    if _is_template(name):
        return None
    format = table.DOTENV_ENDINGS.get(name.rpartition(".")[2], "dotenv")
    return Rule("dotenv value", format, "named" if format == "code" else "all")


def _original(path: str) -> str | None:
    """The file that `path` is a backup or a temporary of."""
    folder, _, name = path.rpartition("/")
    if name.startswith("#") and name.endswith("#"):
        return f"{folder}/{name[1:-1]}"
    if name.endswith(BACKUP_ENDINGS):
        return next(path.removesuffix(ending) for ending in BACKUP_ENDINGS if name.endswith(ending))
    found = BACKUP.search(name, 1)
    return f"{folder}/{name[: found.start()]}" if found else None


class Rules:
    def __init__(
        self,
        project: str,
        home: str,
        declared: Iterable[Declared],
        reveal: Iterable[str],
        own: Iterable[str],
        caseless: tuple[str, ...],
    ) -> None:
        self._project, self._home = project, home

        def glob(pattern: str, *, below: bool = False) -> PathPattern:
            return PathPattern(pattern, project, home, crossing=False, below=below, caseless=caseless)

        self.declared = [(glob(entry.path), declared_rule(entry)) for entry in declared]
        parts = [entry.partition("#") for entry in reveal]
        self._revealed = [(glob(path), field) for path, _, field in parts if field]
        self._exempt = [glob(path, below=True) for path, _, field in parts if not field]
        self._own = [glob(path.rstrip("*") + "*") for path in own]
        programs = (path for agent in profiles.agents() for path in agent.programs)
        self._agent_programs = tuple(f"{home}/{path.removeprefix('~/')}/" for path in programs)
        self._aliases: dict[str, tuple[Rule, ...]] = {}
        self._is_installed = lru_cache(maxsize=4096)(self._is_installed_folder)

    def label(self, path: str) -> str:
        """The path as people write it."""
        if within(path, self._project):
            return os.path.relpath(path, self._project)
        return "~" + path[len(self._home) :] if within(path, self._home) else path

    def alias(self, path: str, as_path: str) -> bool:
        """Whether this is news."""
        known = self._aliases.get(path, ())
        added = tuple(rule for rule in self.of(as_path) if rule not in known)
        if added:
            self._aliases[path] = known + added
        return bool(added)

    def aliased(self) -> list[str]:
        return list(self._aliases)

    def of(self, path: str) -> tuple[Rule, ...]:
        rules: tuple[Rule, ...] = ()
        automatic = None
        name: str | None = path
        while name:
            for glob, rule in self.declared:
                if glob.matches(name):
                    rules += (rule,)
            if automatic is None:
                lowered = fold(name)
                cut = lowered.rfind("/") + 1
                automatic = _dotenv(lowered[cut:]) or _index().find(lowered[:cut], lowered[cut:])
            if name in self._aliases:
                rules += self._aliases[name]
            name = _original(name)
        if automatic and not self.is_installed(path):
            rules += (automatic,)
        if rules and self._released(path):
            return tuple(rule for rule in rules if rule.declared)
        return rules

    def is_installed(self, path: str) -> bool:
        """Whether the path lies among installed packages. The project is none, wherever it lies."""
        return self._is_installed(path[: path.rfind("/") + 1])

    def _is_installed_folder(self, folder: str) -> bool:
        if within(folder, self._project):
            return origins.is_installed(folder.removeprefix(self._project))
        return origins.is_installed(folder) or folder.startswith(self._agent_programs)

    def _released(self, path: str) -> bool:
        return any(glob.matches(path) for glob in (*self._exempt, *self._own))

    def exempt(self, path: str) -> bool:
        """Whether nothing in the file is hidden automatically."""
        return bool(self._exempt or self._own) and self._released(path)

    def revealed_fields(self, path: str) -> tuple[str, ...]:
        return tuple(field for glob, field in self._revealed if glob.matches(path))


def declared_rule(entry: Declared) -> Rule:
    if entry.format not in FORMATS:
        raise WardenError(
            f"{entry.path}: unknown format {entry.format!r}", f"use one of: {', '.join(FORMATS)}"
        )
    return Rule("declared in the policy", FORMATS[entry.format], "listed", tuple(entry.fields), declared=True)
