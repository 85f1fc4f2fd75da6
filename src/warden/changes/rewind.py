"""Undo in a git folder that has been used since. It is tried on a copy of the refs first."""

import contextlib
import os
import re
from collections.abc import Set

from warden import git
from warden.base import atomic
from warden.base.small_files import read_or_empty
from warden.base.stored_names import stored_name
from warden.changes import spellings
from warden.changes.change import Change, is_a
from warden.git import Repository, index, objects
from warden.history.admission import scratch

_REFS = r"HEAD|packed-refs|shallow|sharedindex\.\w+|(?:refs|reftable)/.+"


def rehearse(folder: str, session: str, changes: dict[str, Change], reverted: Set[str]) -> bytes | None:
    """The index to go with `changes`, or None for the original as it is. Raises GitError if history is gone.

    `changes` are by their names in the git `folder`, and `reverted` are the work tree's files that go back.
    """
    top = os.path.dirname(folder)
    real = git.at(top)
    if real is None or real.common != f"{top}/.git":
        return None
    if objects.signature(folder) != objects.signature(real.common):  # A `.GIT` beside the `.git`.
        return None
    with scratch() as copy:
        _lay_out(real, copy, session, changes)
        then, env = Repository(top, copy, copy, copy), objects.as_alternate(real)
        present = git.run(real, "for-each-ref", "--format=^%(objectname)")
        old, now = index.read(then, f"{copy}/index").rows, index.read(real, f"{real.folder}/index").rows
        blobs = objects.lines(index.id_of(row) for row in old - now if not row.startswith(b"16"))
        whole = ("rev-list", "--objects", "--quiet", "--all", "--stdin")
        git.run(then, *whole, input=present + (blobs if "index" in changes else b""), env=env)
        if "index" not in changes or not os.path.exists(f"{real.folder}/index"):
            return None
        head = _head(real, {})
        base = head or objects.id_of("tree", b"", next(map(index.id_of, now), objects.NO_ID))
        staged = set(git.run(real, "diff-index", "--cached", "-z", "--name-only", base).split(b"\0"))
        paths = staged & set(map(os.fsencode, reverted))
        if head != _head(then, env):  # What is not staged follows the commit.
            paths |= set(map(index.path_of, old ^ now)) - staged
        return _index_with(real, f"{copy}/index", paths, old, now)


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
