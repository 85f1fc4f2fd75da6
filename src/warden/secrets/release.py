"""A project that is an unpacked source release. With no git to ask, the times of its files tell."""

import contextlib
import os

from warden.secrets import traces
from warden.secrets.memory import ProjectMemory
from warden.secrets.traces import Traces

_SECOND = 10**9
_PACKED_LAST = "PKG-INFO"  # An sdist's tools write it as they pack, so no file of the release is much newer.
_LICENCES = ("license", "licence", "copying")


def release_times(project: str, memory: ProjectMemory) -> tuple[int, int] | None:
    """The earliest and the latest time that a file of the release has. None if the project is no release.

    It is settled before any program has run here, since a program can write any name and any time.
    """
    record = memory.records[project]
    if record.first < 0 and len(memory.records) == 1 and (times := _times(project)):
        with traces.changing(project, Traces) as record:
            record.released = record.released or times
    return record.released


def _times(project: str) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        names = os.listdir(project)
        if ".git" in names:
            return None
        if _PACKED_LAST in names:
            return 0, os.lstat(f"{project}/{_PACKED_LAST}").st_mtime_ns + 2 * _SECOND
        # `git archive`, npm and cargo give all files one time, in whole seconds, which no editor does.
        times = [os.lstat(f"{project}/{name}") for name in names if name.lower().startswith(_LICENCES)]
        if times and times[0].st_mtime_ns % _SECOND == 0 and times[0].st_ctime_ns % _SECOND:
            return times[0].st_mtime_ns, times[0].st_mtime_ns
    return None
