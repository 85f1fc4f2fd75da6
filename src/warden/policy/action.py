"""The words that every door speaks: an action goes in, a decision comes out."""

from collections.abc import Callable
from enum import Enum
from typing import Literal, Protocol

from msgspec import Struct

from warden.policy.consent_key import ConsentKey

Door = Literal["view", "proxy", "hook", "acp"]
Effect = Literal["read", "write", "delete", "execute", "send", "buy", "connect"]
Verdict = Literal["allow", "ask", "deny"]


class Action(Struct, frozen=True):
    """Something that the program wants to do."""

    door: Door
    effect: Effect  # What a rule's `classes` matches.
    paths: tuple[str, ...] = ()  # Absolute and normalised.
    folder: bool = False  # The path is a folder.
    look: bool = False  # Only the name and attributes are wanted, not the content.
    attributes: bool = False  # Only the mode or times of an existing file change.
    before: bytes | None = None  # With `after`: the content, for a file that is judged by what it says.
    after: bytes | None = None
    host: str = ""
    port: int = 0
    method: str = ""  # The HTTP method, where the proxy can see it.
    target: str = ""  # The path of that request, without its query.
    command: str = ""
    cwd: str = ""  # Where the command runs, if not in the project.
    kind: str = ""  # The ACP tool kind; or "mcp", with the server's name in `tool` and identity in `command`.
    tool: str = ""
    roots: tuple[str, ...] = ()  # An ACP session's folders. When given, these are "inside".
    served: bool = False  # Warden itself would carry it out.


class Basis(Enum):
    """The kind of rule behind a decision. Code compares this; the value is the built-in rule's name."""

    NONE = ""
    WRITTEN_RULE = "rules"
    PROJECT_RULE = "the project's rules"
    SOFT_LIMIT = "soft limit"
    HARD_LIMIT = "hard limit"
    PROJECT = "project"
    PROGRAM_STATE = "program state"
    OFFERED_FOLDERS = "offered folders"
    HOME_TABLE = "home table"
    PARENT_FOLDERS = "parent folders"
    HOME_FOLDER = "home folder"
    PACKAGE_FILES = "package files"
    PACKAGE_GATE = "package gate"
    OWN_DATA = "Warden's data"
    OWN_CODE = "Warden's code"
    READ_GRANT = "read grant"
    FILESYSTEM_DENY = "filesystem.deny"
    OTHER_WRITES = "other writes"
    UNLISTED_PATHS = "unlisted paths"
    PROTECTED_PATHS = "protected paths"
    TRUST = "trust"
    WORKTREES = "worktrees"
    NETWORK_ALLOW = "network.allow"
    PROFILE_HOSTS = "profile hosts"
    REGISTRIES = "registries"
    TELEMETRY = "telemetry"
    OTHER_HOSTS = "other hosts"
    GIT_HOST = "git host"
    LOGIN_HOST = "your login's host"
    MCP_SERVER = "MCP server"
    LOCAL_SERVICE = "local service"
    TOOL_HOOK = "tool hook"
    INSIDE_WORKSPACE = "inside the workspace"
    OUTSIDE_PATHS = "outside paths"
    DELETES = "deletes"
    SEND_AND_BUY = "send and buy"
    NETWORK_FETCH = "network.fetch"
    MODE_CHANGES = "mode changes"
    MCP_ALLOW = "mcp.allow"
    READ_ONLY_COMMANDS = "read-only commands"
    OTHER_COMMANDS = "other commands"
    LIMITS = "limits"
    EXPIRES = "expires"


class Decision(Struct, frozen=True):
    verdict: Verdict
    reason: str
    basis: Basis = Basis.NONE
    scope: str = "default"  # Or a policy's scope, or "person" once the user has answered.
    origin: str = ""  # The file that the rule came from.
    hint: str = ""  # How to allow what was not allowed.
    absent: bool = False  # The path is to look as if it did not exist.
    silent: bool = False  # A refusal that is logged but not worth the user's attention.
    by_content: bool = False  # Ask again with `before` and `after`: a harmless change will pass.
    risk: str = ""  # For a command: read-only, ordinary or sensitive.
    key: ConsentKey | None = None  # What an answer to this question covers.
    name: str = ""  # Of a written rule or a limit. Its author chose it, so it is only ever shown.

    @property
    def rule(self) -> str:
        """The rule's name, for people and the log."""
        return self.name or self.basis.value


class Context(Struct, frozen=True):
    """What `decide` knows about the session. All paths are absolute, with links resolved."""

    project: str
    home: str
    program: str = ""
    readable: tuple[str, ...] = ()  # Trees offered for reading, beside the project.
    listed: tuple[str, ...] = ()  # Parts of the home that are readable unless a policy has grants.
    writable: tuple[str, ...] = ()  # Trees offered for writing, beside the project.
    state: tuple[str, ...] = ()  # Globs of the program's own state: trees that it reads and writes freely.
    settings: tuple[str, ...] = ()  # Trees of the user's settings for the program. They outrank `state`.
    git_folders: tuple[str, ...] = ()  # The project's git folders, also those outside it.
    own_code: tuple[str, ...] = ()  # Warden's installation and policy files: never writable.
    own_data: tuple[str, ...] = ()  # Warden's configuration and state: absent.
    hosts: tuple[str, ...] = ()  # The profile's hosts.
    telemetry: tuple[str, ...] = ()
    registries: tuple[str, ...] = ()
    installing: bool = False  # The package gate is on.
    approved: tuple[str, ...] = ()  # Patterns of the files that it lets through.
    steering: tuple[str, ...] = ()  # Trees that git runs or obeys, such as `core.hooksPath`.
    trusted: frozenset[str] = frozenset()  # Digests of the settings and files that the user has trusted.
    checkout: str = ""  # The folder that trust is recorded for, if it is not the project.
    links: tuple[tuple[str, str], ...] = ()  # A real path, and the protected name that links to it.
    loaded: str = ""  # A pattern for the files that Warden's next start would load.
    caseless: tuple[str, ...] = ()  # Trees in which letter case does not count.
    editor: bool = False  # An ACP session: the agent's own actions are asked about at that door.


class Gate(Protocol):
    """A door's one link to the policy, the person and the log. Safe to call from any thread."""

    def decide(self, action: Action) -> Decision:
        """The policy's verdict, given the answers so far. It asks nobody."""

    def settle(self, action: Action) -> Decision:
        """Decide, ask the person if need be, and record it. The verdict is allow or deny."""

    def note(self, event: str, **fields: object) -> None:
        """Record something that happened. A `message` field, with its `hint`, also reaches the summary."""


# May settle a question without the user: gets the action and the question, and returns a verdict or None.
Waiver = Callable[[Action, Decision], Decision | None]

Answer = Literal["once", "run", "always", "no", "never"]


class Question(Struct, frozen=True):
    text: str  # "npm wants to read ~/.ssh/id_rsa"
    reason: str = ""
    answers: tuple[Answer, ...] = ("once", "run", "always", "no", "never")


class Asker(Protocol):
    def ask(self, question: Question) -> Answer | None:
        """Block until the person answers. None if nobody is there or the time runs out."""
