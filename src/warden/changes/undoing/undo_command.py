"""Undo and redo, with the user's consent and a record in the audit log. No policy can block them."""

import contextlib
import glob
from functools import partial

from warden.audit.log import AuditLog
from warden.base.folders import tilde
from warden.base.messages import printable, say
from warden.changes import listing, room, store
from warden.changes.apply import listed
from warden.changes.disk_use import in_words
from warden.changes.rebuildable import rebuildable_folder_of
from warden.changes.recording import conclusion, pausing
from warden.changes.review import BOLD, CYAN, PLAIN, YELLOW, Line
from warden.changes.screen import terminal
from warden.changes.store import Record, Rejected
from warden.changes.tight_files import at_risk
from warden.changes.undoing import restaging, undo
from warden.changes.undoing.commit_names import Hide
from warden.changes.undoing.undo import Outcome, Request
from warden.git.paths import git_folder_of


def take_back(record: Record, request: Request, hide: Hide, *, ask: bool) -> None:
    """`hide` takes the secrets out of a commit's subject."""
    if record.state == "open" and record.mode == "live" and not store.is_running(record):
        raise Rejected(f"the changes of session {record.id} are not stored yet", "make room, and try again")
    with room.drawing_on_reserve():
        _take_back(record, request, hide, ask=ask)


def _take_back(record: Record, request: Request, hide: Hide, *, ask: bool) -> None:
    with pausing.paused(record):
        record = store.reread(record)
        if request.verb == "undo":
            _require_something(record)
        outcome = undo.carry_out(record, request, partial(_confirm, record, request, hide) if ask else None)
    with contextlib.closing(AuditLog(session=record.id)) as audit:
        conclusion.note_changes(room.with_reserve(audit.record), record.root, outcome.changes)
    if outcome.left_alone and not (outcome.changes or outcome.notes):
        say(f"nothing of {_subject(record, request)} could be {request.verb}ne")
    elif request.verb == "undo":
        say(
            f"undid {_subject(record, request)}: {_tally(outcome)}",
            f"to take that back: warden redo {record.id}",
        )
    else:
        say(f"redid session {record.id}: {_tally(outcome)}")
    if outcome.notes:
        say("in git:", *(printable(f"{note.done} {note.text(hide)}") for note in outcome.notes))
    if staged := restaging.staged_otherwise(record.root, outcome.changes):
        say(
            "git's index still has other versions of these; see `git diff --cached`:",
            *listed(dict.fromkeys(staged, "staged")),
        )
    if outcome.merged:
        say("merged, so that other edits stay:", *listed(dict.fromkeys(outcome.merged, "merged")))
    if outcome.left_alone:
        say("left alone:", *listed(outcome.left_alone, limit=len(outcome.left_alone)))


def last_undone(latest: Record) -> Record:
    """The session of the project's last undo, or else its latest."""
    times = {}
    for record in listing.of_project(latest.project):
        was_undone = glob.glob("undo-*", root_dir=store.folder_of(record))
        if was_undone and (undone := conclusion.current(record).undone):
            times[undone[-1].time] = record
    return times[max(times)] if times else latest


def _require_something(record: Record) -> None:
    changes = conclusion.current(record)
    if not (changes.landed or changes.commits_landed or any(m.is_of_a_ref for m in changes.standing_moves())):
        earlier = [other.id for other in listing.of_project(record.project) if other.landed]
        hint = f"the latest that has: warden undo {earlier[-1]}" if earlier else ""
        raise Rejected(f"session {record.id} has nothing to undo", hint)


def _subject(record: Record, request: Request) -> str:
    only = f"{', '.join(path or '.' for path in request.only)} in " if request.only else ""
    return f"{only}session {record.id}" + (f" back to checkpoint {request.to}" if request.to else "")


def _tally(outcome: Outcome) -> str:
    moved = {change.moved_from for change in outcome.changes}
    changes = [change for change in outcome.changes if change.after or change.path not in moved]
    restored, removed = ([c for c in changes if bool(c.after) == kept] for kept in (True, False))
    return f"{store.count(restored):,} restored, {store.count(removed):,} removed"


def _lines(root: str, outcome: Outcome, hide: Hide) -> list[Line]:
    moved, rows = {change.moved_from for change in outcome.changes}, set()
    for change in outcome.changes:
        if top := git_folder_of(change.path) or rebuildable_folder_of(root, change.path):
            rows.add((top + "/", "restore"))
        elif change.moved_from:
            rows.add((f"{change.moved_from} -> {change.path}", "move"))
        elif change.after and not change.folder:
            rows.add((change.path, "merge" if change.path in outcome.merged else "restore"))
        elif not change.folder and change.path not in moved:
            rows.add((change.path, "remove"))
    lines: list[Line] = [(PLAIN, f"  {verb:8} {path}") for path, verb in sorted(rows)]
    lines += [(YELLOW if n.verb == "leave" else CYAN, f"  {n.verb:8} {n.text(hide)}") for n in outcome.notes]
    return lines + [(YELLOW, f"  leave    {path}: {why}") for path, why in sorted(outcome.left_alone.items())]


def _confirm(record: Record, request: Request, hide: Hide, outcome: Outcome) -> None:
    verb = request.verb
    subject = f"{_subject(record, request)} ({record.program}) in {tilde(record.root)}"
    headline = BOLD, f"{verb.capitalize()} {subject}: {_tally(outcome)}"
    with terminal() as screen:
        if screen is None:
            raise Rejected("there is no terminal to ask at, so nothing was changed", "add --yes")
        if screen.page([headline, *_lines(record.root, outcome, hide)]):
            screen.print([headline])
        for path, size in at_risk(record, outcome.steps.all).items() if verb == "undo" else ():
            screen.print(
                [(YELLOW, f"The disk is full, so redo may not bring back {path} ({in_words(size)}).")]
            )
        if record.state == "open":
            screen.print([(YELLOW, "The program's writes are paused until you answer.")])
        try:
            answer = screen.ask(f"Type `{verb}` to go on: ")
        except EOFError:
            answer = ""
    if answer != verb:
        raise Rejected(f"nothing was {verb}ne")
