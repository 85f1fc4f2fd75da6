"""What a check may use: the files, a place to run code, and what it remembered from the start."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from msgspec import Struct

from warden.base.errors import WardenError
from warden.base.folders import within
from warden.contract.process import Process, Ran, capture, shell
from warden.contract.tree import Folders, Tree, decoded

MOST_OUTPUT = 64 << 10

# A file's path, with its bytes and its mode; None for a file that is to be gone.
Placed = Mapping[str, tuple[bytes, int] | None]


class Workshop(Protocol):
    """Where the agent's code runs."""

    scratch: str  # A folder for reports,
    scratch_inside: str  # and its path for the code.

    def spawn(
        self, command: list[str], env: Mapping[str, str], stdin: int, stdout: int, stderr: int
    ) -> Process:
        """Start a command in the checked folder, in a process group of its own. `env` is added."""

    def tree(self) -> Folders:
        """The checked folder, with all that was built so far."""

    def place(self, files: Placed) -> None:
        """Put files into the throwaway tree."""


class Site(Struct, frozen=True):
    """One state of the checked folder."""

    workdir: str
    tree: Tree
    workshop: Callable[[], AbstractContextManager[Workshop]]
    mask: Callable[[str, bytes], bytes]
    hidden: Mapping[str, bytes] = {}  # The files that only held-out checks get.
    sandboxed: bool = True
    absent: tuple[str, ...] = ()  # The trees that a visible check must not pass on,
    shown: Mapping[str, bytes] = {}  # and what it passes on in place of the contract.


class Context(Struct, frozen=True):
    site: Site
    tree: Tree  # With what earlier commands built, if the check waited for any.
    workshop: Callable[[], Workshop]
    start: Any = None  # What the type's `remember` returned. None if there is no start to compare with.
    since: str = ""  # That start, in words.
    held_out: bool = False
    as_shown: bool = False  # Text is read as the agent sees it.

    @property
    def workdir(self) -> str:
        return self.site.workdir

    def masked(self, path: str) -> bytes:
        """A file with its secrets masked. A link is masked by the name of what it leads to."""
        site, real, data = self.site, self.tree.resolve(path) or path, self.tree.read(path)
        if not self.held_out:  # This check's evidence goes to the agent, which may have made the link.
            if any(within(real, tree) for tree in site.absent):
                raise WardenError(f"{path} is held out, or is a link to what is")
            data = site.shown.get(real, data)
        return site.mask(real, data)

    def text(self, path: str) -> str:
        return decoded(self.masked(path), path) if self.as_shown else self.tree.text(path)

    def for_code(self, path: str) -> bytes:
        """A file whose content is to go into the sandbox, as it is seen there."""
        return self.masked(path) if self.site.sandboxed else self.tree.read(path)

    def run(
        self,
        command: str | Sequence[str],
        *,
        input: bytes = b"",
        timeout: float = 600,
        env: Mapping[str, str] | None = None,
        most_output: int = MOST_OUTPUT,
    ) -> Ran:
        """Run a shell line or a list of arguments in the sandbox, in the checked folder."""
        workshop = self.workshop()
        arguments = shell(command) if isinstance(command, str) else list(command)
        return capture(
            lambda *streams: workshop.spawn(arguments, env or {}, *streams), input, timeout, most_output
        )
