"""Changes that need the person's consent, trusted folder or not: what they change runs outside."""

import os
import re

from warden.base.folders import under, within
from warden.policy import projectfiles
from warden.policy.action import Action, Basis, Context, Decision
from warden.policy.consent_key import ConsentKey
from warden.policy.projectfiles import Kind
from warden.policy.wording import allow_hint, short

Links = tuple[tuple[str, str], ...]  # A real path, and a protected name that links to it.
_STEERING = Kind((), "git runs or obeys it")
_SHARED = Kind((), "links make it the settings of several tools")
_SHARED_FILTERED = Kind((), _SHARED.why, filtered=True)
INSTALLED = ("/node_modules/", "/site-packages/")
# Python writes its cache under this name first, and does without if it cannot. The cache would run in place
# of the protected script, and a question about it would come at every run.
_BYTECODE_DRAFT = r"/__pycache__/[^/]+\.pyc\.\d+$"
_NO_BYTECODE = Decision(
    "deny", "it would run in place of a protected script", Basis.PROTECTED_PATHS, silent=True
)
_SHOWN = 4  # Reasons in one question.


def name_in_record(path: str, checkout: str) -> str:
    """The same in every worktree of a repository."""
    return path[len(checkout) + 1 :] if within(path, checkout) else path


def names_of(path: str, links: Links) -> list[str]:
    """The names by which tools reach a file: those that link to it, then its own."""
    return [*(link + path[len(target) :] for target, link in links if within(path, target)), path]


def below_project(path: str, project: str) -> str:
    """The part of a path that can make it protected. A project kept in `~/.config/goose` is no setting, and
    neither are the `.claude` and `.vscode` folders that installed packages carry by accident."""
    below = path[len(project) :] if path.startswith(project + "/") else path
    for folder in INSTALLED:
        if folder in below:
            below = below[: below.index(folder) + len(folder)]
    return below


def identify(path: str, project: str, links: Links) -> tuple[str, Kind | None]:
    """The protected name that a file goes by, and its kind."""
    if not links:
        return path, projectfiles.kind_of(below_project(path, project))
    kinds = {name: projectfiles.kind_of(below_project(name, project)) for name in names_of(path, links)}
    found = {kind: name for name, kind in kinds.items() if kind}
    if any(kind.filtered for kind in found):
        # Skills are often linked into several agents' folders. The filter's reading of them is the strictest.
        found = {
            k: name for k, name in found.items() if k.filtered or not (k.catch_all or k.format == "markdown")
        }
    if len(found) > 1:  # What is harmless to one reader may be a hook to the other.
        return path, _SHARED_FILTERED if any(kind.filtered for kind in found) else _SHARED
    return next(((name, kind) for kind, name in found.items()), (path, None))


def concern(action: Action, path: str, context: Context) -> Decision | None:
    """The question that this write or delete raises, if any."""
    from warden.policy import gitfiles

    deleting = action.effect == "delete"
    git = gitfiles.concern(
        path,
        context.project,
        context.git_folders,
        folder=action.folder,
        deleting=deleting,
        before=action.before,
        after=action.after,
        writable=context.writable,
    )
    if git:
        return _question(path, context, git.reason, git.by_content)
    if action.folder:  # A folder is empty when made or deleted, and each file in a renamed one is judged.
        return None
    if context.loaded and not deleting and re.fullmatch(context.loaded, path):
        return _question(path, context, "Warden itself would load it, by PYTHONPATH or LD_LIBRARY_PATH")
    name, kind = identify(path, context.project, context.links)
    if kind and not _is_home_state(kind, path, context):
        if not deleting and re.search(_BYTECODE_DRAFT, path):
            return _NO_BYTECODE
        return _by_content(action, path, name, kind, context)
    if under(path, context.steering) or any(within(tree, path) for tree in context.steering):
        return _by_content(action, path, path, _STEERING, context)
    if under(path, context.settings):
        return _question(path, context, "it is one of your own settings for the program")
    if action.after is None and not (deleting or action.attributes):
        kind = _kind_below(path, context)
        if kind and not _is_home_state(kind, path, context):
            return _question(path, context, f"it would stand in for a protected folder: {kind.why}", True)
    return None


def _is_home_state(kind: Kind, path: str, context: Context) -> bool:
    """In the home folder, an agent's own folder holds its sessions and caches, which a grant is meant for."""
    return kind.catch_all and path.startswith(f"{context.home}/.") and not within(path, context.project)


def _kind_below(path: str, context: Context) -> Kind | None:
    if not context.links:
        return projectfiles.kind_below(below_project(path, context.project))
    if any(within(target, path) for target, _ in context.links):
        return _SHARED
    names = (below_project(name, context.project) for name in names_of(path, context.links))
    return next(filter(None, map(projectfiles.kind_below, names)), None)


def _by_content(action: Action, path: str, known_as: str, kind: Kind, context: Context) -> Decision | None:
    if action.before is None and action.after is None:
        return _question(path, context, kind.why, by_content=True)
    if kind.only_with and not any(text.encode() in (action.after or b"") for text in kind.only_with):
        return None
    from warden.policy import settings

    name = name_in_record(known_as, context.checkout or context.project)
    ways = list(dict.fromkeys(settings.loosenings(kind, name, action.before, action.after, context.trusted)))
    if not ways:
        return None
    more = f", and {len(ways) - _SHOWN} more" if len(ways) > _SHOWN else ""
    reason = f"{kind.why} ({', '.join(ways[:_SHOWN])}{more})"
    # A standing yes to every change of the policy would be a yes to everything.
    digest = settings.content_digest(name, action.after or b"")[:16] if kind.format == "policy" else ""
    return _question(path, context, reason, digest=digest)


def _question(
    path: str, context: Context, reason: str, by_content: bool = False, digest: str = ""
) -> Decision:
    key = ConsentKey("change", (short(path, context),), digest=digest)
    return Decision(
        "ask", reason, Basis.PROTECTED_PATHS, hint=allow_hint(key), by_content=by_content, key=key
    )


def spelled(pattern: str, path: str, context: Context) -> bool:
    """Whether a rule's path pattern spells out the protected part of the path."""
    marks = projectfiles.names() | {".git"}
    parts = set(pattern.lower().split("/")) & set(short(path, context).lower().split("/"))
    return bool(parts & marks) or os.path.basename(pattern) == os.path.basename(path)


def names_a_commit(path: str) -> bool:
    """Build tools read these to stamp a version."""
    return path.endswith(("HEAD", "/packed-refs", "/config", "/commondir", "/shallow")) or "/refs/" in path
