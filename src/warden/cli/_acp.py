"""`warden acp` as editors start it, without the time that importing click takes."""

import os
import signal
import sys
from getopt import GetoptError, getopt

from warden.base.stored_names import real_path
from warden.fuse import mount
from warden.plan.options import Options


def quickly(arguments: list[str]) -> int | None:
    """None for any other form, and for any mistake: those are for click."""
    try:
        pairs, agent = getopt(arguments, "", ["policy=", "workspace="])
    except GetoptError:
        return None
    given = dict(pairs)
    if not agent or not os.path.isdir(given.get("--workspace", "/")):
        return None
    return relay(Options(command=agent, policy=given.get("--policy")), given.get("--workspace"), remote=False)


def again(options: Options, workspace: str | None, *more: str) -> list[str]:
    """The command line that starts the same relay from any folder."""
    from warden.acp.handshake import own_command

    paths = {
        "policy": [options.policy],
        "workspace": [workspace],
        "read": options.read,
        "write": options.write,
    }
    flags = [f"--{name}={os.path.abspath(path)}" for name in paths for path in paths[name] if path]
    flags += (f"--allow-host={host}" for host in options.allow_hosts)
    flags += [f"--profile={options.profile}"] * bool(options.profile) + ["--debug"] * options.debug
    return [*own_command(), "acp", *flags, *more, "--", *options.command]


def exit_on_signals() -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: sys.exit(128 + number))


def relay(options: Options, workspace: str | None, remote: bool) -> int:
    from warden.acp import sessions

    exit_on_signals()
    mount.handle_stops()  # Sessions start in other threads, which cannot.
    workspace = workspace and real_path(workspace)
    return sessions.serve(options, workspace, None if remote else again(options, workspace))
