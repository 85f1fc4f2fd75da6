"""The view as a whole. It mirrors `/`: the real path P is at `mountpoint + P`."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from warden.base.errors import WardenError
from warden.base.files import Signature
from warden.fuse import mount
from warden.fuse.hooks import Guard, Recorder
from warden.fuse.inotify import Inotify
from warden.fuse.lookups import Lookups
from warden.fuse.nodes import Handle, Tree
from warden.fuse.routes import Route
from warden.fuse.server import Server
from warden.fuse.watcher import Watcher
from warden.history.origin_guard import OriginGuard
from warden.policy.action import Action, Context, Gate
from warden.secrets.binaries import Binaries
from warden.secrets.vault import Vault

if TYPE_CHECKING:
    from warden.fuse.operations import Operations


class View:
    """`frozen` trees are read-only. `guards` is called once, with the view that its guards may steer.

    `observers` hear of each changed path. `records_served` is for an overlay's lower layer: `served` and
    `opened` are filled in.
    """

    def __init__(
        self,
        mounting: mount.Mounting,
        context: Context,
        gate: Gate,
        vault: Vault,
        *,
        routes: Sequence[Route],
        pinned: Sequence[str],
        frozen: tuple[str, ...],
        records_served: bool,
        recorder: Callable[[], Recorder] | None,
        origins: OriginGuard,
        binaries: Binaries,
        guards: Callable[["View"], Sequence[Guard]],
        observers: Sequence[Callable[[str], None]],
    ) -> None:
        self._recorder = recorder
        self.origins = origins
        self.served: dict[
            str, Signature
        ] = {}  # Each entry as at the first look, each file as at its first open.
        self.mountpoint = mounting.mountpoint
        self._gate = gate
        self._handles: dict[int, Handle] = {}
        self._events = Inotify()
        self._frozen = list(frozen)
        self._operations: Operations | None = None

        def load_operations() -> None:
            from warden.fuse.guards import Guards
            from warden.fuse.move_guard import MoveGuard
            from warden.fuse.operations import Operations

            checks = Guards(
                gate,
                vault,
                server,
                tree,
                others=(*others, MoveGuard(binaries, vault)),
                observers=observers,
                recorder=self.recorder,
                origins=origins,
                git_folders=context.git_folders,
                frozen=self._frozen,
            )
            self._operations = Operations(
                project=context.project,
                server=server,
                tree=tree,
                handles=self._handles,
                lookups=lookups,
                watcher=self._watcher,
                guards=checks,
                binaries=binaries,
                report=self._report,
            )

        server = self._server = Server(mounting.device(), self._report, add_handlers=load_operations)
        tree = self._tree = Tree(os.path.dirname(self.mountpoint), self._events, self._is_fixed)
        others = guards(self)
        lookups = self._lookups = Lookups(server, tree, gate, vault)
        self._lower = None
        if records_served:
            from warden.fuse.lower_layer import LowerLayer

            lookups.served = self.served
            tree.lingering = self._lower = LowerLayer(context.project, server, tree, lookups)
        self._watcher = Watcher(server, tree, self._events, self.mountpoint, self._lower)
        for path in (context.project, context.home):
            self.pin(path)
        for route in routes:
            self.add_route(route)
            self.pin(route.folder)
        for path in pinned:
            self.pin(path)

    @property
    def recorder(self) -> Recorder | None:
        return self._recorder() if self._recorder else None

    def freeze(self, tree: str) -> None:
        """Make one more tree read-only."""
        self._frozen.append(tree)

    @property
    def opened(self) -> set[str]:
        """Those of the served files that have been opened."""
        return self._operations.opening.opened if self._operations else set()

    def pin(self, path: str) -> None:
        with self._server.lock:
            self._tree.pin(path)

    def add_route(self, route: Route) -> None:
        with self._server.lock:
            self._tree.add_route(route)

    def real_path(self, path: str) -> str:
        """Where a path's bytes come from."""
        return self._tree.routed(path) or path

    def refresh(self, path: str) -> None:
        """Drop what the kernel has cached of a path. Not for use in a hook."""
        self.doubt(path)
        self.catch_up()

    def doubt(self, path: str) -> None:
        """Serve a path afresh from now on. The kernel is told at the next `catch_up`, or the next event."""
        self._watcher.doubt_path(path)

    def catch_up(self) -> None:
        """Waits for each request that has a folder locked, so hold nothing that such a request needs."""
        self._watcher.catch_up()

    def start(self) -> None:
        self._server.start()
        self._watcher.start()
        mount.servers.append(self._server)
        mount.handle_stops()

    def add_overlays(self, forget_names: Callable[[], None]) -> None:
        """Have a sandbox's overlays follow the changes that are made outside."""
        if self._lower:
            self._lower.overlays.append(forget_names)

    def expect(self, sources: Iterable[str]) -> None:
        """These are about to be bound. Prepare the slow answers about those that are in the view."""
        for source in sources:
            if source.startswith(f"{self.mountpoint}/"):
                with self._server.lock:
                    self._lookups.expect(source.removeprefix(self.mountpoint))

    def keep_open(self, folders: int) -> None:
        """Say how many descriptors of folders the view may hold."""
        self._tree.most_open = folders

    def settle(self) -> None:
        """Wait until the last closes of a program that has ended have been served."""
        deadline = time.monotonic() + 2
        while any(handle.writing for handle in tuple(self._handles.values())):
            if time.monotonic() > deadline and not self._server.waiting:
                break
            time.sleep(0.002)
        if self._operations:
            self._operations.discards.finish()

    def close(self) -> None:
        self.settle()
        with self._server.lock:
            self._server.abandon_waiting()
        self._watcher.stop()
        mount.servers.remove(self._server)
        self._server.stop()
        with self._server.lock:
            self._server.abandon_waiting()
            if self._operations:
                self._operations.close_files()
            self._server.catch_up()
            self._tree.close()
            os.close(self._server.device)
        self._events.close()
        if self._operations:
            self._operations.turn.close()

    def _is_fixed(self, path: str) -> bool:
        return self._gate.decide(Action("view", "write", (path,), True)).verdict != "allow"

    def _report(self, error: Exception) -> None:
        with contextlib.suppress(WardenError):  # The log's disk is full. The summary still has it.
            self._note(error)

    def _note(self, error: Exception) -> None:
        if isinstance(error, WardenError):
            self._gate.note("refusal", door="view", message=error.message, hint=error.hint)
            return
        import traceback

        # The exception's own text could quote a file's content.
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__} at {os.path.basename(place.filename)}:{place.lineno}"
        self._gate.note("fault", message=f"a file operation failed on a bug in Warden: {cause}")
