"""The command line. Each public module here is the command of its name, and is imported only when run."""

import os
import sys

from warden.errors import WardenError
from warden.messages import say


def command_names() -> list[str]:
    files = os.listdir(os.path.dirname(__file__))
    return sorted(name[:-3] for name in files if name.endswith(".py") and not name.startswith("_"))


def main() -> None:
    from warden.cli._root import dispatch

    try:
        sys.exit(dispatch(sys.argv[1:]))
    except WardenError as error:
        say(error.message, error.hint)
        sys.exit(error.exit_code)
