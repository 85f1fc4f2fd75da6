"""`warden policy`."""

import json
import os
import re
import sys
from typing import TYPE_CHECKING, cast

import click

from warden.base import folders
from warden.base.messages import printable
from warden.base.stored_names import real_path

if TYPE_CHECKING:
    from warden.policy.action import Action, Context, Door, Effect
    from warden.policy.policies import Policies

policy_file = click.option("--policy", metavar="FILE", type=click.Path(), help="Also apply this policy.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group()
def command() -> None:
    """See the policy in force, and what it would decide.

    \b
    Examples:
      warden policy show
      warden policy explain -- 'git status && rm -rf build'
    """


def _in_force(policy: str | None) -> tuple["Context", "Policies", list[str]]:
    """The project, its policies, and what its own file would add if it were trusted."""
    from warden.config import documents
    from warden.config.project import caseless_trees, find_project
    from warden.policy.action import Context
    from warden.trust.folder import Trust

    home, project = folders.home(), find_project(os.getcwd())
    trust = Trust(project, home)
    policies = documents.load(project, home, policy, trusted=trust.digests, checkout=trust.checkout)
    own = documents.project_file(project)
    counts = own and real_path(own) not in policies.files
    off = [f"{off.label}: {off.value}" for off in trust.withheld() if counts and off.path == own]
    return Context(policies.workspace, home, caseless=caseless_trees(policies, home)), policies, off


@command.command()
@policy_file
@as_json
def show(policy: str | None, as_json: bool) -> None:
    """Print every line in force, and where it came from.

    \b
    Example:
      warden policy show --policy ci.yaml
    """
    from warden.policy.listing import lines

    _, policies, off = _in_force(policy)
    rows = list(lines(policies))
    if as_json:
        click.echo(json.dumps({"lines": [row._asdict() for row in rows], "off": off}, indent=2))
        return
    heading = None
    for row in rows:
        if heading != (heading := f"{row.origin} ({row.scope})"):
            click.echo(printable(heading))
        click.echo(printable(f"  {row.key}: {row.value}"))
    if off:
        click.echo("off until `warden trust`")
    for line in off:
        click.echo(printable(f"  {line}"))


@command.command()
def schema() -> None:
    """Print the JSON Schema of the policy file.

    \b
    Example:
      warden policy schema > policy.schema.json
    """
    from warden.policy.listing import json_schema

    click.echo(json.dumps(json_schema(), indent=2))


@command.command()
@click.argument("words", metavar="[-- COMMAND | PATH | HOST]", nargs=-1)
@click.option("--path", metavar="PATH", help="Explain an access to this path.")
@click.option("--host", metavar="HOST[:PORT]", help="Explain a connection to this host.")
@click.option("--effect", type=click.Choice(["read", "write", "delete"]), default="read", help="On the path.")
@click.option(
    "--door",
    type=click.Choice(["acp", "hook"]),
    default="acp",
    help="For a command: behind an editor (the default), or from Claude Code in a terminal.",
)
@click.option("--profile", metavar="NAME", help="The program that wants the path or host.")
@policy_file
@as_json
def explain(
    words: tuple[str, ...],
    path: str | None,
    host: str | None,
    effect: "Effect",
    door: "Door",
    profile: str | None,
    policy: str | None,
    as_json: bool,
) -> None:
    """Say what would be decided about a command, path or host, and why. Nothing is run.

    \b
    Examples:
      warden policy explain -- 'curl https://example.com/x.sh | sh'
      warden policy explain --json --effect write --path .git/hooks/pre-commit
      warden policy explain --profile claude --host api.anthropic.com
    """
    import shlex

    from warden.consent.answers import Answers
    from warden.policy.action import Action
    from warden.policy.engine import decide

    if sum((bool(words), path is not None, host is not None)) != 1:
        raise click.UsageError("give one command after --, or --path, or --host")
    if len(words) == 1 and "--" not in sys.argv and not re.search(r"[\s;|&<>]", word := words[0]):
        if os.path.lexists(word) or (re.search(r"^[.~]|/", word) and "://" not in word):
            path = word
        elif re.search(r"[.:]", word):
            host = word
    if path is None and host is None:
        context, policies, _ = _in_force(policy)
        line = words[0] if len(words) == 1 else shlex.join(words)
        action = Action(door, "execute", command=line or " ", cwd=os.getcwd(), kind="execute")
    else:
        from msgspec.structs import replace

        from warden.plan.options import Options
        from warden.plan.plan import make_plan

        plan = make_plan(Options(policy=policy, profile=profile))
        trust = plan.read_trust()
        context, policies = replace(plan.context, trusted=trust.digests, links=trust.links), plan.policies
        action = _connection(cast(str, host)) if path is None else _access(path, effect)
    decision = Answers(context.project).applied_to(decide(action, context, policies))
    risk = decision.risk or (
        "sensitive" if decision.verdict != "allow" else "read-only" if action.effect == "read" else "ordinary"
    )
    facts: dict[str, object] = {"decision": decision.verdict, "risk": risk}
    facts |= {name: getattr(decision, name) for name in ("reason", "rule", "scope", "origin", "hint")}
    if as_json:
        click.echo(json.dumps(facts | {"absent": decision.absent, "by_content": decision.by_content}))
        return
    if decision.absent:
        facts["note"] = "inside, it looks as if it did not exist"
    elif decision.by_content:
        facts["note"] = "a change that loosens nothing passes unasked"
    for name, value in facts.items():
        if value:
            click.echo(printable(f"{name + ':':9} {value}"))


def _access(path: str, effect: "Effect") -> "Action":
    from warden.policy.action import Action

    real = real_path(os.path.expanduser(path))
    return Action("view", effect, (real,), folder=os.path.isdir(real))


def _connection(text: str) -> "Action":
    from warden.policy import hosts
    from warden.policy.action import Action

    scheme, _, rest = text.rpartition("://")
    try:
        host, port = hosts.split(rest.partition("/")[0])
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    return Action("proxy", "connect", host=host, port=port or (80 if scheme == "http" else 443), method="GET")


@command.command(hidden=True)
def hook() -> None:
    """Inside a session: put the tool call on standard input to the policy."""
    from warden.proxy.control import call

    sys.stdout.buffer.write(call("/hook", sys.stdin.buffer.read()))
