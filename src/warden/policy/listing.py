"""The policy in force as lines with their origins, and the policy file's JSON Schema."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from warden.policy.formats import policy_values
from warden.policy.policies import Policies
from warden.policy.schema import Document

BUILT_IN = "Warden's defaults"
DEFAULTS = (
    (
        "view.allow",
        "reading, writing and deleting in the project; reading the listed parts of the home folder",
    ),
    ("view.ask", "a change to a protected path; the first read in another folder of the home"),
    ("view.deny", "unlisted dot-files and `snap` in the home, which are absent; every other write"),
    ("install.ask", "the first read of each file that a package manager has no need of"),
    ("proxy.allow", "the profile's hosts; downloads from the user's package registries"),
    ("proxy.ask", "every other host"),
    ("proxy.deny", "the profile's telemetry hosts, silently"),
    ("hook.allow", "all that no written rule names, since the agent has its own prompts"),
    ("acp.allow", "reads and edits in the workspace; read-only commands"),
    ("acp.ask", "everything else"),
    ("acp.deny", "fetches that are not in network.fetch; MCP servers that are not in mcp.allow"),
)


class Line(NamedTuple):
    key: str
    value: str
    scope: str
    origin: str


def lines(policies: Policies) -> Iterator[Line]:
    """In the order in which they are consulted."""
    for source in policies.sources:
        scope = "project" if source.from_project else source.scope
        for key, value in _flat("", policy_values(source.document)):
            if key == "scope":
                continue
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            if key.startswith("limits."):
                _, name, figure = key.split(".")
                if value != (lowest := getattr(policies.limits[name], figure)):
                    text += f" (another document lowers it to {lowest})"
            yield Line(key, text, scope, source.origin)
    for name, limit in policies.limits.items():
        if limit.scope == "default":
            yield Line(f"limits.{name}.soft", str(limit.soft), "default", BUILT_IN)
            yield Line(f"limits.{name}.hard", str(limit.hard), "default", BUILT_IN)
    for key, text in _defaults(policies).items():
        yield Line(key, text, "default", BUILT_IN)


def _defaults(policies: Policies) -> dict[str, str]:
    """DEFAULTS, without what a policy has closed."""
    defaults = dict(DEFAULTS)
    if policies.closed:
        defaults["view.allow"] = "reading, writing and deleting in the project; the granted folders"
        defaults["view.ask"] = "a change to a protected path"
        defaults["view.deny"] = "the rest of the home, which the grants close; every other write"
    if closer := policies.registries_closed_by:
        defaults["proxy.allow"] = f"the profile's hosts ({closer.origin} closes the package registries)"
    return defaults


def _flat(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(f"{key}.{name}" if key else name, inner)
    elif isinstance(value, list) and value and key != "env.allow":
        yield from ((key, item) for item in value)
    else:
        yield key, value


def json_schema() -> dict[str, Any]:
    generated = msgspec.json.schema(Document)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Warden policy", **generated}
