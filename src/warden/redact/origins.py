"""Where bytes came from, which decides how many of their findings are hidden."""

import re
from collections.abc import Sequence
from typing import Literal, Protocol

from warden.redact.model import Secret

# From the most hidden to the least.
#   local:     every finding               committed: all but defaults and examples
#   fixture:   committed among tests, examples or docs; and public: an installed package's. Neither hides any
# Declared fields and copies of known secrets are hidden whatever the origin.
Origin = Literal["local", "committed", "fixture", "public"]

_SAMPLES = r"tests?|testing|specs?|e2e|fixtures?|mocks?|examples?|samples?|demos?|docs?|documentation"
_FIXTURE = (
    rf"(?i:(?:^|/)(?:[^/]*[._-])?_*(?:{_SAMPLES}|test[_-]?(?:data|files|suite|utils?|certs|cases)|snapshots)_*/"
    r"|(?:^|/)(?:tests?|docs?)[_-][^/]*/"
    r"|(?:^|/)(?:tests?_[^/]*|tests?|conftest|[^/]+[._-](?:tests?|spec))"
    r"\.(?:py|[cm]?[jt]sx?|go|rs|rb|php|exs?|dart|c|cc|cpp|java|kt|swift)$"
    r"|(?:^|/)(?:readme|changelog|changes|history|contributing)(?:[._-][\w-]+)?\.(?:md|rst|txt|adoc)$)"
    r"|[a-z](?:Tests?|Spec)\.(?:java|kt|cs|php|swift|scala)$|[a-z](?:Tests?|Fixtures)/"
)


def committed_at(name: str) -> Origin:
    """The origin of a file that is committed under `name`, which is relative to its repository."""
    return "fixture" if re.search(_FIXTURE, name) else "committed"


def shows(origin: Origin, finding: Secret) -> bool:
    return origin != "local" and (origin != "committed" or finding.example)


class Origins(Protocol):
    """What a redactor asks about the files on disk."""

    def is_installed(self, path: str) -> bool:
        """Asked at every read, so it is answered from memory."""

    def shown(self, path: str, data: bytes, findings: Sequence[Secret]) -> set[int]:
        """The start of each finding that is no secret, for where it came from."""


class AllLocal:
    """The strictest `Origins`."""

    def is_installed(self, path: str) -> bool:
        return False

    def shown(self, path: str, data: bytes, findings: Sequence[Secret]) -> set[int]:
        return set()
