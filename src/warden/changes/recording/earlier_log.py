"""Reads version 1 of a live session's log, which has one original and one result for each path."""

import contextlib
import os

from warden.base import state
from warden.changes.change import Change, Node, is_a, look, same
from warden.changes.net import with_renames
from warden.changes.recording.live_log import SOMEONE_ELSES, Kept, LiveChanges, Outside, Ref, Result
from warden.changes.spans import spans_of

LOG = "kept.log"
ORIGINAL, RESULT, CHANGING, OUTSIDE, REMOVED_OUTSIDE, REF_BEFORE, REF_AFTER = range(7)
_GRACE = 2 * 10**9  # How long after its last log entry a killed session may still have changed a file.


def replay(folder: str, root: str, *, killed: bool) -> LiveChanges:
    logged = LiveChanges()
    originals: dict[str, Node | None] = {}
    results: dict[str, Node | None] = {}
    with open(f"{folder}/{LOG}", "rb") as log:
        ended = os.fstat(log.fileno()).st_mtime_ns
        for line in log:
            with contextlib.suppress(ValueError):  # Cut short: that change was refused.
                event, path, node = state.decode(line, tuple[int, str, Node | None])
                if event in (ORIGINAL, RESULT):
                    (results if event == RESULT else originals)[path] = node
                if event in (ORIGINAL, CHANGING):
                    results.pop(path, None)
                elif event in (REF_BEFORE, REF_AFTER):
                    logged.add(Ref(path, node.target if node else "", event == REF_AFTER))
                elif event != RESULT:
                    logged.add(Outside(path, "write" if event == OUTSIDE else "delete"))
    for path in originals.keys() - results.keys():
        results[path] = _result(f"{root}/{path}", ended + _GRACE if killed else 0)
    changes = [Change(path, node, results[path]) for path, node in originals.items()]
    for span in spans_of(with_renames([c for c in changes if not same(c.before, c.after)]), 0, 0):
        logged.add(Kept(span))
        logged.add(Result(span.id, span.after))
    logged.time = ended / 1e9
    return logged


def _result(path: str, latest: int) -> Node | None:
    try:
        now = look(path)
        is_late = latest and is_a(now, "file") and os.lstat(path).st_ctime_ns > latest
    except OSError:
        return SOMEONE_ELSES
    return SOMEONE_ELSES if is_late else now
