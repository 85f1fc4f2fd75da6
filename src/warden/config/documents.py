"""Finds the policy files, and caps what each may say by where it came from."""

import os
import time
from collections.abc import Iterable
from datetime import UTC

from msgspec.structs import replace

from warden import git
from warden.base import folders
from warden.base.errors import WardenError
from warden.base.folders import guarded_around, tilde, under
from warden.base.stored_names import real_path
from warden.policy import schema
from warden.policy.policies import COMMAND_LINE, Policies, Source, merge
from warden.policy.schema import SCOPES, Document, Scope

NAME = "warden.yaml"
PROJECT_NAMES = (NAME, "agent-shield.yaml")


def project_file(project: str) -> str | None:
    paths = (os.path.join(project, name) for name in PROJECT_NAMES)
    return next((path for path in paths if os.path.lexists(path)), None)


def load(
    project: str,
    home: str,
    policy: str | None = None,
    read: Iterable[str] = (),
    write: Iterable[str] = (),
    allow_hosts: Iterable[str] = (),
    publish: Iterable[int] = (),
    trusted: frozenset[str] = frozenset(),
    checkout: str = "",
) -> Policies:
    """`trusted` holds the digests of the loosening entries that count, in the files below `checkout`."""
    system, user = os.path.join(folders.SYSTEM_CONFIG, NAME), os.path.join(folders.config(), NAME)
    sources: list[Source] = []
    files = []
    if _exists(system):
        written = _sources(_read(system, "organization"), system, home, "organization", "organization")
        sources += _with_organization(written, home)
        files.append(real_path(system))
    if _exists(user):
        written = _sources(_read(user), user, home, "team", "session")
        sources += _with_organization([replace(source, only_adds=True) for source in written], home)
        files.append(real_path(user))
    if policy:
        path = os.path.abspath(policy)
        sources += _unsourced(_sources(_read(path), path, home, "session", "session"))
        # A read grant of the project itself, in a file given for this run, is a wish to have it inspected.
        if project in (last := sources[-1]).document.filesystem.read and not last.document.agent.workspace:
            agent = replace(last.document.agent, workspace=project)
            sources[-1] = replace(last, document=replace(last.document, agent=agent))
        files += dict.fromkeys((path, real_path(path)))
    sources.append(_command_line(read, write, allow_hosts, publish))
    for folder in dict.fromkeys((project, _workspace(sources, home) or project)):
        found = project_file(folder)
        if found and real_path(found) not in files:
            sources += _from_project(found, os.path.relpath(found, checkout or project), home, trusted)
    sources += _inherited(project, home, files)
    return merge(_workspace(sources, home) or project, sources, files)


def _inherited(project: str, home: str, loaded: list[str]) -> list[Source]:
    """A program can make a new project, by `git init` in a subfolder or as a worktree with no policy."""
    origins = [(outer, outer) for outer in guarded_around(os.path.dirname(project))]
    if not project_file(project) and (repository := git.at(project)) and repository.main != project:
        origins.append((repository.main, project))
    sources = []
    for folder, base in origins:
        if (found := project_file(folder)) and real_path(found) not in loaded:
            from warden.config.inherited import rebased

            restrictions = _from_project(found, os.path.basename(found), home, frozenset())
            sources += [rebased(source, base, project, home) for source in restrictions]
    return sources


def _exists(path: str) -> bool:
    """A file that cannot be looked at counts as there, so that reading it fails loudly."""
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        pass
    return True


def _read(path: str, usual: Scope = "session") -> list[Document]:
    from warden.config import parse_cache

    return parse_cache.load(path).flattened(usual)


def _sources(documents: list[Document], path: str, home: str, cap: Scope, usual: Scope) -> list[Source]:
    origin = tilde(path)
    sources = []
    for document in documents:
        scope = max(document.scope or usual, cap, key=SCOPES.index)
        document = _current(_resolved(document, os.path.dirname(path), home), origin)
        sources.append(Source(document, scope, origin))
    return sources


def _resolved(document: Document, base: str, home: str) -> Document:
    def absolute(path: str) -> str:
        return real_path(home + path[1:] if f"{path}/".startswith("~/") else os.path.join(base, path))

    granted, agent = document.filesystem, document.agent
    read, write = tuple(map(absolute, granted.read)), tuple(map(absolute, granted.write))
    return replace(
        document,
        filesystem=replace(granted, read=read, write=write),
        agent=replace(agent, workspace=agent.workspace and absolute(agent.workspace)),
        policies=(),
    )


def _current(document: Document, origin: str) -> Document:
    if not document.expires:
        return document
    expires = document.expires if document.expires.tzinfo else document.expires.replace(tzinfo=UTC)
    if expires.timestamp() <= time.time():
        raise WardenError(f"{origin} expired on {expires:%Y-%m-%d %H:%M %Z}", "ask its author for a new one")
    return replace(document, expires=expires)


def _with_organization(sources: list[Source], home: str) -> list[Source]:
    fetched = []
    for url in dict.fromkeys(source.document.source for source in sources if source.document.source):
        from warden.config.organization import documents_at

        for source in _unsourced(_sources(documents_at(url), "/", home, "organization", "organization")):
            fetched.append(replace(source, origin=url))
    return fetched + sources


def _unsourced(sources: list[Source]) -> list[Source]:
    for source in sources:
        if source.document.source:
            user = tilde(os.path.join(folders.config(), NAME))
            message = f"{source.origin}: `source` counts only in the system's or the user's file"
            raise WardenError(message, f"move it to {user}")
    return sources


def _from_project(path: str, name: str, home: str, trusted: frozenset[str]) -> list[Source]:
    from warden.policy import settings

    documents = [settings.restricted(document, name, trusted) for document in _read(path)]
    # Trust presents a project's grant as a loosening, which the program may delete unasked: it is no guard.
    sources = _sources(documents, path, home, "session", "session")
    return [replace(source, from_project=True, only_adds=True) for source in sources]


def _command_line(
    read: Iterable[str], write: Iterable[str], allow_hosts: Iterable[str], publish: Iterable[int]
) -> Source:
    try:
        granted = schema.Filesystem(tuple(map(real_path, read)), tuple(map(real_path, write)))
        document = Document(
            filesystem=granted, network=schema.Network(tuple(allow_hosts) or None, tuple(publish))
        )
    except ValueError as error:
        raise WardenError(f"on the command line: {error}") from None
    return Source(document, "session", COMMAND_LINE, only_adds=True)


def _workspace(sources: list[Source], home: str) -> str:
    """The first workspace that a document names."""
    for source in sources:
        workspace, granted = source.document.agent.workspace, source.document.filesystem
        if not workspace:
            continue
        where = f"{source.origin}: `agent.workspace` ({tilde(workspace)})"
        if folders.within(home, workspace):
            raise WardenError(f"{where} holds the whole home folder", "name one project's folder")
        if not under(workspace, granted.read + granted.write):
            hint = "list it in filesystem.write, or in filesystem.read for inspection only"
            raise WardenError(f"{where} is not one of the policy's grants", hint)
        if not os.path.isdir(workspace):
            raise WardenError(f"{where} is not a folder")
        return workspace
    return ""
