"""Frees what the user has chosen. It needs no room, and spares what a session is using."""

import contextlib
import os
from collections.abc import Container, Iterator

from warden.base import locks
from warden.changes import discard, holdings
from warden.changes.holdings import Holding, Project
from warden.changes.retention import is_unapplied
from warden.changes.store import Rejected
from warden.changes.tree import remove_tree


def chosen(found: list[Holding], kinds: Container[str], *, is_running: bool) -> list[Holding]:
    """Those of these kinds that can go. While a session runs, that is only the sessions that have ended."""

    def can_go(holding: Holding) -> bool:
        if holding.record is None:
            return not is_running
        # The undo data of work that is applied in part goes only together with the rest of that work.
        return holding.kind != "undo" or "unapplied" in kinds or not is_unapplied(holding.record)

    return [holding for holding in found if holding.kind in kinds and can_go(holding)]


def free(holding: Holding, project: Project | None, along: list[Holding]) -> None:
    """`along` is all that goes of the project. With no project, the holding is shared by all."""
    if record := holding.record:
        keeps_undo = not any(each.record is record and each.kind == "undo" for each in along)
        if holding.kind == "unapplied" and keeps_undo:
            discard.discard(record)
        elif os.path.lexists(holding.path):  # It may be listed under both kinds.
            discard.discard_whole(record)
        return
    with _no_session(project):
        if holding.emptied:
            os.chmod(holding.path, 0o700)
            for name in os.listdir(holding.path):
                _delete(f"{holding.path}/{name}")
        else:
            _delete(holding.path)


@contextlib.contextmanager
def _no_session(project: Project | None) -> Iterator[None]:
    """A session that starts in the project meanwhile waits for the end of the block."""
    with contextlib.ExitStack() as stack:
        is_running = project is None and holdings.is_any_running()
        try:
            if project and os.path.isdir(running := f"{project.folder}/running"):
                stack.callback(os.close, locks.acquire(running, wait=False))
        except BlockingIOError:
            is_running = True
        if is_running:
            raise Rejected("a session has started meanwhile, so what it may use stays")
        yield


def _delete(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        (remove_tree if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
