"""The answers `always` and `never`, kept for each project outside it."""

import os

from msgspec import Struct

from warden.base import folders, state


class Answers(Struct):
    version: int = state.VERSION
    answers: dict[str, bool] = {}


def _path(project: str) -> str:
    return os.path.join(folders.project_state(project), "answers.json")


def stored(project: str) -> dict[str, bool]:
    return state.read(_path(project), Answers).answers


def store(project: str, subject: str, allowed: bool) -> None:
    with state.editing(_path(project), Answers) as record:
        record.answers[subject] = allowed


def forget(project: str, subject: str | None = None) -> list[str]:
    """Drop one answer, or all. Gives the subjects that were dropped."""
    dropped = [known for known in stored(project) if subject in (None, known)]
    if dropped:
        with state.editing(_path(project), Answers) as record:
            record.answers = {known: value for known, value in record.answers.items() if known not in dropped}
    return dropped
