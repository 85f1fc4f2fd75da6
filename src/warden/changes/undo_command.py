"""Undo, with the person's consent and a record in the audit log. It needs no policy, so none can block it."""

from warden.audit.log import AuditLog
from warden.base.folders import tilde
from warden.base.messages import say
from warden.changes import commits, listing, store, undo, undo_recorder
from warden.changes.apply import listed
from warden.changes.review import BOLD, PLAIN, YELLOW, Line
from warden.changes.screen import terminal
from warden.changes.store import ChangeSet, Record, Rejected
from warden.git.paths import git_folder_of


def take_back(record: Record, *, ask: bool) -> None:
    if record.state == "open" and store.is_running(record):
        raise Rejected(f"session {record.id} is still running", "end it first")
    if record.state == "open" and record.mode == "live":
        raise Rejected(f"the changes of session {record.id} are not stored yet", "make room, and try again")
    changes = ChangeSet() if record.state == "open" else store.load(record)
    if not changes.landed and not changes.commits_landed:
        earlier = [other.id for other in listing.of_project(record.project) if other.landed]
        hint = f"the latest that has: warden undo {earlier[-1]}" if earlier else ""
        raise Rejected(f"session {record.id} has nothing to undo", hint)
    if ask:
        _confirm(record, changes)
    result = undo.undo(record)
    audit = AuditLog(session=record.id)
    undo_recorder.note_changes(audit.record, record.root, result.changes)
    audit.close()
    say(f"undid session {record.id}: {_tally(result)}")
    if result.left_alone:
        say("left alone:", *listed(result.left_alone, limit=len(result.left_alone)))


def _tally(result: undo.Reversal) -> str:
    restored, removed = ([c for c in result.changes if bool(c.after) == kept] for kept in (True, False))
    return f"{store.count(restored):,} restored, {store.count(removed):,} removed"


def _confirm(record: Record, changes: ChangeSet) -> None:
    result = undo.reversal(record, changes.landed)
    headline = (
        BOLD,
        f"Undo session {record.id} ({record.program}) in {tilde(record.root)}: {_tally(result)}",
    )
    names = {
        (git_folder_of(c.path) or c.path, "restore" if c.after or git_folder_of(c.path) else "remove")
        for c in result.changes
        if not c.folder
    }
    lines: list[Line] = [headline, *((PLAIN, f"  {verb:8} {path}") for path, verb in sorted(names))]
    if changes.commits_landed:
        lines += [(PLAIN, f"  reverse  {line}") for line in commits.described(changes.commits)]
    lines += [(YELLOW, f"  leave    {path}: {why}") for path, why in result.left_alone.items()]
    with terminal() as screen:
        if screen is None:
            raise Rejected("there is no terminal to ask at, so nothing was undone", "add --yes")
        if screen.page(lines):
            screen.print([headline])
        try:
            answer = screen.ask("Type `undo` to go on: ")
        except EOFError:
            answer = ""
    if answer != "undo":
        raise Rejected("nothing was undone")
