"""Changes that need the person's consent, trusted folder or not: what they change runs outside."""

import os

from warden.folders import within
from warden.policy import gitfiles, projectfiles
from warden.policy.action import Action, Context, Decision
from warden.policy.globs import under
from warden.policy.projectfiles import Kind
from warden.policy.wording import allow_hint, short

RULE = "protected paths"
_SHOWN = 4  # Reasons in one question.


def name_in_record(path: str, context: Context) -> str:
    """The same in every worktree of a repository."""
    top = context.checkout or context.project
    return path[len(top) + 1 :] if within(path, top) else path


def known_as(path: str, context: Context) -> str:
    """The name by which tools reach the file: a link may lead there from a protected one."""
    for target, link in context.links:
        if within(path, target) and projectfiles.kind_of(link + path[len(target) :]):
            return link + path[len(target) :]
    return path


def kind_of(path: str, context: Context) -> Kind | None:
    # Only the part below the project counts, so that a project kept in `~/.config/goose` is no setting.
    path = known_as(path, context)
    return projectfiles.kind_of(path[len(context.project) :] if within(path, context.project) else path)


def concern(action: Action, path: str, context: Context) -> Decision | None:
    """The question that this write or delete raises, if any."""
    deleting = action.effect == "delete"
    git = gitfiles.concern(
        path,
        context.project,
        context.git_folders,
        folder=action.folder,
        deleting=deleting,
        before=action.before,
        after=action.after,
    )
    if git:
        return _question(path, context, git.reason, git.by_content)
    if action.folder:  # A folder is empty when made or deleted, and each file in a renamed one is judged.
        return None
    if kind := kind_of(path, context):
        return _by_content(action, path, kind, context)
    if under(path, context.steering) or any(within(tree, path) for tree in context.steering):
        return _by_content(action, path, _STEERING, context)
    if under(path, context.settings):
        return _question(path, context, "it is one of your own settings for the program")
    if action.after is None and not deleting and (kind := _kind_below(path, context)):
        return _question(path, context, f"it would stand in for a protected folder: {kind.why}", True)
    return None


_STEERING = Kind((), "git runs or obeys it")


def _kind_below(path: str, context: Context) -> Kind | None:
    for target, link in context.links:
        if within(target, path):
            return projectfiles.kind_below(link) or projectfiles.kind_of(link)
    return projectfiles.kind_below(path[len(context.project) :] if within(path, context.project) else path)


def _by_content(action: Action, path: str, kind: Kind, context: Context) -> Decision | None:
    if action.before is None and action.after is None:
        return _question(path, context, kind.why, by_content=True)
    from warden.policy import settings

    name = name_in_record(known_as(path, context), context)
    ways = list(dict.fromkeys(settings.loosenings(kind, name, action.before, action.after, context.trusted)))
    if not ways:
        return None
    more = f", and {len(ways) - _SHOWN} more" if len(ways) > _SHOWN else ""
    reason = f"{kind.why} ({', '.join(ways[:_SHOWN])}{more})"
    # A standing yes to every change of the policy would be a yes to everything.
    content = (
        f" ({settings.content_digest(name, action.after or b'')[:16]})" if kind.format == "policy" else ""
    )
    return _question(path, context, reason, suffix=content)


def _question(
    path: str, context: Context, reason: str, by_content: bool = False, suffix: str = ""
) -> Decision:
    subject = f"change {short(path, context)}{suffix}"
    return Decision("ask", reason, RULE, hint=allow_hint(subject), by_content=by_content, subject=subject)


def spelled(pattern: str, path: str, context: Context) -> bool:
    """Whether a rule's path pattern spells out the protected part of the path."""
    marks = projectfiles.names() | {".git"}
    parts = set(pattern.lower().split("/")) & set(short(path, context).lower().split("/"))
    return bool(parts & marks) or os.path.basename(pattern) == os.path.basename(path)


def names_a_commit(path: str) -> bool:
    """Build tools read these to stamp a version."""
    return path.endswith(("HEAD", "/packed-refs", "/config", "/commondir", "/shallow")) or "/refs/" in path
