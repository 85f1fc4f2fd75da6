"""Which processes have a file mapped for writing.

Reading a process's maps can wait for a request to the view, so none of this may run on the serving thread.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from warden.fuse import callers


class Mapping(NamedTuple):
    process: int
    device: int
    inode: int
    name: str


def of_process(process: int) -> Iterator[Mapping]:
    """Its shared, writable mappings. Those of another user's process cannot be seen."""
    maps = callers.read(process, "maps")
    if b"w-s " not in maps and b"wxs " not in maps:
        return
    for line in maps.splitlines():
        _, access, _, device, inode, *path = line.split(maxsplit=5)
        if path and access[1::2] == b"ws":
            major, minor = (int(number, 16) for number in device.split(b":"))
            yield Mapping(
                process, os.makedev(major, minor), int(inode), os.fsdecode(os.path.basename(path[0]))
            )


def outside() -> dict[int, list[Mapping]]:
    """By inode, those of all processes but this Warden's sandboxes."""
    found: dict[int, list[Mapping]] = {}
    own_depth = callers.namespace_depth(os.getpid())
    for process in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if callers.namespace_depth(process) == own_depth or not _descends_from_warden(process):
            for mapping in of_process(process):
                found.setdefault(mapping.inode, []).append(mapping)
    return found


def _descends_from_warden(process: int) -> bool:
    while process and process != os.getpid():
        process = callers.parent_of(process)
    return bool(process)
