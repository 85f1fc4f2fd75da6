"""What a broker hands back. A broker lets the program use something of the user's without holding it."""

from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from warden.policy.action import Waiver
from warden.proxy.proxy import Handler
from warden.sandbox.description import Mount


class Provision(Struct, frozen=True, kw_only=True):
    mounts: tuple[Mount, ...] = ()
    env: Mapping[str, str | None] = {}  # None unsets a variable.
    git_settings: tuple[tuple[str, str], ...] = ()
    handlers: Mapping[str, Handler] = {}  # By path on the control channel. Their caller is the program.
    waivers: tuple[Waiver, ...] = ()  # For a host that no rule names. They are tried in order.
    on_first_connection: tuple[Callable[[], None], ...] = ()  # Work that a start should not wait for.


def combined(provisions: Iterable[Provision]) -> Provision:
    each = list(provisions)
    return Provision(
        mounts=tuple(mount for one in each for mount in one.mounts),
        env={name: value for one in each for name, value in one.env.items()},
        git_settings=tuple(setting for one in each for setting in one.git_settings),
        handlers={path: handler for one in each for path, handler in one.handlers.items()},
        waivers=tuple(waiver for one in each for waiver in one.waivers),
        on_first_connection=tuple(job for one in each for job in one.on_first_connection),
    )
