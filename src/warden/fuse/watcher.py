"""Keeps the kernel's cache true: what is changed outside is invalidated as soon as inotify tells of it."""

import _thread
import contextlib
import os
import select
import stat
from typing import TYPE_CHECKING

from warden.base.errors import WardenError
from warden.base.files import signature
from warden.base.spelling import fold, may_be_short_name
from warden.base.stored_names import IGNORING_CASE, listing
from warden.fuse import inotify
from warden.fuse import protocol as wire
from warden.fuse.helper_processes import Bell, Courier
from warden.fuse.nodes import Folder, Node, Tree, family
from warden.fuse.server import Server

if TYPE_CHECKING:
    from warden.fuse.lower_layer import LowerLayer

_GATHER_SECONDS = 0.01  # Most events are echoes of the view's own changes, and come in bursts.


class Watcher:
    def __init__(
        self, server: Server, tree: Tree, events: inotify.Inotify, mountpoint: str, lower: "LowerLayer | None"
    ) -> None:
        self._lower = lower
        self._server = server
        self._tree = tree
        self._events = events
        self._due: list[tuple[bytes, ...]] = []  # Each is tried in turn until the kernel takes one.
        self._names: set[tuple[int, str]] = set()
        self._linked: set[int] = set()
        self._sending = _thread.allocate_lock()
        self._running = _thread.allocate_lock()
        self._wake, self._waker = os.pipe()
        self._courier: Courier | None = None
        self._bell: Bell | None = None
        self._mountpoint = mountpoint
        self._news: dict[str, None] = {}  # Paths that were changed outside.

    def start(self) -> None:
        self._running.acquire()
        _thread.start_new_thread(self._loop, ())

    def stop(self) -> None:
        os.close(self._waker)
        with self._running, self._sending:
            os.close(self._wake)
            for messenger in (self._bell, self._courier):
                if messenger is not None:
                    messenger.close()

    def is_bell(self, caller: int) -> bool:
        return self._bell is not None and caller == self._bell.process

    def _loop(self) -> None:
        poller = select.poll()
        poller.register(self._wake, select.POLLIN)
        if self._events.descriptor >= 0:
            poller.register(self._events.descriptor, select.POLLIN)
        pause = select.poll()  # Unlike a sleep, it does not hold up the session's end.
        pause.register(self._wake, select.POLLIN)
        try:
            while all(ready != self._wake for ready, _ in poller.poll(self._pause_ms())):
                pause.poll(_GATHER_SECONDS * 1000)
                self.catch_up()
        except OSError:
            self._server.fail(WardenError("the view can no longer follow changes made outside"))
        finally:
            self._running.release()

    def _pause_ms(self) -> int | None:
        if self._names:
            return 20
        return self._lower.pause_ms if self._lower else None

    def is_behind(self) -> bool:
        """Under the server's lock: whether the kernel's cache may be older than the real files."""
        self._collect()
        return bool(self._due or self._names) or self._sending.locked()

    def catch_up(self) -> None:
        with self._sending:
            with self._server.lock:
                self._collect()
                lingering = self._lower.due() if self._lower else None
                self._names.update(lingering or ())
                # The kernel holds a folder locked while a question is open; that must not hold up the rest.
                busy = self._server.busy_nodes()
                ready = {entry for entry in self._names if entry[0] not in busy}
                self._names -= ready
                batch, self._due = self._due + [(wire.forget_entry(*entry),) for entry in ready], []
                news, self._news = list(self._news), {}
            if batch:
                self._deliver(batch)
            if self._lower and lingering is not None:
                self._lower.sweep()
            if news:
                self._ring(news)

    def _deliver(self, batch: list[tuple[bytes, ...]]) -> None:
        if self._courier is not None:
            try:
                self._courier.deliver(batch)
                return
            except BrokenPipeError:  # It was killed.
                ended, self._courier = self._courier, None
                ended.close()
        self._courier = Courier(self._server.device)
        self._courier.deliver(batch)

    def _ring(self, news: list[str]) -> None:
        try:
            self._bell = self._bell or Bell(self._mountpoint)
            self._bell.ring(news)
        except OSError:  # It was killed, or cannot start. The next news brings a new one.
            ended, self._bell = self._bell, None
            if ended is not None:
                ended.close()

    def doubt_inode(self, inode: int) -> None:
        with self._server.lock:
            self._linked.add(inode)
        self.catch_up()

    def doubt_path(self, path: str) -> None:
        with self._server.lock:
            parent = self._tree.find(os.path.dirname(path))
            if isinstance(parent, Folder):
                name = os.path.basename(path)
                node = parent.children.get(name)
                if node is not None and path not in self._tree.pinned and not self._is_current(parent, node):
                    self._tree.detach(node)
                if path not in self._tree.pinned:
                    self._names.add((parent.id, name))
                self._due += [(wire.forget_inode(known.id),) for known in (parent, node) if known]

    def _is_current(self, parent: Folder, node: Node) -> bool:
        """Looked up since the change. To detach it would give its user a second ESTALE, which is final."""
        try:
            above, name = self._tree.locate(parent, node.name)
            seen = signature(os.stat(name, dir_fd=above, follow_symlinks=False))
        except OSError:
            return False
        return seen == node.signature and not isinstance(node, Folder)

    def _collect(self) -> None:
        changed: dict[tuple[int, bytes], int] = {}
        for watch, kind, name in self._events.events():
            changed[watch, name] = changed.get((watch, name), 0) | kind
        listings = set()
        caseless: dict[Folder, dict[str, int]] = {}
        for (watch, name), kind in changed.items():
            if kind & inotify.OVERFLOW:
                self._doubt_all()
            for folder in tuple(self._tree.watched.get(watch, ())):
                if self._lower and kind & (inotify.NAMES | inotify.ATTRIBUTES):
                    self._lower.note_change(folder)
                if name and folder.comparison in IGNORING_CASE:
                    caseless.setdefault(folder, {})[os.fsdecode(name)] = kind
                elif name and self._compare(folder, os.fsdecode(name)) and kind & inotify.NAMES:
                    listings.add(folder.id)
                elif not name and kind & inotify.GONE:
                    folder.watch = -1
        for folder, kinds in caseless.items():
            if self._compare_spellings(folder, kinds):
                listings.add(folder.id)
        self._due += [(wire.forget_inode(number),) for number in listings]
        if self._linked:  # A change shows under each of a file's names, but the event comes for one.
            for node in self._tree.nodes.values():
                if node.signature[1] in self._linked:
                    self._doubt(node)
            self._linked = set()

    def _compare_spellings(self, folder: Folder, kinds: dict[str, int]) -> bool:
        """`_compare` for a folder that ignores case, whose events bear the spelling that the other program
        used, which may be a short name. True if its listing may have changed."""
        renamed = any(kind & inotify.NAMES for kind in kinds.values())
        stored = None
        if renamed:
            folder.listing = None
            with contextlib.suppress(OSError):
                stored = listing(self._tree.descriptor(folder)).names
        folded = {fold(name.rstrip(". ")) for name in kinds}
        every = any(map(may_be_short_name, kinds))
        known = [
            key for key, node in folder.children.items() if every or fold(node.name.rstrip(". ")) in folded
        ]
        for key in {*known, *kinds}:
            node = folder.children.get(key)
            # After a change of case the old name still finds the file.
            if node and stored is not None and node.name not in stored and _may_let_go(node, self._tree):
                self._tree.detach(node)
                self._names.add((folder.id, key))
            self._compare(folder, key)
        return renamed

    def _compare(self, folder: Folder, name: str) -> bool:
        """Invalidate one entry as far as it differs from what the view left. False for a mere echo."""
        node = folder.children.get(name)
        try:
            self._tree.node(folder.id)
            above, real_name = self._tree.locate(folder, name)
            status = os.stat(real_name, dir_fd=above, follow_symlinks=False)
            seen = signature(status)
            if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
                self._linked.add(status.st_ino)
        except OSError:
            seen = None
        if node is None:
            if seen is not None:
                self._names.add((folder.id, name))
                self._news[folder.prefix + name] = None
        elif seen is None or seen[1] != node.signature[1] or (seen[0] ^ node.signature[0]) >> 12:
            self._tree.detach(node)
            self._names.add((folder.id, name))
            self._due.append((wire.forget_inode(node.id),))
            self._news[folder.path if seen is None else node.path] = None
        elif seen == node.own:
            return False
        else:
            if not isinstance(node, Folder) and (node.own is None or seen[2:4] != node.own[2:4]):
                self._news[node.path] = None
            self._doubt(node)
        return True

    def _doubt(self, node: Node) -> None:
        node.cached = node.own = None
        forget = (wire.forget_inode(node.id),)
        # If the kernel has yet to take in the answer that made the node, only its name can be invalidated.
        named = node.parent is not None and node.path not in self._tree.pinned and not self._server.waiting
        self._due.append(
            (*forget, wire.forget_entry(node.parent.id, node.key)) if named and node.parent else forget
        )

    def _doubt_all(self) -> None:
        """Events were lost, so compare all that the kernel may know with what is there."""
        for folder in [node for node in family(self._tree.root) if isinstance(node, Folder)]:
            self._doubt(folder)
            if self._lower:
                self._lower.note_change(folder)
            try:
                present = os.listdir(f"/proc/self/fd/{self._tree.descriptor(folder)}")
            except OSError:
                present = []
            for name in {*present, *folder.children}:
                self._compare(folder, name)


def _may_let_go(node: Node, tree: Tree) -> bool:
    """Not a mount point, nor what the view made or has open: a driver may list that in another case."""
    return node.path not in tree.pinned and node.own is None and not any(n.handles for n in family(node))
