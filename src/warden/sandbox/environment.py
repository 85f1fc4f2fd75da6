"""The variables that a program starts with. Masking the secret ones is the redactor's job."""

from collections.abc import Iterable, Mapping, Sequence

from warden.base import folders
from warden.profiles import Key
from warden.sandbox.description import RUN
from warden.sandbox.system import runtime_folder

DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"

# These name sockets and folders that are absent or read-only inside. Left set, they make tools fail or hang.
OUTSIDE_ONLY = (
    *("SSH_AUTH_SOCK", "SSH_AGENT_PID", "GPG_AGENT_INFO", "GPG_TTY", "DBUS_SESSION_BUS_ADDRESS", "DISPLAY"),
    *("WAYLAND_DISPLAY", "XAUTHORITY", "TMUX", "TMUX_PANE", "STY", "WSL_INTEROP", "VSCODE_IPC_HOOK_CLI"),
    *(
        "VSCODE_GIT_IPC_HANDLE",
        "GIT_ASKPASS",
        "SSH_ASKPASS",
        "OLDPWD",
        "npm_config_cache",
        "NPM_CONFIG_CACHE",
    ),
    *("YARN_CACHE_FOLDER", "BUN_INSTALL_CACHE_DIR", "PIP_CACHE_DIR", "UV_CACHE_DIR", "GOCACHE", "GOMODCACHE"),
)


def inside(
    outer: Mapping[str, str],
    allow: Sequence[str] | None = None,
    always: Iterable[str] = (),
    *,
    keys: Iterable[Key] = (),
) -> dict[str, str]:
    """The environment inside. `allow` holds names or globs, and None lets all pass.

    HOME, those in `always` and the provider's `keys` pass regardless. So does each key's base URL, also when
    the key is in a login file: without it the agent would send a gateway's key to the public provider.
    """
    env = {name: value for name, value in outer.items() if name and name not in OUTSIDE_ONLY}
    if allow is not None:
        from fnmatch import fnmatchcase

        providers = (name for key in keys for name in (key.env, *key.base_url_env))
        wanted = (*allow, *always, *providers)
        env = {name: value for name, value in env.items() if any(fnmatchcase(name, w) for w in wanted)}
    private = {"TMPDIR": "/tmp", "TMP": "/tmp", "TEMP": "/tmp", "XDG_RUNTIME_DIR": runtime_folder()}
    env |= {name: value for name, value in private.items() if name in env}
    # PATH passes too: it is how the program and its interpreter are found.
    return env | {"HOME": folders.home(), "PATH": f"{RUN}/bin:{outer.get('PATH', DEFAULT_PATH)}"}
