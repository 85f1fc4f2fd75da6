"""Watches the view for git: any repository, nested or bare, is met when its HEAD or an object is used.

Every git command opens HEAD before all else, so that is the moment to catch up with the world outside.
Secrecy does not rest on it: no file of objects is opened, moved or deleted before it has been searched.
"""

import os
import re
from _thread import allocate_lock
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from warden import git
from warden.base import folders
from warden.base.errors import WardenError
from warden.fuse.hooks import Use
from warden.git import Repository
from warden.git.paths import is_below_git_folder
from warden.history.work_trees import WorkTrees

if TYPE_CHECKING:
    from warden.fuse.git.checkout import Checkout
    from warden.fuse.git.store import ObjectStore
    from warden.fuse.view import View
    from warden.history.visibility import Sight

NOTICE = "warden-notice"  # A settings file in the git folder, which git is told to include.
_PASSING_INDEX = r"index\.lock|next-index-\d+\.lock|index\.stash\.\d+"
_OBJECTS = r"""(?xs) (.+)/objects (?:/( [0-9a-f]{2} | pack | (?:tmp_objdir-[^/]*/)?
    (?: [0-9a-f]{2}/(?:[0-9a-f]{38}|[0-9a-f]{62}|tmp_obj_\w+) | pack/(?:[^/]+\.(?:pack|idx)|tmp_pack_\w+)))
    )?
"""


