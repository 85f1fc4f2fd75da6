"""The fields of the data files. Paths start with `~/` or `/`, and their last name may be a glob."""

from typing import Any, Literal

from msgspec import Struct

ToolKind = Literal["read", "search", "edit", "fetch", "execute", "think"]


class Kind(Struct, frozen=True, forbid_unknown_fields=True, eq=False):
    """One sort of project file that a tool obeys.

    A key is written `a/*/b`, with `[]` for the items of a list. A value is a list of choices, a number (at
    most that), a mapping of values, or one of text, flag, version, relative and any. Every key and value that
    is not listed loosens.
    """

    paths: tuple[str, ...]  # In lower case, below any folder. `*` crosses `/`.
    why: str
    format: Literal["code", "json", "jsonc", "toml", "markdown", "starlark", "policy"] = "code"
    filtered: bool = False  # Until it is trusted, the view shows only what restricts.
    ordered: bool = False  # The order of its rules matters.
    neutral: dict[str, Any] = {}
    restricts: dict[str, Any] = {}
    asks: dict[str, Any] = {}  # Restricts, unless it could outrank a deny in `user_files`.
    user_files: tuple[str, ...] = ()
    guards: tuple[str, ...] = ()  # Code that may be a guard: adding it loosens, and so does removing it.
    grants: tuple[str, ...] = ()  # Permissions, which name no script.
    each: tuple[str, ...] = ()  # Other keys that are trusted one by one.
    never: tuple[str, ...] = ()  # Dropped even after trust, unless the value restricts.
    taints: tuple[str, ...] = ()  # Text that makes any value active.
    only_with: tuple[str, ...] = ()  # If given, a file that holds none of these texts runs nothing.
    catch_all: bool = False  # It stands for an OwnFolder.


class OwnFolder(Struct, frozen=True, forbid_unknown_fields=True):
    """An agent's folder in a project. Its settings can name any file there, so all is protected but
    instructions, worktrees and scratch files."""

    name: str
    agent: str  # As people call it.
    ordinary: tuple[str, ...] = ()  # More that is not protected: its routine notes, written as in a Kind.


class SecretFile(Struct, frozen=True, forbid_unknown_fields=True):
    """Files that hold credentials, to be masked. The paths are written as in `redact/table.py`."""

    why: str
    paths: tuple[str, ...]
    format: str = ""
    sections: tuple[str, ...] = ()  # If given, only these and the lists of MCP servers are searched.
    absent: bool = False  # It cannot be masked, so it is not shown.


