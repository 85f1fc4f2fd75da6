"""An agent's life: start it in its sandbox, relay what it says, and clear up after it."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable

from warden.acp import wire
from warden.acp.agent import Agent, as_fault, in_background
from warden.acp.editor import Editor
from warden.acp.wire import Fault
from warden.acp.workplace import Roots, Start, Streams
from warden.base.errors import WardenError
from warden.base.messages import printable, say

Job = Callable[[Fault | None], None]

TIME_TO_EXIT = 3.0


class Launch:
    def __init__(
        self,
        editor: Editor,
        roots: Roots,
        start: Start,
        owners: dict[str, Agent],
        ended: Callable[["Launch"], None],
    ) -> None:
        (stdin, requests), (self._stdout, stdout), (self._stderr, stderr) = os.pipe(), os.pipe(), os.pipe()
        os.set_blocking(requests, False)
        self.agent = Agent(editor, roots, requests)
        self._owners = owners
        self.exit_code = WardenError.exit_code
        self.failure: Fault | None = None
        self.started = threading.Event()
        self._streams = Streams(stdin, stdout, stderr)
        self._last_words: deque[str] = deque(maxlen=10)
        self._backlog: list[Job] | None = []
        self._lock = threading.RLock()
        self._start, self._ended = start, ended
        # The kernel ends a sandbox with the thread that started it, so one thread sees it through.
        self.thread = threading.Thread(target=self._live, daemon=True)

    def when_ready(self, job: Job) -> None:
        """Jobs run in order, once the agent has been through its handshake or has failed."""
        with self._lock:
            if self._backlog is None:
                job(self.failure)
            else:
                self._backlog.append(job)

    @property
    def is_ready(self) -> bool:
        return self._backlog is None

    def ready(self) -> None:
        with self._lock:
            backlog, self._backlog = self._backlog or [], None
            for job in backlog:
                job(self.failure)

    def retire(self) -> None:
        """End its input, which tells an agent to exit, and see that it does."""
        self.agent.retired = True
        self.started.wait()
        served = threading.Event()
        self.when_ready(lambda _: served.set())
        served.wait(TIME_TO_EXIT)
        self.agent.outbox.close()
        if not self.failure and self.agent.workplace.wait(TIME_TO_EXIT) is None:
            self.agent.workplace.kill()

    def _live(self) -> None:
        agent = self.agent
        errors = in_background(self._pass_errors)
        try:
            with self._start(agent.roots, self._streams, agent.questions) as workplace:
                agent.workplace = workplace
                self._close_streams()
                self.started.set()
                from warden.acp.inbound import Inbound  # Only now, while the agent is busy starting.

                Inbound(agent, self._owners).run(self._stdout)
                if (code := workplace.wait(TIME_TO_EXIT)) is None:
                    workplace.kill()
                self.exit_code = 1 if code is None else code
                errors.join(1)
                cause = "closed its output" if code is None else f"exited with code {code}"
                words = "\n".join((f"warden: the agent {cause}", *self._last_words))
                self._fail(Fault(wire.INTERNAL_ERROR, words))
        except Exception as error:
            fault = as_fault(error)
            self.exit_code = getattr(error, "exit_code", WardenError.exit_code)
            say(*fault.message.removeprefix("warden: ").splitlines())
            self._fail(fault)
        finally:
            self._close_streams()
            os.close(self._stdout)
            self._ended(self)

    def _fail(self, fault: Fault) -> None:
        self.failure = self.failure or fault
        self.started.set()
        self.agent.end(fault)
        self.ready()

    def _close_streams(self) -> None:
        streams, self._streams = self._streams, Streams(-1, -1, -1)
        for descriptor in streams:
            if descriptor >= 0:
                os.close(descriptor)

    def _pass_errors(self) -> None:
        with open(self._stderr, "rb") as stream:
            while line := stream.readline(1 << 16):
                text = printable(line.decode(errors="replace").rstrip("\r\n"), keep="\t")
                self._last_words.append(text[:500])
                try:
                    print(text, file=sys.stderr, flush=True)
                except OSError:
                    continue  # Nobody reads Warden's log. The agent's must still be drained.