class GitGuard:
    """The view's guard for git folders. It sets up an `ObjectStore` and a `Checkout` for each one met."""

    def __init__(
        self,
        view: "View",
        sight: Callable[[], "Sight"],
        folder: str,
        project: str,
        tell: Callable[[str], None],
        work_trees: WorkTrees,
    ) -> None:
        self._work_trees = work_trees
        self._view = view
        self._sight = sight
        self._folder = folder
        self._project = project
        self._tell = tell
        self._lock = allocate_lock()
        self._stores: dict[str, ObjectStore] = {}  # By the real git folder, and by the private one.
        self._checkouts: dict[str, Checkout] = {}  # By git folder, and by private index.
        self._met: dict[str, int] = {}  # For each git folder, the last process that was prepared for.
        self._unfinished: set[str] = set()  # Temporary files that the program made.

    def claims(self, use: Use) -> bool:
        real = use.real
        if "/objects" in real and (match := re.fullmatch(_OBJECTS, real)):
            return self._claims_objects(use, match[1], match[2] or "")
        if (use.verb == "arrive" and real in self._checkouts) or self._unsurveyed(use) or self._rereads(use):
            return True
        if self._moving_ref(use) or self._ending_restore(use):
            return True
        if (is_below_git_folder(real) or real.endswith("/HEAD")) and self._beginning(use):
            return True
        return use.verb == "leave" and ("/worktrees/" in real or bool(self._searching_below(real)))

    def _unsurveyed(self, use: Use) -> "Checkout | None":
        """The checkout whose index is about to be read by a program that it has not been prepared for."""
        if use.verb != "open" or not use.path.endswith("/index"):
            return None
        checkout = self._checkouts.get(use.path.removesuffix("/index"))
        return checkout if checkout and checkout.wants_survey(use.pid) else None

    def _rereads(self, use: Use) -> "Checkout | None":
        """The checkout in which git is about to read back an index that it wrote for one commit or stash."""
        if use.verb != "open" or "index" not in use.path:
            return None
        folder, _, name = use.path.rpartition("/")
        checkout = self._checkouts.get(folder)
        return checkout if checkout and checkout.has_masked and re.fullmatch(_PASSING_INDEX, name) else None

    def _moving_ref(self, use: Use) -> "Checkout | None":
        """The checkout whose ref may be about to name a commit that has a twin."""
        if use.verb != "arrive" or not (use.real.endswith("/HEAD") or "/refs/" in use.real):
            return None
        checkouts = (each for each in tuple(self._checkouts.values()) if use.pid in each.twins)
        return next(checkouts, None)

    def _ending_restore(self, use: Use) -> "Checkout | None":
        """The checkout whose index a `git restore --source` is about to unlock."""
        if use.verb != "leave" or not use.real.endswith("/index.lock"):
            return None
        checkout = self._checkouts.get(use.real.removesuffix(".lock"))
        return checkout if checkout and use.pid in checkout.restoring else None

    def _beginning(self, use: Use) -> str:
        """The git folder to prepare. What counts as committed must not change before the first search."""
        folder, _, name = use.real.rpartition("/")
        if name == "HEAD" and use.verb == "open" and folder in self._met:
            return folder if self._met[folder] != use.pid else ""
        while folder not in self._met and use.real == use.path:
            if _is_git_folder(folder):
                return folder
            if not is_below_git_folder(folder):
                break
            folder = os.path.dirname(folder)
        return ""

    def _searching_below(self, real: str) -> list["ObjectStore"]:
        """Moving or locking a folder above a search would make objects look missing."""
        stores = tuple(self._stores.values())
        return [store for store in stores if store.searching and folders.within(store.common, real)]

    def _claims_objects(self, use: Use, common: str, name: str) -> bool:
        store = self._stores.get(common)
        if use.verb == "create":
            if "/tmp_" in name:
                self._unfinished.add(use.real)
            return False
        if use.real in self._unfinished:
            return False
        if store is None:
            return "/" in name or use.verb == "leave"
        if use.verb == "arrive":
            return "/" in name
        return common == store.common and name not in store.open and name not in store.own

    def admit(self, use: Use) -> None:
        self._admit(use)
        # With no lock held: another git may wait for the store's in a rename, for which the kernel has
        # locked the git folder. Any use but an open may have a folder locked itself.
        if use.verb == "open":
            self._view.catch_up()

    def _admit(self, use: Use) -> None:
        try:
            if match := re.fullmatch(_OBJECTS, use.real):
                self._admit_objects(use, match[1], match[2] or "")
                return
            if use.real in self._checkouts and use.verb == "arrive":
                checkout = self._checkouts[use.real]
                with checkout.store.lock:
                    checkout.receive(use.source, use.pid)
            elif moving := self._moving_ref(use):
                with moving.store.lock:
                    moving.point_at_twin(use.real, use.source, use.pid)
            elif restoring := self._ending_restore(use):
                with restoring.store.lock:
                    restoring.complete_restore(use.pid)
            elif rereading := self._rereads(use):
                with rereading.store.lock:
                    rereading.mend(use.real, use.pid)
                self._view.doubt(use.path)
            elif folder := self._beginning(use):
                self._begin(folder, use.pid)
            if unsurveyed := self._unsurveyed(use):
                with unsurveyed.store.lock:
                    unsurveyed.prepare(use.pid, at_index=True)
            if use.verb == "leave":
                self._spare_worktree(use.real)
                if (emptied := self._checkouts.get(use.real)) and not _is_git_folder(
                    emptied.repository.folder
                ):
                    with emptied.store.lock:
                        emptied.end()
                    self._met.pop(use.real, None)
                for store in self._searching_below(use.real):
                    with store.lock:
                        pass
        except OSError as error:
            raise WardenError(
                f"cannot guard git's use of {folders.tilde(use.path)}: {error.strerror}"
            ) from None

    def _admit_objects(self, use: Use, common: str, name: str) -> None:
        if "/" not in name:  # A folder is about to be moved or removed, and whatever is in it.
            if common in self._stores or _holds_objects(common):
                store = self._store(git.repository_of(common))
                with store.lock:
                    store.catch_up()
                if store.private:
                    raise WardenError(f"{folders.tilde(use.path)} holds a secret, so it stays where it is")
            return
        store = self._stores.get(common) or self._store(git.repository_of(common))
        with store.lock:
            if use.verb != "arrive":
                store.require_open(name)
                return
            try:
                store.receive(use.source, name, common != store.common, partial(self._vouch, store, use.pid))
            except WardenError:
                # The file may be one that a fresh survey would leave out.
                for checkout in tuple(self._checkouts.values()):
                    checkout.surveyed = False
                raise

    def _vouch(self, store: "ObjectStore", pid: int, kind: str, id: str, data: bytes) -> bool:
        """Refuse now what stands for no real object: at this point git still names the file."""
        from warden.history.admission import NotCommittable

        checkouts = [each for each in set(self._checkouts.values()) if each.store is store]
        if kind == "commit":
            return any(checkout.make_twin(id, data, pid) for checkout in checkouts)
        refusal = None
        for checkout in checkouts:
            try:
                if checkout.can_unmask(id, data, pid):
                    return True
            except NotCommittable as error:
                refusal = error
        if refusal:
            raise refusal
        return False

    def _begin(self, folder: str, pid: int) -> None:
        if not _is_git_folder(folder):  # It is being deleted.
            self._met.pop(folder, None)
            return
        repository = git.repository_of(folder)
        store = self._store(repository)
        with store.lock:
            if repository.top != folder and self._sight().visible(repository.top):
                checkout = self._checkouts.get(folder) or self._checkout(repository, store)
                checkout.follow(repository)
                checkout.prepare(pid)
            else:
                store.catch_up()
        self._met[folder] = pid

    def _store(self, repository: Repository) -> "ObjectStore":
        from warden.fuse.git.store import ObjectStore

        with self._lock:
            if repository.common not in self._stores:
                # Paths in history are judged as if they were in the project, whichever worktree came first.
                own = git.find(self._project)
                named = own if own and own.common == repository.common else repository
                folder = folders.private(f"{self._folder}/{os.urandom(6).hex()}")
                store = ObjectStore(named, self._sight(), self._view, folder)
                self._stores[repository.common] = self._stores[folder] = store
            return self._stores[repository.common]

    def _checkout(self, repository: Repository, store: "ObjectStore") -> "Checkout":
        from warden.fuse.git.checkout import Checkout

        folder = f"{self._folder}/{os.urandom(6).hex()}"
        checkout = Checkout(
            repository,
            store=store,
            sight=self._sight(),
            view=self._view,
            folder=folder,
            notice_name=NOTICE,
            tell=self._tell,
        )
        with self._lock:
            self._checkouts[repository.folder] = self._checkouts[checkout.index] = checkout
            self._work_trees.add(checkout)
        return checkout

    def _spare_worktree(self, real: str) -> None:
        """To `git worktree prune` inside, a worktree that is not offered looks deleted."""
        common, found, rest = real.rpartition("/worktrees/")
        if not found or real.endswith(".lock") or not _is_git_folder(common):
            return
        repository = git.repository_of(f"{common}/worktrees/{rest.partition('/')[0]}")
        if repository.common == common and not self._sight().visible(repository.top):
            raise WardenError(f"git's record of the worktree {folders.tilde(repository.top)} is still in use")

    def close(self) -> None:
        for store in set(self._stores.values()):
            store.close()


class FirstUse:
    """Holds the opening of one file until a job has been done."""

    def __init__(self, path: str, job: Callable[[], None]) -> None:
        self._path = path
        self._job = job
        self._lock = allocate_lock()
        self._done = False

    def claims(self, use: Use) -> bool:
        return use.path == self._path and not self._done

    def admit(self, use: Use) -> None:
        with self._lock:
            if not self._done:
                self._job()
                self._done = True


def _is_git_folder(folder: str) -> bool:
    """Unless it certainly is not: a folder that cannot be looked into just now may be one."""

    def has(name: str) -> bool:
        try:
            os.lstat(f"{folder}/{name}")
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError:
            pass
        return True

    return has("HEAD") and (has("objects") or has("commondir"))


def _holds_objects(common: str) -> bool:
    from warden.git import objects

    try:
        return bool(objects.listing(common))
    except WardenError:
        return os.path.exists(f"{common}/HEAD")
