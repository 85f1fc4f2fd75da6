"""Where the work of a project's sessions is noted. Every command looks there, so this imports little."""

import os
import struct
import sys

from warden.base import libc
from warden.base.folders import project_state, state

UNKNOWN = "unknown"  # The identity of a folder that is missing, or whose file system keeps no birth times.
_AT_FDCWD, _NO_FOLLOW, _INODE_AND_BIRTH = -100, 0x100, 0x900


def sessions_folder(project: str) -> str:
    return os.path.join(project_state(project), "sessions")


def journal_folder(project: str) -> str:
    return os.path.join(project_state(project), "journal")


def unconcluded_folder(project: str) -> str:
    """Has an entry for each live session whose changes are not in the audit log yet."""
    return os.path.join(project_state(project), "unconcluded")


def running_folder(project: str) -> str:
    """Each session holds a shared lock on it, also before it has a record."""
    return os.path.join(project_state(project), "running")


def reserve_file() -> str:
    """See `room.py`."""
    return os.path.join(state(), "reserve")


def place_file(name: str) -> str:
    """One of the notes on which folder is at which path. See `places.py`."""
    return os.path.join(state(), "places", name)


def owner_link(project: str) -> str:
    """A symlink whose text is the identity of the folder that was last seen at this path."""
    return place_file(f"{os.path.basename(project_state(project))}.owner")


def read_link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def identity_of(folder: str) -> str:
    """What a folder keeps through a rename, and no copy gets: its inode's number and time of birth.

    The number alone is given to the next folder that is made, and a device's number can change at a reboot.
    """
    if sys.platform == "linux":
        answer = (libc.Word * (256 // struct.calcsize("L")))()  # A struct statx.
        try:
            if libc.call("statx", _AT_FDCWD, os.fsencode(folder), _NO_FOLLOW, _INODE_AND_BIRTH, answer):
                return UNKNOWN
        except OSError:  # The C library has no such function.
            return UNKNOWN
        filled, inode, seconds, nanoseconds = struct.unpack_from("=I28xQ40xqI", answer)
        born = seconds * 10**9 + nanoseconds
        return f"{inode}-{born}" if born and filled & _INODE_AND_BIRTH == _INODE_AND_BIRTH else UNKNOWN
    try:
        status = os.lstat(folder)
    except OSError:
        return UNKNOWN
    born = round(getattr(status, "st_birthtime", 0) * 10**6)
    return f"{status.st_ino}-{born}" if born > 0 else UNKNOWN
