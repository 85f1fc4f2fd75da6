"""What the relay needs of a session: one running agent, its sandbox and its gate."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from warden.policy.action import Action, Asker, Decision, Gate


class Process(Protocol):
    killed_by: int

    def wait(self, timeout: float | None = None) -> int | None: ...

    def signal(self, number: int, group: bool = False) -> None: ...


class CountingGate(Gate, Protocol):
    def peek_count(self, counter: str, total: int, thread: str = "") -> Decision: ...

    def count(self, counter: str, total: int, thread: str = "") -> Decision: ...


class Workplace(Protocol):
    project: str
    titles_are_commands: bool
    staged: bool  # Its edits wait for review.

    @property
    def gate(self) -> CountingGate: ...

    @property
    def note_prompt(self) -> Callable[[], None]:
        """To be called before the agent gets a prompt, so that undo can go back to that point."""

    def consented(self, path: str, data: bytes) -> AbstractContextManager[None]:
        """Within the block, the view does not ask about this write: the person has agreed to it."""

    def spawn(self, command: list[str], cwd: str, env: dict[str, str], *streams: int | None) -> Process:
        """One more command in the agent's sandbox, with `env` added to the agent's own variables."""

    def show(self, path: str, real: bytes) -> bytes:
        """What the view would show of a file with this content. Raises WardenError if nothing."""

    def server(self, entry: dict[str, Any]) -> Action:
        """The action of starting the MCP server that an entry of `mcpServers` describes."""

    def lend(self, entry: dict[str, Any], masked: dict[str, Any]) -> dict[str, Any]:
        """An approved server as the agent is to get it: its token bound, or itself run apart."""

    def mask_variable(self, name: str, value: str) -> str:
        """The value as the agent would see it in its environment, under that name."""

    def withheld(self) -> tuple[list[str], bool]:
        """What is off because the folder is not trusted, and whether the person has yet to be asked."""

    def trust(self, granted: bool) -> None:
        """Keep their answer about that."""

    def wait(self, timeout: float | None = None) -> int | None:
        """The agent's exit code."""

    def kill(self) -> None: ...


class Streams(NamedTuple):
    stdin: int
    stdout: int
    stderr: int


# The session's cwd, then its additional directories. Empty until the editor has named a workspace.
Roots = tuple[str, ...]
Start = Callable[[Roots, Streams, Asker], AbstractContextManager[Workplace]]
