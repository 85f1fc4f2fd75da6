"""The check on each object that goes from the program to the real repository. All are taken as hostile."""

import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO

from warden import git
from warden.base import atomic, files, folders
from warden.base.errors import WardenError
from warden.git import Repository, objects
from warden.git.names import new_entries
from warden.git.trees import TreeEntry
from warden.history.search import Hidden, History
from warden.history.visibility import Sight
from warden.redact.origins import Origin, committed_at
from warden.redact.placeholders import placeholders_in

_OVERLAP = 128  # More than the shortest text that is known for a placeholder.
_MOST_PLACEHOLDERS = 64
LARGEST_TREE = 64 << 20


class NotCommittable(WardenError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"git may not store {what}",
            "only values that a file already has in a commit can be committed from inside: "
            "leave the file out, or commit it outside",
        )


class HoldsPlaceholder(NotCommittable):
    """A blob holds a placeholder, or a tree names such a blob."""


class ObjectCheck:
    """Lets in only objects that are intact, hold no placeholder, and give no secret an unmasked path."""

    def __init__(self, history: History, sight: Sight, masks: Set[str]) -> None:
        self._repository = history.repository
        self._history = history
        self._sight = sight
        self._masks = masks

    def check_placeholders(self, repository: Repository, found: Set[bytes]) -> None:
        """Text that only looks like a placeholder may stay if HEAD has it already."""
        for number, placeholder in enumerate(sorted(found)):
            search = ("grep", "-lF", "-e", placeholder.decode()[:200], "HEAD")
            if number >= _MOST_PLACEHOLDERS or not git.run(repository, *search, ok=(0, 1, 128)):
                raise HoldsPlaceholder(f"a file with the placeholder {placeholder.decode()[:60]}")

    def check_entries(self, repository: Repository, entries: Iterable[TreeEntry]) -> None:
        """Blobs at paths. A secret's blob must not get a name under which a checkout would show it."""
        for entry in entries:
            id, path, hidden = entry.id, os.fsdecode(entry.path), self._history.hidden.get(entry.id)
            if id in self._masks and not objects.headers(repository, [id]):
                raise HoldsPlaceholder(f"{path} with its placeholders")
            self._history.note_named(id)
            if hidden and entry.mode.startswith(b"120"):  # Nothing masks a link's target.
                raise NotCommittable(f"a file with hidden values as the link {path}")
            if hidden and all(path != known for known, _ in hidden.places):
                absolute = os.path.normpath(f"{repository.top}/{path}")
                for _, data in objects.contents(repository, [id]):
                    if not self._hides_as_much(absolute, committed_at(path), data, hidden):
                        raise NotCommittable(f"a file with hidden values as {path}")
                    self._history.expect(id, entry.path)

    def _hides_as_much(self, path: str, origin: Origin, data: bytes, hidden: Hidden) -> bool:
        text, fields = self._sight.version(path, data, origin)
        redactor, counts = self._sight.redactor, Counter(known for known, _ in hidden.places)
        if text == hidden.text:
            return True
        if not len(fields) >= max(counts.values(), default=0) > 0:
            return False
        # Placeholders differ from path to path, so the rule for a rename decides.
        olds = (f"{self._history.repository.top}/{known or '?'}" for known in counts)
        return all(
            self._sight.conceals(old) is None and hidden.text and redactor.stays_hidden(old, path, data)
            for old in olds
        )

    def check_loose(self, file: BinaryIO, id: str, copy: BinaryIO | None = None) -> None:
        """Read a loose object once, so that `copy` gets the very bytes that were checked."""
        digest, inflater = objects.hasher(id), zlib.decompressobj()
        found: set[bytes] = set()
        kind, kept = b"", bytearray()
        try:
            while chunk := inflater.unconsumed_tail or self._pass_on(file, copy):
                data = inflater.decompress(chunk, objects.CHUNK)
                digest.update(data)
                kept += data
                if not kind and b" " in kept:  # Padding can spread the type over several reads.
                    kind = bytes(kept.partition(b" ")[0])
                if kind == b"blob":
                    found |= placeholders_in(bytes(kept))
                    del kept[:-_OVERLAP]
                if len(kept) > LARGEST_TREE or len(found) > _MOST_PLACEHOLDERS:
                    break
        except zlib.error:
            pass
        self.check_placeholders(self._repository, found)
        if digest.hexdigest() != id or not inflater.eof or inflater.unused_data:
            raise WardenError(f"git may not store the object {id[:12]}: it is damaged")
        if kind == b"tree" and copy:
            named = (mask for mask in self._masks if bytes.fromhex(mask) in kept)
            self.check_entries(self._repository, (TreeEntry(b"100644", mask, b"a file") for mask in named))
        if kind == b"commit" and copy:
            if kept.partition(b"\0tree ")[2][: len(id)].decode(errors="replace") in self._masks:
                raise HoldsPlaceholder("a commit with a masked file in one step: `git commit` will make it")
            self._check_commit(bytes(kept.partition(b"\0")[2]), id)

    @staticmethod
    def _pass_on(file: BinaryIO, copy: BinaryIO | None) -> bytes:
        chunk = file.read(objects.CHUNK)
        if copy:
            copy.write(chunk)
        return chunk

    def _check_commit(self, data: bytes, id: str) -> None:
        with scratch() as folder:
            objects.write_loose(folder, id, "commit", data)
            env = objects.as_alternate(self._repository, folder)
            self.check_entries(self._repository, new_entries(self._repository, [id], env, strict=True))

    def take_loose(self, source: str, name: str) -> None:
        """Put a loose object in the real repository, before any ref can name it."""
        with (
            objects.open_regular(source) as file,
            files.folder_beneath(self._repository.common, f"objects/{name[:2]}", create=True) as folder,
            # With git's own prefix, so that `git gc` removes what a kill leaves.
            atomic.replacing(name[3:], folder=folder, prefix="tmp_obj_") as temporary,
            open(
                os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444, dir_fd=folder), "wb"
            ) as copy,
        ):
            self.check_loose(file, name.replace("/", ""), copy)

    def take_pack(self, source: str, *, strict: bool = False) -> str | None:
        """Put the new objects of a pack in the real repository. Gives the name of their file there."""
        repository = self._repository
        with self._new_in(source, strict) as (new, env):
            if not new:
                return None
            commits = [header.id for header in new if header.kind == "commit"]
            self.check_entries(repository, new_entries(repository, commits, env, strict=True))
            self._check_blobs([header.id for header in new if header.kind == "blob"], env)
            base = f"{repository.common}/objects/pack/pack"
            request = objects.lines(header.id for header in new)
            made = git.run(repository, "pack-objects", "-q", base, input=request, env=env)
            return f"pack/pack-{made.decode().strip()}.pack"

    def check_pack(self, source: str) -> None:
        """For a pack that git puts in the real repository itself."""
        with self._new_in(source, strict=False) as (new, env):
            self._check_blobs([header.id for header in new if header.kind == "blob"], env)

    @contextmanager
    def _new_in(self, pack: str, strict: bool) -> Iterator[tuple[list[objects.Header], dict[str, str]]]:
        with unpacked(self._repository, pack, strict=strict) as (folder, new):
            env = objects.as_alternate(self._repository, folder)
            yield [header for header in new if header.id not in self._masks], env

    def _check_blobs(self, ids: list[str], env: dict[str, str]) -> None:
        found: set[bytes] = set()
        with objects.concatenated(self._repository, ids, env) as answer:
            window = b""
            while (chunk := answer.read(objects.CHUNK)) and len(found) <= _MOST_PLACEHOLDERS:
                window = window[-_OVERLAP:] + chunk
                found |= placeholders_in(window)
            self.check_placeholders(self._repository, found)


@contextmanager
def unpacked(
    repository: Repository, pack: str, *, strict: bool
) -> Iterator[tuple[str, list[objects.Header]]]:
    """An object folder with a copy of the pack, and those of its objects that the repository lacks."""
    with scratch() as folder:
        # Indexing it here works out each id from its content.
        objects.copy(pack, f"{folder}/pack/new.pack")
        options = ["--strict"] if strict else []
        git.run(repository, "index-pack", *options, f"{folder}/pack/new.pack")
        ids = objects.ids_in(repository, "pack/new.pack", folder)
        present = {header.id for header in objects.headers(repository, ids)}
        env = objects.as_alternate(repository, folder)
        yield folder, objects.headers(repository, (id for id in ids if id not in present), env)


def scratch() -> AbstractContextManager[str]:
    import tempfile

    return tempfile.TemporaryDirectory(dir=folders.private(f"{folders.cache()}/git"))
