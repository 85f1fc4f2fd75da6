"""The answers `always` and `never`, kept for each project outside it."""

import os
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from warden.base import folders, state
from warden.consent.questions import YES
from warden.policy import consent_key
from warden.policy.action import Answer, Decision
from warden.policy.consent_key import ConsentKey
from warden.policy.wording import forget_hint


class StoredAnswer(Struct):
    key: ConsentKey
    allowed: bool


class AnswersFile(Struct):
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
                answers.append(StoredAnswer(replace(key, topic="project rule"), allowed))
        return {"version": 2, "answers": msgspec.to_builtins(answers)}


def _path(project: str) -> str:
    return os.path.join(folders.project_state(project), "answers.json")


def stored(project: str) -> dict[ConsentKey, bool]:
    return {answer.key: answer.allowed for answer in state.read(_path(project), AnswersFile).answers}


def store(project: str, key: ConsentKey, allowed: bool) -> None:
    with state.editing(_path(project), AnswersFile) as record:
        others = [answer for answer in record.answers if answer.key != key]
        record.answers = [*others, StoredAnswer(key, allowed)]


def forget(project: str, sentence: str | None = None) -> list[ConsentKey]:
    """Drop the answer that is spelled so, or all answers. Returns those that were dropped."""
    dropped = [key for key in stored(project) if sentence in (None, str(key))]
    if dropped:
        with state.editing(_path(project), AnswersFile) as record:
            record.answers = [answer for answer in record.answers if answer.key not in dropped]
    return dropped


class Answers:
    """The answers that hold in one session: those that were kept, and those given since it began."""

    def __init__(self, project: str) -> None:
        self._project = project
        self._allowed = stored(project)
        self._kept = set(self._allowed)

    def get(self, key: ConsentKey) -> bool | None:
        return self._allowed.get(key)

    def allowed_keys(self) -> list[ConsentKey]:
        return [key for key, allowed in self._allowed.copy().items() if allowed]

    def add(self, key: ConsentKey, answer: Answer) -> None:
        """The answer holds for this session even if storing it raises WardenError."""
        self._allowed[key] = answer in YES
        if answer in ("always", "never"):
            store(self._project, key, answer in YES)
            self._kept.add(key)

    def applied_to(self, decision: Decision) -> Decision:
        """The decision as an earlier answer settles it. Only a question can be settled."""
        if decision.verdict != "ask" or decision.by_content or decision.key not in self._allowed:
            return decision
        if self._allowed[decision.key]:
            return answered(decision, "run")
        return answered(decision, "never" if decision.key in self._kept else "no")


def answered(question: Decision, answer: Answer | None) -> Decision:
    """What a question becomes with this answer. None, for no answer at all, refuses."""
    if answer is None:
        return replace(question, verdict="deny")
    if answer in YES:
        return replace(question, verdict="allow", scope="person", hint="")
    hint = forget_hint(question.key) if answer == "never" and question.key else question.hint
    return replace(question, verdict="deny", scope="person", hint=hint)
