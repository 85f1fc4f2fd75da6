"""Lands staged changes in the project: all that was chosen, or nothing."""

import contextlib
import os
import time
from collections.abc import Callable, Collection, Container, Iterable

from msgspec import Struct
from msgspec.structs import replace

from warden.base.folders import tilde
from warden.base.messages import printable, say
from warden.changes import journal, steps, store, whole
from warden.changes.change import Change, is_a, parents
from warden.changes.examine import Examiner, Findings
from warden.changes.net import net
from warden.changes.spans import Checkpoint, spans_of
from warden.changes.steps import Step
from warden.changes.store import ChangeSet, Record, Rejected
from warden.changes.tree import Tree, remove_tree
from warden.history.origin_guard import OriginGuard
from warden.policy.action import Action

MAX_NAMED = 20


def listed(causes: dict[str, str], limit: int = MAX_NAMED) -> list[str]:
    lines = [printable(f"{path}: {cause}") for path, cause in sorted(causes.items())]
    return lines if len(lines) <= limit else [*lines[:limit], f"and {len(lines) - limit} more"]


def pick(changes: list[Change], paths: Iterable[str]) -> list[Change]:
    """These files and folders, with the other half of a rename and the folders that go or come with them."""
    wanted = set(paths)
    chosen = {c.path for c in changes if "" in wanted or not wanted.isdisjoint((c.path, *parents(c.path)))}
    for change in changes:
        if change.moved_from and not chosen.isdisjoint((change.path, change.moved_from)):
            chosen |= {change.path, change.moved_from}
    around = {parent for path in chosen for parent in parents(path)}
    needed = {parent for c in changes if c.path in chosen and c.after for parent in parents(c.path)}
    return [
        c
        for c in changes
        if c.path in chosen
        or (c.path in around and c.after is None)
        or (c.path in needed and not is_a(c.before, "folder"))
    ]


def without(changes: list[Change], paths: Collection[str]) -> list[Change]:
    """All but these, and but what cannot land without them."""
    out = {c.path for c in changes if any(path in paths for path in (c.path, c.moved_from))}
    out |= {c.moved_from for c in changes if c.path in out and c.moved_from}
    above = {parent for path in out for parent in parents(path)}
    return [
        c
        for c in changes
        if c.path not in out
        and not (c.after and not out.isdisjoint(parents(c.path)))
        and not (c.path in above and not is_a(c.after, "folder"))
    ]


class Applied(Struct):
    record: Record
    changes: list[Change]
    set_aside: dict[str, str]  # By path: why it is still staged.


def apply(
    record: Record,
    reviewed: ChangeSet,
    chosen: list[Change],
    examiner: Examiner,
    *,
    origins: OriginGuard,
    consent: Callable[[Action], None] | None,
    admit: Callable[[list[Change]], dict[str, bytes]] | None,
    installing: bool = False,
) -> Applied:
    """`consent` records the person's yes to a protected path; without it, those stay staged.

    With `admit`, which checks git's commits, they land as well. An install also sets aside what it could not
    have written had it run live.
    """
    with store.locked(record.project):
        journal.resume(record.project)
        record = store.reread(record)
        if store.load(record) != reviewed:
            raise Rejected(f"session {record.id} has changed since it was shown", f"warden apply {record.id}")
        aside: dict[str, str] = {}
        while True:  # What is left may have been in order only together with what is set aside.
            findings = examiner.examine(chosen)
            more = _set_aside(findings, consented=consent is not None, installing=installing)
            if causes := {path: cause for path, cause in findings.refused.items() if path not in more}:
                advice = f"the work is kept; `warden apply {record.id} --only PATH` applies other files"
                raise Rejected("nothing was applied", "\n".join([*listed(causes), advice]))
            if not more:
                break
            aside |= more
            chosen, admit = without(chosen, more), None  # The commits may hold those changes too.
        changes = findings.fitting
        if not chosen and not admit:
            return Applied(record, [], aside)
        if admit:  # A protected file lands as it was judged.
            findings.contents |= admit([c for c in changes if c.path not in findings.protected])
        if consent:
            for action in findings.actions:
                consent(action)
        saved = examiner.preserve(findings)

        def outcome(kept: str, made: list[Step]) -> ChangeSet:
            first = max((span.id for span in reviewed.spans), default=-1) + 1
            after = replace(
                reviewed,
                staged=_remaining(reviewed.staged, chosen),
                spans=reviewed.spans
                + spans_of(_as_landed(kept, made, changes), first, len(reviewed.checkpoints)),
                checkpoints=[*reviewed.checkpoints, Checkpoint(time.time(), "apply")],
                commits_landed=reviewed.commits_landed or admit is not None,
                commits_at=len(reviewed.checkpoints) if admit else reviewed.commits_at,
            )
            after.landed = net(after.standing())
            record.state = "staged" if after.waiting else "applied"
            return after

        commits = reviewed.commits if admit else None
        restored = [f"{record.root}/{path}" for path in findings.contents]
        as_written = [f"{record.root}/{c.path}" for c in changes if c.path not in findings.contents]
        for path, content in findings.contents.items():
            if isinstance(content, list):
                origins.before_patching(f"{record.root}/{path}", content)
        with origins.applying(restored, as_written):
            planned = _steps(record, changes, findings.contents)
            journal.carry_out("apply", record, planned, outcome, findings.contents, commits)
        if record.state == "applied":
            with contextlib.suppress(OSError):
                remove_tree(os.path.join(store.folder_of(record), store.TREE))
    for path, copy in saved:
        name = os.path.relpath(path, record.root)
        say(f"a secret in {name} was dropped or replaced", f"the old file is saved as {tilde(copy)}")
    return Applied(record, changes, aside)


def _set_aside(findings: Findings, *, consented: bool, installing: bool) -> dict[str, str]:
    """By path: why a change stays staged while the others land."""
    aside = {} if consented else dict(findings.protected)
    if installing:
        aside |= findings.forbidden
        # Its packages do not depend on its hooks.
        aside |= {path: cause for path, cause in findings.refused.items() if path.startswith(".git/")}
    return aside


def _remaining(staged: list[Change], chosen: list[Change]) -> list[Change]:
    """A deleted folder stays staged for as long as a file in it does."""
    done = {change.path for change in chosen}
    around = {parent for change in staged if change.path not in done for parent in parents(change.path)}
    return [c for c in staged if c.path not in done or (c.after is None and c.path in around)]


def _steps(record: Record, changes: list[Change], rewritten: Container[str]) -> list[Step]:
    staged = f"{store.folder_of(record)}/{store.TREE}"
    moving = whole.movable(record.root, staged, changes, rewritten) if journal.can_move_files(record) else {}
    with Tree(record.root) as tree:
        return steps.plan(tree, changes, moving)


def _as_landed(kept: str, made: list[Step], changes: list[Change]) -> list[Change]:
    originals = {
        step.path: replace(step.before, source=f"{kept}/{number}" if step.before.kind == "file" else "")
        for number, step in enumerate(made)
        if step.before and step.do != "chmod"
    }
    results = {step.path: step.after for step in made if step.do == "put"}
    results |= {path: replace(node, source="") for step in made for path, node in step.inside}
    return [
        replace(c, before=originals.get(c.path, c.before), after=results.get(c.path, c.after))
        for c in changes
    ]
