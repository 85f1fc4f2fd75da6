"""Turns a live session's log into its stored change set, at its end or after a kill."""

import contextlib
import glob
import os
from collections import Counter
from collections.abc import Callable

from warden.base.errors import WardenError
from warden.base.messages import say
from warden.changes import room, store
from warden.changes.change import Change, is_a, is_index_write, packages_folder_of
from warden.changes.layout import unconcluded_folder
from warden.changes.net import net
from warden.changes.rebuildable import rebuildable_folder_of
from warden.changes.recording import branches, earlier_log, live_log
from warden.changes.recording.live_log import LiveChanges
from warden.changes.recording.ref_watch import INDEXES
from warden.changes.recording.write_ahead import MARKERS, boot_file
from warden.changes.spans import Checkpoint
from warden.changes.store import ChangeSet, Record
from warden.changes.tree import flush, remove_tree
from warden.git.paths import git_folder_of


def note_changes(note: Callable[..., None], root: str, changes: list[Change]) -> None:
    """Installed packages come and go by the thousand, so those get one entry for each folder of them."""
    packages: Counter[tuple[str, str]] = Counter()
    moved = {change.moved_from for change in changes if change.folder}
    for change in changes:
        is_news = not change.folder or change.moved_from or change.path in moved
        if is_news and git_folder_of(change.path) is None:
            kind = "create" if change.before is None else "delete" if change.after is None else "write"
            if kind != "write" and (folder := packages_folder_of(change.path)):
                packages[folder, kind] += 1
            else:
                note("change", path=f"{root}/{change.path}", change=kind)
    for (folder, kind), count in packages.items():
        note("change", path=f"{root}/{folder}", change=kind, files=count)


def current(record: Record) -> ChangeSet:
    """A session's change set. That of a live one that has not ended is what its log says so far."""
    if record.state != "open":
        return store.load(record)
    return _change_set(record, _replay(record, killed=False)) if record.mode == "live" else ChangeSet()


def _replay(record: Record, *, killed: bool) -> LiveChanges:
    folder = store.folder_of(record)
    reader = earlier_log if os.path.exists(f"{folder}/{earlier_log.LOG}") else live_log
    has_rebooted = killed and os.path.isdir(f"{folder}/{MARKERS}") and not os.path.exists(boot_file(folder))
    logged: LiveChanges = reader.replay(folder, record.root, killed=killed and not has_rebooted)
    if has_rebooted:
        from warden.changes.recording.power_cut import reconcile

        reconcile(folder, record.root, logged)
    return logged


def _change_set(record: Record, logged: LiveChanges) -> ChangeSet:
    try:
        changes = store.load(record)  # It has been undone in part while it ran.
    except FileNotFoundError:
        changes = ChangeSet()
    changes.spans = sorted(logged.changed(), key=lambda span: span.id)
    changes.checkpoints = [*logged.checkpoints, Checkpoint(logged.time or record.started, "end")]
    changes.landed, changes.moves = net(changes.standing()), logged.moves
    if not any(undone.commits for undone in changes.undone):
        changes.commits = branches.moved(record.root, *logged.refs)
        changes.commits_landed = bool(changes.commits)
    return changes


def _conclude(record: Record, logged: LiveChanges, note: Callable[..., None]) -> None:
    """Log the changes and store them, unless all that happened is `git status` refreshing the index."""
    changes, note = _change_set(record, logged), room.with_reserve(note)
    note_changes(note, record.root, net(changes.spans) if changes.undone else changes.landed)
    for path, change in logged.outside.items():
        note("change", path=path, change=change)
    has_history = changes.commits or any(move.is_of_a_ref for move in changes.moves)
    is_empty = not (has_history or changes.undone) and all(map(is_index_write, changes.landed))
    if is_empty and all(is_index_write(c) for span in changes.spans for c in net([span])):
        room.with_reserve(store.remove)(record)
        return
    record.state = "undone" if changes.undone and not store.count(changes.landed) else "live"
    folder = store.folder_of(record)
    _flush_work(record, changes)
    room.with_reserve(store.save)(record, changes)
    flush([folder])  # Only then may the log go.
    remove_tree(f"{folder}/{MARKERS}")
    needed = {node.source for span in changes.spans for node in (span.before, span.after) if node}
    for name in (live_log.LOG, earlier_log.LOG, *(f"kept/{name}" for name in os.listdir(f"{folder}/kept"))):
        if name not in needed:  # Of a change that failed.
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{folder}/{name}")
    os.rmdir(f"{unconcluded_folder(record.project)}/{record.id}")
    room.reserve(len(changes.spans))


def _flush_work(record: Record, changes: ChangeSet) -> None:
    """Undo knows a file by what the program left in it. One that lost bytes would pass for someone else's."""
    root, folder = record.root, store.folder_of(record)
    work = [change for change in changes.landed if not rebuildable_folder_of(root, change.path)]
    results = {change.path for change in work if is_a(change.after, "file")}
    results |= {change.path.rpartition("/")[0] for change in work}
    originals = (span.before for span in changes.spans if span.before and span.before.source)
    with contextlib.suppress(OSError):  # The user may have put anything at these paths.
        flush([f"{root}/.", *(f"{root}/{path}" for path in results)])
    indexes = glob.glob(f"{glob.escape(folder)}/{INDEXES}/*")
    flush([f"{folder}/kept", *(f"{folder}/{node.source}" for node in originals), *indexes])


def conclude_own(record: Record, logged: LiveChanges, note: Callable[..., None], running: int) -> None:
    """At the end of this process's session, which counts as running until `running` is closed."""
    from warden.changes.retention import prune

    try:
        with store.locked(record.project):  # An undo from outside may be under way.
            _conclude(record, logged, note)
    except (OSError, WardenError) as error:
        say(f"cannot store the session's changes: {error}", "the next Warden command here will")
    finally:
        os.close(running)
    prune(record.project)


def conclude_killed(project: str) -> None:
    """A live session that was killed has left its log, which holds all that is needed."""
    with store.locked(project):
        for name in os.listdir(unconcluded_folder(project)):
            try:
                _conclude_if_killed(f"{store.sessions_folder(project)}/{name}/{store.RECORD}")
            except FileNotFoundError:  # It has ended meanwhile.
                pass
            except (OSError, WardenError) as error:  # `warden discard` must still be able to make room.
                say(f"cannot store the changes of the interrupted session {name}: {error}")


def _conclude_if_killed(path: str) -> None:
    from warden.audit.log import AuditLog

    if store.is_running(store.read(path, Record)):
        return
    record = store.read(path, Record)
    if record.state != "open":
        os.rmdir(f"{unconcluded_folder(record.project)}/{record.id}")
        return
    with contextlib.closing(AuditLog(session=record.id)) as audit:
        _conclude(record, _replay(record, killed=True), audit.record)
    if record.landed:
        say(f"session {record.id} was cut short", f"to take its changes back: warden undo {record.id}")
