"""While an agent boots, Warden is idle: it then loads what the agent's first moves would wait for."""

import contextlib
import threading
from importlib import import_module
from typing import TYPE_CHECKING

from warden.base.errors import WardenError

if TYPE_CHECKING:
    from warden.session.session import Session

# In the order in which agents need them.
_MODULES = ("warden.fuse.git.checkout", "warden.proxy.connection", "warden.proxy.dial", "encodings.idna")


def begin(session: "Session") -> None:
    def load() -> None:
        with contextlib.suppress(OSError, WardenError):  # Whoever needs it will fail too, and say why.
            session.redactor.prepare()
            for name in _MODULES:
                import_module(name)
            session.network.prepare()

    if session.profile.hosts and hasattr(session, "view"):
        threading.Thread(target=load, name="warm-up", daemon=True).start()
