"""One repository's objects, as a live session offers them.

While history holds no secret, git uses the real object folder. Otherwise `objects` becomes a private
folder that borrows from two others: the masked objects, and the real folder, read-only and without
the files that hold a secret. Each new object is checked and put in the real folder before git goes on,
so refs can stay real: git's own locks guard them, and a crash leaves nothing to recover.
"""

import contextlib
import glob
import os
import re
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from warden.base import atomic, files, folders
from warden.base.errors import WardenError
from warden.base.small_files import read_or_empty
from warden.fuse.routes import Route
from warden.git import GitError, Repository, objects
from warden.history import masked_files
from warden.history.admission import HoldsPlaceholder, ObjectCheck
from warden.history.search import History
from warden.history.substitutes import Substitutes
from warden.history.visibility import Sight
from warden.redact.model import MAX_PARSED

if TYPE_CHECKING:
    from warden.fuse.view import View

# Whether an object with placeholders, given by its kind, id and content, stands for a real one.
Vouch = Callable[[str, str, bytes], bool]

ALTERNATES = b"../warden/masked\n../warden/objects\n"
_PACK = r"pack/[^.].*\.pack"
_MOST_PUSHED = 200  # From 100 on, git keeps them as a pack.


class ObjectStore:
    """Decides which files of a repository's object folder the program may read, and takes in new ones."""

    def __init__(self, repository: Repository, sight: Sight, view: "View", folder: str) -> None:
        self.common = repository.common
        self.folder = folder
        self.lock = threading.RLock()
        self.history = History(repository, sight)
        self.own: set[str] = set()  # Files that the program made, and so knows already.
        self.open: set[str] = set()  # Files that were searched and may be read.
        self._substitutes = Substitutes(self.history, f"{folder}/warden")
        # Objects that are for git inside alone: masked texts, and the trees and commits that lead to one.
        self.masks = self._substitutes.masks
        self.object_check = ObjectCheck(self.history, sight, self.masks.keys())
        self._sight = sight
        self._view = view
        self._seen: object = None
        self._generation = -1
        self._absent: set[str] = set()
        self.private = self.searching = False
        self.excluded: dict[str, set[str]] = {}  # By work tree.
        self._exclude: bytes | None = None  # As last written.

    def is_behind(self) -> bool:
        """Whether something has come from outside, or a value has been learned, since the last search."""
        stamp = objects.stamp(self.common)
        if self._generation != self._sight.redactor.generation:
            return True
        if stamp != self._seen and objects.listing(self.common) - self.own - self.history.covered:
            return True
        self._seen = stamp
        return False

    def catch_up(self) -> None:
        if self.is_behind():
            self.update()

    def require_private(self) -> None:
        """Git may be about to store a masked text, which is not for the real folder."""
        if not self.private:
            self._go_private()
            self.update()

    def update(self) -> None:
        self._require_visible_lenders()
        self.searching = True
        try:
            self.history.update(self.own)
            if self.history.hidden and not self.private:
                self._go_private()
        finally:
            self.searching = False
        if self.private:
            self._substitutes.update()
            self._withhold()
        self.open = set(self.history.covered) - self._substitutes.withheld
        self._generation = self._sight.redactor.generation

    def _require_visible_lenders(self) -> None:
        for line in os.fsdecode(read_or_empty(f"{self.common}/objects/info/alternates")).splitlines():
            lender = os.path.realpath(os.path.join(self.common, "objects", line.replace("\0", "")))
            if line[:1] not in ("", "#") and (line[0] == '"' or not self._sight.visible(lender)):
                raise WardenError(
                    f"{folders.tilde(self.common)} borrows objects from {lender}, which is not offered",
                    "offer that repository with --read",
                )

    def _go_private(self) -> None:
        view, common, private = self._view, self.common, f"{self.folder}/warden"
        view.pin(common)
        view.freeze(f"{common}/warden")
        atomic.write(f"{self.folder}/objects/info/alternates", ALTERNATES)
        folders.private(f"{self.folder}/objects/pack")
        self.route(common, "objects", self.folder)
        # Until now the program could have swapped a folder for a link while git was reading it.
        objects.listing(common)
        self.history.mask(again=True)
        self.route(f"{common}/warden/objects/pack", "multi-pack-index*", self._nowhere())
        self.route(f"{common}/warden/masked", "pack", self._substitutes.keep_packs_apart())
        self.route(f"{common}/warden", "objects", common)
        self.route(common, "warden", self.folder)
        for name in ("replace", "worktree"):
            self.route(f"{common}/refs", name, f"{private}/pointers")
        self.private = True

    def _nowhere(self) -> str:
        return folders.private(f"{self.folder}/empty")

    def _withhold(self) -> None:
        for name in self._substitutes.withheld - self._absent:
            part, file = name.split("/")
            pattern = glob.escape(file).removesuffix("pack") + "*"
            self._view.add_route(Route(f"{self.common}/warden/objects/{part}", pattern, self._nowhere()))
            self._view.doubt(f"{self.common}/warden/objects/{name}")
            self._view.doubt(f"{self.common}/warden/objects/{name.removesuffix('pack')}idx")
            self._absent.add(name)

    def route(self, folder: str, pattern: str, source: str) -> None:
        self._view.add_route(Route(folder, pattern, source))
        self._view.doubt(f"{folder}/{pattern.rstrip('*')}")

    def require_open(self, name: str) -> None:
        """Let a real file of objects be read, moved or deleted only if it holds no secret."""
        self.catch_up()
        path = f"{self.common}/objects/{name}"
        name = re.sub(r"\.idx$", ".pack", name)
        if name in self.open or name in self.own or not os.path.lexists(f"{self.common}/objects/{name}"):
            return
        if name.endswith(".pack") and not name.startswith("pack/pack-"):
            with objects.open_regular(path) as file:
                if file.read(4) != b"PACK":  # The folder only has git's name.
                    return
        raise WardenError(f"{folders.tilde(path)} holds a secret, or could not be searched for one")

    def receive(self, source: str, name: str, private: bool, vouch: Vouch) -> None:
        """A file of objects is about to get its name."""
        if not private:
            self.require_open(name)
        if re.fullmatch(objects.LOOSE, name) and private:
            if "/tmp_objdir-" in source and name not in self.own:
                self._take_pushed(source.removesuffix(name))
            try:
                self.take(source, name)
            except HoldsPlaceholder as refusal:
                self._keep_inside(source, name.replace("/", ""), vouch, refusal)
        elif re.fullmatch(objects.LOOSE, name) and os.path.exists(f"{self.common}/HEAD"):
            with objects.open_regular(source) as file:
                self.object_check.check_loose(file, name.replace("/", ""))
        elif private and re.fullmatch(_PACK, name):
            self.own.update(filter(None, [self.object_check.take_pack(source)]))
        elif re.fullmatch(_PACK, name) and objects.listing(self.common):  # The first one is a clone's.
            self.object_check.check_pack(source)
        if not private:
            self.own.add(name)

    def _keep_inside(self, source: str, id: str, vouch: Vouch, refusal: HoldsPlaceholder) -> None:
        kind, data = objects.read_loose(source, id, MAX_PARSED) or ("", b"")
        if kind != "tree" and not (kind and vouch(kind, id, data)):
            raise refusal
        self.masks[id] = data

    def take(self, source: str, name: str) -> None:
        if name not in self._substitutes.withheld:
            self.object_check.take_loose(source, name)
            self.own.add(name)

    def _take_pushed(self, folder: str) -> None:
        """Git moves pushed objects in by name, but a commit is checked against its tree and parents."""
        found = glob.glob("??/*", root_dir=folder)[:_MOST_PUSHED]
        waiting = {name for name in found if re.fullmatch(objects.LOOSE, name)}
        while True:
            count = len(waiting := waiting - self.own)
            for name in waiting:
                with contextlib.suppress(GitError):
                    self.take(folder + name, name)
            if len(waiting - self.own) == count:
                return

    def exclude(self) -> None:
        """Show an `info/exclude` that also lists the masked untracked files."""
        names = set().union(*self.excluded.values())
        if not names and self._exclude is None:
            return
        self.keep_exclude()
        text = masked_files.excluding(read_or_empty(f"{self.common}/info/exclude"), names)
        if text != self._exclude:
            atomic.write(f"{self.folder}/exclude", text)
            if self._exclude is None:
                with files.folder_beneath(self.common, "info", create=True):
                    self.route(f"{self.common}/info", "exclude", self.folder)
            self._view.doubt(f"{self.common}/info/exclude")
            self._exclude = text

    def close(self) -> None:
        self._substitutes.close()
        self.keep_exclude()

    def keep_exclude(self) -> None:
        """Carry the program's own additions over to the real file."""
        text = read_or_empty(f"{self.folder}/exclude")
        if self._exclude is not None and text != self._exclude:
            with files.folder_beneath(self.common, "info") as folder:
                files.replace_at(folder, "exclude", masked_files.without_list(text), 0o644)
            self._exclude = text
