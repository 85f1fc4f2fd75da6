"""Commits that git makes from memory, where Warden cannot put the real blob in the masked one's place.

A merge of a masked file's lines is one. Such a commit stays inside. Its twin, with the real blobs, goes to
the real repository, and takes its place when git points a ref at it.
"""

import os
import re
from collections.abc import Callable

from warden.base import files
from warden.fuse.git.store import ObjectStore
from warden.git import objects
from warden.history.admission import NotCommittable, scratch


def make(store: ObjectStore, id: str, commit: bytes, real_blob: Callable[[str, str], str]) -> str:
    """Store the twin and give its id. `real_blob` gets a path and the id of a masked blob."""
    names = []

    def real_tree(tree: str, prefix: bytes) -> str:
        def real_entry(entry: re.Match[bytes]) -> bytes:
            mode, name, inner = entry[1], entry[2], entry[3].hex()
            if inner not in store.masks:
                return entry[0]
            if mode == b"40000":
                inner = real_tree(inner, prefix + name + b"/")
            else:
                names.append(os.fsdecode(prefix + name))
                inner = real_blob(names[-1], inner)
            return b"%b %b\0%b" % (mode, name, bytes.fromhex(inner))

        return take(
            "tree", re.sub(rb"(?s)(\d+) ([^\0]+)\0(.{%d})" % (len(id) // 2), real_entry, store.masks[tree])
        )

    def take(kind: str, data: bytes) -> str:
        made = objects.id_of(kind, data, id)
        with scratch() as folder:
            objects.write_loose(folder, made, kind, data)
            name = f"{made[:2]}/{made[2:]}"
            store.take(os.path.realpath(f"{folder}/{name}"), name)
        return made

    tree = real_tree(commit[5 : 5 + len(id)].decode(), b"")
    if b"\ngpgsig" in commit.partition(b"\n\n")[0] or os.path.isdir(f"{store.common}/reftable"):
        raise NotCommittable(f"this commit of {', '.join(names)} at once: `git commit` will make it")
    return take("commit", b"tree " + tree.encode() + commit[5 + len(id) :])


def put_in_place(file: str, id: str, twin: str) -> bool:
    """Replace the id in the last line of a ref or reflog. Whether it was there."""
    try:
        with files.folder_beneath("/", os.path.dirname(file)) as folder:
            name = os.path.basename(file)
            text = files.read_at(folder, name, 1 << 30)
            start = text.rfind(b"\n", 0, -1) + 1
            if id.encode() not in text[start:]:
                return False
            mode = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode & 0o777
            files.replace_at(
                folder, name, text[:start] + text[start:].replace(id.encode(), twin.encode()), mode
            )
    except FileNotFoundError:
        return False
    return True
