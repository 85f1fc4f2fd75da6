"""Commits that name a masked text, made anew with the real blob.

No Warden stands between git and a staged session's own git folder, so an edit to a masked file is committed
there as it was shown. Such a commit, and each one after it, gets another id at apply.
"""

import os
import re
from collections.abc import Callable

from msgspec import structs

from warden import git
from warden.git import Repository, index, objects
from warden.history.admission import HoldsPlaceholder, ObjectCheck, unpacked
from warden.history.pending import Work
from warden.history.search import LARGEST_BLOB
from warden.history.unmasking import Unmasker, uncommitted
from warden.redact.placeholders import placeholders_in

_LINKS_AND_SIGNATURE = rb"(?m)\Atree \w+\n(?:parent \w+\n)*|^gpgsig(?:-sha256)? .*\n(?: .*\n)*"
_TAG_SIGNATURE = rb"(?ms)^-----BEGIN (?:PGP SIGNATURE|SSH SIGNATURE|SIGNED MESSAGE)-----\n.*"

# The blob at a path of a commit or an index: empty if there is none, and None if it is as it was.
BlobAt = Callable[[bytes], str | None]


def with_real_blobs(
    repository: Repository, work: Work, pack: str, *, tips: list[str], unmasker: Unmasker, check: ObjectCheck
) -> Work:
    """`work` as it is to land. Its objects, which come from `pack`, are in the real repository afterwards."""
    with unpacked(repository, pack, strict=True) as (folder, headers):
        rewriter = _Rewriter(repository, folder, headers, unmasker, check)
        new = rewriter.rewrite(tips)
        head = work.heads[1].decode(errors="replace")
        parents = [new[move.new] for move in work.moves if move.ref == work.heads[1] and move.new]
        changed = dict.fromkeys(map(index.path_of, work.removed), "")
        changed |= {index.path_of(row): index.id_of(row) for row in work.added}
        added = [rewriter.row(row, parents or [new.get(head, "HEAD")], changed.get) for row in work.added]
        wanted = objects.lines([*new.values(), *(entry.id for entry in index.blobs(added))])
        present = git.run(repository, "for-each-ref", "--format=^%(objectname)")
        command = ("pack-objects", "-q", "--revs", "--local", f"{folder}/real")
        made = git.run(repository, *command, input=wanted + present, env=rewriter.env).decode().strip()
        check.take_pack(f"{folder}/real-{made}.pack", strict=True)
    return structs.replace(
        work,
        heads=(work.heads[0], new[head].encode() if head in new else work.heads[1]),
        moves=[structs.replace(move, new=new.get(move.new, move.new)) for move in work.moves],
        stashes=[(new[id], message) for id, message in work.stashes],
        added=added,
    )


