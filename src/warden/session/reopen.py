"""Builds an ended session's guards again, so that its changes can be read and applied."""

import contextlib
import functools
import os
from collections.abc import Callable

from warden.base import folders
from warden.base.errors import WardenError
from warden.changes import commits, store
from warden.changes.store import Record, Rejected
from warden.changes.tree import Tree
from warden.changes.undoing import commit_names
from warden.changes.workspace import Workspace as StagedFiles
from warden.plan.options import Options
from warden.plan.plan import make_plan
from warden.session.guards import open_project
from warden.workspace.project import GuardedProject
from warden.workspace.review import SessionReview


def reopen(record: Record) -> SessionReview:
    """A session that was killed gets its change set now."""
    project = _project_of(record)
    if record.mode != "live" and record.state == "open":
        if store.is_running(record):
            raise Rejected(f"session {record.id} is still running", "its edits can be seen once it has ended")
        with store.locked(record.project):
            if (record := store.reread(record)).state == "open":
                staged = StagedFiles(record, commits.own_names(record.root), project.vault)
                staged.conclude(None, killed=True)
    return SessionReview(record, project)


def hider(record: Record) -> Callable[[str], str]:
    """Takes the secrets out of a commit's subject. With no guards to ask, it shows none of it."""

    @functools.cache
    def project() -> GuardedProject | None:
        with contextlib.suppress(WardenError, OSError):  # No policy may block an undo.
            return _project_of(record)
        return None

    return lambda text: (
        commit_names.hidden(guarded.vault.redactor.scrub, text) if (guarded := project()) else ""
    )


def _project_of(record: Record) -> GuardedProject:
    root = record.root
    if not os.path.isdir(root):
        raise Rejected(f"{folders.tilde(root)} is gone", f"to drop the session: warden discard {record.id}")
    plan = make_plan(
        Options(policy=record.policy or None, profile=record.profile or None, project=root, cwd=root)
    )
    if plan.project != root:
        raise Rejected(f"the policy's workspace is no longer {folders.tilde(root)}")
    project = open_project(plan, record.id)
    with Tree("/") as tree:
        for path in record.hidden:
            with contextlib.suppress(OSError, WardenError):  # Apply refuses any file whose mask then differs.
                project.vault.show(path, tree.read(path[1:]))
    return project
