"""Someone who answers a session's questions, as `warden approve` does from another terminal.

with Person(user, "always") as person:  # Or a function of the question. A signature gets "once".
    user.inside("git push")
person.asked  # The text of each question, signatures aside; `signatures` has those.
"""

import contextlib
import json
import os
import threading


class Person:
    def __init__(self, user, answer="always"):
        self._folder = user.home / ".local/state/warden/questions"
        self._answer = answer if callable(answer) else lambda question: answer
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._listen)
        self.questions = []

    @property
    def asked(self):
        return [question["text"] for question in self.questions if not _is_signature(question)]

    @property
    def signatures(self):
        return [f"{q['text']} {q['reason']}" for q in self.questions if _is_signature(q)]

    def __enter__(self):
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            os.mkfifo(self._folder / "approver")
        self._present = os.open(self._folder / "approver", os.O_RDONLY | os.O_NONBLOCK)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()
        os.close(self._present)

    def _listen(self):
        answered = set()
        while not self._done.wait(0.03):
            for path in set(self._folder.glob("*.json")) - answered:
                answered.add(path)
                with contextlib.suppress(OSError):
                    question = json.loads(path.read_bytes())["question"]
                    self.questions.append(question)
                    word = self._answer(question)
                    word = "once" if word not in question["answers"] else word
                    with open(os.open(path.with_suffix(""), os.O_WRONLY | os.O_NONBLOCK), "w") as fifo:
                        fifo.write(f"{word}\n")


def _is_signature(question):
    return question["answers"] == ["once", "no"]
