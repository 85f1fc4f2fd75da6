"""The options that the contract commands share."""

import os

import click

DEFAULT = "contract.yaml"

contract = click.option("-c", "--contract", "file", metavar="FILE", help=f"The contract. Default: {DEFAULT}.")
folder = click.option(
    "-d", "--dir", "folder", metavar="DIR", default=".", help="The folder to check. Default: this one."
)
no_sandbox = click.option(
    "--no-sandbox", is_flag=True, help="Run the code in place, unguarded: for CI containers and Windows."
)


def contract_path(file: str | None, folder: str) -> str:
    """As given, or else the checked folder's, or else the current folder's."""
    beside = os.path.normpath(os.path.join(folder, DEFAULT))
    return file or (beside if os.path.exists(beside) else DEFAULT)
