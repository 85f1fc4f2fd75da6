"""The one place that chooses how a run's edits reach the project: live, from an overlay, or from a copy."""

import contextlib
import os
import sys

from warden.base import folders
from warden.base.messages import say
from warden.base.programs import spawn
from warden.fuse import mount
from warden.plan.plan import Plan
from warden.sandbox import bubblewrap
from warden.sandbox.system import system_program
from warden.workspace.live import Live
from warden.workspace.workspace import Mode, Site, Workspace


def choose(plan: Plan) -> Mode:
    """Live, unless the user, the policy, the kind of program or the machine calls for staging."""
    options, has_fuse = plan.options, mount.available()
    review = options.review or plan.policies.merged.agent.redaction.apply == "review"
    install = not review and _is_install(plan)
    if has_fuse and not review and not (install and has_overlay()):
        return Mode(backend="live", reviewed=False)
    if not (has_fuse or review or install or options.transient):
        from warden.sandbox.diagnosis import fuse_fault

        fault = fuse_fault() if sys.platform == "linux" else None
        why = [fault.message, fault.hint] if fault else []
        say("FUSE is not available here, so the edits are staged: they wait for your review", *why)
    overlay = has_fuse and not options.copy and has_overlay()
    return Mode(backend="overlay" if overlay else "copy", reviewed=not install)


def open_workspace(site: Site, mode: Mode, cleanup: contextlib.ExitStack) -> Workspace:
    if mode.backend == "live":
        return Live(site, cleanup)
    from warden.workspace.staged import Staged

    return Staged(site, mode, cleanup)


def _is_install(plan: Plan) -> bool:
    """A tool that is fetched and then run, as by npx, may be a server that must see the user's edits."""
    runs = plan.options.editor or any(word in plan.profile.runs for word in plan.options.command[1:2])
    return plan.context.installing and "*" not in plan.profile.installs and not runs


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
