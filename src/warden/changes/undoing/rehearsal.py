"""Tries out, on a copy of the refs, what putting the files of a git folder back would come to."""

import contextlib
import os
import re
from collections.abc import Iterator, Set

from warden import git
from warden.base import atomic
from warden.base.small_files import read_or_empty
from warden.base.stored_names import stored_name
from warden.changes import spellings
from warden.changes.change import Change, is_a
from warden.git import GitError, Repository, index, objects
from warden.history.admission import scratch

_REFS = r"HEAD|packed-refs|shallow|sharedindex\.\w+|(?:refs|reftable)/.+"


@contextlib.contextmanager
def laid_out(real: Repository, session: str, changes: dict[str, Change]) -> Iterator[Repository]:
    """The refs and the index after `changes`, which are by their names in the git folder.

    Of the objects, it has only those that come back.
    """
    with scratch() as copy:
        _lay_out(real, copy, session, changes)
        yield Repository(real.top, copy, copy, copy)


def is_readable(real: Repository) -> bool:
    """If not, nothing is at stake in putting its files back."""
    try:
        git.run(real, "for-each-ref")
        git.run(real, "ls-files")
    except GitError:
        return False
    return os.path.isdir(f"{real.common}/refs")


def require_whole(real: Repository, then: Repository, *, with_index: bool) -> None:
    """Raises GitError if any object that the copy needs is gone."""
    present = git.run(real, "for-each-ref", "--format=^%(objectname)")
    rows = _rows(then) - _rows(real) if with_index else set()
    request = present + objects.lines(blob.id for blob in index.blobs(rows))
    whole = ("rev-list", "--objects", "--quiet", "--all", "--stdin")
    git.run(then, *whole, input=request, env=objects.as_alternate(real))


def index_for(real: Repository, then: Repository, reverted: Set[str]) -> bytes:
    """Today's index with the program's part taken back, where nothing tells who staged what.

    `reverted` are the work tree's files that go back.
    """
    old, now, head = _rows(then), _rows(real), _head(real, {})
    base = head or objects.id_of("tree", b"", next(map(index.id_of, now), objects.NO_ID))
    staged = set(git.run(real, "diff-index", "--cached", "-z", "--name-only", base).split(b"\0"))
    paths = staged & set(map(os.fsencode, reverted))
    if head != _head(then, objects.as_alternate(real)):  # What is not staged follows the commit.
        paths |= set(map(index.path_of, old ^ now)) - staged
    return _index_with(real, f"{then.folder}/index", paths, old, now)


def _rows(repository: Repository) -> set[bytes]:
    return index.read(repository, f"{repository.folder}/index").rows


def _lay_out(real: Repository, copy: str, session: str, changes: dict[str, Change]) -> None:
    for name in ("refs", "objects"):
        os.mkdir(f"{copy}/{name}")
    atomic.write(f"{copy}/config", read_or_empty(f"{real.common}/config"))
    sources: dict[str, str] = {}
    for parent, inner, names in os.walk(real.common):
        if parent == real.common:
            inner[:] = [name for name in inner if name in ("refs", "reftable")]
        sources |= {f"{parent}/{name}"[len(real.common) + 1 :]: f"{parent}/{name}" for name in names}
    for given, change in changes.items():
        name = spellings.stored(real.common, given)
        sources.pop(name, None)
        if change.after and is_a(change.after, "file"):
            sources[name] = f"{os.path.realpath(session)}/{change.after.source}"
    # The copy may be on a file system that heeds case, where git finds HEAD under no other spelling.
    if (head := stored_name(real.common, "HEAD")) in sources:
        sources["HEAD"] = sources.pop(head)
    for name, source in sources.items():
        if name == "index" or re.fullmatch(_REFS, name):
            with contextlib.suppress(OSError):  # A link, say.
                objects.copy(source, f"{copy}/{name}")
        elif re.fullmatch(rf"objects/(?:{objects.LOOSE}|pack/.+\.(?:pack|idx))", name):
            objects.share(source, f"{copy}/{name}")


def _head(repository: Repository, env: dict[str, str]) -> str:
    return git.run(repository, "rev-parse", "-q", "--verify", "HEAD", ok=(0, 1), env=env).decode().strip()


def _index_with(real: Repository, file: str, paths: Set[bytes], old: Set[bytes], now: Set[bytes]) -> bytes:
    """Today's index, with these paths as they were."""
    objects.copy(f"{real.folder}/index", file)
    rows = [index.removal_of(row) for row in now if index.path_of(row) in paths]
    rows += sorted(row for row in old if index.path_of(row) in paths)
    command = ("update-index", "--no-split-index", "-z", "--index-info")
    git.run(real, *command, input=b"".join(row + b"\0" for row in rows), env={"GIT_INDEX_FILE": file})
    return read_or_empty(file, 1 << 30)
