"""All that can be seen of a project from outside: its files and its repository."""

import os
import re
import stat
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property

MARKER = re.compile(rb"(?:start|user|program)-\d+-\d+(?=;)")
BLOCK = 4096


@dataclass(frozen=True)
class Node:
    kind: str
    mode: str
    content: object  # A link's target, or a file's size and its blocks that are not all zeros.
    xattrs: tuple
    names: tuple = ()  # Every name of a file that has several.
    stamp: tuple = field(default=(), compare=False)  # Differs even if the same bytes were written.

    @cached_property
    def markers(self):
        blocks = self.content[1] if self.kind == "file" else ()
        return [found.decode() for found in MARKER.findall(b"".join(block for _, block in blocks))]

    def __str__(self):
        content = self.content
        if self.kind == "file":
            content = f"{content[0]} bytes [{' '.join(self.markers)}]"
        return " ".join(
            str(part) for part in (self.kind, self.mode, content, self.xattrs, self.names) if part
        )


@dataclass(frozen=True)
class Repository:
    head: str
    refs: dict
    stashes: list
    index: dict


@dataclass(frozen=True)
class State:
    tree: dict
    git: Repository

    @cached_property
    def holders(self):
        """For each marker line, the files that hold it."""
        found = defaultdict(set)
        for path, node in self.tree.items():
            for marker in node.markers:
                found[marker].add(path)
        return dict(found)


def look(user, git=None):
    """The project now. `git` saves reading a repository that cannot have changed."""
    tree, by_inode = dict(_walk(str(user.project), "")), defaultdict(list)
    for path, node in tree.items():
        by_inode[node.stamp[0]].append(path)
    for names in by_inode.values():
        if len(names) > 1:
            tree |= {path: replace(tree[path], names=tuple(names)) for path in names}
    return State(tree, git or _repository(user))


def _walk(root, prefix):
    for name in sorted(os.listdir(f"{root}/{prefix}")):
        if (path := prefix + name) == ".git":
            continue
        real = f"{root}/{path}"
        status = os.lstat(real)
        if stat.S_ISLNK(status.st_mode):
            yield path, Node("link", "", os.readlink(real), (), stamp=(status.st_ino,))
            continue
        mode = f"{stat.S_IMODE(status.st_mode):o}"
        xattrs = tuple((key, os.getxattr(real, key)) for key in sorted(os.listxattr(real)))
        if stat.S_ISDIR(status.st_mode):
            yield path, Node("folder", mode, None, xattrs, stamp=(status.st_ino,))
            yield from _walk(root, f"{path}/")
        else:
            content = (status.st_size, tuple(_blocks(real)))
            yield path, Node("file", mode, content, xattrs, stamp=(status.st_ino, status.st_mtime_ns))


def _blocks(path):
    with open(path, "rb", buffering=0) as file:
        offset, zeros = 0, bytes(BLOCK)
        while True:
            try:
                offset = file.seek(offset, os.SEEK_DATA) // BLOCK * BLOCK
            except OSError:  # Only a hole is left.
                return
            data = os.pread(file.fileno(), 16 * BLOCK, offset)
            for start in range(0, len(data), BLOCK):
                if not zeros.startswith(block := data[start : start + BLOCK]):
                    yield offset + start, block
            offset += 16 * BLOCK


def _repository(user):
    listed = user.git("for-each-ref", "--format=%(refname) %(objectname)")
    refs = dict(line.split() for line in listed.splitlines())
    stashes = user.git("log", "-g", "--format=%H", "refs/stash").split() if "refs/stash" in refs else []
    index = {}
    for entry in user.git("ls-files", "--stage", "-z").split("\0")[:-1]:
        details, path = entry.split("\t")
        index[path] = (*index.get(path, ()), details)
    return Repository(user.read(".git/HEAD").strip(), refs, stashes, index)
