"""While an agent boots, Warden is idle: it then loads what the agent's first moves would wait for."""

import contextlib
import threading
from importlib import import_module

from warden.base.errors import WardenError
from warden.brokers.network import Network
from warden.redact.redactor import Redactor

# In the order in which agents need them.
_MODULES = (
    "warden.fuse.operations",
    "warden.fuse.git.checkout",
    "warden.proxy.connection",
    "warden.proxy.dial",
    "encodings.idna",
    "warden.changes.undo_recorder",
)
_DELAY = 0.05  # Seconds. A program that only prints its version has ended by then, and no agent has booted.


def begin(redactor: Redactor, network: Network) -> None:
    def load() -> None:
        with contextlib.suppress(OSError, WardenError):  # Whoever needs it will fail too, and say why.
            redactor.prepare()
            for name in _MODULES:
                import_module(name)
            network.warm_up()

    timer = threading.Timer(_DELAY, load)
    timer.name, timer.daemon = "warm-up", True
    timer.start()
