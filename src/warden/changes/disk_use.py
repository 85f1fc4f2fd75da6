"""How much of the disk files take. A hole takes none, and a file's hard links share its blocks equally."""

import contextlib
import os
import stat


def of_file(status: os.stat_result) -> int:
    return status.st_blocks * 512 // (1 if stat.S_ISDIR(status.st_mode) else max(status.st_nlink, 1))


def of_tree(top: str) -> int:
    """A file, or a folder with all that is in it. What cannot be read counts as nothing."""
    used, waiting = 0, [top]
    while waiting:
        path = waiting.pop()
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            used += of_file(status)
            if stat.S_ISDIR(status.st_mode):
                waiting += [f"{path}/{name}" for name in os.listdir(path)]
    return used


def in_words(size: int) -> str:
    for unit, power in (("GiB", 30), ("MiB", 20)):
        if size >> power:
            return f"{size / (1 << power):,.1f} {unit}"
    return f"{-(-size >> 10)} KiB"
