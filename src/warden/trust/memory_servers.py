"""Memory and context servers ("companions"). A repository must not plant what they tell the agent."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from warden import profiles
from warden.base.folders import within
from warden.config import mcp_servers
from warden.config.mcp_servers import Listed
from warden.policy.policies import Policies
from warden.trust import scripts

_COMPANION = r"(?i)memor|context|knowledge|recall|mem0|serena"
_DATA = r"(?i)memor|context|knowledge|\.(jsonl|db|sqlite3?)$"
_USUAL_DATA = {"serena": ".serena/memories"}


def configured(profile: str, home: str, environ: Mapping[str, str], folders: Sequence[str]) -> list[Listed]:
    """The companions that the user set up for an agent, or with `*` for any, in these folders."""
    return [
        server
        for agent in profiles.agents()
        if profile in ("*", agent.name)
        for server in mcp_servers.of_user(agent, home, environ, folders)
        if is_companion(server.name, server.entry)
    ]


def is_companion(name: str, server: Any) -> bool:
    # Every official server's package is called `@modelcontextprotocol/...`.
    text = " ".join((name, *scripts.strings(server))).replace("modelcontextprotocol", "")
    return re.search(_COMPANION, text) is not None


def data_in_project(server: Any, project: str) -> Iterator[str]:
    """The places in the project, there or not, where the server keeps what it tells the agent."""
    words = scripts.words(server)
    variables = scripts.words(
        [server.get(key) for key in ("env", "environment")] if isinstance(server, dict) else []
    )
    for word in words:
        for name, place in _USUAL_DATA.items():
            if name in word.lower():
                yield os.path.join(project, place)
        if not (re.search(_DATA, word) or (word in variables and word.endswith(".json"))):
            continue
        path = os.path.normpath(os.path.join(project, word))
        if not within(path, project) and not os.path.lexists(path):  # It followed `${workspaceFolder}`.
            path = os.path.normpath(project + "/" + word)
            if not os.path.lexists(path):
                continue
        if within(path, project) and path != project and (os.path.lexists(path) or word.startswith("./")):
            yield path


def skips_question(name: str, server: Any, policies: Policies) -> bool:
    """Whether an editor's server may start unasked the first time: the user named it,
    not the repository, and none of a companion's data is in the project."""
    project = policies.workspace
    named = any(name in source.document.mcp.allow for source in policies.sources if not source.from_project)
    planted = is_companion(name, server) and any(data_in_project(server, project))
    return named and not planted
