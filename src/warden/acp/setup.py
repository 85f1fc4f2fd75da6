"""What `warden setup` finds on a machine, and what it writes."""

import os
import shutil

from warden.acp import harnesses
from warden.acp.handshake import own_command
from warden.acp.harnesses import Harness
from warden.acp.wire import Json
from warden.base import folders

STARTER_POLICY = """\
# Your policy, for every project. All of it is optional: `warden policy show` prints what is in force.
scope: session

# network:
#   allow: [api.example.com]        # hosts that an agent may reach, beside its provider
#   fetch: [docs.python.org]        # hosts for the fetch tool of an agent in an editor
# mcp:
#   allow: [my-server]              # the editor's MCP servers that an agent may have
# rules:
#   - {name: tests, decision: allow, classes: [execute], commands: ['^npm test\\b']}
#   - {name: no deploys, decision: deny, classes: [execute], commands: ['^make deploy\\b']}
"""


def agent_program(harness: Harness) -> str | None:
    return shutil.which(harness.profile) or shutil.which(harness.command[0])


def has_key(harness: Harness) -> bool:
    return any(os.environ.get(name) for name in harness.credentials)


def likeliest() -> Harness:
    """The first harness whose agent is installed and has a key, or failing that one of the two."""
    return max(harnesses.every(), key=lambda harness: (bool(agent_program(harness)), has_key(harness)))


def barred_login(harness: Harness) -> str | None:
    """The login that the agent would fall back on, though its vendor keeps that for its own clients."""
    for place in () if has_key(harness) else harness.barred_logins:
        if os.environ.get(place[1:]) if place.startswith("$") else os.path.exists(os.path.expanduser(place)):
            return place
    return None


def write_starter_policy() -> tuple[str, bool]:
    """The user's policy file, and whether it is new."""
    path = os.path.join(folders.private(folders.config()), "warden.yaml")
    try:
        with open(path, "x", encoding="utf-8") as file:
            file.write(STARTER_POLICY)
    except FileExistsError:
        return path, False
    return path, True


def zed_settings(chosen: list[Harness]) -> Json:
    program, *arguments = own_command()
    servers = {
        f"{harness.title} (Warden)": {
            "type": "custom",
            "command": program,
            "args": [*arguments, "acp", "--", *harness.command],
            "env": {},
        }
        for harness in chosen
    }
    return {"agent_servers": servers}
