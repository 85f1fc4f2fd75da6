"""Puts Warden's shims for ssh, gh, docker and git's credential helper on the program's PATH."""

from collections.abc import Sequence

from warden.base import folders
from warden.base.errors import WardenError
from warden.base.small_files import read_or_empty
from warden.brokers.broker import Provision
from warden.proxy.proxy import Proxy
from warden.sandbox import installation
from warden.sandbox.description import RUN, Mount

NO_DOCKER = "Docker's socket is root on this machine, so it is never passed in"
_DOCKER_HINT = (
    "start the service in another terminal, outside Warden: docker compose up -d\n"
    "a port that .env or a compose file names is then offered when it is tried\n"
    "for any other: warden --allow-host localhost:PORT -- COMMAND"
)
_PROGRAM = "warden-connect"  # Every shim is a link to it.
_SSH_FILE = "/etc/ssh/ssh_config"
_SSH_SETTINGS = (
    f"Host *\n  ProxyCommand {RUN}/bin/{_PROGRAM} '%h' %p\n  GlobalKnownHostsFile {RUN}/known_hosts\n"
)


def link(name: str) -> Mount:
    return Mount("link", _PROGRAM, f"{RUN}/bin/{name}")


def provide(search: str, existing: Sequence[Mount], proxy: Proxy) -> Provision:
    """`search` is the user's PATH, and `existing` what the sandbox holds already."""

    def refuse_docker(_: bytes) -> bytes:
        proxy.note_once("docker", NO_DOCKER, hint=_DOCKER_HINT)
        raise WardenError(NO_DOCKER, _DOCKER_HINT)

    installed = [name for name in ("ssh", "gh", "docker-compose") if installation.which(name, search, "/")]
    mounts = [
        installation.own_command(_PROGRAM, "from warden.proxy.shims import main; main()", '"$0" '),
        *map(link, ("docker", "warden-mcp", "git-credential-warden", *installed)),
    ]
    if not any(folders.within(_SSH_FILE, mount.target) for mount in existing):
        mounts.append(Mount("file", "", _SSH_FILE, data=_SSH_SETTINGS.encode()))
    if known := read_or_empty("/etc/ssh/ssh_known_hosts"):
        mounts.append(Mount("file", "", f"{RUN}/known_hosts", data=known))
    return Provision(mounts=tuple(mounts), handlers={"/docker": refuse_docker})
