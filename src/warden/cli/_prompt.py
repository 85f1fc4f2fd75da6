"""`warden hook prompt`. An agent may take a hook's output for context and its failure for a veto."""

import contextlib

from warden.base.errors import WardenError
from warden.proxy import control
from warden.sandbox.description import is_inside

_PATIENCE = 5  # Seconds.


def note_prompt() -> None:
    """Tell the session around this process, if there is one, that the user has given a prompt."""
    if is_inside():
        with contextlib.suppress(WardenError):
            control.call("/prompt", timeout=_PATIENCE)
