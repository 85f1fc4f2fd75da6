"""All or nothing, for apply and undo alike.

New files are prepared beside the project and the plan is made durable. Then the steps run, and one rename,
of `plan` to `done`, is the point of no return: recovery rolls back before it, and completes after it.
"""

import contextlib
import errno
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from warden.base import files, folders, state
from warden.base.errors import WardenError
from warden.base.messages import say
from warden.changes import steps, store, whole
from warden.changes.change import Change, Node, is_a, look, same
from warden.changes.layout import journal_folder
from warden.changes.steps import Step
from warden.changes.store import ChangeSet, Record, Rejected
from warden.changes.tree import Tree, clone, flush, new_file, open_file, remove_tree
from warden.history.pending import Pending
from warden.secrets.windows import Patch, patched


class Plan(Struct, kw_only=True):
    version: int = 1
    verb: Literal["apply", "undo"]
    record: Record
    kept: str  # Where the originals end up, below the session's folder.
    scratch: str  # The same folder if it is on the project's mount; otherwise one in the project.
    commits: Pending | None  # The refs that move too, if any.
    steps: list[Step] = []


def carry_out(
    verb: Literal["apply", "undo"],
    record: Record,
    changes: list[Change],
    outcome: Callable[[list[Change]], ChangeSet],
    contents: Mapping[str, bytes | list[Patch]],
    commits: Pending | None,
) -> None:
    """Make changes that `fit` has passed, under the project's lock. `contents` overrides a file's source.

    `outcome` is given the changes as they will have landed, and returns the session's next change set.
    """
    journal, session = journal_folder(record.project), store.folder_of(record)
    kept = f"{verb}-{os.urandom(4).hex()}"
    scratch = f"{session}/{kept}"
    if not _same_mount(session, record.root):
        scratch = f"{record.root}/{files.TEMPORARY_PREFIX}{kept}"
    plan = Plan(verb=verb, record=record, kept=kept, scratch=scratch, commits=commits)
    path, staged = "", f"{session}/{store.TREE}"
    try:
        os.mkdir(journal, 0o700)
        state.write(f"{journal}/plan", plan)
        for folder in {scratch, f"{session}/{kept}"}:
            os.mkdir(folder, 0o700)
        with Tree(record.root) as tree:
            moves = verb == "apply" and scratch.startswith(session)
            moving = whole.movable(record.root, staged, changes, contents) if moves else {}
            plan.steps = steps.plan(tree, changes, moving)
            for number, step in enumerate(plan.steps):
                path = step.path
                _prepare(plan, session, tree, number, contents.get(path))
            path = ""
            for folder in {scratch, f"{session}/{kept}"}:
                flush([*(f"{folder}/{name}" for name in os.listdir(folder)), folder])
            flush([f"{staged}/{each}" for inside in moving.values() for each, _ in inside])
            store.save(record, outcome(_as_landed(plan, changes)), journal)
            state.write(f"{journal}/plan", plan)
            flush([journal, os.path.dirname(journal), session])
            for number, step in enumerate(plan.steps):
                path = step.path
                steps.perform(tree, scratch, staged, number, step)
        path = ""
        _flush_steps(plan)
        os.rename(f"{journal}/plan", f"{journal}/done")
    except BaseException as error:
        if not os.path.exists(f"{journal}/done"):
            with _explained(plan):
                _roll_back(journal)
        if isinstance(error, OSError):
            cause = f"{path}: {error.strerror}" if path else error.strerror
            raise Rejected(
                f"the {verb} failed and was rolled back: {cause}", "the project is unchanged"
            ) from None
        raise
    with _explained(plan):
        _complete(journal, plan)


def resume(project: str) -> None:
    """Deal with a journal that was left behind. The caller holds the project's lock."""
    journal = journal_folder(project)
    name = next((name for name in ("done", "plan") if os.path.exists(f"{journal}/{name}")), None)
    if name is None:
        remove_tree(journal)
        return
    plan = store.read(f"{journal}/{name}", Plan)
    what = f"the interrupted {plan.verb} of session {plan.record.id}"
    with _explained(plan):
        if name == "done":
            _complete(journal, plan)
            say(f"completed {what}")
        else:
            _roll_back(journal)
            say(f"rolled back {what}", f"to try again: warden {plan.verb} {plan.record.id}")


@contextlib.contextmanager
def _explained(plan: Plan) -> Iterator[None]:
    try:
        yield
    except (OSError, WardenError) as error:
        raise WardenError(
            f"cannot finish the {plan.verb} of session {plan.record.id}: {error}",
            "put that right; the next Warden command in this project goes on from there",
        ) from None


