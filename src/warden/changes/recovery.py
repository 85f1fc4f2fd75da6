"""Recovery from a Warden that was killed or lost its power, and from a project's move.

Every command starts here, so the rest is imported on need.
"""

import os

from warden.base.files import remove_leftovers
from warden.changes.layout import identity_of, journal_folder, owner_link, read_link, unconcluded_folder


def follow(project: str, *, starting: bool = False) -> None:
    """If the folder was at another path before, bring its state here. `starting` is for a session's sake."""
    if read_link(owner_link(project)) != identity_of(project):
        from warden.changes import places

        places.settle(project, starting=starting)


def recover(project: str, *, followed: bool = False) -> None:
    """Complete or roll back an apply or undo that was cut short, and conclude live sessions that were.

    A session has `followed` its project already: its plan knows a scratch folder, which must leave no note.
    """
    remove_leftovers()
    if not followed:
        follow(project)
    if os.path.lexists(journal_folder(project)):
        from warden.changes import journal, store

        with store.locked(project):  # If its owner is alive, this waits and then finds nothing.
            journal.resume(project)
    if os.path.isdir(unconcluded_folder(project)) and os.listdir(unconcluded_folder(project)):
        from warden.changes.recording.conclusion import conclude_killed

        conclude_killed(project)