class _Rewriter:
    """Works in the object folder `folder`, which has the program's objects. No real blob is put there."""

    def __init__(
        self,
        repository: Repository,
        folder: str,
        new: list[objects.Header],
        unmasker: Unmasker,
        check: ObjectCheck,
    ) -> None:
        self._repository = repository
        self._folder = folder
        self._unmasker = unmasker
        self._check = check
        self.env = {
            "GIT_OBJECT_DIRECTORY": folder,
            "GIT_INDEX_FILE": f"{folder}/index",
            **objects.as_alternate(repository),
        }
        blobs = (header.id for header in new if header.kind == "blob" and header.size <= LARGEST_BLOB)
        contents = objects.contents(repository, blobs, self.env)
        self._masked = {header.id for header, data in contents if self._is_masked(data)}
        self._real: dict[tuple[bytes, frozenset[str]], bytes] = {}  # By row, and the blobs that it came from.
        self._new: dict[str, str] = {}
        self._lineages = unmasker.lineages()  # Each real blob is added under the name of its placeholders.

    def _is_masked(self, data: bytes) -> bool:
        try:
            self._check.check_placeholders(self._repository, placeholders_in(data))
        except HoldsPlaceholder:
            return True
        return False

    def _git(self, *arguments: str, input: bytes = b"") -> bytes:
        return git.run(self._repository, *arguments, input=input, env=self.env)

    def _read(self, id: str) -> tuple[str, bytes]:
        for header, data in objects.contents(self._repository, [id], self.env):
            return header.kind, data
        raise git.GitError(f"the program's commits lack the object {id[:12]}")

    def _write(self, kind: str, data: bytes, like: str) -> str:
        id = objects.id_of(kind, data, like)
        objects.write_loose(self._folder, id, kind, data)
        return id

    def rewrite(self, tips: list[str]) -> dict[str, str]:
        """The id that each of `tips` has from now on."""
        oldest_first = ("rev-list", "--topo-order", "--reverse", "--parents", "--stdin", "--not", "--all")
        for line in self._git(*oldest_first, input=objects.lines(tips)).decode().splitlines():
            id, *parents = line.split()
            self._new[id] = self._commit(id, [self._new.get(parent, parent) for parent in parents], parents)
        return {tip: self._new.get(tip) or self._tag(tip) for tip in tips}

    def _commit(self, id: str, parents: list[str], old_parents: list[str]) -> str:
        listing = self._git("ls-tree", "-rz", "--full-tree", id)
        entries = re.findall(rb"(\d+) blob (\w+)\t([^\0]*)\0", listing)
        masked = [b"%b %b 0\t%b" % entry for entry in entries if entry[1].decode() in self._masked]
        if not masked and parents == old_parents:
            return id
        head, _, message = self._read(id)[1].partition(b"\n\n")
        tree = head[5 : 5 + len(id)]
        if masked:
            self._git("read-tree", id)
            blobs, commit = {path: blob.decode() for _, blob, path in entries}, head + b"\n\n" + message
            rows = b"".join(
                self.row(row, parents, lambda path: blobs.get(path, ""), commit) + b"\0" for row in masked
            )
            self._git("update-index", "-z", "--index-info", input=rows)
            tree = self._git("write-tree").strip()
        rest = re.sub(_LINKS_AND_SIGNATURE, b"", head + b"\n")
        links = objects.lines(f"parent {parent}" for parent in parents)
        return self._write("commit", b"tree %b\n%b%b\n%b" % (tree, links, rest, message), id)

    def _tag(self, id: str) -> str:
        kind, data = self._read(id)
        target = self._new.get(data[7 : 7 + len(id)].decode(errors="replace")) if kind == "tag" else None
        if target is None or target.encode() in data:
            return id
        rest = re.sub(_TAG_SIGNATURE, b"", data[7 + len(id) :])
        return self._write(kind, b"object " + target.encode() + rest, id)

    def _redone(self, name: str, commit: bytes) -> tuple[set[str], set[str]]:
        """The file's blobs before and after the real commit that this one picks, amends or reverts.

        Only a revert names that commit. The others keep its author, its date and its subject.
        """
        blobs_at = self._unmasker.blobs_at
        if reverted := re.search(rb"(?m)^This reverts commit ([0-9a-f]{40,64})", commit):
            id = reverted[1].decode()
            return blobs_at([id], name), blobs_at([f"{id}^"], name)
        author = re.search(rb"(?m)^author .*<(.*)> (\d+) ", commit)
        if author is None:
            return set(), set()
        subject = commit.partition(b"\n\n")[2].partition(b"\n")[0].strip()
        command = ("log", "--all", "--full-history", "--format=%H %ae %at %s", "--", f":(literal){name}")
        for line in git.run(self._repository, *command).split(b"\n"):
            found, _, rest = line.partition(b" ")
            if rest.startswith(b"%b %b %b" % (author[1], author[2], subject)):
                return blobs_at([f"{found.decode()}^"], name), blobs_at([found.decode()], name)
        return set(), set()

    def _sources(self, name: str, earlier: set[str], commit: bytes) -> set[str]:
        """The blobs whose values the file is to have, by a three-way merge of the values alone."""
        before, after = self._redone(name, commit)
        if not after:
            return earlier
        base, theirs, ours = (self._unmasker.values(name, ids) for ids in (before, after, earlier))
        if base == theirs:
            return earlier
        return after if ours == base else earlier | after

    def _renamed(self, name: str, text: bytes, parents: list[str], now: BlobAt) -> tuple[str, bytes] | None:
        """The name whose placeholders the text has, and its real bytes, if the file was moved from there."""
        unmasker = self._unmasker
        before = {pair for parent in parents for pair in unmasker.files_of(parent, self.env).items()}
        for old, lineage in sorted(self._lineages.items()):
            ancestors = {(path, id) for path, id in before if id in lineage}
            if old in ("", name) or not ancestors:
                continue
            own = {id for path, id in ancestors if path == name}
            versions = unmasker.versions(own or {id for _, id in ancestors})
            if unmasker.offer_all(old, text, versions) and (own or self._has_left(old, text, now)):
                return old, unmasker.renamed(old, name, text, versions)
        return None

    def _has_left(self, old: str, text: bytes, now: BlobAt) -> bool:
        """If the values are still under the old name, the text is a copy, and copies get no values."""
        id = now(os.fsencode(old))
        if id is None or id in self._lineages[old]:
            return False
        return id not in self._masked or not placeholders_in(text) & placeholders_in(self._read(id)[1])

    def row(self, row: bytes, parents: list[str], now: BlobAt, commit: bytes = b"") -> bytes:
        """A row of an index or a commit, with the values that its file has in `parents`, or else at HEAD."""
        id, name, unmasker = index.id_of(row), os.fsdecode(index.path_of(row)), self._unmasker
        if id not in self._masked:
            return row
        if not row.startswith(b"100"):
            raise uncommitted(name)
        earlier = frozenset(self._sources(name, unmasker.blobs_at(parents, name, self.env), commit))
        if (row, earlier) not in self._real:
            text, versions = self._read(id)[1], unmasker.versions(earlier)
            if not unmasker.offer_all(name, text, versions):
                versions += unmasker.versions(unmasker.blobs_at(["HEAD"], name))
            moved = (
                None if unmasker.offer_all(name, text, versions) else self._renamed(name, text, parents, now)
            )
            owner, real = moved or (name, unmasker.restored(name, text, versions))
            blob = unmasker.store(name, real, id)
            self._lineages.setdefault(owner, set()).add(blob)
            if not earlier:  # Its values came from another path, which the key does not tell.
                return index.with_id(row, blob)
            self._real[row, earlier] = index.with_id(row, blob)
        return self._real[row, earlier]
