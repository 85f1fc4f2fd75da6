"""The policy file. The JSON Schema and the reference in the docs are made from these structs."""

import re
from datetime import datetime
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct, field

from warden.policy import globs, hosts
from warden.policy.action import Verdict

Scope = Literal["organization", "team", "session"]
SCOPES: tuple[Scope, ...] = ("organization", "team", "session")
ActionClass = Literal["read", "write", "delete", "execute", "send", "buy"]
Kind = Literal[
    "read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode", "other"
]
Format = Literal["dotenv", "json", "jsonc", "yaml", "toml", "ini"]
Texts = tuple[str, ...]


def _says(description: str) -> Meta:
    return Meta(description=description)


def _check_paths(*patterns: str) -> None:
    for pattern in patterns:
        globs.check(pattern)


def _check_hosts(*patterns: str) -> None:
    for pattern in patterns:
        hosts.split(pattern)


def _check_header(name: str) -> None:
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise ValueError("`header` must be a header's name, such as Authorization")


def _check_https(key: str, url: str) -> None:
    if not re.fullmatch(r"https://[^\s/?#@]+([/?]\S*)?", url):
        raise ValueError(f"`{key}` must be an https:// URL with no user or password")


class Part(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    # Keys that name what to hide or stop. With a no-break space, pasted from a web page, they look right
    # and match nothing, so the parser refuses one.
    PATTERNS: ClassVar[Texts] = ()


class Rule(Part, frozen=True):
    """A rule matches an action when every key that it gives matches."""

    PATTERNS: ClassVar = ("paths", "tools")

    name: Annotated[str, _says("Unique in its document; shown in every decision.")]
    decision: Annotated[Verdict, _says("What happens to a matching action.")]
    classes: Annotated[tuple[ActionClass, ...], _says("What the action does.")] = ()
    kinds: Annotated[tuple[Kind, ...], _says("The ACP kind of the tool.")] = ()
    where: Annotated[Literal["inside", "outside", "any"], _says("The path's side of the workspace.")] = "any"
    paths: Annotated[Texts, _says("Path patterns; any may match.")] = ()
    commands: Annotated[Texts, _says("Regular expressions, searched for in a shell command.")] = ()
    tools: Annotated[Texts, _says("Patterns for the tool's name, such as `mcp__mail__*`.")] = ()
    hosts: Annotated[Texts, _says("Hosts. Only a rule with this key applies to connections.")] = ()
    reason: Annotated[str | None, _says("Shown with the decision.")] = None

    def __post_init__(self) -> None:
        _check_paths(*self.paths)
        _check_hosts(*self.hosts)
        for pattern in self.commands:
            from warden.policy.patterns import searcher

            searcher(pattern)


class Filesystem(Part, frozen=True):
    PATTERNS: ClassVar = ("deny",)

    read: Annotated[Texts, _says("Folders offered for reading, relative to the policy file.")] = ()
    write: Annotated[Texts, _says("Folders offered for writing, relative to the policy file.")] = ()
    deny: Annotated[Texts, _says("Path patterns that are absent inside.")] = ()

    def __post_init__(self) -> None:
        _check_paths(*self.read, *self.write, *self.deny)


class Env(Part, frozen=True):
    allow: Annotated[
        Texts | None, _says("The only variables that pass. Without it all pass, secret ones as placeholders.")
    ] = None


class Network(Part, frozen=True):
    # None when the key is left out, which is not the same as an empty list.
    listed: Annotated[
        Texts | None,
        _says(
            "Hosts that the program may reach, beside its profile's. `[]` also closes the package registries."
        ),
    ] = field(name="allow", default=None)
    publish: Annotated[tuple[int, ...], _says("Ports inside that are opened on 127.0.0.1 outside.")] = ()
    fetch: Annotated[Texts, _says("Hosts for an ACP agent's fetch tool.")] = ()

    def __post_init__(self) -> None:
        _check_hosts(*self.allow, *self.fetch)
        if not all(0 < port < 65536 for port in self.publish):
            raise ValueError("a port in `publish` must be between 1 and 65535")

    @property
    def allow(self) -> Texts:
        return self.listed or ()

    @property
    def closes_registries(self) -> bool:
        return self.listed == ()


class Credential(Part, frozen=True):
    """The proxy puts the real value in one header, for one host."""

    host: Annotated[str, _says("The one host that receives the value.")]
    header: Annotated[str, _says("The header that carries it.")] = "Authorization"
    env: Annotated[str, _says("The variable that holds the value.")] = ""
    file: Annotated[str, _says("In place of `env`: the file that holds it.")] = ""
    field: Annotated[str, _says("The field of `file`.")] = ""
    format: Annotated[Format | None, _says("The format of `file`, if its name does not tell.")] = None
    prefix: Annotated[str | None, _says("Text before the value, such as `Bearer `.")] = None

    def __post_init__(self) -> None:
        _check_header(self.header)
        if "*" in hosts.split(self.host)[0]:
            raise ValueError("a credential's `host` must be one host, with no `*`")
        if bool(self.env) == bool(self.file) or bool(self.file) != bool(self.field):
            raise ValueError("a credential needs either `env`, or both `file` and `field`")
        if not (self.prefix or "").isprintable():
            raise ValueError("`prefix` must be plain text on one line")


class Declared(Part, frozen=True):
    """Fields to hide in the files that match."""

    PATTERNS: ClassVar = ("path", "fields")

    path: Annotated[str, _says("A path pattern.")]
    format: Annotated[Format, _says("How the file is parsed.")]
    fields: Annotated[Texts, _says("Variable names, JSON Pointers or dotted paths; `*` is every field.")]

    def __post_init__(self) -> None:
        _check_paths(self.path)
        if not self.fields:
            raise ValueError('`fields` is empty: name the fields to hide, or "*" for all')


class Redaction(Part, frozen=True):
    PATTERNS: ClassVar = ("env",)

    apply: Annotated[Literal["live", "review"], _says("With `review`, edits are always staged.")] = "live"
    env: Annotated[Texts, _says("More variables to replace by placeholders.")] = ()
    files: Annotated[tuple[Declared, ...], _says("More fields to hide.")] = ()
    reveal: Annotated[Texts, _says("`PATTERN` or `PATTERN#FIELD`: never hidden automatically.")] = ()

    def __post_init__(self) -> None:
        _check_paths(*self.reveal)


class Request(Part, frozen=True):
    """One HTTPS GET that Warden makes for `warden agent exec`."""

    url: Annotated[str, _says("Its host must be listed exactly in `network.allow`.")]
    env: Annotated[str, _says("The variable that holds the credential.")]
    header: Annotated[str, _says("The header that carries it. Without it, a Bearer token.")] = ""

    def __post_init__(self) -> None:
        _check_https("url", self.url)
        _check_header(self.header or "Authorization")


class SecretExec(Part, frozen=True):
    profiles: Annotated[dict[str, Request], _says("Fixed requests, by name.")] = {}


class Agent(Part, frozen=True):
    workspace: Annotated[str, _says("The folder to work in, relative to the policy file; needs a grant.")] = (
        ""
    )
    redaction: Redaction = Redaction()
    secret_exec: SecretExec = SecretExec()


class Threshold(Part, frozen=True):
    soft: Annotated[int, Meta(ge=0, description="Past this figure the person is asked once.")]
    hard: Annotated[int, Meta(ge=0, description="Past this figure the action is refused.")]

    def __post_init__(self) -> None:
        if self.soft > self.hard:
            raise ValueError("`soft` is above `hard`")


class Limits(Part, frozen=True):
    REFUSED: ClassVar = dict.fromkeys(
        ("model_tokens", "spend"), "Warden does not meter a model's cost; set that limit with the provider"
    )

    tool_calls: Annotated[Threshold | None, _says("Tool calls in an ACP session.")] = None
    terminals_open: Annotated[Threshold | None, _says("ACP terminals open at once.")] = None
    bytes_written: Annotated[Threshold | None, _says("Bytes written in an ACP session.")] = None


class Mcp(Part, frozen=True):
    allow: Annotated[Texts, _says("The MCP servers, by name, that an editor may hand to the agent.")] = ()


class Harnesses(Part, frozen=True):
    admit: Annotated[Texts, _says("The harnesses that `warden acp` may start. Empty: all.")] = ()
    credentials: Annotated[
        Literal["account", "platform", "either"], _says("Read for Agent Shield's files; has no effect.")
    ] = "account"


class Document(Part, frozen=True):
    """A Warden policy. Every part is optional."""

    REFUSED: ClassVar = dict.fromkeys(
        ("authorize", "authorizer"), "Warden asks no outside authorizer; write its grants as `rules`"
    )

    scope: Annotated[Scope | None, _says("When its rules are consulted; capped by the file's origin.")] = None
    version: Annotated[int, Meta(ge=1, description="The document's own revision number.")] = 1
    expires: Annotated[datetime | None, _says("After this time Warden refuses to work under it.")] = None
    source: Annotated[
        str, _says("In the system's or user's file: the HTTPS URL of the organization's document.")
    ] = ""
    filesystem: Filesystem = Filesystem()
    env: Env = Env()
    network: Network = Network()
    credentials: Annotated[tuple[Credential, ...], _says("Values that the proxy adds to requests.")] = ()
    agent: Agent = Agent()
    rules: Annotated[tuple[Rule, ...], _says("The first that matches decides.")] = ()
    limits: Limits = Limits()
    mcp: Mcp = Mcp()
    harnesses: Harnesses = Harnesses()
    policies: Annotated[tuple["Document", ...], _says("More documents in the same file.")] = ()

    def __post_init__(self) -> None:
        if self.source:
            _check_https("source", self.source)
        seen = set()
        for rule in self.rules:
            if rule.name in seen:
                raise ValueError(f"two rules are named `{rule.name}`")
            seen.add(rule.name)

    def flattened(self, usual: Scope = "session") -> list["Document"]:
        """The file's documents, in the order of their scopes. `usual` is that of one that names none."""
        found = [self, *(inner for document in self.policies for inner in document.flattened(usual))]
        return sorted(found, key=lambda document: SCOPES.index(document.scope or usual))
