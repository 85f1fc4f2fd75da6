"""All the documents in force, merged. No I/O."""

from collections.abc import Iterable
from typing import TypeVar

from msgspec import Struct

from warden.base.folders import under
from warden.policy import schema
from warden.policy.schema import SCOPES, Document, Scope, Threshold

T = TypeVar("T")
COMMAND_LINE = "the command line"
DEFAULT_LIMITS = {
    "tool_calls": Threshold(100, 200),
    "terminals_open": Threshold(4, 8),
    "bytes_written": Threshold(5 << 20, 20 << 20),
}


class Source(Struct, frozen=True):
    """One document, with its grants and workspace made absolute."""

    document: Document
    scope: Scope = "session"
    origin: str = ""
    from_project: bool = False
    only_adds: bool = False  # Its grants come on top of the usual parts of the home, not in their place.


class Limit(Struct, frozen=True):
    soft: int
    hard: int
    scope: str = "default"  # Of the hard figure.
    origin: str = ""


class Policies(Struct, frozen=True):
    workspace: str
    sources: tuple[Source, ...]  # From organization to session, then the project's.
    merged: Document  # All but the rules and limits.
    limits: dict[str, Limit]
    files: tuple[str, ...] = ()  # The policy files, but for the project's own.
    read_only: bool = False  # The workspace is granted for reading alone.
    closed: bool = False  # A source's grants are all that is offered of the home.
    has_rules: bool = False

    @property
    def has_command_rules(self) -> bool:
        return any(rule.commands for source in self.sources for rule in source.document.rules)

    @property
    def registries_closed_by(self) -> Source | None:
        """The first source with `network: {allow: []}`. Other lists add their hosts, and do not undo it."""
        return next((source for source in self.sources if source.document.network.closes_registries), None)

    def admits(self, harness: str) -> bool:
        lists = (source.document.harnesses.admit for source in self.sources)
        return all(harness in admitted for admitted in lists if admitted)


def _union(lists: Iterable[Iterable[T]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(item for items in lists for item in items))


def _passing(lists: list[tuple[str, ...]]) -> tuple[str, ...] | None:
    """Each list narrows, so a name must be covered by all of them."""
    if not lists:
        return None
    from fnmatch import fnmatchcase

    def covered(name: str, patterns: tuple[str, ...]) -> bool:
        plain = not set(name) & set("*?[")
        return name in patterns or "*" in patterns or (plain and any(fnmatchcase(name, p) for p in patterns))

    return tuple(name for name in _union(lists) if all(covered(name, patterns) for patterns in lists))


def _limit(name: str, sources: list[Source]) -> Limit:
    """The lowest figures that any document sets."""
    written = [(getattr(s.document.limits, name), s) for s in sources if getattr(s.document.limits, name)]
    if not written:
        return Limit(DEFAULT_LIMITS[name].soft, DEFAULT_LIMITS[name].hard)
    lowest, source = min(written, key=lambda pair: pair[0].hard)
    return Limit(min(figures.soft for figures, _ in written), lowest.hard, source.scope, source.origin)


def _merged(documents: list[Document]) -> Document:
    redactions = [d.agent.redaction for d in documents]
    return Document(
        expires=min((d.expires for d in documents if d.expires), default=None),
        filesystem=schema.Filesystem(
            _union(d.filesystem.read for d in documents),
            _union(d.filesystem.write for d in documents),
            _union(d.filesystem.deny for d in documents),
        ),
        env=schema.Env(_passing([d.env.allow for d in documents if d.env.allow is not None])),
        network=schema.Network(
            _union(d.network.allow for d in documents) or None,
            _union(d.network.publish for d in documents),
            _union(d.network.fetch for d in documents),
        ),
        credentials=_union(d.credentials for d in documents),
        agent=schema.Agent(
            next((d.agent.workspace for d in documents if d.agent.workspace), ""),
            schema.Redaction(
                "review" if any(r.apply == "review" for r in redactions) else "live",
                _union(r.env for r in redactions),
                _union(r.files for r in redactions),
                _union(r.reveal for r in redactions),
            ),
            schema.SecretExec(
                {name: r for d in reversed(documents) for name, r in d.agent.secret_exec.profiles.items()}
            ),
        ),
        mcp=schema.Mcp(_union(d.mcp.allow for d in documents)),
        harnesses=schema.Harnesses(
            _passing([d.harnesses.admit for d in documents if d.harnesses.admit]) or ()
        ),
    )


def merge(workspace: str, sources: Iterable[Source] = (), files: Iterable[str] = ()) -> Policies:
    ordered = sorted(sources, key=lambda source: (source.from_project, SCOPES.index(source.scope)))
    merged = _merged([source.document for source in ordered])
    grants = [s.document.filesystem for s in ordered if not s.only_adds]
    return Policies(
        workspace=workspace,
        sources=tuple(ordered),
        merged=merged,
        limits={name: _limit(name, ordered) for name in DEFAULT_LIMITS},
        files=tuple(files),
        read_only=any(
            _inspects_only(source.document, workspace) for source in ordered if source.origin != COMMAND_LINE
        ),
        closed=any(granted.read or granted.write for granted in grants),
        has_rules=any(source.document.rules for source in ordered),
    )


def _inspects_only(document: Document, workspace: str) -> bool:
    return document.agent.workspace == workspace and not under(workspace, document.filesystem.write)
