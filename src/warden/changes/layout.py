"""Where the work of a project's sessions is noted. Every command looks there, so this imports little."""

import os

from warden.base.folders import project_state


def sessions_folder(project: str) -> str:
    return os.path.join(project_state(project), "sessions")


def journal_folder(project: str) -> str:
    return os.path.join(project_state(project), "journal")


def unconcluded_folder(project: str) -> str:
    """Has an entry for each live session whose changes are not in the audit log yet."""
    return os.path.join(project_state(project), "unconcluded")
