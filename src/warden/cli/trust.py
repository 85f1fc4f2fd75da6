"""`warden trust`."""

import sys

import click

from warden.base import folders
from warden.base.errors import WardenError
from warden.base.messages import printable
from warden.base.stored_names import real_path


class NotTrusted(WardenError):
    exit_code = 1


def _echo(text: str) -> None:
    click.echo(printable(text))


@click.command()
@click.argument("folder", required=False, default=".", type=click.Path(exists=True, file_okay=False))
@click.option("--yes", is_flag=True, help="Trust without asking.")
@click.option("--list", "listing", is_flag=True, help="List the trusted folders, and this project's answers.")
@click.option("--revoke", is_flag=True, help="Take back this folder's trust, and every answer kept for it.")
@click.option("--allow", metavar="QUESTION", help="Answer `always` to a question, as a summary spells it.")
@click.option("--forget", metavar="QUESTION", help="Drop one `always` or `never` answer.")
def command(
    folder: str, yes: bool, listing: bool, revoke: bool, allow: str | None, forget: str | None
) -> None:
    """Show what a folder's settings would turn on, and ask whether to trust them.

    Until then only what restricts counts: hooks, plugins, MCP servers and permissive rules stay off.
    Trust is bound to those entries and the scripts that they name, so a change to one asks again.

    \b
    Examples:
      warden trust
      warden trust --yes
      warden trust --allow 'change .envrc'
      warden trust --revoke
    """
    if sum((listing, revoke, allow is not None, forget is not None)) > 1:
        raise click.UsageError("give only one of --list, --revoke, --allow and --forget")
    from warden.config.project import find_project
    from warden.consent import answers

    cwd = real_path(folder)
    project = find_project(cwd)
    if listing:
        return _list(project)
    if folders.within(folders.home(), project):
        raise WardenError("the home folder cannot be trusted as a project", "change to the project's folder")
    if revoke:
        return _revoke(project)
    if allow is not None:
        from warden.policy.consent_key import parse

        if (key := parse(allow)).topic == "unknown":
            raise WardenError("that is not one of Warden's questions", "copy it from the summary of a run")
        answers.store(project, key, True)
        _record(project, allowed=allow)
        return _echo(f"always allowed in {folders.tilde(project)}: {allow}")
    if forget is not None:
        if not answers.forget(project, forget):
            raise WardenError(
                f"no answer is kept for `{forget}`", "`warden trust --list` shows those that are"
            )
        _record(project, forgotten=forget)
        return _echo(f"Warden will ask again: {forget}")
    return _trust(project, cwd, yes)


def _trust(project: str, cwd: str, yes: bool) -> None:
    from warden.config import documents, yaml_files
    from warden.consent import trust_offer
    from warden.policy import schema
    from warden.trust.folder import Trust

    if policy := documents.project_file(project):
        yaml_files.load(policy, schema.Document)
    trust = Trust(project, folders.home(), cwd, profile="*")
    withheld = trust.withheld(everywhere=True)
    offered = [off for off in withheld if off.digests]
    name = folders.tilde(project)
    for heading, items in (
        (f"Trusting {name} would turn on:", offered),
        ("These stay off even in a trusted folder:", [off for off in withheld if not off.digests]),
    ):
        if items:
            _echo(heading)
            for line in trust_offer.lines(items, project):
                _echo(f"  {line}")
    if not offered and trust.digests and trust.contents() <= trust.digests:
        return _echo(f"{name} is trusted, and nothing in it has changed")
    if not offered:
        _echo(f"Nothing in {name} is off. Trust lets git put back its protected files unasked.")
    if not yes:
        if not sys.stdin.isatty():
            raise NotTrusted("not trusted: there is no terminal to ask on", "to trust it: warden trust --yes")
        if not click.confirm("Trust it?", default=False):
            raise NotTrusted("not trusted")
    trust.grant(offered)
    _record(project, granted=trust_offer.names(offered, project) or "its protected files")
    return _echo(f"{name} is trusted")


def _revoke(project: str) -> None:
    from warden.consent import answers
    from warden.trust import store

    folder = store.places(project)[1]
    revoked, dropped = store.revoke(folder), answers.forget(project)
    if revoked or dropped:
        _record(project, revoked=True)
    _echo(f"{folders.tilde(folder)} is {'no longer' if revoked else 'not'} trusted")
    for key in dropped:
        _echo(f"Warden will ask again: {key}")


def _list(project: str) -> None:
    from warden.consent import answers
    from warden.trust import store

    trusted = store.every()
    _echo("Trusted folders:" if trusted else "No folder is trusted.")
    for record in trusted:
        partly = "" if store.GRANTED in record.trusted else " (only changes that you approved)"
        _echo(f"  {folders.tilde(record.folder)}{partly}")
    if kept := answers.stored(project):
        _echo(f"Answers kept for {folders.tilde(project)}:")
    for key, allowed in kept.items():
        _echo(f"  {'always' if allowed else 'never '}  {key}")


def _record(project: str, **fields: object) -> None:
    from warden.consent.trust_offer import log_trust

    log_trust(project, **fields)
