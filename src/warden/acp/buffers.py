"""Text that comes from the editor and not through the view: unsaved buffers and a prompt's attachments."""

import binascii
import os
import time

from warden.acp.agent import Agent
from warden.acp.clerk import MAX_FILE
from warden.acp.threads import Errand
from warden.acp.wire import Json, get
from warden.base.errors import WardenError
from warden.base.files import read_beneath
from warden.base.folders import within
from warden.policy.action import Action

PATIENCE = 30.0
TICK_NS = 20_000_000  # File times move in steps no longer than this.


def unsaved(agent: Agent, errand: Errand, path: str, root: str, served: bytes | None) -> bytes | None:
    """The editor's text for `path`, masked, if it differs from the file. `served` is what the view gave."""
    workplace = agent.workplace
    if (
        not agent.editor.reads_files
        or workplace.gate.decide(Action("view", "read", (path,))).verdict != "allow"
    ):
        return None
    # The editor follows links with the user's rights. So its answer counts only if no part of the
    # path was a link, or was touched, from before the question until after the answer.
    before = _trail(path, root)
    if (young := max(changed for _, changed in before) + TICK_NS - time.time_ns()) > 0:
        time.sleep(min(young, TICK_NS) / 1e9)
        before = _trail(path, root)
        if max(changed for _, changed in before) + TICK_NS > time.time_ns():
            return None
    try:
        real = read_beneath(root, os.path.relpath(path, root), MAX_FILE)
    except FileNotFoundError:
        real = None
    except OSError:
        return None
    if (real is None) != (served is None):
        return None
    params = {"sessionId": errand.session, "path": path}
    result = get(agent.editor.call(errand, "fs/read_text_file", params, PATIENCE), "result", dict)
    if not isinstance(result.get("content"), str) or _trail(path, root) != before:
        return None
    text = result["content"].encode(errors="replace")
    if real is not None:
        if text in (real, real.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")):
            return None  # Editors hold a file without its mark and CRs; that is no edit.
        if served not in (real, workplace.show(path, real)):
            return None  # The view serves this path from somewhere else.
    return workplace.show(path, text)


def _trail(path: str, root: str) -> list[tuple[int, int]]:
    trail = [(0, 0)]
    while within(path, root) and path != "/":
        if os.path.lexists(path):
            status = os.lstat(path)
            trail.append((status.st_ino, status.st_ctime_ns))
        path = os.path.dirname(path)
    return trail


def mask_attachments(agent: Agent, prompt: list[Json]) -> bool:
    """Hide the secrets in files that the editor embedded in a prompt. Whether there were any."""
    changed = False
    for resource in (get(block, "resource", dict) for block in prompt):
        uri, text = get(resource, "uri", str), get(resource, "text", str)
        if text and uri.startswith("file:"):
            real = text.encode(errors="replace")
            if (shown := _attachment(agent, uri, real)) != real:
                resource["text"], changed = shown.decode(errors="replace"), True
        if (blob := get(resource, "blob", str)) and uri.startswith("file:"):
            real = _decoded(blob)
            if (shown := _attachment(agent, uri, real)) != real:
                resource["blob"], changed = binascii.b2a_base64(shown, newline=False).decode(), True
    return changed


def _decoded(blob: str) -> bytes:
    try:
        return binascii.a2b_base64(blob + "==")
    except ValueError:  # Then it is searched as the text that it is.
        return blob.encode(errors="replace")


def _attachment(agent: Agent, uri: str, real: bytes) -> bytes:
    from urllib.parse import unquote, urlsplit

    try:
        return agent.workplace.show(unquote(urlsplit(uri).path), real)
    except WardenError as error:
        return f"[withheld by Warden: {error.message}]".encode()
