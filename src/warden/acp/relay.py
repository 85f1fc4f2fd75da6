"""The relay: what becomes of each message from the editor, and which agent gets it.

A sandbox is built around one workspace, but the editor names that only in `session/new`. So `initialize`
is answered by an agent that has no workspace at all, and each workspace then gets an agent of its own,
which is told again what the editor told the first.
"""

import threading
from collections.abc import Callable
from queue import SimpleQueue

from warden.acp import handshake, opening, turns, wire
from warden.acp.agent import Agent, as_fault, in_background
from warden.acp.editor import Editor
from warden.acp.launch import Launch
from warden.acp.wire import Fault, Json, get
from warden.acp.workplace import Roots, Start

# These change the agent as a whole, so every agent hears them.
SHARED = ("authenticate", "logout", "providers/set", "providers/disable")
MAX_AGENTS = 16


class Relay:
    def __init__(
        self, start: Start, output: int, workspace: str | None, invocation: list[str] | None
    ) -> None:
        """`invocation` is the command line that started Warden; None if the editor is on another machine."""
        self._start = start
        self._editor = Editor(output)
        self._workspace = workspace
        self._invocation = invocation
        self._launches: list[Launch] = []
        self._owners: dict[str, Agent] = {}
        self._history: list[tuple[str, Json]] = []
        self._finished: SimpleQueue[int] = SimpleQueue()
        self._spoken_to = threading.Event()

    def run(self, source: int, first: Roots) -> int:
        """Until the editor hangs up or the last agent has gone."""
        self._latest = self._launch(first)
        in_background(lambda: self._listen(source))
        try:
            return self._finished.get()
        finally:
            self._editor.gone = True
            launches = list(self._launches)
            for launch in launches:
                in_background(launch.retire)
            for launch in launches:
                launch.thread.join()
            self._editor.outbox.close(patience=5)

    def _listen(self, source: int) -> None:
        try:
            for line in wire.lines(wire.chunks(source)):
                self._read(line)
                self._spoken_to.set()
        finally:
            self._finished.put(0)

    def _read(self, line: bytes) -> None:
        try:
            message, line = wire.parse(line)
        except Fault as fault:
            identifier, is_response = wire.salvage(line)
            (self._editor.answered if is_response else self._tell)(wire.failure(identifier, fault), b"")
            return
        if "method" in message:
            self._attempt(message, lambda: self._route(message, line))
        else:
            self._editor.answered(message, line)

    def _tell(self, message: Json, line: bytes) -> None:
        self._editor.outbox.put(line or wire.encode(message))

    def _attempt(self, message: Json, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:
            fault = as_fault(error)
            if "id" in message:
                self._editor.send(wire.failure(message["id"], fault))

    def _route(self, message: Json, line: bytes) -> None:
        method, params = message["method"], get(message, "params", dict)
        launch, notices = self._latest, list[opening.Notice]()
        if method.startswith("proxy/"):  # These wrap other messages, which would pass uninspected.
            raise Fault(wire.METHOD_NOT_FOUND, f"Method not found: {method}")
        if method == "initialize":
            self._editor.reads_files = handshake.reads_files(params)
            params = handshake.offer(params, remote=self._invocation is None)
            self._history = [(method, params)]
        elif method in opening.METHODS or (
            method in ("session/list", "session/options") and params.get("cwd")
        ):
            roots, params, notices = opening.confine(params, self._workspace)
            launch = self._launch_for(roots)
        elif owner := self._owners.get(get(params, "sessionId", str)):
            launch = next((each for each in self._launches if each.agent is owner), launch)
            if launch.agent is not owner:
                raise Fault(wire.NOT_FOUND, "warden: this thread's agent has exited; open the thread again")
        elif method == "$/cancel_request":
            launch = next(
                (each for each in self._launches if each.agent.has(params.get("requestId"))), launch
            )
        elif method == "mcp/message":
            server = get(params, "serverId", str)
            launch = next((each for each in self._launches if server in each.agent.lent_servers), launch)

        def deliver(failure: Fault | None) -> None:
            def job() -> None:
                if failure:
                    raise failure
                self._deliver(launch, message, line, params, notices)

            self._attempt(message, job)

        launch.when_ready(deliver)

    def _deliver(
        self, launch: Launch, message: Json, line: bytes, params: Json, notices: list[opening.Notice]
    ) -> None:
        agent, method = launch.agent, message["method"]
        if "id" not in message:
            turns.notify(agent, method, params, line)
        elif method == "initialize":
            self._initialize(agent, message, params)
        elif method in opening.METHODS:
            self._open(launch, message, line, params, notices)
        elif method in SHARED:
            agent.request(message["id"], line, lambda r, text: self._share(launch, method, params, r, text))
        elif method in ("session/close", "session/delete"):
            turns.notify(agent, "session/cancel", params, b"")
            agent.request(message["id"], line, lambda r, text: self._closed(launch, params, r, text))
        else:
            turns.request(agent, message, _with(message, line, params), params)

    def _initialize(self, agent: Agent, message: Json, params: Json) -> None:
        def answer(response: Json, line: bytes) -> None:
            if "error" in response:
                self._tell(response, line)
                return
            try:
                self._editor.send({**response, "result": handshake.accept(response, self._invocation)})
            except Fault as fault:
                self._editor.send(wire.failure(message["id"], fault))
                raise  # Which ends the agent.

        agent.request(message["id"], wire.encode({**message, "params": params}), answer)

    def _share(self, source: Launch, method: str, params: Json, response: Json, line: bytes) -> None:
        if "error" not in response:
            if method == "logout":
                self._history = [entry for entry in self._history if entry[0] != "authenticate"]
            else:
                self._history.append((method, params))
            for launch in self._launches:
                if launch is not source:
                    launch.when_ready(lambda _, to=launch: self._replay(to, [(method, params)]))  # type: ignore[misc]
        self._tell(response, line)

    def _open(
        self, launch: Launch, message: Json, line: bytes, params: Json, notices: list[opening.Notice]
    ) -> None:
        agent, method = launch.agent, message["method"]
        params, left_out, offers = opening.screen(agent, params)
        known = wire.need(params, "sessionId", str) if method in ("session/load", "session/resume") else None
        if known is not None:
            self._owners[known] = agent
            agent.adopt(known).replaying = method == "session/load"

        def opened(response: Json, line: bytes) -> None:
            result = get(response, "result", dict)
            session = get(result, "sessionId", str) if known is None else known
            if "error" in response:
                if known is not None:
                    agent.threads.pop(known, None)
                self._tell(response, line)
                return
            if (owner := self._owners.get(session, agent)) is not agent and session in owner.threads:
                fault = Fault(
                    wire.INTERNAL_ERROR, "warden: the agent gave a session id that is already in use"
                )
                self._editor.send(wire.failure(message["id"], fault))
                return
            self._owners[session] = agent
            thread = agent.adopt(session)
            thread.replaying = False
            thread.notices += notices + left_out
            thread.offers += offers
            agent.workplace.gate.note("thread", thread=session, method=method, paths=list(agent.roots))
            turns.opened(agent, thread, response, line)

        agent.request(message["id"], _with(message, line, params), opened)

    def _closed(self, launch: Launch, params: Json, response: Json, line: bytes) -> None:
        self._tell(response, line)
        if "error" not in response:
            session = get(params, "sessionId", str)
            for listener in launch.agent.on_close:
                listener(session)
            launch.agent.threads.pop(session, None)
            self._owners.pop(session, None)
            self._retire_unused()

    def _launch_for(self, roots: Roots) -> Launch:
        if not self._history:
            raise Fault(wire.INVALID_REQUEST, "`initialize` must come first")
        for launch in self._launches:
            agent = launch.agent
            if agent.roots == roots and not (agent.outdated or agent.retired or launch.failure):
                self._latest = launch
                return launch
        if len(self._launches) >= MAX_AGENTS:
            raise Fault(wire.REFUSED, f"warden: {MAX_AGENTS} workspaces are open; close a thread first")
        return self._launch(roots)

    def _launch(self, roots: Roots) -> Launch:
        launch = Launch(self._editor, roots, self._start, self._owners, self._ended)
        self._launches = [*self._launches, launch]
        history = list(self._history)

        def greet() -> None:
            launch.started.wait()
            self._replay(launch, history)

        launch.thread.start()
        in_background(greet)
        return launch

    def _replay(self, launch: Launch, history: list[tuple[str, Json]]) -> None:
        """Send the requests one after the other. The editor has had its answers to them."""
        if not history:
            if not launch.failure and not launch.is_ready:
                self._latest = launch
                launch.ready()
                self._retire_unused()
            return
        (method, params), identifier = history[0], wire.own_id()

        def answered(response: Json, _: bytes) -> None:
            if method == "initialize" and not launch.failure:
                handshake.accept(response, None)
            self._replay(launch, history[1:])

        launch.agent.request(identifier, wire.encode(wire.request(identifier, method, params)), answered)

    def _retire_unused(self) -> None:
        for launch in self._launches:
            agent = launch.agent
            if launch is not self._latest and launch.is_ready and agent.idle and not agent.threads:
                agent.retired = True
                in_background(launch.retire)

    def _ended(self, launch: Launch) -> None:
        self._launches = [each for each in self._launches if each is not launch]
        launch.agent.threads.clear()
        if alive := [each for each in self._launches if not each.agent.retired]:
            if self._latest is launch:
                self._latest = alive[-1]
            return
        self._spoken_to.wait(1)  # So that the editor's first request gets the reason, not just a closed pipe.
        self._finished.put(launch.exit_code)


def _with(message: Json, line: bytes, params: Json) -> bytes:
    return line if params == get(message, "params", dict) else wire.encode({**message, "params": params})
