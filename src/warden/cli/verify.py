"""`warden verify`: judge a folder by a contract."""

import os

import click

from warden.base.errors import WardenError
from warden.base.folders import within
from warden.base.messages import say
from warden.cli import _contract
from warden.contract import report
from warden.contract.load import load_contract, parse
from warden.contract.model import Contract, ContractError
from warden.contract.target import evaluate


@click.command("verify")
@_contract.contract
@_contract.folder
@click.option("--json", "as_json", is_flag=True, help="Print the verdict as JSON.")
@click.option(
    "--junit", metavar="[FILE]", is_flag=False, flag_value="-", help="Write JUnit XML to FILE, or print it."
)
@click.option("--since", metavar="REF", help="Compare with this git ref, not HEAD.")
@click.option("--base", metavar="REF", help="Like --since, and judge by the contract as REF has it.")
@click.option("--show-held-out", is_flag=True, help="Show the evidence of held-out checks.")
@_contract.no_sandbox
def command(
    file: str | None,
    folder: str,
    as_json: bool,
    junit: str | None,
    since: str | None,
    base: str | None,
    show_held_out: bool,
    no_sandbox: bool,
) -> None:
    """Check the work against a contract.

    Exits with 0 if every required check passes, 1 if not, and 2 for a bad contract.

    \b
    Examples:
      warden verify
      warden verify -c contracts/login.yaml -d ../shop --json
      warden verify --base origin/main --no-sandbox --junit verdict.xml
    """
    if as_json and junit == "-":
        raise click.UsageError("--json and --junit cannot both print: give --junit a file")
    path = _contract.contract_path(file, folder)
    # Which file counts must not depend on what the work has added or deleted.
    places = (
        [file] if file else [os.path.normpath(os.path.join(folder, _contract.DEFAULT)), _contract.DEFAULT]
    )
    contract = next(filter(None, (_as_of(base, place) for place in places)), None) if base else None
    if contract is None:
        if base:
            say(f"{base} has no {path}, so the one in the work tree is used")
        contract = load_contract(path)
    verdict = evaluate(
        contract, folder, sandbox=not no_sandbox, since=since or base, show_held_out=show_held_out
    )
    if junit != "-":
        click.echo(verdict.to_json() if as_json else "\n".join(report.lines(verdict)))
    if junit:
        from warden.contract.junit import write

        try:
            with click.open_file(junit, "w", atomic=junit != "-") as output:
                output.write(write(verdict) + "\n")
        except OSError as error:
            raise ContractError(f"cannot write {junit}: {error.strerror}") from None
    raise SystemExit(0 if verdict.accepted else 1)


def _as_of(ref: str, path: str) -> Contract | None:
    from warden import git
    from warden.contract.commit import Commit, prefix_of

    # From the top, by the path as written: the work may have put a link in the way.
    top = git.top_level(".")
    if not top or not within(os.path.abspath(path), top):
        top = git.top_level(os.path.dirname(path) or ".") or os.getcwd()
    relative = prefix_of(os.path.abspath(path), top)
    try:
        commit = Commit(top, ref)
        data = commit.read(relative) if commit.resolve(relative) else None
    except WardenError as error:
        raise ContractError(error.message, error.hint) from None
    return None if data is None else parse(data, path)
