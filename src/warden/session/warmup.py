"""While an agent boots, Warden is idle: it then loads what the agent's first moves would wait for."""

import contextlib
import threading
from collections.abc import Callable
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
    "warden.changes.recording.undo_recorder",
)
_DELAY = 0.05  # Seconds. A program that only prints its version has ended by then, and no agent has booted.
_LEARNING_DELAY = 0.01  # A program that has ended by then, with no file opened, never needed the search.


def learn_soon(redactor: Redactor) -> threading.Timer:
    """Start the search of the project for secrets, unless a read or a change has to wait for it first."""
    return _after(_LEARNING_DELAY, redactor.start_learning)


def begin(redactor: Redactor, network: Network) -> None:
    def load() -> None:
        with contextlib.suppress(OSError, WardenError):  # Whoever needs it will fail too, and say why.
            redactor.prepare()
            for name in _MODULES:
                import_module(name)
            network.warm_up()

    _after(_DELAY, load)


def _after(seconds: float, job: Callable[[], None]) -> threading.Timer:
    timer = threading.Timer(seconds, job)
    timer.name, timer.daemon = "warm-up", True
    timer.start()
    return timer
