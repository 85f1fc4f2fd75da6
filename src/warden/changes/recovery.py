"""Recovery from a Warden that was killed. Every command starts here, so the rest is imported on need."""

import os

from warden.changes.layout import journal_folder, unconcluded_folder


def recover(project: str) -> None:
    """Complete or roll back an apply or undo that was cut short, and conclude live sessions that were."""
    if os.path.lexists(journal_folder(project)):
        from warden.changes import journal, store

        with store.locked(project):  # If its owner is alive, this waits and then finds nothing.
            journal.resume(project)
    if os.path.isdir(unconcluded_folder(project)) and os.listdir(unconcluded_folder(project)):
        from warden.changes.undo_recorder import conclude_killed

        conclude_killed(project)
