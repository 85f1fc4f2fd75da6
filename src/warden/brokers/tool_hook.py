"""Brings the written rules to Claude Code's tool calls, through a hook in its managed settings.

Managed settings outrank a project's, and `disableAllHooks` in a project does not reach their hooks.
"""

import json
import os
import sys
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from warden.base.errors import WardenError
from warden.base.messages import say
from warden.base.stored_names import stored_path
from warden.brokers.broker import Provision
from warden.brokers.managed_settings import ManagedSettings
from warden.consent.gate import Gate
from warden.plan.plan import Plan
from warden.policy.action import Action, Effect
from warden.profiles import Hook
from warden.proxy import control
from warden.sandbox.description import RUN

PATH = "/hook"
_EFFECTS: dict[str, Effect] = {"edit": "write", "execute": "execute", "other": "write"}  # The rest read.


def provide(plan: Plan, gate: Gate, *, env: Mapping[str, str], managed: ManagedSettings) -> Provision:
    """The hook's handler, and Warden's drop-in beside the machine's own managed settings."""
    hook = plan.profile.hook
    if not hook or sys.platform == "darwin":  # The hook needs a mount, and Seatbelt has none.
        if plan.policies.has_command_rules and plan.profile.kind == "agent":
            lack = "no tool hook on macOS" if hook else "no tool hook"
            say(
                f"the policy's command rules do not reach {gate.program}, which has {lack}",
                "they need an editor session: warden acp -- AGENT",
            )
        return Provision()
    # Claude Code lets a call go on if its hook fails in any way but with exit code 2.
    command = f"{RUN}/bin/warden policy hook || exit 2"
    handler = {"type": "command", "command": command, "timeout": 600, "onFailure": "block"}
    settings = {
        "hooks": {"PreToolUse": [{"matcher": "*", "hooks": [handler]}]},
        "env": dict.fromkeys(hook.cleared, "") | {control.VARIABLE: env[control.VARIABLE]},
    }
    mount = managed.add(hook.folder, f"{hook.drop_ins}/zz-warden.json", json.dumps(settings).encode())
    return Provision(mounts=(mount,), handlers={PATH: lambda body: answer(gate, hook, body)})


def action_of(hook: Hook, call: dict[str, Any]) -> Action:
    tool, given, cwd = str(call["tool_name"]), call["tool_input"], str(call.get("cwd") or "/")
    kind: str = next((kind for kind, tools in hook.tools.items() if tool in tools), "other")
    effect = _EFFECTS.get(kind, "read")
    path = given.get("file_path") or given.get("notebook_path") or given.get("path")
    paths = (stored_path(os.path.normpath(os.path.join("/", cwd, path))),) if path and kind != "other" else ()
    command = str(given.get("command", "")) if kind == "execute" else ""
    host = (urlsplit(given.get("url", "")).hostname or "") if kind == "fetch" else ""
    return Action("hook", effect, paths, host=host, command=command, cwd=cwd, kind=kind, tool=tool)


def answer(gate: Gate, hook: Hook, body: bytes) -> bytes:
    try:
        action = action_of(hook, json.loads(body))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise WardenError("the tool call cannot be read, so it is refused") from None
    decision = gate.decide(action)
    if action.paths and decision.verdict == "ask":
        in_view = gate.decide(replace(action, door="view", kind="", tool=""))
        # The view is about to ask the same, or has its answer.
        if (in_view.basis, in_view.origin, in_view.reason) == (
            decision.basis,
            decision.origin,
            decision.reason,
        ):
            return b""
    decision = gate.settle(action)
    if decision.verdict == "allow" and (decision.scope == "default" or action.paths):
        return b""
    verdict = {
        "permissionDecision": decision.verdict,
        "permissionDecisionReason": f"Warden: {decision.reason}",
    }
    return json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict}}).encode()
