"""What every command does first, so it imports next to nothing."""

import os

from warden.base.folders import project_state


def journal_folder(project: str) -> str:
    return os.path.join(project_state(project), "journal")


def unconcluded_folder(project: str) -> str:
    """Has an entry for each live session whose changes are not in the audit log yet."""
    return os.path.join(project_state(project), "unconcluded")


def recover(project: str) -> None:
    """Complete or roll back an apply or undo that was cut short, and conclude live sessions that were."""
    if os.path.lexists(journal_folder(project)):
        from warden.changes import journal, store

        with store.locked(project):  # If its owner is alive, this waits and then finds nothing.
            journal.resume(project)
    if os.path.isdir(unconcluded_folder(project)) and os.listdir(unconcluded_folder(project)):
        from warden.changes.undo_recorder import conclude_killed

        conclude_killed(project)
