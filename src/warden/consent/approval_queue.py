"""Open questions, where `warden approve` finds them: in Warden's state folder, which is absent inside.

Each is a JSON file beside a FIFO that takes the answer. A FIFO with no reader cannot be opened, which
tells an open question from a killed session's, and a waiting approver from none.
"""

import contextlib
import errno
import os
import time
from collections.abc import Iterator

import msgspec

from warden.base import folders, state
from warden.policy.action import Answer, Question


class Pending(msgspec.Struct, kw_only=True):
    version: int = 1
    id: str
    session: str
    project: str
    asked: float
    question: Question


def _path(name: str = "") -> str:
    return os.path.join(folders.state(), "questions", name)


def _listen(name: str) -> int:
    folders.private(_path())
    with contextlib.suppress(FileExistsError):
        os.mkfifo(_path(name), 0o600)
    return os.open(_path(name), os.O_RDONLY | os.O_NONBLOCK)


def _tell(name: str, word: bytes = b"") -> bool:
    """Whether anyone was listening."""
    try:
        with open(os.open(_path(name), os.O_WRONLY | os.O_NONBLOCK), "wb") as fifo:
            fifo.write(word)
    except OSError:
        return False
    return True


def _remove(name: str) -> None:
    for path in (_path(f"{name}.json"), _path(name)):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


class Posted:
    """A question, for as long as it is open."""

    def __init__(self, question: Question, session: str, project: str) -> None:
        self._entry = Pending(
            id=os.urandom(4).hex(), session=session, project=project, asked=time.time(), question=question
        )
        self._answer: Answer | None = None
        self._fifo = -1

    def __enter__(self) -> "Posted":
        from warden.base.messages import printable

        entry, question = self._entry, self._entry.question
        # JSON cannot carry the stray bytes of a file's name.
        question = Question(printable(question.text), printable(question.reason, "\n"), question.answers)
        entry = msgspec.structs.replace(entry, question=question, project=printable(entry.project))
        try:
            self._fifo = _listen(entry.id)
            state.write(_path(f"{entry.id}.json"), entry)
        except OSError as error:  # On a full disk, the session's own terminal can still ask.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        return self

    def answer(self) -> Answer | None:
        if self._answer is None and self._fifo >= 0:
            with contextlib.suppress(BlockingIOError):
                first = os.read(self._fifo, 64).partition(b"\n")[0]
                self._answer = next((a for a in self._entry.question.answers if a.encode() == first), None)
        return self._answer

    def __exit__(self, *_: object) -> None:
        _remove(self._entry.id)
        if self._fifo >= 0:
            os.close(self._fifo)


def approver_waits() -> bool:
    return _tell("approver")


@contextlib.contextmanager
def approving() -> Iterator[None]:
    """While this lasts, a session with no terminal waits for an answer instead of taking no."""
    with open(_listen("approver"), "rb"):
        yield


def is_open(entry: Pending) -> bool:
    return _tell(entry.id)


def answer(entry: Pending, word: Answer) -> bool:
    return _tell(entry.id, f"{word}\n".encode())


def open_questions() -> list[Pending]:
    """The oldest first."""
    found = []
    names = os.listdir(_path()) if os.path.isdir(_path()) else []
    for name in (name[:-5] for name in names if name.endswith(".json")):
        if not _tell(name):
            _remove(name)
            continue
        with contextlib.suppress(FileNotFoundError):
            found.append(state.load(_path(f"{name}.json"), Pending, if_damaged="answer in that session"))
    return sorted(found, key=lambda entry: entry.asked)
