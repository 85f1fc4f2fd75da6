"""The parts of the view that open, read and change files. A start needs none, so they load later."""

from collections.abc import Callable

from warden.base.errors import WardenError
from warden.fuse.attributes import Attributes
from warden.fuse.binaries import OpenBinaries
from warden.fuse.discards import Discards
from warden.fuse.drafts import Drafts
from warden.fuse.guards import Guards
from warden.fuse.hardlinks import HardLinks
from warden.fuse.locks import Locks
from warden.fuse.lookups import Lookups
from warden.fuse.moves import Moves
from warden.fuse.names import Names
from warden.fuse.nodes import Handle, Tree
from warden.fuse.opening import Opening
from warden.fuse.overwrites import Overwrites
from warden.fuse.reading import Reading
from warden.fuse.recording import Recording
from warden.fuse.rename_lock import Turn
from warden.fuse.renames import Renames
from warden.fuse.server import Server, Wait
from warden.fuse.shared_memory import SharedMemory
from warden.fuse.watcher import Watcher
from warden.fuse.writing import Writing
from warden.secrets.binaries import Binaries


class Operations:
    """Making it gives the server a handler for each of their requests."""

    def __init__(
        self,
        *,
        project: str,
        server: Server,
        tree: Tree,
        handles: dict[int, Handle],
        lookups: Lookups,
        watcher: Watcher,
        guards: Guards,
        binaries: Binaries,
        report: Callable[[Exception], None],
    ) -> None:
        vault = guards.vault
        self._handles = handles
        self.turn = Turn(project)
        drafts, links = (
            Drafts(server, tree, guards, self.turn),
            HardLinks(project, server, tree, guards, watcher),
        )
        overwrites, moves = Overwrites(tree, guards, drafts), Moves(tree, guards, drafts)
        discards = self.discards = Discards(vault, report)
        names = Names(server, tree, guards, lookups, links, moves, discards)
        open_binaries = OpenBinaries(server, handles, tree, binaries)
        reading = Reading(server, handles, vault, lookups, open_binaries)
        locks = Locks(server, handles, watcher)
        shared = SharedMemory(server, tree, locks)
        writing = Writing(
            server,
            handles,
            guards,
            drafts,
            overwrites,
            discards,
            open_binaries,
            shared,
            Recording(guards, links),
        )
        self.opening = Opening(
            server,
            handles,
            tree,
            guards,
            lookups,
            names,
            reading,
            writing,
            drafts,
            links,
            locks,
            overwrites,
            moves,
            open_binaries,
            shared,
        )
        Renames(server, handles, tree, guards, drafts, overwrites, moves, discards)
        Attributes(
            server,
            handles,
            tree,
            guards,
            lookups,
            self.opening,
            writing,
            links,
            watcher,
            open_binaries,
        )

    def close_files(self) -> None:
        """Close all that the program has left open."""
        for handle in list(self._handles.values()):
            try:
                self.opening.close(handle)
            except (OSError, WardenError, Wait):
                if handle.descriptor in self._handles:
                    self.opening.discard(handle)
