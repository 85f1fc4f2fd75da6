"""Objects to show in place of those that hold a secret.

Each masked text is stored under the id of the original, so trees and commits keep their ids. Git
checks a blob's hash when it is named outright, as in `git show HEAD:.env`, so a replace ref also leads
from that id to the same text under its own.
"""

import contextlib
import os
from hashlib import blake2s

from warden import git
from warden.base import atomic, files, folders, locks
from warden.git import objects
from warden.history.search import History
from warden.redact.placeholders import holds_placeholder


class Substitutes:
    """Writes objects in `folder/masked` and refs in `folder/pointers`.

    With a `refs` beside borrowed objects, git would take `folder` for a repository and complain.
    """

    def __init__(self, history: History, folder: str) -> None:
        self._history = history
        self._folder = folder
        self._offered = f"{folder}/masked/pack"
        self._holding: int | None = None
        self._texts: dict[str, bytes] = {}
        self._dirty: dict[str, list[str]] = {}  # For each pack, the hidden objects in it.
        self.withheld: set[str] = set()  # Files of the real object folder.
        self.masks: dict[str, bytes] = {}  # The masked texts, by their own ids.
        for name in ("masked/pack", "pointers/replace", "pointers/worktree"):
            folders.private(f"{folder}/{name}")

    def keep_packs_apart(self) -> str:
        """Offer packs from `pack` in the folder returned, where a link does for a copy of gigabytes."""
        held = folders.private(f"{self._history.folder}/held")
        with locks.on_folder(held):
            for name in os.listdir(held):  # What killed sessions have left.
                with contextlib.suppress(OSError):
                    if not locks.is_held(f"{held}/{name}"):
                        _remove(f"{held}/{name}")
            own = folders.private(f"{held}/{os.urandom(8).hex()}")
            self._holding = locks.acquire(own)
        self._offered = folders.private(f"{own}/pack")
        return own

    def close(self) -> None:
        if self._holding is not None:
            _remove(os.path.dirname(self._offered))
            os.close(self._holding)

    def update(self) -> None:
        hidden = self._history.hidden
        fresh = {id: each for id, each in hidden.items() if self._texts.get(id) != each.text}
        for id, each in fresh.items():
            mask = objects.id_of(each.kind, each.text, id)
            if holds_placeholder(each.text):
                self.masks[mask] = each.text
            self._texts[id] = each.text
            for name in (id, mask):
                objects.write_loose(f"{self._folder}/masked", name, each.kind, each.text)
            # `git gc` would move a plain ref into the real packed-refs. It leaves these two kinds alone.
            atomic.write(f"{self._folder}/pointers/worktree/{id}", objects.lines([mask]))
            pointer = f"ref: main-worktree/refs/worktree/{id}"
            atomic.write(f"{self._folder}/pointers/replace/{id}", objects.lines([pointer]))
            self.withheld.add(f"{id[:2]}/{id[2:]}")
        for name in self._history.covered:
            if name.endswith(".pack") and (fresh or name not in self._dirty):
                self._filter(name)

    def _filter(self, name: str) -> None:
        """Offer a pack with a secret in it as a copy without."""
        repository = self._history.repository
        index = files.read_beneath(repository.common, f"objects/{name[:-4]}idx", 1 << 31)
        dirty = sorted(id for id in self._texts if bytes.fromhex(id) in index)
        if dirty == self._dirty.get(name) or not dirty:
            self._dirty[name] = dirty
            return
        self.withheld.add(name)
        stem, digest = os.path.basename(name)[:-5], blake2s(objects.lines(dirty), digest_size=8).hexdigest()
        kept = folders.private(f"{self._history.folder}/packs")
        if not os.path.exists(f"{kept}/{stem}.{digest}.idx"):
            self._tidy(kept, stem)
            rest = (id for id in objects.ids_in(repository, name) if id not in self._texts)
            base = f"{kept}/{os.urandom(8).hex()}"
            # With an object folder of its own, git leaves no temporary file in the real one.
            env = {"GIT_OBJECT_DIRECTORY": kept, **objects.as_alternate(repository)}
            made = git.run(
                repository, "pack-objects", "-q", "--window=0", base, input=objects.lines(rest), env=env
            )
            for ending in ("pack", "idx"):
                os.replace(f"{base}-{made.decode().strip()}.{ending}", f"{kept}/{stem}.{digest}.{ending}")
        offered = self._offered
        for old in os.listdir(offered):
            if old.startswith(f"{stem}."):
                os.unlink(f"{offered}/{old}")
        for ending in ("pack", "idx"):
            objects.share(f"{kept}/{stem}.{digest}.{ending}", f"{offered}/{stem}.{digest}.{ending}")
        self._dirty[name] = dirty

    def _tidy(self, kept: str, stem: str) -> None:
        """Drop the copies of packs that are gone, and of this one."""
        for name in os.listdir(kept):
            old = name.partition(".")[0]
            if name.startswith("pack-") and (old == stem or f"pack/{old}.pack" not in self._history.covered):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(f"{kept}/{name}")


def _remove(folder: str) -> None:
    import shutil

    shutil.rmtree(folder, ignore_errors=True)
