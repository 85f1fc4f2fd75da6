import os
import sys

import click

from warden.base.errors import WardenError
from warden.cli import _acp
from warden.plan.options import Options

DEFAULT_ADDRESS = "127.0.0.1:8765"
FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True)
PATH = click.Path(exists=True, resolve_path=True)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--policy", "-p", metavar="FILE", help="A policy file, beside the usual ones.")
@click.option(
    "--workspace", "-w", type=FOLDER, help="Hold every thread to this folder. Default: its own cwd."
)
@click.option("--profile", metavar="NAME", help="The agent's profile. Default: by the program's name.")
@click.option("--read", multiple=True, type=PATH, metavar="DIR", help="Offer this folder for reading.")
@click.option("--write", multiple=True, type=PATH, metavar="DIR", help="Offer this folder for writing.")
@click.option("--allow-host", multiple=True, metavar="HOST[:PORT]", help="Let the agent reach this host.")
@click.option("--debug", is_flag=True, help="Log more.")
@click.option(
    "--listen",
    is_flag=False,
    flag_value=DEFAULT_ADDRESS,
    metavar="[[HOST:]PORT]",
    help=f"Serve over WebSocket, an agent for each connection. Default: {DEFAULT_ADDRESS}.",
)
@click.option("--allow-origin", multiple=True, metavar="ORIGIN", help="Let a page from this origin connect.")
@click.option("--tls-cert", type=PATH, metavar="FILE", help="The listener's certificate, in PEM.")
@click.option("--tls-key", type=PATH, metavar="FILE", help="Its key, if that is not in the same file.")
@click.option("--connect", metavar="URL", help="Be a stdio agent for a listener elsewhere.")
@click.option("--remote", is_flag=True, hidden=True)  # Given by the listener to each connection's relay.
@click.argument("agent", nargs=-1, type=click.UNPROCESSED)
def command(
    policy: str | None,
    workspace: str | None,
    profile: str | None,
    read: tuple[str, ...],
    write: tuple[str, ...],
    allow_host: tuple[str, ...],
    debug: bool,
    listen: str | None,
    allow_origin: tuple[str, ...],
    tls_cert: str | None,
    tls_key: str | None,
    connect: str | None,
    remote: bool,
    agent: tuple[str, ...],
) -> None:
    """Stand between an editor and an Agent Client Protocol agent, and run the agent in the sandbox.

    \b
    Examples:
      warden acp -- claude-agent-acp
      warden acp --policy team.yaml --workspace ~/shop -- gemini --acp
      warden acp --listen -- opencode acp
      warden acp --connect ws://127.0.0.1:8765/acp
    """
    options = Options(
        command=list(agent),
        profile=profile,
        policy=policy,
        read=read,
        write=write,
        allow_hosts=allow_host,
        debug=debug,
    )
    if listen is None and (allow_origin or tls_cert or tls_key):
        raise WardenError("--allow-origin, --tls-cert and --tls-key go with --listen")
    if connect and (options != Options() or workspace or listen):
        raise WardenError("--connect takes nothing else", "the listener chooses the agent and the policy")
    if not connect and not agent:
        raise WardenError("name the agent to run", "for example: warden acp -- claude-agent-acp")
    if not connect and listen is None:
        sys.exit(_acp.relay(options, workspace, remote))

    from warden.acp import remote as transport

    _acp.exit_on_signals()
    if connect:
        transport.connect(connect, 0, os.dup(1))
    else:
        relay = _acp.again(options, workspace, "--remote")
        transport.listen(listen or DEFAULT_ADDRESS, relay, allow_origin, tls_cert, tls_key)
