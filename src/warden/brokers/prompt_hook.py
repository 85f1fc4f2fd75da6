"""Has an agent run `warden hook prompt` at each prompt, through a hook in its managed settings.

It guards nothing. Where it cannot be added, the session goes on, with checkpoints at pauses alone.
"""

import contextlib
from collections.abc import Sequence

import msgspec

from warden.base import folders
from warden.brokers.broker import Provision
from warden.brokers.managed_settings import ManagedSettings
from warden.profiles.model import PromptHook
from warden.sandbox.description import RUN, Mount

# An agent reports a hook that leaves a long prompt unread, and adds what one prints to the prompt.
_COMMAND = f"{RUN}/bin/warden hook prompt >/dev/null 2>&1; cat >/dev/null"


def provide(hook: PromptHook, settings: ManagedSettings, existing: Sequence[Mount]) -> Provision:
    """`existing` is what the sandbox holds already."""
    handler = {"type": "command", "command": _COMMAND, "timeout": 10}
    data = msgspec.json.encode({"hooks": {hook.event: [{"hooks": [handler]}]}})
    path = f"{hook.folder}/{hook.file}"
    if not any(folders.within(path, mount.target) for mount in existing):
        return Provision(mounts=(Mount("file", "", path, data=data),))
    if settings.has(hook.folder) and not settings.has_file(path):
        with contextlib.suppress(OSError):
            return Provision(mounts=(settings.add(hook.folder, hook.file, data),))
    return Provision()
