"""Chooses how a run's edits reach the project: live, from an overlay, or from a copy."""

import os
import sys

from msgspec.structs import replace

from warden.base import folders
from warden.base.messages import say
from warden.base.programs import spawn
from warden.changes.recovery import recover
from warden.fuse import mount
from warden.plan.options import Backend, Options
from warden.sandbox import bubblewrap
from warden.sandbox.system import system_program
from warden.session.session import Session


def run(options: Options) -> int:
    """`warden PROGRAM`: live, unless the policy, the kind of program or the machine calls for staging."""
    session = Session(options)
    recover(session.project)
    review = session.policies.merged.agent.redaction.apply == "review"
    install = _is_install(session)
    if mount.available() and not review and not (install and has_overlay()):
        with session:
            return session.run()
    from warden.workspace.staged import Staging

    if not mount.available() and not review and not install:
        from warden.sandbox.diagnosis import fuse_fault

        fault = fuse_fault() if sys.platform == "linux" else None
        why = [fault.message, fault.hint] if fault else []
        say("FUSE is not available here, so the edits are staged: they wait for your review", *why)
    staging = Staging(options, session=session)
    staging.reviewed = review or not install
    with staging:
        code = staging.attend()
        return staging.finish(code) if staging.reviewed else staging.finish_install(code)


def _is_install(session: Session) -> bool:
    """A tool that is fetched and then run, as by npx, may be a server that must see the user's edits."""
    runs = {"exec", "x", "dlx", "tool"}.intersection(session.options.command[1:2])
    return session.context.installing and "*" not in session.profile.installs and not runs


def staged(options: Options) -> Options:
    backend: Backend = (
        "overlay" if options.backend != "copy" and mount.available() and has_overlay() else "copy"
    )
    return replace(options, backend=backend)


def has_overlay() -> bool:
    """Whether an overlay can keep its writes in Warden's folder: not on NFS, say. A yes is remembered."""
    if sys.platform != "linux" or not bubblewrap.supports_overlay():
        return False
    state = folders.private(folders.state())
    proof = f"{state}/overlay-{os.uname().release}-{os.stat(state).st_dev}"
    if os.path.exists(proof):
        return True
    from warden.changes.tree import remove_tree

    trial = f"{state}/trial-{os.urandom(8).hex()}"
    lower, upper, work = (folders.private(f"{trial}/{name}") for name in ("lower", "upper", "work"))
    os.mkdir(f"{lower}/folder")
    command = [system_program("bwrap"), "--unshare-user", "--ro-bind", "/", "/", "--overlay-src", lower]
    command += [
        "--overlay",
        upper,
        work,
        lower,
        "/bin/sh",
        "-c",
        'rmdir "$0" && mkdir "$0"',
        f"{lower}/folder",
    ]
    try:
        works = os.waitpid(spawn(command, {"PATH": os.defpath}, {}), 0)[1] == 0
    finally:
        remove_tree(trial)
    if works:
        open(proof, "w").close()
    return works
