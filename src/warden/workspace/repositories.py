"""Joins git's guard to a session. Nothing is read or run until the program first touches a repository."""

import re
from functools import cache
from typing import TYPE_CHECKING

from warden import git
from warden.base import files, folders
from warden.fuse.git.guard import NOTICE, FirstUse, GitGuard
from warden.fuse.routes import Route
from warden.policy.action import Action
from warden.secrets.vault import Vault

if TYPE_CHECKING:
    from warden.history.committed import Committed
    from warden.history.visibility import Sight
    from warden.session.session import Session


def exempt_fixtures(vault: Vault) -> None:
    """Let the vault ask whether a file is as it was committed."""

    @cache
    def committed() -> "Committed":
        from warden.history.committed import Committed

        return Committed()

    vault.committed = lambda path, data: committed().holds(path, data)


def sight(session: "Session") -> "Sight":
    from warden.history.visibility import Sight

    def visible(path: str) -> bool:
        return session.gate.decide(Action("view", "read", (path,))).verdict != "deny"

    filtered = session.trust.filtered()

    def extra() -> tuple[object, ...]:
        inside = (path for path in session.context.own_data if folders.within(path, session.project))
        return (*session.trust.links, *filtered, *inside)

    merged = session.policies.merged
    policy = merged.filesystem, merged.agent.redaction, merged.rules, session.options.absent
    return Sight(session.vault, visible, session.options.shown, repr(policy), extra)


def guard(session: "Session") -> None:
    """Call once the view exists."""

    @cache
    def tell(message: str) -> None:
        session.gate.note("refusal", door="view", message=message, hint="commit such files outside Warden")

    view = session.view
    watcher = GitGuard(view, cache(lambda: sight(session)), f"{session.folder}/git", session.project, tell)
    view.guards.append(watcher)
    view.observers.append(watcher.suspect)
    session.vault.on_hide.append(watcher.suspect)
    session.vault.committed_versions = watcher.versions
    session.vault.relocated = watcher.relocated
    session.cleanup.callback(watcher.close)
    if repository := git.find(session.project):
        # One variable, since agents drop any with KEY in its name, and git then fails on GIT_CONFIG_COUNT.
        pattern = re.sub(r"[][*?\\]", r"\\\g<0>", repository.folder)
        words = (f"includeIf.gitdir:{pattern}.path", f"{repository.folder}/{NOTICE}")
        setting = "=".join("'{}'".format(word.replace("'", r"'\''")) for word in words)
        earlier = session.env.get("GIT_CONFIG_PARAMETERS", "")
        if "\n" not in setting:
            session.env["GIT_CONFIG_PARAMETERS"] = f"{earlier} {setting}".lstrip()


def stage(session: "Session", folder: str) -> list[tuple[str, str, bool]]:
    """Give a staged session a git folder of its own, below `folder`: source, target and whether writable."""
    from warden.history import staging

    repository, seen = session.repository, sight(session)
    if repository is None:
        return []
    if session.options.backend != "overlay":
        return staging.stage(repository, folder, seen)
    # The rest waits for git's first command, so that a start takes no longer in a large repository.
    gate, view = f"{repository.folder}/warden-ready", session.view
    files.replace(folders.private(f"{session.folder}/git/warden-ready") + "/settings", b"")
    view.add_route(Route(repository.folder, "warden-ready", f"{session.folder}/git"))
    view.pin(gate)
    view.guards.append(FirstUse(f"{gate}/settings", lambda: staging.furnish(repository, folder, seen)))
    binds = staging.stage(repository, folder, seen, ready="warden-ready/settings")
    return [*binds, (session.mirror + gate, gate, False)]
