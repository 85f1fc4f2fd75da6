"""`initialize`, in both directions."""

import json
import os
import sys

from warden.acp import wire
from warden.acp.wire import Fault, Json, get

# ACP 2 renames or removes all that the relay inspects, so both sides are held to version 1.
VERSION = 1

# Marks a run that the editor starts for a login, and carries the variables that the agent wants for it.
LOGIN = "WARDEN_LOGIN"


def own_command() -> list[str]:
    """How another program starts this Warden, whatever its PATH and folder."""
    script = os.path.join(os.path.dirname(sys.executable), "warden")
    return [script] if os.access(script, os.X_OK) else [sys.executable, "-P", "-m", "warden"]


def reads_files(params: Json) -> bool:
    return get(get(get(params, "clientCapabilities", dict), "fs", dict), "readTextFile", bool)


def offer(params: Json, remote: bool) -> Json:
    """The editor's `initialize`, with the files and terminals that Warden serves added to it."""
    version = wire.need(params, "protocolVersion", int)
    capabilities = dict(get(params, "clientCapabilities", dict))
    capabilities["fs"] = {**get(capabilities, "fs", dict), "readTextFile": True, "writeTextFile": True}
    capabilities["terminal"] = True
    if remote and "auth" in capabilities:
        capabilities["auth"] = {**get(capabilities, "auth", dict), "terminal": False}
    return {**params, "protocolVersion": min(version, VERSION), "clientCapabilities": capabilities}


def accept(response: Json, invocation: list[str] | None) -> Json:
    """The agent's answer. `invocation` is Warden's own command line, if the editor can run that."""
    if error := get(response, "error", dict):
        raise Fault(
            wire.INTERNAL_ERROR, f"warden: the agent did not initialize: {get(error, 'message', str)}"
        )
    result = get(response, "result", dict)
    version = result.get("protocolVersion")
    if type(version) is not int or version > VERSION:
        raise Fault(
            wire.INVALID_REQUEST, f"warden: the agent insists on ACP {version!r:.20}; Warden guards ACP 1"
        )
    if "authMethods" not in result:
        return result
    methods = (_guarded(method, invocation) for method in get(result, "authMethods", list))
    return {**result, "authMethods": [method for method in methods if method]}


def _guarded(method: object, invocation: list[str] | None) -> Json | None:
    """For a terminal login the editor runs a command outside. The agent chooses only what happens inside."""
    if not isinstance(method, dict):
        return None
    meta = get(method, "_meta", dict)
    if method.get("type") != "terminal" and "terminal-auth" not in meta:
        return method
    if invocation is None:
        return None
    legacy = get(meta, "terminal-auth", dict)
    arguments = get(method, "args", list) or get(legacy, "args", list)
    env = {LOGIN: json.dumps(get(method, "env", dict) or get(legacy, "env", dict))}
    if "terminal-auth" in meta:
        label = get(legacy, "label", str)
        command = {
            "command": invocation[0],
            "args": [*invocation[1:], *arguments],
            "label": label,
            "env": env,
        }
        method = {**method, "_meta": {**meta, "terminal-auth": command}}
    return {**method, "env": env} if method.get("type") == "terminal" else method
