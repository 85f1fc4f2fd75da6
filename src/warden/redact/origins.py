"""Where bytes came from, which decides how many of their findings are hidden."""

import re
from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from msgspec import Struct

from warden.redact.model import Secret

# What is hidden, beside declared fields and copies of known secrets, which always are.
#   local: every finding     committed: all but defaults and examples     fixture: none
Origin = Literal["local", "committed", "fixture"]

_INSTALLED = (
    r"/(?:node_modules|site-packages|dist-packages|bower_components|__pypackages__|Pods"
    r"|vendor/(?:bundle|[a-z0-9.-]+\.(?:com|org|io|in|dev))|go/pkg/mod|lib/python3\.\d+t?"
    r"|\.(?:cargo/(?:registry|git)|rustup/toolchains|m2/(?:repository|wrapper)|gradle/(?:caches|wrapper|jdks)"
    r"|(?:nvm|pyenv|rbenv)/versions|(?:asdf|local/share/mise)/installs|sdkman/candidates|nuget/packages"
    r"|npm/_(?:cacache|npx)|pnpm-store|bun/install|yarn/(?:berry/cache|cache|unplugged|releases)|gem/ruby"
    r"|pub-cache/hosted|terraform/providers|cache/(?:uv|pip|pnpm|yarn|go-build|pypoetry|ms-playwright)"
    r"|local/share/(?:pnpm/store|uv/python|fnm/node-versions)))/"
)
_TOOL = r"/(?:\.?venv|\.[nt]ox/[^/]+|\.cargo|\.local|go)/bin/[^/]+$"
_SAMPLES = r"tests?|testing|specs?|e2e|fixtures?|mocks?|examples?|samples?|demos?|docs?|documentation"
_FIXTURE = (
    rf"(?i:(?:^|/)(?:[^/]*[._-])?_*(?:{_SAMPLES}|test[_-]?(?:data|files|suite|utils?|certs|cases)|snapshots)_*/"
    r"|(?:^|/)bench(?:es|marks?)/"
    r"|(?:^|/)(?:tests?|docs?)[_-][^/]*/"
    r"|(?:^|/)(?:tests?_[^/]*|tests?|conftest|[^/]+[._-](?:tests?|spec))"
    r"\.(?:py|[cm]?[jt]sx?|go|rs|rb|php|exs?|dart|c|cc|cpp|java|kt|swift)$"
    r"|(?:^|/)(?:readme|changelog|changes|history|contributing)(?:[._-][\w-]+)?\.(?:md|rst|txt|adoc)$)"
    r"|(?:^|/)PKG-INFO$"  # A Python release repeats its README there.
    r"|\w(?:Tests?|Spec)\.(?:java|kt|cs|php|swift|scala)$|[a-z](?:Tests?|Fixtures)/"
)


def committed_at(name: str) -> Origin:
    """The origin of a file that is committed under `name`, which is relative to its repository."""
    return "fixture" if re.search(_FIXTURE, name) else "committed"


def shows(origin: Origin, finding: Secret) -> bool:
    return origin != "local" and (origin != "committed" or finding.example)


def is_installed(folder: str) -> bool:
    """Whether a folder, from the project's top or else from the root, lies among installed packages.

    The name alone decides: a file that marks a folder could be put there by the program.
    """
    return re.search(_INSTALLED, folder) is not None


def is_among_tools(path: str) -> bool:
    """Whether a package manager installs commands under such a path."""
    return "/bin/" in path and re.search(_TOOL, path) is not None


# All that a file can hide, but for copies and declared fields. A file that cannot be masked is one finding.
Search = Callable[[str, bytes], list[Secret]]


class Edit(Struct, frozen=True, kw_only=True):
    """The real content that a write or a rename would leave at a path."""

    path: str
    data: bytes
    findings: list[Secret]
    hidden: list[Secret]  # Those of the findings that hold a byte which the program has not seen,
    clear: list[Secret]  # and the others.
    sources: list[tuple[str, bytes]]  # The files that it was made from.
    moved: bool


class Origins(Protocol):
    """What a redactor asks and tells about the files on disk."""

    def shown(self, path: str, data: bytes, findings: Sequence[Secret], search: Search) -> set[int]:
        """The start of each finding that is no secret, for where it came from."""

    def shows_all(self, path: str, search: Search) -> bool:
        """Whether the file is known, unread, to be all the program's own, or a large committed fixture."""

    def is_fixture(self, path: str, data: bytes, search: Search) -> bool:
        """Whether these bytes are sure to have no hidden finding, since they are a fixture as committed."""

    def embedded(self, path: str, findings: Sequence[Secret], search: Search) -> list[Secret]:
        """Those that are no findings at all, since the file is build output and merely repeats them."""

    def propose(self, edit: Edit, search: Search) -> None:
        """The edit may land. What it hides must stay hidden if it does."""


class AllLocal:
    """The strictest `Origins`."""

    def shown(self, path: str, data: bytes, findings: Sequence[Secret], search: Search) -> set[int]:
        return set()

    def shows_all(self, path: str, search: Search) -> bool:
        return False

    def is_fixture(self, path: str, data: bytes, search: Search) -> bool:
        return False

    def embedded(self, path: str, findings: Sequence[Secret], search: Search) -> list[Secret]:
        return []

    def propose(self, edit: Edit, search: Search) -> None:
        return


ALL_LOCAL = AllLocal()
