"""`warden run`: drive an agent until a contract passes."""

import json
import os

import click

from warden.base.messages import say
from warden.cli import _contract
from warden.contract import agent as agents
from warden.contract import governed_run, loop, report
from warden.contract.load import load_contract
from warden.contract.model import ContractError
from warden.contract.target import Place, checked_folder
from warden.plan.options import Options

_POSITIVE = click.FloatRange(0, governed_run.NO_LIMIT, min_open=True)


class _Run(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args and not any(word.startswith("--agent") for word in args[: args.index("--")]):
            raise ContractError(
                "`warden run` drives an agent to a contract, and takes no command after --",
                "behind an editor: warden acp -- COMMAND\nin a terminal: warden -- COMMAND",
            )
        return super().parse_args(ctx, args)


@click.command("run", cls=_Run)
@_contract.contract
@_contract.folder
@click.option("--task", required=True, metavar="TEXT", help="What the agent is to do.")
@click.option(
    "--agent",
    required=True,
    metavar="CMD",
    help="The agent. It gets the prompt on standard input, or as {prompt}.",
)
@click.option("--agent-json", is_flag=True, help="Read its result, error flag and cost from JSON output.")
@click.option(
    "--max-iters", type=click.IntRange(1), default=3, metavar="N", help="The most rounds. Default: 3."
)
@click.option("--max-cost", type=_POSITIVE, metavar="USD", help="Start no round once this is spent.")
@click.option("--max-time", type=_POSITIVE, metavar="SECONDS", help="End the agent after this long in all.")
@click.option("--review", is_flag=True, help="Stage the work, and offer it once it is accepted.")
@click.option("--json", "as_json", is_flag=True, help="Print the rounds and the stop reason as JSON.")
@click.option("--policy", metavar="FILE", help="Also apply this policy.")
@click.option("--profile", metavar="NAME", help="Treat the agent as this program.")
@click.option("--read", metavar="DIR", multiple=True, help="Let the agent and the checks read this folder.")
@click.option("--allow-host", metavar="HOST[:PORT]", multiple=True, help="Let them reach this host.")
@_contract.no_sandbox
def command(
    file: str | None,
    folder: str,
    task: str,
    agent: str,
    agent_json: bool,
    max_iters: int,
    max_cost: float | None,
    max_time: float | None,
    review: bool,
    as_json: bool,
    policy: str | None,
    profile: str | None,
    read: tuple[str, ...],
    allow_host: tuple[str, ...],
    no_sandbox: bool,
) -> None:
    """Run a guarded agent until the contract passes.

    Each retry is told what failed. Exits with 0 if the work is accepted, 1 if not, and 2 for a bad contract.

    \b
    Examples:
      warden run --task "Make the tests pass" --agent 'codex exec {prompt}'
      warden run -d shop --task "Add a discount" --agent 'claude -p --output-format json' --agent-json
    """
    if max_cost and not agent_json:
        raise click.UsageError("--max-cost needs --agent-json, which reads the cost")
    contract = load_contract(_contract.contract_path(file, folder))
    workdir = checked_folder(folder)
    options = Options(
        command=agents.words(agent),
        cwd=workdir,
        profile=profile,
        policy=policy and os.path.abspath(policy),
        read=tuple(map(os.path.abspath, read)),
        allow_hosts=allow_host,
    )

    def tell(result: loop.Run) -> None:
        click.echo(
            json.dumps(result.to_dict(), indent=2) if as_json else "\n".join(report.lines(result.verdict))
        )
        say(f"stopped ({result.reason}): {result.why}")

    place = Place(contract, workdir, not no_sandbox, options)
    budget = loop.Budget(max_iters, max_cost, max_time)
    raise SystemExit(
        governed_run.run(place, options, task, budget, as_json=agent_json, review=review, tell=tell)
    )
