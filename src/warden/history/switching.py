"""Switching to a commit in which a masked file is different.

Git overwrites a file only if it looks unchanged, and writes the masked text. So it is told the size
that it will see, and afterwards the file gets the real bytes of the version that was checked out.
"""

import os
import stat
import struct
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from warden import git
from warden.base import atomic, files
from warden.base.small_files import read_or_empty
from warden.git import Repository, index, objects
from warden.history.search import History
from warden.history.visibility import Sight
from warden.redact.model import MAX_PARSED

SERIES = ("am", "cherry-pick", "rebase", "revert")
MERGES = (*SERIES, "apply", "merge", "pull", "stash")
COMMANDS = (*MERGES, "bisect", "checkout", "checkout-index", "read-tree", "reset", "restore", "switch")
_CLOCK_OF_FILES = 5  # CLOCK_REALTIME_COARSE


def now() -> int:
    """A time that is later than that of any file written so far."""
    first = time.clock_gettime_ns(_CLOCK_OF_FILES)
    while (later := time.clock_gettime_ns(_CLOCK_OF_FILES)) == first:
        time.sleep(0.001)
    return later


def outlast(written: float) -> None:
    """Git distrusts an entry from the second in which the index was written, and would compare content."""
    time.sleep(max(0, min(1.02, int(written) + 1.02 - time.time())))


def show_as_unchanged(
    repository: Repository, file: str, clean: dict[str, str], sight: Sight, *, assume: bool
) -> None:
    """Give the index `file` the masked size of each clean path, whose blob is given beside it."""
    sizes, newest = {}, 0.0
    for name, id in clean.items():
        path = f"{repository.top}/{name}"
        data = read_or_empty(path, MAX_PARSED)
        if data and (shown := sight.shown(path, data)) is not None:
            sizes[id, len(data)] = len(shown)
            newest = max(newest, os.lstat(path).st_mtime)
    if not sizes:
        return
    outlast(newest)
    refresh = ("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh", "--force-write-index")
    git.run(repository, *refresh, env={"GIT_INDEX_FILE": file})
    if assume:
        index.assume_unchanged(repository, file, clean)
    digest = objects.hasher(next(iter(clean.values())))
    body = read_or_empty(file, 1 << 31)[: -digest.digest_size]
    for (id, real), masked in sizes.items():  # In every version of the format, the size comes before the id.
        old, new = (struct.pack(">I", size) + bytes.fromhex(id) for size in (real, masked))
        body = body.replace(old, new)
    digest.update(body)
    atomic.write(file, body + digest.digest())


def versions(history: History, name: str, text: bytes) -> list[bytes]:
    """The real bytes of a version of the file whose masked text is `text`, if there is one."""
    ids = [id for id, each in history.hidden.items() if each.text == text and name in dict(each.places)]
    return [data for _, data in objects.contents(history.repository, ids[:1])]


def complete(
    repository: Repository,
    name: str,
    id: str,
    since: int,
    history: History,
    sight: Sight,
    replacing: Callable[[str], AbstractContextManager[None]],
) -> bool:
    """If git has just written the masked text of the blob `id` at `name`, put the real bytes there.

    `replacing` is entered only then, since keeping a file for undo makes it look just written.
    """
    path, hidden = f"{repository.top}/{name}", history.hidden[id]
    try:
        with files.folder_beneath(repository.top, os.path.dirname(name)) as folder:
            status = os.stat(os.path.basename(name), dir_fd=folder, follow_symlinks=False)
            if status.st_ctime_ns < since or not hidden.text or not stat.S_ISREG(status.st_mode):
                return False
            written = files.read_at(folder, os.path.basename(name), MAX_PARSED)
            ((_, data),) = objects.contents(repository, [id])
            shown = sight.shown(path, data)
            if data == written or shown in (None, data):
                return False
            if written != hidden.text and sight.shown(path, written) != shown:
                return False
            # In a linked worktree the placeholders are those of another path.
            if shown != hidden.text and not (
                name in dict(hidden.places)
                and sight.redactor.stays_hidden(f"{history.repository.top}/{name}", path, data)
            ):
                return False
            if written != hidden.text and objects.id_of("blob", written, id) not in history.hidden:
                sight.vault.save(path, written)  # Its values may be in no commit.
            with replacing(path):
                files.replace_at(folder, os.path.basename(name), data, status.st_mode & 0o777)
            return True
    except (FileNotFoundError, NotADirectoryError):
        return False
