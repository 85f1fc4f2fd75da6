"""The answers `always` and `never`, kept for each project outside it."""

import os
from typing import Any

import msgspec
from msgspec import Struct

from warden.base import folders, state
from warden.policy import consent_key
from warden.policy.consent_key import ConsentKey


class StoredAnswer(Struct):
    key: ConsentKey
    allowed: bool


class Answers(Struct):
    version: int = 2
    answers: list[StoredAnswer] = []

    @staticmethod
    def upgrade(old: dict[str, Any]) -> dict[str, Any]:
        """Version 1 kept each answer under its sentence."""
        answers = []
        for sentence, allowed in msgspec.convert(old.get("answers", {}), dict[str, bool]).items():
            key = consent_key.parse(sentence)
            answers.append(StoredAnswer(key, allowed))
            if key.topic == "rule":  # The sentence did not say whose rule it was.
                answers.append(StoredAnswer(msgspec.structs.replace(key, topic="project rule"), allowed))
        return {"version": 2, "answers": msgspec.to_builtins(answers)}


def _path(project: str) -> str:
    return os.path.join(folders.project_state(project), "answers.json")


def stored(project: str) -> dict[ConsentKey, bool]:
    return {answer.key: answer.allowed for answer in state.read(_path(project), Answers).answers}


def store(project: str, key: ConsentKey, allowed: bool) -> None:
    with state.editing(_path(project), Answers) as record:
        others = [answer for answer in record.answers if answer.key != key]
        record.answers = [*others, StoredAnswer(key, allowed)]


def forget(project: str, sentence: str | None = None) -> list[ConsentKey]:
    """Drop the answer that is spelled so, or all answers. Returns those that were dropped."""
    dropped = [key for key in stored(project) if sentence in (None, str(key))]
    if dropped:
        with state.editing(_path(project), Answers) as record:
            record.answers = [answer for answer in record.answers if answer.key not in dropped]
    return dropped
