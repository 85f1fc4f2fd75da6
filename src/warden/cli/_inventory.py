"""All that a session would hide, found ahead of time. The view itself decides at each read."""

import os
import stat
from collections.abc import Iterator

from msgspec import Struct

from warden.base import files
from warden.history import search
from warden.policy.action import Action
from warden.policy.engine import decide
from warden.redact import utf16
from warden.redact.content import overlapping
from warden.redact.model import MAX_PARSED, REACH, Secret, Unreadable
from warden.secrets import preload
from warden.secrets.databases import Unit
from warden.secrets.windows import head_of, tables_in
from warden.workspace.project import GuardedProject

ENVIRONMENT = "(environment)"
WHOLE = "(whole file)"


class Item(Struct):
    file: str
    field: str
    why: str
    shown: str = "masked"  # Or absent, unreadable, or visible.
    in_history: bool = False


class Inventory:
    def __init__(self, project: GuardedProject) -> None:
        self._plan, self._vault = project.plan, project.vault
        self._redactor, self._binaries = project.vault.redactor, project.binaries
        self._listed: set[Unit] = set()

    def items(self) -> list[Item]:
        redactor = self._redactor
        redactor.finish_learning()
        items = [Item(ENVIRONMENT, name, secret.why) for name, secret in sorted(redactor.variables.items())]
        paths = list(dict.fromkeys([*self._walk(), *redactor.first_found, *preload.usual_paths(redactor)]))
        for path in paths:
            if redactor.rule(path):  # These go first, so that their values are known when copies are met.
                list(self._file(path))
        items += [item for path in paths for item in self._file(path)]
        return self._with_history(items)

    def _walk(self) -> Iterator[str]:
        for folder, folders, names in os.walk(self._plan.project):
            folders.sort()
            if os.path.basename(folder) == ".git":
                folders.clear()  # Its objects are the history, which is searched by git.
            for name in sorted(names):
                path = os.path.join(folder, name)
                if not os.path.islink(path):
                    yield path
                elif self._redactor.rule(path):
                    self._redactor.alias(os.path.realpath(path), path)
                    yield os.path.realpath(path)

    def _file(self, path: str) -> Iterator[Item]:
        label, rule = self._redactor.label(path), self._redactor.rule(path)
        try:
            if (whole := self._whole(path)) is not None:
                yield from whole
                return
            secrets, fixtures = self._secrets(path)
        except Unreadable as error:
            is_store = rule is not None and rule.absent
            yield Item(
                label,
                WHOLE,
                rule.why if rule and is_store else error.cause,
                "absent" if is_store else "unreadable",
            )
            return
        except OSError:
            return  # What the user cannot read, the program cannot either.
        look = Action("view", "read", (path,), look=True)
        absent = bool(secrets) and decide(look, self._plan.context, self._plan.policies).absent
        for field, why in dict.fromkeys((secret.field, secret.why) for secret in secrets):
            yield Item(label, field, why, "absent" if absent else "masked")
        for field, why in dict.fromkeys((secret.field, secret.why) for secret in fixtures):
            committed = self._plan.repository is not None
            yield Item(label, field, f"{why}, but is in a fixture", "visible", in_history=committed)

    def _whole(self, path: str) -> list[Item] | None:
        """What there is to say of a file that is not text. None for text."""
        label, binaries = self._redactor.label, self._binaries
        if not stat.S_ISREG(mode := os.lstat(path).st_mode):
            is_refused = stat.S_ISFIFO(mode) and self._redactor.rule(path)
            return [Item(label(path), WHOLE, "it is a named pipe", "unreadable")] if is_refused else []
        with open(os.open(path, os.O_RDONLY | files.NO_SURPRISES), "rb") as file:
            if binaries.form(path, head_of(file.fileno())) == "text":
                return None
            unit = binaries.units.of(path, path)
            if unit in self._listed or not (holding := binaries.search(path, file.fileno())):
                return []
        self._listed.add(unit)
        shown = "visible" if binaries.is_allowed(unit) else "unreadable"
        look = Action("view", "read", (path,), look=True)
        absent = decide(look, self._plan.context, self._plan.policies).absent
        return [Item(label(unit.path), WHOLE, f"not text, and {holding}", "absent" if absent else shown)]

    def _secrets(self, path: str) -> tuple[list[Secret], list[Secret]]:
        """The file's secrets, and the vendors' keys that it shows though they could be real."""
        with open(os.open(path, os.O_RDONLY | files.NO_SURPRISES), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                return [], []
            if status.st_size <= MAX_PARSED or self._redactor.rule(path):
                data = file.read(min(status.st_size, MAX_PARSED) + 1)
                secrets = self._redactor.mask(path, data).secrets
                if self._redactor.exempt(path):
                    return secrets, []
                keys = (key for key in self._redactor.vendors_keys(path, data) if not key.example)
                return secrets, [key for key in keys if not overlapping(secrets, key.start, key.end)]
            mark = utf16.mark_of(file.read(2))
            above = tables_in(self._redactor, path, file)
            windows = (
                (utf16.as_window(mark, os.pread(file.fileno(), MAX_PARSED + 2 * REACH, at)), above(at))
                for at in range(0, status.st_size, MAX_PARSED)
            )
            return [secret for window in windows for secret in self._vault.scan(path, *window)], []

    def _with_history(self, items: list[Item]) -> list[Item]:
        if self._plan.repository is None:
            return items
        places = search.places(self._plan.repository, self._vault)
        committed = set(places)
        # A committed copy gives its original away too.
        originals = {field for _, field in places}
        for item in items:
            name = f"${item.field}" if item.file == ENVIRONMENT else f"{item.file}#{item.field}"
            item.in_history |= (item.file, item.field) in committed or name in originals
        listed = {(item.file, item.field) for item in items}
        gone = [place for place in places if place not in listed]
        return items + [
            Item(file or "(unnamed object)", field, "in an earlier commit", in_history=True)
            for file, field in gone
        ]
