"""A session's record: the little that is needed to list it. `store` keeps it on disk."""

import os
import time
from typing import Literal

import msgspec
from msgspec import Struct

from warden.config.project import find_project

Mode = Literal["live", "overlay", "copy"]


class Record(Struct, kw_only=True):
    version: int = 1
    id: str
    project: str  # Whose list of sessions it is in.
    root: str  # What its paths are relative to: the project, or a policy's workspace.
    mode: Mode
    program: str
    started: float = msgspec.field(default_factory=time.time)
    started_in: str = ""
    policy: str = ""
    profile: str = ""
    state: Literal["open", "staged", "applied", "live", "undone"] = "open"
    exit_code: int | None = None
    verdict: list[str] = []
    hidden: list[str] = []  # Files whose secrets the session knew, and so hid in other files too.
    transient: bool = False  # A check's workspace: never listed, and removed if it is left behind.
    staged: int = 0
    landed: int = 0


def new_record(
    session_id: str, root: str, mode: Mode, command: list[str], policy: str, profile: str
) -> Record:
    return Record(
        id=session_id,
        project=find_project(root),  # A workspace's sessions are listed with its repository.
        root=root,
        mode=mode,
        program=os.path.basename(command[0]) if command else "",  # The arguments may hold a prompt or a key.
        started_in=os.getcwd(),
        policy=policy and os.path.abspath(policy),
        profile=profile,
    )
