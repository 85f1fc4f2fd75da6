"""`warden agent`: run a program with its edits staged."""

import os

import click


class _Agent(click.Command):
    """`exec` is the one sub-command. After `--`, it is a program's name like any other."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args[:1] == ["exec"]:
            from warden.cli._exec import command as request

            ctx.exit(request.main(args[1:], f"{ctx.command_path} exec"))
        return super().parse_args(ctx, args)


@click.command("agent", cls=_Agent, context_settings={"allow_interspersed_args": False})
@click.option("--policy", metavar="FILE", help="Also apply this policy.")
@click.option("--contract", metavar="FILE", help="Judge the work by this contract, and show the verdict.")
@click.option("--profile", metavar="NAME", help="Treat the program as this one.")
@click.option("--read", metavar="DIR", multiple=True, help="Let the program read this folder.")
@click.option("--allow-host", metavar="HOST[:PORT]", multiple=True, help="Let the program reach this host.")
@click.option(
    "--publish",
    metavar="PORT",
    multiple=True,
    type=click.IntRange(1, 65535),
    help="Open this port on 127.0.0.1.",
)
@click.option("--copy", is_flag=True, help="Stage in a sanitized copy, not an overlay.")
@click.option("--debug", is_flag=True, help="Show each decision.")
@click.argument("program", metavar="-- COMMAND [ARGS]...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    policy: str | None,
    contract: str | None,
    profile: str | None,
    read: tuple[str, ...],
    allow_host: tuple[str, ...],
    publish: tuple[int, ...],
    copy: bool,
    debug: bool,
    program: tuple[str, ...],
) -> None:
    """Run a program whose edits wait for your review.

    The project is unchanged until you type `apply`.

    \b
    Examples:
      warden agent -- claude
      warden agent --policy policy.yaml -- codex exec "Fix the build"
      warden agent exec --profile whoami      inside: a fixed request with a credential
    """
    from warden.plan.options import Options
    from warden.session.session import open_session, plan_with_trust

    options = Options(
        command=list(program),
        profile=profile,
        policy=policy,
        read=tuple(map(os.path.abspath, read)),
        allow_hosts=allow_host,
        publish=publish,
        debug=debug,
        review=True,
        copy=copy,
    )
    plan, judge = plan_with_trust(options), None
    if contract:
        from warden.contract.target import staged_judge

        plan, judge = staged_judge(contract, plan)
    with open_session(plan) as session:
        code = session.attend()
        code = session.finish(code, judge(session) if judge else None)
    raise SystemExit(code)