def _same_mount(one: str, other: str) -> bool:
    """Two bind mounts of one device refuse a rename too. Linux says so before it looks for the file."""
    name = files.TEMPORARY_PREFIX + os.urandom(8).hex()
    try:
        os.rename(f"{one}/{name}", f"{other}/{name}")
    except OSError as error:
        if error.errno == errno.EXDEV:
            return False
    return os.stat(one).st_dev == os.stat(other).st_dev


def _prepare(plan: Plan, session: str, tree: Tree, number: int, content: bytes | list[Patch] | None) -> None:
    step = plan.steps[number]
    if step.before and step.before.kind == "file" and not plan.scratch.startswith(session):
        with tree.open(step.path) as file:
            clone(file, f"{session}/{plan.kept}/{number}", step.before)
    if step.do != "put" or step.after is None:
        return
    new, source = f"{plan.scratch}/new-{number}", f"{session}/{step.after.source}"
    if step.after.kind == "link":
        os.symlink(step.after.target, new)
    elif isinstance(content, list):
        _make_readable(source)
        with open_file(source) as staged, new_file(new, step.after) as file:
            file.writelines(patched(staged, content))
    elif content is not None:
        with new_file(new, step.after) as file:
            file.write(content)
    elif not _link(source, new, step.after):
        _make_readable(source)
        with open_file(source) as file:
            clone(file, new, step.after)
    if is_a(step.before, "file"):
        folder, name = tree.at(step.path)
        owner, status = os.lstat(name, dir_fd=folder), os.lstat(new)
        if (owner.st_uid, owner.st_gid) != (status.st_uid, status.st_gid):
            with contextlib.suppress(PermissionError):
                os.chown(new, owner.st_uid, owner.st_gid, follow_symlinks=False)
    step.after = look(new)


def _link(source: str, new: str, wanted: Node) -> bool:
    try:
        if sys.platform != "linux" or not same(look(source), wanted) or not whole.is_bare(source):
            return False
        os.link(source, new)
    except OSError:
        return False
    return True


def _make_readable(source: str) -> None:
    if not os.access(source, os.R_OK):
        os.chmod(source, 0o600)


def _as_landed(plan: Plan, changes: list[Change]) -> list[Change]:
    originals = {s.path: f"{plan.kept}/{n}" for n, s in enumerate(plan.steps) if is_a(s.before, "file")}
    results = {step.path: step.after for step in plan.steps if step.do == "put"}
    results |= {path: replace(node, source="") for step in plan.steps for path, node in step.inside}
    return [
        Change(
            change.path,
            change.before and replace(change.before, source=originals.get(change.path, "")),
            results.get(change.path, change.after),
            change.moved_from,
            change.shown,
        )
        for change in changes
    ]


def _flush_steps(plan: Plan) -> None:
    touched = {os.path.dirname(f"{plan.record.root}/{step.path}") for step in plan.steps}
    flush([plan.scratch, *touched])


def _roll_back(journal: str) -> None:
    if os.path.exists(f"{journal}/plan"):
        plan = store.read(f"{journal}/plan", Plan)
        session = store.folder_of(plan.record)
        if plan.steps and not os.path.exists(f"{journal}/reversed"):
            _reverse(plan, session)
            # Once the scratch folder starts to go, the disk no longer tells which steps were made.
            os.rename(f"{journal}/{store.CHANGES}", f"{journal}/reversed")
            flush([journal])
        for folder in (plan.scratch, f"{session}/{plan.kept}"):
            remove_tree(folder)
        os.unlink(f"{journal}/plan")
    remove_tree(journal)


def _reverse(plan: Plan, session: str) -> None:
    with Tree(plan.record.root) as tree:
        for number, step in reversed(list(enumerate(plan.steps))):
            if not steps.reverse(tree, plan.scratch, f"{session}/{store.TREE}", number, step):
                _rescue(plan, f"{session}/{plan.kept}/{number}", step.path)
    _flush_steps(plan)


def _rescue(plan: Plan, original: str, path: str) -> None:
    if os.path.lexists(original):
        saved = os.path.join(folders.project_state(plan.record.project), "rescued", plan.kept, path)
        folders.private(os.path.dirname(saved))
        os.rename(original, saved)
        say(f"left {path} alone: it has been changed since", f"its original is at {folders.tilde(saved)}")


def _complete(journal: str, plan: Plan) -> None:
    session = store.folder_of(plan.record)
    flush([journal])
    for name in (store.CHANGES, store.RECORD):
        with contextlib.suppress(FileNotFoundError):
            os.rename(f"{journal}/{name}", f"{session}/{name}")
    flush([session])
    if plan.commits is not None:
        from warden.changes import commits

        commits.move(plan.record, plan.commits, forward=plan.verb == "apply")
    if not plan.scratch.startswith(session):
        remove_tree(plan.scratch)
    remove_tree(journal)
