"""`warden types`: list the types of check."""

import click
import msgspec

from warden.base.messages import printable, say
from warden.contract import registry
from warden.contract.model import Check, ContractError, Custom


@click.command("types")
def command() -> None:
    """List the types of check, with their keys. Those in brackets are optional.

    \b
    Example:
      warden types
    """
    for name in registry.names():
        try:
            kind = registry.find(name)
        except ContractError as error:
            say(error.message)
            continue
        if kind is None:
            continue
        click.echo(printable(f"{name:16} {kind.summary}".rstrip()))
        fields = [
            field for field in msgspec.structs.fields(kind.keys) if field.name not in Check.__struct_fields__
        ]
        if kind.keys is not Custom:
            fields.sort(key=lambda field: not field.required)
            click.echo(
                f"{'':18} "
                + " ".join(field.name if field.required else f"[{field.name}]" for field in fields)
            )
