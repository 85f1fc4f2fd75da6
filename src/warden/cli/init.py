"""`warden init`: write a starter contract."""

import os

import click

from warden.base.messages import say
from warden.cli import _contract
from warden.contract import starter
from warden.contract.model import ContractError
from warden.contract.target import checked_folder


@click.command("init")
@_contract.contract
@_contract.folder
def command(file: str | None, folder: str) -> None:
    """Write a starter contract.yaml that fits the project.

    \b
    Examples:
      warden init
      warden init -c login.yaml
    """
    path = file or os.path.normpath(os.path.join(folder, _contract.DEFAULT))
    text = starter.write(checked_folder(folder))
    try:
        with open(path, "x", encoding="utf-8") as output:
            output.write(text)
    except FileExistsError:
        raise ContractError(f"{path} exists already", "to write another: warden init -c FILE") from None
    except OSError as error:
        raise ContractError(f"cannot write {path}: {error.strerror}") from None
    say(f"wrote {path}", "read it, add what your task must achieve, then: warden verify")
