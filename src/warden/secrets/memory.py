"""Stores what a session learns of a project's secrets, so that no program can make the next forget it."""

import contextlib
import os
from collections.abc import Iterable

from warden.base import folders
from warden.base.folders import guarded_around
from warden.redact.finder import readings
from warden.redact.model import Secret
from warden.secrets import traces
from warden.secrets.traces import Dropped, Traces


class ProjectMemory:
    """The redactor's `Memory`."""

    def __init__(self, project: str) -> None:
        self._project = project
        # `git init` in a subfolder makes a project of it, with the outer one's secrets still lying about.
        outer = guarded_around(os.path.dirname(project))
        self.records = {folder: traces.load(folder, Traces) for folder in (project, *outer)}

    def planted(self) -> set[bytes]:
        return {digest for record in self.records.values() for digest in record.planted}

    def note_planted(self, digests: set[bytes]) -> None:
        with traces.changing(self._project, Traces) as record:
            record.planted |= digests

    def note_alias(self, real: str, link: str) -> None:
        if folders.within(link, self._project) and not os.path.isdir(real):
            with contextlib.suppress(OSError):  # On a full disk the link must still be found.
                record_places(self._project, [(real, link)])

    def note_leaving(self, secrets: Iterable[Secret]) -> None:
        values = [
            (f"an earlier {secret.field}", value)
            for secret in secrets
            if secret.holder
            for value in readings(secret, secret.value)
        ]
        if values:
            with traces.changing(self._project, Dropped) as record:
                record.values = list(dict.fromkeys([*record.values, *values]))


def record_places(project: str, places: list[tuple[str, str]]) -> Traces:
    """Store where protected files really are, each with the name that protects it."""
    with traces.changing(project, Traces) as record:
        record.files = list(dict.fromkeys([*record.files, *places]))
        record.first = len(record.files) if record.first < 0 else record.first
    return record
