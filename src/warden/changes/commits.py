"""Git in a staged session: the program gets a git folder of its own, and its commits land as commits."""

from typing import Any

from warden import git
from warden.changes.store import Record
from warden.sandbox.description import Mount
from warden.view.vault import Vault


def own_names(root: str) -> frozenset[str]:
    """The top-level names whose files are never part of a change set."""
    return frozenset((".warden", ".git") if git.at(root) else (".warden",))


def stage(record: Record, vault: Vault, copy: str | None) -> list[Mount]:
    return []


def pending(record: Record) -> Any:
    return None


def described(commits: Any) -> list[str]:
    return []


def admit(record: Record, commits: Any, vault: Vault) -> None:
    raise NotImplementedError


def move(record: Record, commits: Any, *, forward: bool) -> None:
    raise NotImplementedError
