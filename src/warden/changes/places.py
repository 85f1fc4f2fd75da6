"""Which folder is at which path, so that a renamed project is told from a copy or a fresh clone.

A project's state is filed under its path. Three notes tie that to the folder itself:

NAME.owner   A symlink: the identity of the folder that was last seen at the path. It is written last.
NAME.json    The path, and what earlier folders at that path have left in its state.
IDENTITY     A symlink: the path at which that folder was last seen.
"""

import contextlib
import os

from msgspec import Struct

from warden.base import atomic, folders, locks, state
from warden.base.errors import WardenError
from warden.changes.layout import UNKNOWN, identity_of, owner_link, place_file, read_link

OWNED = ("sessions", "saved", "rescued")  # Each entry of these belongs to the folder that was there then.


class Place(Struct):
    version: int = 1
    path: str = ""
    left: dict[str, list[str]] = {}  # By identity: entries such as `sessions/ID`.


def _file(project_state: str) -> str:
    return place_file(f"{os.path.basename(project_state)}.json")


def path_of(project_state: str) -> str:
    """The project that a folder of the state is for. Empty if none was noted."""
    return state.read_cache(_file(project_state), Place).path


def _read(project: str) -> Place:
    return Place(path=project, left=state.read_cache(_file(folders.project_state(project)), Place).left)


def _write(place: Place) -> None:
    atomic.write(_file(folders.project_state(place.path)), state.encode(place))


def _link(path: str, text: str) -> None:
    with atomic.replacing(path) as temporary:
        os.symlink(text, temporary)


def _entries(project: str) -> list[str]:
    top = folders.project_state(project)
    kinds = (kind for kind in OWNED if os.path.isdir(f"{top}/{kind}"))
    return [f"{kind}/{name}" for kind in kinds for name in sorted(os.listdir(f"{top}/{kind}"))]


def _owners_entries(place: Place) -> list[str]:
    others = {entry for entries in place.left.values() for entry in entries}
    return [entry for entry in _entries(place.path) if entry not in others]


def _turn() -> contextlib.AbstractContextManager[None]:
    return locks.on_folder(folders.private(os.path.dirname(place_file(""))))


def settle(project: str, *, starting: bool) -> None:
    """The folder at this path is not the one that was noted, if any was."""
    around = [project]
    while (parent := os.path.dirname(around[0])) != around[0]:
        around.insert(0, parent)
    # A project also goes by what the projects around it have learned.
    due = [folder for folder in around[:-1] if _came_from(folder)]
    if renamed := _beside(project):
        due.append(renamed)
    if _came_from(project):
        due.append(project)
    settled = True
    if due:
        with _turn():
            for folder in due:
                settled = _arrive(folder)
    is_project = starting or os.path.isdir(folders.project_state(project))
    if is_project and os.path.isdir(project) and (settled or project not in due):
        with contextlib.suppress(OSError), _turn():  # Only a later rename needs the note.
            _vacate(project)
            _claim(project)


def _came_from(folder: str) -> str:
    """The path at which the folder was last seen, if it is no longer there too, as with a bind mount."""
    identity = identity_of(folder)
    old = read_link(place_file(identity))
    is_there = old and identity_of(old) == identity and os.path.realpath(old) == old
    return "" if is_there or old == folder else old


def _beside(project: str) -> str:
    """Where the folder that was at this path is now, if it only got another name."""
    owner = read_link(owner_link(project))
    if owner not in ("", UNKNOWN, identity_of(project)):
        inode = owner.partition("-")[0]
        with contextlib.suppress(OSError), os.scandir(os.path.dirname(project)) as entries:
            for entry in entries:
                if str(entry.inode()) == inode and identity_of(entry.path) == owner:
                    return entry.path
    return ""


def _vacate(project: str) -> None:
    """Note what an earlier folder has left here, in case it turns up. Its sessions stay listed till then."""
    owner = read_link(owner_link(project))
    if owner in ("", identity_of(project)):
        return
    if owner != UNKNOWN:
        place, present = _read(project), set(_entries(project))
        place.left[owner] = [*place.left.get(owner, ()), *_owners_entries(place)]
        place.left = {
            key: kept for key, entries in place.left.items() if (kept := sorted(present & {*entries}))
        }
        _write(place)
    os.unlink(owner_link(project))


def _claim(project: str) -> None:
    identity, place = identity_of(project), _read(project)
    place.left.pop(identity, None)
    _write(place)
    if identity != UNKNOWN and (_came_from(project) or not read_link(place_file(identity))):
        _link(place_file(identity), project)
    _link(owner_link(project), identity)


def _arrive(folder: str) -> bool:
    """Whether all of the folder's state is under its present path now."""
    identity = identity_of(folder)
    if not (old := _came_from(folder)):
        return True  # Another Warden was first.
    place = _read(old)
    if read_link(owner_link(old)) == identity:
        return _move(old, folder, [*place.left.get(identity, ()), *_owners_entries(place)], whole=True)
    return _move(old, folder, place.left.get(identity, []), whole=False)


def adopt(old: str, project: str) -> bool:
    """Take the user's word that the project was at `old`. Gives whether all of its state has moved."""
    with _turn():
        return _move(old, project, _entries(old), whole=True)


def _move(old: str, new: str, entries: list[str], *, whole: bool) -> bool:
    from warden.changes import relocation

    try:
        _vacate(new)
        if not relocation.move(old, new, entries, whole=whole):
            return False
        _claim(new)
        if whole:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(owner_link(old))
                if not os.path.isdir(folders.project_state(old)):
                    os.unlink(_file(folders.project_state(old)))
    except OSError as error:
        raise WardenError(
            f"cannot bring this project's state from its old path, {folders.tilde(old)}: {error.strerror}",
            "put that right and try again; `warden clean` makes room",
        ) from None
    return True
