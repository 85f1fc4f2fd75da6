"""The rules for symlinks and special files. Whoever opens one later, unguarded, goes where it leads."""

import os

from warden.base.folders import tilde, within
from warden.policy.gitfiles import refuses_link
from warden.redact.model import Refused
from warden.redact.redactor import Redactor
from warden.writes.model import Entry, FileChange, Look, kind_of

_MOST_HOPS = 40  # As in Linux. A loop leads nowhere.


def on_disk(path: str) -> Entry | None:
    """What is at a path now."""
    try:
        kind = kind_of(os.lstat(path).st_mode)
        return Entry(kind=kind, target=os.readlink(path) if kind == "link" else "")
    except OSError:
        return None


def after_rename(old: str, new: str) -> Look:
    """The disk as it will be once `old` has been renamed."""

    def look(path: str) -> Entry | None:
        if within(path, new):
            return on_disk(old + path[len(new) :])
        return None if within(path, old) else on_disk(path)

    return look


def route(link: str, target: str, look: Look) -> list[str]:
    """Each path that is passed on the way from a symlink to where it leads, which is the last."""
    here, hops = "/" if target.startswith("/") else os.path.dirname(link), 0
    passed, pending = [], target.split("/")[::-1]
    while pending and hops <= _MOST_HOPS:
        name = pending.pop()
        if name == "..":
            here = os.path.dirname(here)
        elif name not in ("", "."):
            passed.append(path := os.path.join(here, name))
            entry = look(path)
            if entry is not None and entry.kind == "link":
                here, hops = "/" if entry.target.startswith("/") else here, hops + 1
                pending += entry.target.split("/")[::-1]
            else:
                here = path
    return [*passed, here]


def require_not_gits(path: str, git_folders: tuple[str, ...]) -> None:
    """The user's git writes through whatever stands in its folder."""
    if refuses_link(path, git_folders):
        raise Refused(f"{tilde(path)} is git's own: no link or other folder may take its place")


def require_not_in_home(change: FileChange) -> None:
    """When the program next runs unguarded, it would follow a link left in its own folder."""
    if change.place in ("home", "login"):
        raise Refused(f"{tilde(change.path)} is in your real home, so it cannot be a link or a special file")


def require_hidden_target(path: str, target: str, redactor: Redactor, landed: Look) -> None:
    """The user's next edit of a protected name goes wherever a link by that name leads."""
    rule = redactor.rule(path)
    if rule is None:
        return
    named = os.path.normpath(os.path.join(os.path.dirname(path), target))
    # A link on the way that has no such name could be turned elsewhere later.
    steps = [named, route(path, target, landed)[-1]]
    if "/" in target and not rule.declared:  # So could a folder, and then the file's own name must do.
        steps.append("/" + os.path.basename(named))
    for step in map(redactor.rule, steps):
        if step is None or step.format != rule.format:
            raise Refused(f"{tilde(path)} cannot be a link to a file whose values are not hidden")


def require_not_into_packages(path: str, target: str, redactor: Redactor, landed: Look) -> None:
    """What the user later saves through such a link would count as a package's, and show.

    A link in `bin` is how a package's command is installed, and one that leaves the project for a file is
    how a virtual environment finds its interpreter.
    """
    if redactor.is_installed(f"{path}/"):
        return
    *passed, end = route(path, target, landed)
    # A link among packages may be turned anywhere later, so passing one is as good as ending there.
    hops = [step for step in passed if (entry := landed(step)) is not None and entry.kind == "link"]
    among = [step for step in (*hops, end) if redactor.is_installed(f"{step}/")]
    if not among:
        return
    found = landed(end)
    is_command = os.path.basename(os.path.dirname(path)) in ("bin", ".bin")
    if found is None or found.kind == "file":
        is_outside = found is not None and not any(within(step, redactor.project) for step in among)
        if is_command or is_outside:
            return
    raise Refused(
        f"{tilde(path)} cannot be a link into installed packages, where a secret that you save is not hidden",
        "copy the files instead, or make the link outside Warden",
    )


def require_no_lender(path: str, target: str, redactor: Redactor, landed: Look) -> None:
    """A link that lends its protected name to another file is all that hides that file's values."""
    rule = redactor.rule(path)
    if rule is None:
        return
    leads_to = route(path, target, on_disk)[-1]
    name, stays = os.path.basename(leads_to), landed(leads_to)
    if stays is None or stays.kind != "file" or name == os.path.basename(path):
        return
    own = redactor.rule("/" + name)
    if own is None or own.format != rule.format:
        raise Refused(
            f"{tilde(path)} is the link that keeps {tilde(leads_to)} hidden",
            "make this change outside Warden",
        )