class Footprint(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A tool's files and variables. These count in every session, whichever program runs."""

    project_files: tuple[Kind, ...] = ()
    own_folders: tuple[OwnFolder, ...] = ()
    secret_files: tuple[SecretFile, ...] = ()
    parent_files: tuple[str, ...] = ()  # Lower-case names that it looks for in each folder above the project.
    git_files: tuple[str, ...] = ()  # Regular expressions for its own notes in a git folder.
    git_trash: tuple[str, ...] = ()  # The same for where it moves a worktree's record, to delete it.
    bundle_variables: tuple[str, ...] = ()  # They name the certificates that it trusts.
    temporary_variables: tuple[str, ...] = ()  # They name its temporary folder, where TMPDIR does not.


class Key(Struct, frozen=True, forbid_unknown_fields=True):
    """A provider's key: a placeholder inside, put into `header` at the proxy."""

    env: str
    header: str  # "Authorization" carries it as a Bearer token.
    hosts: tuple[str, ...]
    base_url_env: tuple[str, ...] = ()  # A URL that the user set in one of these counts as the provider.


class Seed(Struct, frozen=True, forbid_unknown_fields=True):
    """The entries of a JSON state file that are copied from the real home to the private copy."""

    file: str
    keep: tuple[str, ...]
    by_project: str = ""  # A table keyed by folder. Only this project's rows are copied.
    keep_of_project: tuple[str, ...] = ()
    key_tails: str = ""  # Lists of the last characters of keys. The placeholder's take their place.


class Stored(Struct, frozen=True, forbid_unknown_fields=True):
    """A place in the user's own settings that stands for keys' or base URLs' variables."""

    file: str
    format: Literal["json", "toml", "dotenv"]
    at: tuple[str, ...] = ()  # A table of variables, or the value of `env`.
    env: str = ""


class McpFile(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of MCP servers in a settings file: the user's own, or with a relative path, a project's."""

    path: str
    format: Literal["json", "jsonc", "toml"]
    key: tuple[str, ...]  # `{project}` stands for the project's folder.


class Mcp(Struct, frozen=True, forbid_unknown_fields=True):
    """Where an agent lists its MCP servers, and how an entry refers to environment variables."""

    files: tuple[McpFile, ...] = ()
    variable: str = ""  # A regular expression with two groups: the name, and any default.
    header_variables: str = ""  # The key of a table from headers to variables.
    token_variable: str = ""  # The key that names the variable with a Bearer token.
    passed_variables: str = ""  # The key that lists variables to pass to the server.


class Hook(Struct, frozen=True, forbid_unknown_fields=True):
    """Where Warden can install a hook that is asked before each of the agent's tool calls.

    The agent must speak the protocol in `brokers/tool_hook.py`.
    """

    folder: str  # Of the machine's managed settings, which outrank a project's.
    drop_ins: str  # The folder below it whose files are merged.
    cleared: tuple[str, ...]  # With any of these variables set, the agent would skip the hook or run another.
    tools: dict[ToolKind, tuple[str, ...]]


class PromptHook(Struct, frozen=True, forbid_unknown_fields=True):
    """Where Warden can add a hook that runs at each prompt, in the form of `brokers/prompt_hook.py`."""

    folder: str  # Of the machine's managed settings.
    file: str  # Below it. The agent runs its hooks as well as the user's own.
    event: str


class Harness(Struct, frozen=True, forbid_unknown_fields=True):
    """How an agent is made to speak ACP, and how that adapter is installed."""

    id: str
    command: tuple[str, ...]
    registry: Literal["npm", "pypi", ""]  # With none, the user installs the agent, which needs no adapter.
    package: str
    pin: str
    credentials: tuple[str, ...]  # Any one of these variables will do.
    terms: str
    source: str  # Of the terms.
    asking_modes: tuple[str, ...]  # The modes in which it does not stop asking, the everyday one first.
    title: str = ""  # The profile's title and name, filled in by the loader.
    profile: str = ""
    node: int = 0
    python: str = ""
    titles_are_commands: bool = False  # It gives a shell call no input, but makes the command its title.
    install_script: str = ""  # The one script of the package that is run.
    barred_logins: tuple[str, ...] = ()  # Files and $VARIABLES with a login that is not for other clients.


class Profile(Footprint, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A program that Warden can run: an agent or a package manager."""

    title: str
    aliases: tuple[str, ...] = ()  # Other names of its executable. One may end in `*`.
    name: str = ""  # The executable's usual name, filled in by the loader.
    kind: Literal["agent", "packages"] = "agent"
    hosts: tuple[str, ...] = ()
    providers: tuple[str, ...] = ()  # Model hosts that are reached with a login instead of a key.
    telemetry: tuple[str, ...] = ()  # Refused without a word.
    keys: tuple[Key, ...] = ()
    stored: tuple[Stored, ...] = ()
    env: dict[str, str] = {}  # Set inside.
    defaults: dict[str, str] = {}  # Files below /etc, and their text, unless the machine has that folder.
    moved: dict[str, str] = {}  # A path, and the variable (with a path below it) that moves it.
    programs: tuple[str, ...] = ()  # Bound read-only.
    state: tuple[str, ...] = ()  # Private to the project, through the view.
    caches: tuple[str, ...] = ()  # Private to the project, bound natively. SQLite databases belong here.
    login: tuple[str, ...] = ()  # Shared with the real home, and not masked.
    locks: tuple[str, ...] = ()  # Shared, so that a token is refreshed by one process at a time.
    history: tuple[str, ...] = ()  # Shared. `{dashed_cwd}` is the folder, with a dash for each sign.
    settings: tuple[str, ...] = ()  # The user's own: a change is asked about.
    frozen: tuple[str, ...] = ()  # The user's own, which the program rewrites unasked: read-only.
    seeds: tuple[Seed, ...] = ()
    mcp: Mcp = Mcp()
    hook: Hook | None = None
    prompt_hook: PromptHook | None = None
    harness: Harness | None = None
    installs: tuple[str, ...] = ()  # Sub-commands that fetch packages. "*" is any, "" is none.
    global_words: tuple[str, ...] = ()  # Arguments that make it install outside the project.
    runs: tuple[str, ...] = ()  # Sub-commands that fetch a tool and run it. "*" is any.
    runs_installed: bool = False  # Those take the tool from node_modules, if it is there.
    builds: tuple[str, ...] = ()  # Sub-commands that build the project itself.


class TokenFiles(Struct, frozen=True, forbid_unknown_fields=True):
    """Settings in which a table holds a registry's URL and its login. The files are merged."""

    paths: tuple[str, ...]
    format: Literal["toml", "yaml"]
    url: str  # The key of the URL. A table without it goes by its name, if that is a URL, or its parent.
    tokens: tuple[str, ...]  # The keys of a token or password.
    user: str = ""  # The key of the name that goes with a password.


class Ecosystem(Footprint, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The package managers of one language, which share registries and settings."""

    hosts: tuple[str, ...]  # The public registries.
    registry_variables: tuple[str, ...] = ()  # In upper case. They name the user's own registries.
    registry_files: tuple[str, ...] = ()  # They do too, and a URL in them may hold a login.
    npmrc_files: tuple[str, ...] = ()  # Those with logins of the form `//HOST/:_authToken=...`.
    token_files: tuple[TokenFiles, ...] = ()
    proxy_variables: tuple[str, ...] = ()  # Set to the proxy's URL.
    no_proxy_variables: tuple[str, ...] = ()
    dropped_variables: tuple[str, ...] = ()  # Other spellings, which would outrank those that Warden sets.
    approved: tuple[str, ...] = ()  # What the package gate lets these programs read unasked.
    builds_from_source: bool = False  # Installing the project itself reads its source files.
    programs: dict[str, Profile] = {}


class PackageTable(Struct, frozen=True, forbid_unknown_fields=True):
    """The package managers, and what the package gate assumes of them all."""

    own_commands: tuple[str, ...]  # Sub-commands that run the project's own code, or fetch nothing.
    valued_options: tuple[str, ...]  # The word after one of these is no sub-command.
    approved: tuple[str, ...]  # Any install may read these unasked.
    build_files: tuple[str, ...]  # So may one that builds the project.
    ecosystems: dict[str, Ecosystem]


class Tool(Struct, frozen=True, forbid_unknown_fields=True):
    commands: tuple[str, ...] = ()  # The entry counts if one of these is on PATH, or if there are none.
    caches: tuple[str, ...] = ()
    state: tuple[str, ...] = ()
    env: dict[str, str] = {}
    lent: dict[str, str] = {}  # A variable, and programs in a real cache that it is to name, read-only.
    telemetry: tuple[str, ...] = ()  # Hosts that it calls by itself. Refused without a word.


class HomeTable(Struct, frozen=True, forbid_unknown_fields=True):
    """What every program is offered beside the project."""

    moved: dict[str, str]
    programs: tuple[str, ...]
    prefixes: tuple[str, ...]  # An installation below these has its program folders bound, if it is on PATH.
    readable: tuple[str, ...]  # Through the view, since these may hold tokens.
    listed: tuple[str, ...]  # The same, but not if the policy has grants, and behind the package gate.
    tools: tuple[Tool, ...]


class Litter(Struct, frozen=True, forbid_unknown_fields=True):
    """What tools leave in a temporary folder. But for the marks, these are regular expressions for a name."""

    at_the_top: tuple[str, ...]
    anywhere: tuple[str, ...]
    folder_marks: tuple[str, ...]  # A folder that holds one of these files is litter.
    searched_all_the_same: tuple[str, ...]  # Folders at the top, such as those of `mktemp -d`.


class Rebuildable(Struct, frozen=True, forbid_unknown_fields=True):
    """Folders that a tool can make again. If any marks are listed, one of these files must be there."""

    names: tuple[str, ...]
    beside: tuple[str, ...] = ()
    inside: tuple[str, ...] = ()
