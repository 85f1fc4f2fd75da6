"""`warden agent exec`, which runs inside the sandbox."""

import os
import sys

import click

from warden.base.errors import WardenError
from warden.base.messages import printable
from warden.proxy.control import call


class Unsuccessful(WardenError):
    exit_code = 1


@click.command("exec")
@click.option("--profile", required=True, metavar="NAME", help="A name under agent.secret_exec.profiles.")
def command(profile: str) -> None:
    """From inside a session: print the answer to a fixed request that Warden makes with a credential.

    The policy fixes the URL and the credential. Exits 1 unless the server answers with a 2xx status.

    \b
    Example:
      warden agent exec --profile whoami
    """
    status, _, body = call("/exec", os.fsencode(profile)).partition(b"\n")
    if sys.stdout.isatty():
        body = printable(body.decode(errors="replace"), keep="\n\t").encode()
    sys.stdout.buffer.write(body)
    sys.stdout.flush()
    if not status.startswith(b"2"):
        hint = "redirects are not followed" if status.startswith(b"3") else ""
        raise Unsuccessful(f"the server answered {status.decode()}", hint)
