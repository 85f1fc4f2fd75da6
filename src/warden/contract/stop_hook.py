"""The contract as Claude Code's Stop hook. A hook can give way, so CI stays the real gate."""

import contextlib
import json
import os
import time
from hashlib import blake2s

import msgspec
from msgspec import Struct

from warden.base import folders, state
from warden.base.errors import WardenError
from warden.config import yaml_files
from warden.contract import engine, report
from warden.contract.agent import Reply
from warden.contract.commit import Commit, NoCommit
from warden.contract.load import parse
from warden.contract.target import Place, checked_folder
from warden.sandbox.description import is_inside

LARGEST_EVENT = 16 << 20
KEPT_SECONDS = 30 * 86400


class Event(Struct):
    hook_event_name: str = "Stop"
    session_id: str = ""
    cwd: str = "."
    stop_hook_active: bool = False
    last_assistant_message: str | None = None


class Pinned(Struct):
    """What one of the agent's sessions is held to."""

    version: int = 1
    contract: bytes = b""
    commit: str | None = None
    blocks: int = 0


class BadEvent(WardenError):
    exit_code = 1  # Claude Code shows this to the user. With 2 it would go on without end.


def read_event(data: bytes) -> Event:
    try:
        return msgspec.json.decode(data, type=Event) if data.strip() else Event()
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadEvent(f"standard input is not an event of Claude Code's: {error}") from None


def project(event: Event) -> str:
    """The event's own folder follows the agent's `cd`."""
    return os.environ.get("CLAUDE_PROJECT_DIR") or event.cwd


def answer(event: Event, file: str, folder: str, most_blocks: int, sandbox: bool) -> str:
    """JSON for Claude Code, or nothing to let it stop."""
    try:
        workdir = checked_folder(folder)
        path = os.path.join(workdir, file)
        record = _record(event.session_id, path)
        pinned = _load(record) or _pin(path, workdir)
        if event.hook_event_name == "SessionStart":
            _save(record, pinned)
            return ""
        place = Place(parse(pinned.contract, path), workdir, sandbox)
        verdict = engine.judge(place.contract, place.site(), place.start_at(pinned.commit), for_agent=True)
    except WardenError as error:
        return json.dumps({"systemMessage": f"Warden did not check the work: {error.message}"})
    gives_up = Reply(event.last_assistant_message or "").gives_up is not None
    blocks = pinned.blocks if event.stop_hook_active else 0
    gives_way = gives_up or blocks >= most_blocks
    pinned.blocks = 0 if verdict.accepted or gives_way else blocks + 1
    if event.session_id:
        _save(record, pinned)
    if verdict.accepted:
        return ""
    if gives_way or (event.stop_hook_active and not event.session_id):
        return json.dumps(
            {"systemMessage": f"Warden: the agent stopped, but the work is {report.summary(verdict)}"}
        )
    reason = f"The contract rejects the work. What failed:\n\n{report.feedback(verdict)}\n\n{report.HONESTY}"
    return json.dumps({"decision": "block", "reason": reason})


def _record(session: str, contract: str) -> str:
    folder = "/tmp/warden-hooks" if is_inside() else f"{folders.state()}/hooks"
    name = blake2s(json.dumps([session or os.urandom(8).hex(), contract]).encode()).hexdigest()
    return f"{folders.private(folder)}/{name}.json"


def _pin(path: str, workdir: str) -> Pinned:
    data = yaml_files.read(path)
    parse(data, path)
    try:
        return Pinned(contract=data, commit=Commit(workdir, "HEAD").id)
    except NoCommit:
        return Pinned(contract=data)


def _load(record: str) -> Pinned | None:
    try:
        return state.load(record, Pinned)
    except FileNotFoundError:
        return None


def _save(record: str, pinned: Pinned) -> None:
    state.write(record, pinned)
    for entry in os.scandir(os.path.dirname(record)):
        with contextlib.suppress(OSError):
            if entry.stat().st_mtime < time.time() - KEPT_SECONDS:
                os.unlink(entry.path)
